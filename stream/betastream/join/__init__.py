"""Facts in, tallies out."""
