"""Settings of glibc's allocator. With another C library they do nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8


def reuse_freed_buffers() -> None:
    """Keep up to 64 MiB of them. By default each is mapped afresh, at a tenth of our time."""
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, 64 << 20)
        _GLIBC.mallopt(_TOP_PAD, 1 << 20)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_ARENA_MAX, 1)


def release_freed_buffers() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
