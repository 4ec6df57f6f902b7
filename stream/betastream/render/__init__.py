"""Snapshots and explanations as text."""
