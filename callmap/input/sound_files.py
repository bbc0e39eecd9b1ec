"""Reading any recording: the same span always gives the same samples, and its length is the true one."""

import hashlib
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import soundfile as sf

from callmap.input import decoding
from callmap.input.wave_headers import guano_expansion, has_uncounted_samples
from helpers.errors import CallmapError

SEEKABLE = (".wav", ".flac", ".aif", ".aiff", ".w64")
CLIP_BYTES = 2**19
LOSSY = ("MPEG", "VORBIS", "OPUS")  # the starts of libsndfile's names for codecs in which its seeks are not exact

_DECLARED_SIZE = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)

_HEADER = struct.Struct("<4s4x12sHHI6xH4sI")
_PLAIN = (b"RIFF", b"WAVEfmt \x10\0\0\0", 1, 16, b"data")

_whole_flacs: set[tuple[object, ...]] = set()


def stamp(path: Path | str) -> tuple[int, ...]:
    """Give numbers that change whenever a file does; none if it is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116 (Path objects would triple the time for 100,000 files)
    except (OSError, ValueError):
        return ()
    # ctime also catches a file replaced by one of the same size and date.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _reaches_its_end(sound: sf.SoundFile) -> bool:
    try:
        sound.seek(sound.frames - 1)
        return len(sound.read(1)) == 1
    except sf.SoundFileError:
        return False


class _Clip(NamedTuple):
    rate: int
    channels: int
    frames: int
    content: bytes


def _plain_clip(path: str, size: int) -> _Clip | None:
    """Read a small 16-bit WAV that is a header and samples and nothing else. libsndfile would take far longer."""
    if _HEADER.size < size <= CLIP_BYTES and path.lower().endswith(".wav"):
        with suppress(OSError, struct.error), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            content = file.read(size)
            riff, kind, coding, channels, rate, bits, data, length = _HEADER.unpack_from(content)
            if (riff, kind, coding, bits, data) == _PLAIN and length == len(content) - 44 and channels and rate:
                return _Clip(rate, channels, length // (2 * channels), content)
    return None


class Recording:
    """An open sound file. One that cannot be read raises `CallmapError` with the reason, without its name.

    Attributes
    ----------
    rate : int
        In Hz, as the file is played; multiply by `time_expansion` for the animal's own.
    channels, frames : int
        `frames` is the number of samples that each channel really holds.

    Examples
    --------
    >>> with Recording("song.mp3") as recording:  # doctest: +SKIP
    ...     first_second = recording.read(0, recording.rate)
    """

    def __init__(self, path: Path | str) -> None:
        self.path, self._stamp = str(path), stamp(path)
        if not self._stamp:
            raise CallmapError("missing file")
        if not self._stamp[0]:
            raise CallmapError("empty file: 0 bytes")
        self._key = (self.path, *self._stamp)
        self._sound: sf.SoundFile | None = None
        self._decoded = decoding.known(self._key)
        self._plain = None if self._decoded else _plain_clip(self.path, self._stamp[0])
        if not (self._decoded or self._plain):
            self._decoded = self._open()
        source: Any = self._decoded or self._plain or self._sound
        self.rate: int = source.samplerate if isinstance(source, sf.SoundFile) else source.rate
        self.channels: int = source.channels
        self.frames: int = source.frames
        self.lossy = bool(self._decoded and self._decoded.lossy)

    def _open(self) -> decoding.Decoded | None:
        """Keep libsndfile's handle if it can be trusted, and otherwise decode the file."""
        if self.path.lower().endswith(".mp3"):  # libsndfile would print warnings that are not ours to show
            return decoding.decoded(self.path, self._key)
        try:
            sound = sf.SoundFile(self.path)
        except sf.SoundFileError:
            return decoding.decoded(self.path, self._key)
        if sound.seekable() and self._is_exact(sound):
            self._sound = sound
            return None
        with sound:
            decoded = decoding.decoded(self.path, self._key, None if sound.seekable() else sound)
            if sound.format == "OGG" or not sound.seekable():
                decoded.cut_short = self._logs_a_cut(sound)
        return decoded

    def _is_exact(self, sound: sf.SoundFile) -> bool:
        if sound.subtype.startswith(LOSSY):
            return False
        if sound.format != "FLAC":
            return not has_uncounted_samples(self.path)
        if self._key in _whole_flacs or _reaches_its_end(sound):
            _whole_flacs.add(self._key)
        return self._key in _whole_flacs

    def _logs_a_cut(self, sound: sf.SoundFile) -> bool:
        # libsndfile reads what is left of a truncated file and only logs that the header promised more.
        log = sound.extra_info
        if "lacks an end-of-stream" in log or "Junk after the last page" in log:
            return True
        sizes = [(int(declared), int(found)) for declared, found in _DECLARED_SIZE.findall(log)]
        # Some recorders count the header among the samples, and streaming ones leave the size at its largest.
        header = min(max(self._stamp[0] - min((found for _, found in sizes), default=0), 44), 4096)
        return any(found + header + 8 < declared < 0x7FFF0000 for declared, found in sizes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._sound is not None:
            self._sound.close()

    @property
    def duration_s(self) -> float:
        """The length, in the file's own time."""
        return self.frames / self.rate

    @cached_property
    def cut_short(self) -> bool:
        """Whether the end of the file is lost. What is left can still be read."""
        if self._sound is not None:
            return self._logs_a_cut(self._sound)
        return bool(self._decoded and self._decoded.cut_short)

    @cached_property
    def time_expansion(self) -> float:
        """How many times the recording was slowed, according to its GUANO metadata; else 1."""
        return 1.0 if self._plain else guano_expansion(self.path)

    def span(self, onset_s: float = np.nan, offset_s: float = np.nan) -> tuple[int, int]:
        """Turn times into the `start` and `stop` of `read`. NaN means the file's start or its end."""
        start = 0 if np.isnan(onset_s) else round(onset_s * self.rate)
        return start, self.frames if np.isnan(offset_s) else round(min(offset_s * self.rate, self.frames))

    def read(self, start: int, stop: int) -> np.ndarray:
        """Read the part of a span that lies in the file, as (samples, channels) float32."""
        start = min(max(start, 0), self.frames)
        stop = min(max(stop, start), self.frames)
        if self._decoded:
            return self._decoded.read(start, stop)
        if self._plain:
            whole = np.frombuffer(self._plain.content, "<i2", self.frames * self.channels, offset=44)
            return whole.reshape(-1, self.channels)[start:stop] * np.float32(2**-15)
        assert self._sound is not None
        if start == stop:
            return np.empty((0, self.channels), np.float32)
        try:
            self._sound.seek(start)
            return self._sound.read(stop - start, dtype="float32", always_2d=True)
        except sf.SoundFileError:
            self._sound.close()
            self._sound = sf.SoundFile(self.path)  # a decoder that has failed stays failed
            raise CallmapError(f"damaged file: it cannot be decoded near {start / self.rate:g} s") from None

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        """Read the whole file, `size` samples at a time, as (samples, channels) float32."""
        return (self.read(start, start + size) for start in range(0, self.frames, size))

    def is_damaged(self, start: int, stop: int) -> bool:
        """Tell whether part of a span could not be decoded, and so reads as silence."""
        return bool(self._decoded and any(first < stop and start < last for first, last in self._decoded.damaged))

    def hashes(self, start: int, samples: np.ndarray) -> list[str]:
        """Name the sound in each channel of the `samples` that were read from `start`. Decisions rely on these."""
        if not (self._decoded and self._decoded.lossy):
            return [hash_samples(channel.tobytes(), self.rate) for channel in samples.T]
        # The last digits of decoded samples differ between processors and versions of the decoder.
        packets = self._decoded.packets(start, start + len(samples))
        spans = (b" %d %d %d " % (start, len(samples), channel) for channel in range(self.channels))
        return [hash_samples(packets + span, self.rate) for span in spans]


def hash_samples(content: bytes, rate: int) -> str:
    """Hash a sound. The first letter stops spreadsheets from reading a hash such as 12e4 as a number."""
    return "h" + hashlib.sha256(content + b"%d" % rate).hexdigest()[:16]
