"""The three stages on Kafka: the thin layer that waits, sends and counts."""
