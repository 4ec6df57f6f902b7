"""Reaching a Kafka cluster, and the topics that we keep on it."""
