"""Bytes or rows in, blocks of facts out."""
