"""Saves each shard's state to Kafka, and brings it back."""
