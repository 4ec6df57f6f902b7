"""Tallies in, snapshots out: Beta maths, checks and allocation."""
