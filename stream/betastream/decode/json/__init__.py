"""Parses JSON, in bulk where it can."""
