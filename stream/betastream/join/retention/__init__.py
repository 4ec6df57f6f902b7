"""Letting go of units, and what is left of them."""
