"""The three stages on Kafka: `ingest`, then `join` with its `changelog`, then `posterior`."""
