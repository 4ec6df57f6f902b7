"""Facts about a whole id: its links, what passes along them, withdrawal from everything, and erasure."""
