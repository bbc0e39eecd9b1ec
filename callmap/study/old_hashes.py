"""Checking decisions of format 1 on MP3 and Ogg audio.

Their hashes are of libsndfile's samples, whose last digits depend on what it had read before. So the reads are
repeated in the order in which they may have been made, and a hash that comes out again is paired with today's.
"""

import json
import math
import os
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd
import soundfile as sf

from callmap.files import atomic, unescape
from callmap.input.sound_files import Recording, hash_samples

VERIFIED = ".callmap-verified.json"
TRIES = 200  # a span decodes in only a handful of ways
PATIENCE = 3  # after this many failures, and no success, the recording is taken to be another

Seconds = tuple[float, float]


def _hashes(sound: sf.SoundFile, span: Seconds) -> list[str]:
    start, stop = (round(time * sound.samplerate) for time in span)
    if not 0 <= start < min(stop, sound.frames):
        return []
    sound.seek(start)
    samples = sound.read(min(stop, sound.frames) - start, dtype="float32", always_2d=True)
    return [hash_samples(channel.tobytes(), sound.samplerate) for channel in samples.T]


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the line that libsndfile's MP3 decoder prints at nearly every seek."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _replay(path: str, spans: Iterable[Seconds]) -> Iterator[str]:
    with suppress(sf.SoundFileError), sf.SoundFile(path) as sound:
        for span in spans:
            yield from _hashes(sound, span)


def _detours(span: Seconds, others: list[Seconds]) -> Iterator[Seconds]:
    """Read a span again and again, after others. The nearest earlier ones matter most, as they need no real seek."""
    draw, earlier = random.Random(0), sorted({other for other in others if other < span})[-20:]
    yield span
    for _ in range(TRIES):
        yield draw.choice(others)
        yield from sorted(draw.sample(earlier, min(len(earlier), draw.choice((0, 1, 1, 2, 2, 3, 4, 6)))))
        yield span


def _spans_by_file(table: pd.DataFrame) -> dict[str, list[Seconds]]:
    table = table[["filename", "onset_s", "offset_s"]].dropna()
    return {
        str(name): list(zip(rows["onset_s"], rows["offset_s"], strict=True)) for name, rows in table.groupby("filename")
    }


class OldHashes:
    """Pairs old hashes with today's, and keeps the pairs, since the order of the reads is lost at the next run."""

    def __init__(self, folder: Path, source_rows: pd.DataFrame) -> None:
        self._folder, self._source_rows = folder, source_rows
        self.today: dict[str, str] = {}
        with suppress(OSError, ValueError):
            self.today = json.loads((folder / VERIFIED).read_bytes())
        self._saved = len(self.today)
        self._replayed: dict[str, set[str]] = {}
        self._failures: dict[str, float] = {}

    @cached_property
    def _orders(self) -> list[dict[str, list[Seconds]]]:
        orders = [_spans_by_file(self._source_rows)]
        with suppress(OSError, ValueError):
            kinds = {"filename": str, "onset_s": float, "offset_s": float}
            saved = pd.read_csv(self._folder / "calls.csv", usecols=list(kinds), dtype=kinds)
            orders.append(_spans_by_file(saved.assign(filename=saved["filename"].astype(str).map(unescape))))
        return orders

    def verify(self, recording: Recording, filename: str, span: Seconds, old: str, new: str) -> bool:
        """Tell whether format 1 could have given the `old` hash to this span, whose hash today is `new`."""
        orders = [order.get(filename, []) for order in self._orders]
        failures = self._failures.get(filename, 0)
        with _quietly():
            if filename not in self._replayed:
                self._replayed[filename] = {found for order in orders for found in _replay(recording.path, order)}
            same = old in self._replayed[filename]
            if not same and failures < PATIENCE:
                same = old in _replay(recording.path, _detours(span, [span, *chain(*orders)]))
        self._failures[filename] = -math.inf if same else failures + 1
        if same:
            self.today[old] = new
        return same

    def save(self) -> None:
        """Keep the pairs found so far, if the folder allows."""
        if len(self.today) > self._saved:
            with suppress(OSError), atomic(self._folder / VERIFIED) as scratch:
                scratch.write_text(json.dumps(self.today, indent=0), encoding="utf-8")
            self._saved = len(self.today)
