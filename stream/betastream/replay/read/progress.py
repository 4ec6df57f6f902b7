"""The progress bar."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


@contextmanager
def progress_bar(file: BinaryIO, title: str) -> Iterator[BinaryIO]:
    """The same file. If standard error is a terminal, a bar there follows its reading."""
    if not (sys.stderr.isatty() and file.seekable()):
        yield file
        return
    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        yield bar.wrap_file(file, os.fstat(file.fileno()).st_size, description=markup.escape(title))
