"""Asks the worker that holds a unit about it, from any server."""
