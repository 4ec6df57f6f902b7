"""Compares arms, like with like."""
