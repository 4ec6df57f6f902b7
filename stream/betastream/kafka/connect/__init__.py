"""Reaching a cluster and signing in."""
