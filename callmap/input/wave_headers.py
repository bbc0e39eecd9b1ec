"""What a WAV file's chunks say beyond its format: whether its size is right, its time expansion, and marked regions."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from callmap.settings import MAX_RATE_HZ
from callmap.text import decode_text

SLACK_BYTES = 512  # a tag or some padding may follow the samples without being a chunk

_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAGS = (b"ID3", b"TAG", b"APET", b"LIST", b"guan")
_EXPANSION = re.compile(rb"^\s*TE\s*:\s*(\d+(?:\.\d+)?)[\s\0]*$", re.MULTILINE)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's name and declared size, with the file at the start of its contents."""
    start = file.read(12)
    return _chunks_from_here(file) if start[:4] == b"RIFF" and start[8:] == b"WAVE" else iter(())


def _chunks_from_here(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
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


def regions(path: Path | str) -> list[tuple[float, float, str, str]]:
    """List the onset, offset, name and note of each marked region. One that covers the whole file marks no call."""
    starts: dict[int, int] = {}
    about: dict[tuple[bytes, int], bytes] = {}
    rate = frame_bytes = data_bytes = 0
    with suppress(OSError, struct.error), open(path, "rb") as file:  # noqa: PTH123
        for name, size in _chunks(file):
            if name == b"fmt ":
                rate, frame_bytes = struct.unpack("<4xI4xH", file.read(14))
            elif name == b"data":
                data_bytes = size
            elif name == b"cue ":
                starts = dict(struct.iter_unpack("<I16xI", file.read(size)[4:]))
            elif name == b"LIST" and file.read(4) == b"adtl":
                inner = io.BytesIO(file.read(size - 4))
                for kind, length in _chunks_from_here(inner):
                    content = inner.read(length)
                    about[kind, int.from_bytes(content[:4], "little")] = content[4:]
    found = []
    for cue, start in starts.items():
        length = int.from_bytes(about.get((b"ltxt", cue), b"")[:4], "little")
        text, note = (
            decode_text(about.get((kind, cue), b"").strip(b"\0"), name=str(path)) for kind in (b"labl", b"note")
        )
        if rate and 0 < length * frame_bytes < 0.95 * data_bytes:
            found.append((start / rate, (start + length) / rate, text, note))
    return sorted(found)
