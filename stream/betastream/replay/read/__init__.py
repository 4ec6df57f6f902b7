"""One reader for each kind of file, and for their cells."""
