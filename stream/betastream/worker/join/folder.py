"""A shard's files, in a folder that its worker alone has locked. To delete any of them loses nothing."""

import fcntl
import itertools
import os
import re
import stat
import tempfile
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from xxhash import xxh3_128_digest

from betastream.join.disk.run import writing
from betastream.join.image import RELEASE
from betastream.model import stored

# Nothing else under --data is ever touched.
_FOLDER, _FILE = re.compile(r".+\.shard-[0-9]+\.[0-9]+"), re.compile(r".+\.(run|image)")
_IMAGE = "latest.image"
_DIGEST_BYTES = 16


def default_data() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "betastream" / "units"


class Folder:
    """It is made when it is first written to. One that another worker has locked is passed over."""

    def __init__(self, data: Path, name: str, founded: int, shard: int) -> None:
        self._data, self._stem = data, f"{name}.shard-{shard}"
        self._header = f"betastream image, format {stored.FORMAT}, {RELEASE} {founded} {shard}\n".encode()
        self._held: _Lock | None = None
        self._open = weakref.WeakValueDictionary[str, BinaryIO]()
        self.kept: Collection[str] = ()
        """The files that its image refers to."""

    def new_file(self) -> BinaryIO:
        descriptor, path = tempfile.mkstemp(".run", "", self._claim())
        os.close(descriptor)
        return self.open(Path(path).name)

    def open(self, name: str) -> BinaryIO:
        self._open[name] = file = open(self._claim() / name, "r+b", buffering=0)  # noqa: SIM115
        return file

    def read_image[T](self, kind: type[T]) -> T | None:
        """None unless it is whole, and this release wrote it for this shard."""
        with suppress(OSError):
            for path in sorted(
                self._data.glob(f"{self._stem}.*/{_IMAGE}"), key=os.path.getmtime, reverse=True
            ):
                self._held = self._held or _Lock.of(path.parent)
            content = (self._held.path / _IMAGE).read_bytes() if self._held else b""
            body = memoryview(content)[len(self._header) + _DIGEST_BYTES :]
            if content.startswith(self._header + xxh3_128_digest(body)):
                return msgspec.msgpack.decode(body, type=kind)
        return None

    def write_image(self, body: bytes, files: Collection[str]) -> None:
        """Takes MessagePack. Nothing is synced, since whatever a crash spoils fails its checksum."""
        with writing():
            descriptor, path = tempfile.mkstemp(".image", "", self._claim())
            with open(descriptor, "wb") as file:
                file.writelines([self._header, xxh3_128_digest(body), body])
            os.replace(path, Path(path).with_name(_IMAGE))
        self.kept = files
        self.tidy()

    def drop_image(self) -> None:
        self.kept = ()
        self.tidy()

    def tidy(self) -> None:
        """Delete the files that neither the shard nor its image needs."""
        if self._held and self._held.is_intact:
            in_use = [name for name, file in self._open.items() if not file.closed]
            self._held.clear({*in_use, *self.kept, *([_IMAGE] if self.kept else [])})

    def release(self) -> None:
        self._held = None

    def _claim(self) -> Path:
        """If the folder has been deleted, open files stay readable, and new ones need another."""
        if not (self._held and self._held.is_intact):
            self._data.mkdir(0o700, parents=True, exist_ok=True)
            for number in itertools.count():
                path = self._data / f"{self._stem}.{number}"
                with suppress(FileExistsError):
                    path.mkdir(0o700)
                if held := _Lock.of(path):
                    self._held, self.kept = held, ()
                    self.tidy()
                    break
        assert self._held
        return self._held.path


def clear_abandoned(data: Path, before_s: float) -> None:
    """Delete the shards' folders that no worker has locked, and none has changed since this time."""
    for path in data.glob("*.shard-*"):
        with suppress(OSError):
            if _FOLDER.fullmatch(path.name) and path.stat().st_mtime < before_s and (held := _Lock.of(path)):
                held.clear(())
                path.rmdir()


class _Lock:
    """It lasts as long as this object, or the process."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        weakref.finalize(self, os.close, self._descriptor)

    @classmethod
    def of(cls, path: Path) -> _Lock | None:
        """None if it is locked, or is not a folder of this user's."""
        try:
            if (found := path.lstat()).st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
                return None
            fcntl.flock((lock := cls(path))._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, FileNotFoundError:
            return None
        os.fchmod(lock._descriptor, 0o700)
        return lock

    @property
    def is_intact(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        except OSError:
            return False

    def clear(self, but: Collection[str]) -> None:
        with suppress(OSError):
            for name in os.listdir(self._descriptor):
                if name not in but and _FILE.fullmatch(name):
                    os.unlink(name, dir_fd=self._descriptor)
