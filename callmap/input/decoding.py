"""Decoding, from its start and only once, a file in which libsndfile cannot be trusted to seek or to count."""

import shutil
import tempfile
import threading
import zlib
from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile as sf

from helpers.errors import CallmapError

if TYPE_CHECKING:
    import av

UNREADABLE = "unreadable file: damaged, or not audio"
MAX_SPOOL_BYTES = 32 * 2**30
MAX_GAP_S = 60
MP3_SYNC, MP3_SYNC_MASK = 0xFFE2, 0xFFE6  # how a frame of MPEG layer III begins
PADDING_SAMPLES = 2304  # an encoder rounds a recording up to whole frames

# FFmpeg also follows playlists, which could name any file or address.
_ONLY_AUDIO = {
    "format_whitelist": "mp3,ogg,mov,aac,flac,wav,w64,aiff,caf,asf,matroska,wv,amr",
    "protocol_whitelist": "file",
}
_OPUS_RATES_HZ = (8000, 12000, 16000, 24000, 48000)


class _Spool:
    """A nameless temporary file of float32 samples, which the system removes however the program ends."""

    def __init__(self) -> None:
        self.file, self.lock, self.size = tempfile.TemporaryFile(buffering=0), threading.Lock(), 0  # noqa: SIM115
        self.room = min(MAX_SPOOL_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        self.decoded: dict[tuple[Any, ...], Decoded] = {}

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


@dataclass
class Decoded:
    """A whole recording's samples, kept on disk."""

    spool: _Spool
    position: int
    rate: int = 0
    channels: int = 0
    frames: int = 0
    cut_short: bool = False
    lossy: bool = False
    damaged: list[tuple[int, int]] = field(default_factory=list)
    packet_ends: array = field(default_factory=lambda: array("q"))
    packet_checks: array = field(default_factory=lambda: array("I"))

    def add(self, samples: np.ndarray) -> None:
        """Append float32 samples, with their channels interleaved."""
        content = samples.tobytes()
        with self.spool.lock:
            self.spool.file.seek(self.spool.size)
            if self.spool.file.write(content) != len(content):
                raise OSError("the disk is full")
            self.spool.size += len(content)
        self.frames += samples.size // self.channels

    def read(self, start: int, stop: int) -> np.ndarray:
        """Give (samples, channels) float32."""
        samples = np.empty((stop - start, self.channels), np.float32)
        with self.spool.lock:
            self.spool.file.seek(self.position + 4 * self.channels * start)
            self.spool.file.readinto(samples.data)
        return samples

    def packets(self, start: int, stop: int) -> bytes:
        """Give checksums of the compressed packets that hold a span. Unlike its samples, they are the same anywhere."""
        first, last = bisect_right(self.packet_ends, start), bisect_left(self.packet_ends, stop)
        return self.packet_checks[max(0, first - 1) : last + 1].tobytes()


_decoding = threading.Lock()
_spools: list[_Spool] = []


def known(key: tuple[Any, ...]) -> Decoded | None:
    """Give the recording that was decoded under this key, if it is still kept."""
    return next((spool.decoded[key] for spool in _spools if key in spool.decoded), None)


def decoded(path: str, key: tuple[Any, ...], sound: sf.SoundFile | None = None) -> Decoded:
    """Decode a file with FFmpeg, or read an open `sound` through, unless that has been done under this `key`."""
    with _decoding:
        if done := known(key):
            return done
        try:
            if not _spools or _spools[0].size > _spools[0].room:
                for full in _spools:
                    full.decoded = {}  # it closes once its last reader has finished
                _spools[:] = [_Spool()]
            result = Decoded(_spools[0], _spools[0].size)
            if sound:
                _read_through(sound, result)
            else:
                _decode(path, result)
        except OSError as error:
            # Not a CallmapError: that would be remembered as a fault of the recording.
            raise OSError(f"Cannot decode {path} into {tempfile.gettempdir()} ({error}). Make room there.") from None
        _spools[0].decoded[key] = result
        return result


def _read_through(sound: sf.SoundFile, result: Decoded) -> None:
    result.rate, result.channels = sound.samplerate, sound.channels
    while result.frames < sound.frames:
        block = sound.read(min(2**18, sound.frames - result.frames), dtype="float32")
        if not len(block):
            break
        result.add(block)


def _decode(path: str, result: Decoded) -> None:
    import av

    try:
        with Path(path).open("rb") as file:
            head = file.read(12)
        # Only FFmpeg's reader of WAV knows this option, and av warns of others.
        options = _ONLY_AUDIO | ({"ignore_length": "1"} if head[8:] == b"WAVE" else {})
        # A short call is too few MP3 frames for FFmpeg to guess by, and it takes some for other formats.
        container_format = "mp3" if int.from_bytes(head[:2]) & MP3_SYNC_MASK == MP3_SYNC else None
        location = f"file:{Path(path).absolute()}"
        # Tags are often not UTF-8. Before version 19, which has no such option, that stops av unless it is told.
        lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        with av.open(location, format=container_format, container_options=options, **lenient) as container:
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise CallmapError(UNREADABLE)
            _decode_stream(container.streams.audio[0], result)
    except (av.FFmpegError, PermissionError, IsADirectoryError):
        result.cut_short = True
    if not result.frames:
        raise CallmapError(UNREADABLE)


def _rate(decoder: "av.AudioCodecContext") -> int:
    if decoder.name != "opus":
        return decoder.rate
    # FFmpeg gives all Opus at 48 kHz, with nothing above what was recorded. The header has the recorder's rate.
    recorded = int.from_bytes((decoder.extradata or b"")[12:16], "little") or decoder.rate
    return next((rate for rate in _OPUS_RATES_HZ if rate >= recorded), decoder.rate)


def _decode_stream(stream: "av.AudioStream", result: Decoded) -> None:
    import av

    decoder = stream.codec_context
    result.rate, result.channels, result.lossy = _rate(decoder), decoder.channels, not decoder.codec.lossless
    if not result.rate or not result.channels:
        raise CallmapError(UNREADABLE)
    layout, container = decoder.layout, stream.container.format.name
    to_samples = result.rate * (stream.time_base or 0)
    converter: av.AudioResampler | None = None
    kind, origin = None, None
    lost, sizes = 0, [0, 0]

    def keep(frame: "av.AudioFrame | None") -> None:
        if converter is None:
            return
        for converted in converter.resample(frame):
            result.add(converted.to_ndarray())

    for packet in stream.container.demux(stream):  # type: ignore[attr-defined]
        try:
            frames = packet.decode()
        except av.FFmpegError:
            lost += round((packet.duration or 0) * to_samples)
            continue
        if frames and packet.pts is not None and container in ("ogg", "flac"):  # they pass over damage in silence
            origin = round(packet.pts * to_samples) if origin is None else origin
            gap = round(packet.pts * to_samples) - origin - result.frames
            lost = gap if PADDING_SAMPLES < gap < MAX_GAP_S * result.rate else lost
        if frames and lost:  # silence in place of damaged packets keeps the later calls at their times
            late = 2 * result.rate if container == "ogg" else 0  # the gap shows only a page after the damage
            result.damaged.append((result.frames - late, result.frames + lost))
            for done in range(0, lost, 2**18):
                result.add(np.zeros(min(2**18, lost - done) * result.channels, np.float32))
            lost = 0
        for frame in frames:
            if (now := (frame.format.name, frame.layout.name, frame.rate)) != kind:  # joined files can differ
                keep(None)
                converter, kind = av.AudioResampler("flt", layout, result.rate), now
            keep(frame)
            sizes = [sizes[1], frame.samples]
        if result.lossy and packet.size:
            result.packet_ends.append(result.frames)
            result.packet_checks.append(zlib.crc32(packet))  # type: ignore[arg-type]
    keep(None)

    declared = round((stream.duration or 0) * to_samples)
    if container == "flac":  # only the last block of a stream is short, whatever its header says
        result.cut_short = result.frames < declared and (lost > 0 or sizes[0] == sizes[1])
    elif container.startswith("mov") or (container == "mp3" and stream.start_time):  # others' lengths are guesses
        result.cut_short = result.frames < declared - 2 * PADDING_SAMPLES
        if declared < result.frames < declared + PADDING_SAMPLES:
            result.frames = declared
