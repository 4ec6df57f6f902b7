"""The targets of assigning over HTTP."""
