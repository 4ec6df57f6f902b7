"""A file is a series of pages, each a few records in order of key. Its index and filter stay in memory.

A record is its key, the length and items of its bytes, and then those. A page ends with zeros up to a
multiple of eight bytes.
"""

import numba
import numpy as np

from betastream.join.disk.records import Records, get, put
from betastream.join.store.layout import NEVER, Array
from betastream.runtime.jit import inlined, kernel, prefetch, widened
from betastream.runtime.words import copy

PAGE_RECORDS, _PAGE_BYTES = 32, 4096
MOST_OVERHEAD_BYTES = 32
"""For each record, beyond its own bytes."""

INDEX = np.dtype(
    [
        ("last_key", "i8"),
        ("end", "i8"),  # the next page starts here. Row 0 stands for the file's header
        ("due_ms", "i8"),  # as in a record
        ("check", "u4"),
        ("live", "u4"),  # a bit for each record that has not moved elsewhere
        ("owed", "?"),  # as in a record
    ]
)

# A key sets two bits in each of four neighbouring words. About one in 200 other keys then passes.
_FILTER_BITS, _BLOCK_WORDS = 12, 4

_pread = numba.types.ExternalFunction("pread", numba.intp(numba.intc, numba.uintp, numba.uintp, numba.int64))


def filter_words(keys: int) -> int:
    return (keys * _FILTER_BITS // (64 * _BLOCK_WORDS) + 1) * _BLOCK_WORDS


@kernel
def lay_out(source: Records, order: Array, out: Records, index: Array, last: int, sieve: Array) -> int:
    """Make the pages that follow page `last` from these records, and return the new last page."""
    base = index[last]["end"]
    at = start = count = 0
    due_ms = NEVER
    for i in range(len(order)):
        prefetch(source.table, order[min(i + 16, len(order) - 1)])
        prefetch(source.data, source.table[order[min(i + 8, len(order) - 1)]]["start"])
        record = source.table[order[i]]
        key, size = record["key"], record["end"] - record["start"]
        for word in range(_BLOCK_WORDS):
            sieve[_block(sieve, key) + word] |= _bits(key, word)
        out.words[at] = key
        at = put(out.data, put(out.data, at + 8, size), widened(record["items"]))
        copy(source.words, record["start"], out.words, at, size)
        at, count, due_ms = at + size, count + 1, min(due_ms, record["due_ms"])
        if count == PAGE_RECORDS or at - start >= _PAGE_BYTES or i == len(order) - 1:
            out.words[at], at, last = 0, at + 7 & -8, last + 1
            page = index[last]
            page["last_key"], page["end"], page["due_ms"] = key, base + at, due_ms
            page["check"], page["live"], page["owed"] = _check(out.words, start, at), (1 << count) - 1, False
            start, count, due_ms = at, 0, NEVER
    return last


@kernel
def sift(sieve: Array, keys: Array, passed: Array) -> int:
    """Those of the keys that the file may hold. Returns how many."""
    count = 0
    for i in range(len(keys)):
        prefetch(sieve, _block(sieve, keys[min(i + 16, len(keys) - 1)]))
        key, lacking = keys[i], 0
        for word in range(_BLOCK_WORDS):
            lacking |= _bits(key, word) & ~sieve[_block(sieve, key) + word]
        passed[count] = key
        count += lacking == 0
    return count


@kernel
def pages_of(index: Array, keys: Array, pages: Array) -> int:
    """The pages that would hold these ascending keys. Returns how many, even if `pages` has no room."""
    count, page = 0, 1
    for key in keys:
        low, high = page, len(index)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if index[middle]["last_key"] < key else (low, middle)
        while low < len(index) and (low == 1 or index[low - 1]["last_key"] <= key):
            if count < len(pages):
                pages[count] = low
            count, low, page = count + 1, low + 1, low + 1
    return count


@kernel
def read(file: int, index: Array, pages: Array, live: Array, keys: Array, out: Records, count: int) -> int:
    """Add the records that `live` has a bit for, after the first `count`, and return the new count.

    If there are `keys`, only the records under those. Returns -1 for a page that is not as it was written.
    """
    kept, next_key = out.table[count - 1]["end"] if count else 0, 0
    for i in range(len(pages)):
        page, offset = index[pages[i]], index[pages[i] - 1]["end"]
        at, end, place, remaining = kept, kept + page["end"] - offset, 0, widened(live[i])
        if remaining == 0:
            continue
        got = _pread(file, out.data.ctypes.data + np.uintp(at), end - at, offset)
        if got != end - at or _check(out.words, at, end) != page["check"]:
            return -1
        while remaining >> place:
            key = out.words[at]
            size, at = get(out.data, at + 8)
            items, at = get(out.data, at)
            while next_key < len(keys) - 1 and keys[next_key] < key:
                next_key += 1
            if remaining >> place & 1 and (len(keys) == 0 or keys[next_key] == key):
                record = out.table[count]
                record["key"], record["start"], record["end"], record["items"] = key, kept, kept + size, items
                record["page"], record["place"] = pages[i], place
                record["due_ms"], record["owed"] = page["due_ms"], page["owed"]
                copy(out.words, at, out.words, kept, size)  # back by more than a copy can overrun
                kept, count = kept + size, count + 1
            at, place = at + size, place + 1
    return count


@kernel
def strike_out(index: Array, table: Array) -> None:
    for record in table:
        page = index[record["page"]]
        page["live"] &= ~(1 << widened(record["place"]))
        if page["live"] == 0:
            page["due_ms"], page["owed"] = NEVER, False


@kernel
def behind(index: Array, start: int, clock_ms: int, pages: Array) -> tuple[int, int]:
    """Fill `pages` with those from `start` on that are due or owed.

    Returns how many there are, and the earliest `due_ms` of those that were passed over.
    """
    count, due_ms = 0, NEVER
    for page in range(start, len(index)):
        if count == len(pages):
            break
        if index[page]["due_ms"] < clock_ms or index[page]["owed"]:
            pages[count], count = page, count + 1
        else:
            due_ms = min(due_ms, index[page]["due_ms"])
    return count, due_ms


@inlined
def _block(sieve: Array, key: int) -> int:
    """It rises with the key, so that writing a file fills its filter in order."""
    return (((key >> 32) + (1 << 31)) * (len(sieve) // _BLOCK_WORDS) >> 32) * _BLOCK_WORDS


@inlined
def _bits(key: int, word: int) -> int:
    mixed = key * 0x2545F4914F6CDD1D >> 16 + 12 * word
    return 1 << (mixed & 63) | 1 << (mixed >> 6 & 63)


@inlined
def _check(words: Array, start: int, end: int) -> int:
    total = 0
    for at in range(start, end, 8):
        mixed = (words[np.uint64(at)] + (at - start + 1) * 0x369DEA0F31A53F85) * 0x2545F4914F6CDD1D
        total += (mixed ^ mixed >> 32 & 0xFFFFFFFF) * 0x5851F42D4C957F2D
    return (total ^ total >> 32) & 0xFFFFFFFF
