"""What a WAV file's chunks say beyond its format: whether its size can be believed, and its time expansion."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from callmap.settings import MAX_RATE_HZ

SLACK_BYTES = 512  # a tag or some padding may follow the samples without being a chunk

_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAGS = (b"ID3", b"TAG", b"APET", b"LIST", b"guan")
_EXPANSION = re.compile(rb"^\s*TE\s*:\s*(\d+(?:\.\d+)?)[\s\0]*$", re.MULTILINE)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's name and declared size, with the file at the start of its contents."""
    start = file.read(12)
    if start[:4] != b"RIFF" or start[8:] != b"WAVE":
        return
    while len(header := file.read(8)) == 8 and _CHUNK_NAME.match(header):
        size, position = int.from_bytes(header[4:], "little"), file.tell()
        yield header[:4], size
        file.seek(position + size)
        if size % 2 and file.read(1).isalpha():  # some writers leave out the padding byte
            file.seek(position + size)


def has_uncounted_samples(path: Path | str) -> bool:
    """Tell whether samples go on past a WAV's declared size, as when a recorder stopped before updating it."""
    with open(path, "rb") as file:  # noqa: PTH123 (this runs for every call, and a Path would double its time)
        size = next((size for name, size in _chunks(file) if name == b"data"), None)
        if size is None:
            return False
        left = os.fstat(file.fileno()).st_size - file.seek(size, os.SEEK_CUR)
        if left <= (SLACK_BYTES if size else 0):
            return False
        after = file.read(SLACK_BYTES)
    if size % 2 and not after[:1].isalpha():
        after = after[1:]
    is_chunk = _CHUNK_NAME.match(after) and int.from_bytes(after[4:8], "little") <= left
    is_padding = size and not any(after)
    return not (is_chunk or is_padding or after.startswith(_TAGS))


def guano_expansion(path: Path | str) -> float:
    """Give the factor by which a recording was slowed down, from its GUANO metadata; 1 if it has none."""
    rate, factor = 0, 1.0
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            for name, size in _chunks(file):
                if name == b"fmt ":
                    rate = int.from_bytes(file.read(8)[4:], "little")
                elif name == b"guan" and (found := _EXPANSION.search(file.read(min(size, 2**20)))):
                    factor = float(found[1])
    except OSError:
        return 1.0
    # A file that was converted back to real time may keep its tag. No detector would then reach the product.
    return factor if factor > 1 and rate * factor <= MAX_RATE_HZ else 1.0
