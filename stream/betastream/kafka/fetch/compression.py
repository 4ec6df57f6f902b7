"""Decompresses a batch piece by piece, since a megabyte of zstd can stand for gigabytes."""

import mmap
from collections.abc import Iterator
from functools import partial

import cramjam

_PIECE_BYTES = 1 << 20
_SNAPPY = 2
_STREAMS = {1: "gzip", 3: "lz4", 4: "zstd"}
# Java's producers cut snappy into blocks, behind this mark and two version numbers. Others send one block.
_BLOCKS_MARK, _BLOCKS_FROM = b"\x82SNAPPY\0", 16
# The longest copy that snappy can ask for is 64 bytes, and takes 3.
_SNAPPY_GAIN = 22
_SMALL_BYTES = 4 << 20
_room = mmap.mmap(-1, _SMALL_BYTES)


class Undecodable(Exception):
    pass


def decompress_small(codec: int, data: memoryview) -> bytes | None:
    """All at once, which is quicker. None if it is large or undecodable."""
    try:
        if codec in _STREAMS:
            return _room[: getattr(cramjam, _STREAMS[codec]).decompress_into(data, _room)]
        return b"".join(decompress(codec, data)) if len(data) < _PIECE_BYTES else None
    except Undecodable, cramjam.DecompressionError:
        return None


def decompress(codec: int, data: memoryview) -> Iterator[bytes | memoryview]:
    """`codec` is Kafka's number for it. Raises Undecodable, perhaps after some good pieces."""
    try:
        if not codec:
            yield data
        elif codec == _SNAPPY:
            yield from map(_unsnap, _snappy_blocks(data))
        elif codec in _STREAMS:
            import pyarrow  # late, as it takes 25 MB

            stream = pyarrow.CompressedInputStream(pyarrow.BufferReader(data), _STREAMS[codec])
            yield from iter(partial(stream.read, _PIECE_BYTES), b"")
        else:
            raise Undecodable(f"there is no codec {codec}")
    except (OSError, cramjam.DecompressionError) as error:
        raise Undecodable(str(error)) from error


def _snappy_blocks(data: memoryview) -> Iterator[memoryview]:
    if data[: len(_BLOCKS_MARK)] != _BLOCKS_MARK:
        yield data
        return
    rest = data[_BLOCKS_FROM:]
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        yield rest[4:end]
        rest = rest[end:]


def _unsnap(block: memoryview) -> bytes:
    if cramjam.snappy.decompress_raw_len(block) > _SNAPPY_GAIN * len(block):
        raise Undecodable("a snappy block claims more bytes than it can hold")
    return bytes(cramjam.snappy.decompress_raw(block))
