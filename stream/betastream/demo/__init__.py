"""A simulated experiment with an allocator in the loop."""
