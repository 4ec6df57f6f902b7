"""The routes that applications call, to assign units and log events."""
