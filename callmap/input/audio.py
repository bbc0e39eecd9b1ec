"""Reading the samples of calls, and finding out which rows of a source can be analysed."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from callmap.input import channels
from callmap.input.sound_files import SEEKABLE, Recording
from callmap.settings import MAX_CALL_S, MAX_RATE_HZ, MIN_RATE_HZ
from helpers.errors import CallmapError
from helpers.parallel import Result, run_tasks

if TYPE_CHECKING:  # worker processes start sooner without it
    import pandas as pd

ROUNDING_S = 0.005  # times typed to two decimals can overshoot the end of a file by this much
CALLS_PER_TASK = 250
MANY_CALLS = 3000  # enough to repay the start of worker processes

TOO_LONG = f"longer than the {MAX_CALL_S:g} s limit on a call: find its calls with `callmap segment`"


class Span(NamedTuple):
    """Where a row says that its call is, in the file's own time. NaN and channel 0 stand for "not given"."""

    onset_s: float
    offset_s: float
    channel: int
    low_hz: float
    high_hz: float


class Measurement(NamedTuple):
    """What one row's audio turned out to be. Times are the file's own; `problem` says why it cannot be used."""

    problem: str = ""
    onset_s: float = 0.0
    offset_s: float = 0.0
    channel: int = 0
    rate_hz: int = 0
    n_samples: int = 0
    clipped: float = 0.0
    samples_hash: str = ""
    other_hashes: str = ""  # of the channels passed over, if callmap chose
    tagged_expansion: float = 1.0  # from the file's GUANO metadata
    cut_short: bool = False  # the file is, although the call is whole
    surrounded: bool = False  # the file holds more than this call


def needs_processes(filenames: list[str]) -> bool:
    """Tell whether calls in these files, one name a call, are read sooner by several processes.

    Compressed files are not: each process would decode them again from their start.
    """
    return len(filenames) >= MANY_CALLS and all(name.lower().endswith(SEEKABLE) for name in filenames)


def read_span(path: Path, onset_s: float = np.nan, offset_s: float = np.nan) -> tuple[np.ndarray, int]:
    """Read part of a recording, in any format.

    Parameters
    ----------
    path : Path
    onset_s, offset_s : float
        Seconds in the file's own time. NaN means its start or its end.

    Returns
    -------
    samples : (samples, channels) float32 array
    rate : int
        In Hz, as the file is played.
    """
    try:
        with Recording(path) as recording:
            return recording.read(*recording.span(onset_s, offset_s)), recording.rate
    except CallmapError as error:
        raise CallmapError(f"Cannot read {path} ({error}).") from None


def _checked_span(recording: Recording, span: Span, max_call_s: float) -> tuple[int, int]:
    """Give a call's first and last sample, or raise the reason why it has none."""
    onset_s, offset_s, length_s = span.onset_s, span.offset_s, recording.duration_s
    if not MIN_RATE_HZ <= recording.rate <= MAX_RATE_HZ:
        raise CallmapError(f"sample rate {recording.rate} Hz is outside {MIN_RATE_HZ}-{MAX_RATE_HZ} Hz")
    if recording.frames == 0:
        raise CallmapError("empty file: no samples")
    if not offset_s <= length_s and recording.cut_short:
        raise CallmapError(f"truncated file: it is cut short at {length_s:g} s")
    if onset_s < 0 or onset_s >= length_s or offset_s > length_s + ROUNDING_S or offset_s <= 0:
        raise CallmapError(f"span outside the recording: {onset_s:g}-{offset_s:g} s of {length_s:g} s")
    if span.channel > recording.channels:
        raise CallmapError(f"no channel {span.channel}: the file has {recording.channels}")
    start, stop = recording.span(onset_s, offset_s)
    if stop <= start:
        raise CallmapError(f"empty span: the offset ({offset_s:g} s) is not after the onset ({onset_s:g} s)")
    if stop - start > max_call_s * recording.rate:
        raise CallmapError(TOO_LONG)
    if recording.is_damaged(start, stop):
        raise CallmapError("damaged file: part of this call cannot be decoded")
    return start, stop


