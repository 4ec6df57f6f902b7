"""Adds up the shards' cells into what the statistics read."""
