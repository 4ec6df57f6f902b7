"""Writes to Kafka with fewer copies and calls than aiokafka would make."""
