"""Programs that some tests drive, and that a machine may lack."""

import os
import shutil

import pytest


def program(name):
    """Its path. Without it the test is skipped, which in CI is a failure."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path
