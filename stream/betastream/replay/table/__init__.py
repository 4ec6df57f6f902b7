"""What the rows of a table mean: events, units, or totals of units."""
