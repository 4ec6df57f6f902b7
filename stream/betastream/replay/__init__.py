"""Files in, columns of events out."""
