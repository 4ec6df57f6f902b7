"""Fetches as whole batches, from the socket to records' values."""
