"""Errors that are the user's or the operator's to fix."""


class BetastreamError(Exception):
    """Its message names the cause and the way out. Commands print it as one line, with no traceback."""