def _measure_channels(recording: Recording, span: Span, expansion: float) -> tuple[list[Measurement], np.ndarray]:
    """Measure one call on each channel, and give the `channels.energies` to choose among them by."""
    start, stop = _checked_span(recording, span, MAX_CALL_S * expansion)
    rate, choosing = recording.rate, recording.channels > 1 and not span.channel
    margin = min(stop - start, round(rate * expansion)) if choosing else 0
    before = min(margin, start)
    try:
        wider = recording.read(start - before, stop + margin)
    except CallmapError:  # the damage may be beside the call
        wider, before = recording.read(start, stop), 0
    samples = wider[before : before + stop - start]
    if len(samples) < stop - start:
        raise CallmapError("truncated file: it ends before its header says")
    call = Measurement(
        onset_s=start / rate if np.isnan(span.onset_s) else span.onset_s,
        offset_s=stop / rate if np.isnan(span.offset_s) else span.offset_s,
        rate_hz=rate,
        n_samples=len(samples),
        tagged_expansion=recording.time_expansion,
        cut_short=recording.cut_short,
        surrounded=len(samples) < recording.frames,
    )
    measured = []
    for channel, samples_hash in enumerate(recording.hashes(start, samples), 1):
        sound = np.ascontiguousarray(samples[:, channel - 1])
        low, high = sound.min(), sound.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            measured.append(Measurement("non-finite samples (NaN or infinity)"))
        elif low == high:
            measured.append(Measurement(f"silent: channel {channel} holds no sound"))
        else:
            clipped = float(np.mean(np.abs(sound) >= 0.99)) if max(high, -low) >= 0.99 else 0.0
            measured.append(call._replace(channel=channel, clipped=clipped, samples_hash=samples_hash))
    if not choosing:
        return measured, np.zeros((2, recording.channels))
    box_hz = (span.low_hz * expansion, span.high_hz * expansion)
    finite = wider if np.isfinite(wider).all() else np.nan_to_num(wider, posinf=0, neginf=0)
    energy = channels.energies(finite, before, before + len(samples), rate * expansion, box_hz)
    return measured, energy * [not channel.problem for channel in measured]


def _measure_file(path: str, spans: list[Span], time_expansion: float) -> list[Measurement]:
    try:
        recording = Recording(path)
    except CallmapError as error:
        return [Measurement(str(error))] * len(spans)
    calls = []
    with recording:
        expansion = recording.time_expansion if time_expansion == 1 else time_expansion
        for span in spans:
            try:
                calls.append(_measure_channels(recording, span, expansion))
            except CallmapError as error:
                calls.append(([Measurement(str(error))], np.zeros((2, recording.channels))))
    usual = channels.best_channel(np.sum([energy for _, energy in calls], axis=0)) if recording.channels > 1 else 0

    def choose(measured: list[Measurement], energy: np.ndarray, named: int) -> Measurement:
        if len(measured) == 1:
            return measured[0]
        if named:
            return measured[named - 1]
        chosen = measured[channels.best_channel(energy, usual)]
        return chosen._replace(other_hashes=" ".join(other.samples_hash for other in measured if other is not chosen))

    return [choose(*call, span.channel) for call, span in zip(calls, spans, strict=True)]


def _measure_files(files: list[tuple[str, list[Span]]], time_expansion: float) -> list[Measurement]:
    return [measurement for path, spans in files for measurement in _measure_file(path, spans, time_expansion)]


