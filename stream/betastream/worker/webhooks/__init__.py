"""Tells people when a winner is named, an arm turns harmful, or a check starts or stops warning."""
