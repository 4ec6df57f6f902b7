"""Programs that some tests drive, and that a machine may lack."""

import json
import os
import shlex
import shutil
import subprocess

import pytest


def program(name):
    """Its path. Without it the test is skipped, which in CI is a failure."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


def pasted(command):
    """The JSON that a `curl` command from the docs prints."""
    _, *arguments = shlex.split(command)
    return json.loads(
        subprocess.check_output([program("curl"), "-sS", "--noproxy", "*", *arguments], timeout=60)
    )
