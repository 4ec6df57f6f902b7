"""Simulated traffic through the real engine, to try a design before it meets users."""
