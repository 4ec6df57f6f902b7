"""What the process runs on: compiled loops, the heap, and child processes."""
