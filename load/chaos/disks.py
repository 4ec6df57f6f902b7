"""What can befall a worker's folder of units. Each takes the seat that it strikes."""

import asyncio
import os
import resource
import shutil
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from load.chaos.fleet import Seat, stopped


async def kill_in_write(seat: Seat, random: Random) -> None:
    """As soon as a new file appears, which is when a flush, a merge or an image begins."""

    def watch() -> None:
        deadline = time.time() + 10
        for _ in range(random.randint(1, 4)):
            before = set(_files(seat))
            while before.issuperset(_files(seat)) and time.time() < deadline:
                time.sleep(0.001)
        if worker := seat.worker:
            worker.process.kill()

    with seat.held():
        await asyncio.to_thread(watch)
        seat.kill()


async def delete_folder(seat: Seat, random: Random) -> None:
    async with stopped([seat] * random.randint(0, 1)):
        shutil.rmtree(seat.data, ignore_errors=True)


async def stale_folder(seat: Seat, random: Random) -> None:
    """The folder is put back as it was some seconds before."""
    copy = seat.config.with_name(f"copy-{random.getrandbits(64):x}")
    async with stopped([seat]):
        with suppress(OSError):
            shutil.copytree(seat.data, copy)
    await asyncio.sleep(random.uniform(8, 16))
    async with stopped([seat]):
        shutil.rmtree(seat.data, ignore_errors=True)
        with suppress(OSError):
            copy.rename(seat.data)


async def foreign_folder(seat: Seat, random: Random) -> None:
    """Each shard finds whole, sound files that were written for another."""
    async with stopped([seat]):
        folders = sorted(seat.data.glob("*.shard-*"))
        with suppress(OSError):
            aside = [folder.rename(folder.with_name(f"aside-{n}")) for n, folder in enumerate(folders)]
            for folder, place in zip(aside, folders[1:] + folders[:1], strict=True):
                folder.rename(place)


async def spoil_files(seat: Seat, random: Random) -> None:
    """Cut or alter some, under a running worker or a stopped one."""
    async with stopped([seat] * random.randint(0, 1)):
        for path in random.sample(files := _files(seat), min(len(files), 4)):
            with suppress(OSError), path.open("r+b") as file:
                file.seek(random.randint(0, os.fstat(file.fileno()).st_size))
                file.truncate() if random.random() < 0.5 else file.write(random.randbytes(3))


async def full_disk(seat: Seat, random: Random) -> None:
    """A limit on the size of its files fails the worker's writes part of the way through."""
    if worker := seat.worker:
        with suppress(ProcessLookupError):
            before = resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (random.choice((0, 500)), before[1]))
            await asyncio.sleep(random.uniform(3, 8))
            if worker.process.poll() is None:
                resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, before)


def _files(seat: Seat) -> list[Path]:
    return sorted(seat.data.glob("*/*"))