def measure_calls(
    rows: "pd.DataFrame", folder: Path, *, time_expansion: float = 1.0, each_alone: bool = False
) -> list[Measurement]:
    """Read every row's audio once, to check it, choose its channel and hash its samples.

    Parameters
    ----------
    rows : DataFrame
        Has `filename` (within `folder`), `onset_s`, `offset_s`, `channel`, and perhaps `low_hz` and `high_hz`.
        Channel 0 stands for the one that holds the recording's calls or, with `each_alone`, that call.
    time_expansion : float
        1 leaves it to each file's GUANO metadata.
    """
    columns = rows.reindex(columns=Span._fields)
    spans = list(map(Span, *(columns[name].tolist() for name in Span._fields)))
    by_file = defaultdict(list)
    filenames = rows["filename"].tolist()
    for position, filename in enumerate(filenames):
        by_file[filename, position if each_alone else 0].append(position)
    batches = defaultdict(list)
    order: list[int] = []
    for (filename, _), positions in by_file.items():
        batches[len(order) // CALLS_PER_TASK].append((str(folder / filename), [spans[i] for i in positions]))
        order += positions
    tasks = [(batch, time_expansion) for batch in batches.values()]
    results = run_tasks(_measure_files, tasks, title="Checking audio", processes=needs_processes(filenames))
    measured = [call for batch in results for call in batch]
    return [measured[i] for i in np.argsort(order)]


class Clips:
    """The audio of a table of calls, read on demand. It is small enough to send to a worker.

    `time_expansion` is one factor for all files, or one for each slowed file, by name.

    Attributes
    ----------
    expansions : (calls,) float array
        How many times each call's recording was slowed.
    boxes_hz : (calls, 2) float array
        The lowest and highest frequency that was drawn around each call, in real time; NaN for none.
    """

    def __init__(self, calls: "pd.DataFrame", folder: Path, time_expansion: float | Mapping[str, float]) -> None:
        columns = (calls[name].tolist() for name in ("filename", "onset_s", "offset_s", "channel"))
        self.rows, self.folder = list(zip(*columns, strict=True)), folder
        if isinstance(time_expansion, Mapping):
            self.expansions = np.array([time_expansion.get(row[0], 1.0) for row in self.rows])
        else:
            self.expansions = np.full(len(calls), float(time_expansion))
        self.boxes_hz = calls.reindex(columns=["low_hz", "high_hz"]).to_numpy(float) * self.expansions[:, None]

    def take(self, indices: Iterable[int]) -> Self:
        """Give the clips at some `indices`, in that order."""
        indices, part = list(indices), copy.copy(self)
        part.rows = [self.rows[i] for i in indices]
        part.expansions, part.boxes_hz = self.expansions[indices], self.boxes_hz[indices]
        return part

    def in_parts(self, compute: Callable[..., Result], *arguments: Any, title: str) -> Iterator[Result]:
        """Yield `compute(part, *arguments)` for one part of the clips after another, using every core."""
        calls = range(len(self))
        tasks = [(self.take(calls[start : start + CALLS_PER_TASK]), *arguments) for start in calls[::CALLS_PER_TASK]]
        return run_tasks(compute, tasks, title=title, processes=needs_processes([row[0] for row in self.rows]))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> tuple[np.ndarray, float]:
        """Read one call as (samples,) float32, with its true rate in Hz."""
        return self.with_margin(index, 0)[:2]

    def with_margin(self, index: int, margin_s: float) -> tuple[np.ndarray, float, int, int]:
        """Read a call with up to `margin_s` seconds of the recording on each side.

        Gives the (samples,), their true rate in Hz, and the indices at which the call itself starts and stops.
        """
        filename, onset_s, offset_s, channel = self.rows[index]
        expansion = float(self.expansions[index])
        margin_s *= expansion
        first_s = max(0, onset_s - margin_s)
        try:
            samples, rate = read_span(self.folder / filename, first_s, offset_s + margin_s)
        except CallmapError:
            if not margin_s:
                raise
            return self.with_margin(index, 0)  # the damage may be beside the call
        start, stop = (round(time * rate) - round(first_s * rate) for time in (onset_s, offset_s))
        true_rate = rate if expansion == 1 else rate * expansion
        return samples[:, channel - 1], true_rate, start, min(stop, len(samples))
