"""The search for calls in one recording, a stretch at a time, by how far they rise above the noise around them."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from callmap.input.boxes import FEWEST_CELLS, boxes
from callmap.input.noise import SILENT, TILES_PER_WINDOW, running_noise, runs, triggers, whines
from callmap.input.sound_files import Recording
from callmap.settings import MAX_RATE_HZ, MIN_RATE_HZ
from helpers.errors import CallmapError

ULTRASONIC_RATE_HZ = 100_000
N_BANDS = 16
CELL = 5  # frames
BLOCK_SAMPLES = 2**19
STRETCH_TILES = 120
LONGEST_FRAMES = 2**16  # a sound that never pauses is cut here, which bounds the memory
EDGE_DB = 3.0  # a call's edges are traced this far below the threshold
NEARBY_FRAMES = 125
TRIGGER_S, TRIGGER_SAMPLES = 0.3, 16_000  # a triggered recorder keeps at least the lesser of these
SLOPE_CELLS = (8, 64)  # a sweep's speed is measured over these: the first for one that turns, the second if slow
TONAL_BINS = 6  # a tonal sound has at most this many within 15 dB of its strongest
SPARE_SHARE = 0.05  # of a frequency bound; one bin is added as well


class SegmentOptions(BaseModel):
    """How calls are found. Times and frequencies are the file's own. See docs/segmentation.md."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    threshold_db: float = Field(12.0, gt=EDGE_DB, le=100, description="how far a call must rise above the noise")
    peak_share: float = Field(0.25, ge=0, lt=1, description="a call ends below this share of the highest level nearby")
    min_gap_s: float | None = Field(None, ge=0, le=10, description="sounds closer than this are one call")
    min_duration_s: float | None = Field(None, ge=0, description="shorter sounds are left out")
    noise_window_s: float = Field(5.0, ge=0.5, le=120, description="a sound that lasts longer counts as noise")
    fmin_hz: float = Field(0.0, ge=0, description="sound below this is not listened to")
    fmax_hz: float | None = Field(None, gt=0, description="sound above this is not listened to")
    channel: int | None = Field(None, ge=1, description="the channel to search; by default, all")

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Check options given by name, as values or as text."""
        try:
            return cls(**values)
        except ValidationError as error:
            name, why = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
            if name in cls.model_fields:
                raise CallmapError(f"The option {name}={values[str(name)]!r} is impossible. {why}.") from None
            raise CallmapError(f"There is no option {name!r}. Choose from: {', '.join(cls.model_fields)}.") from None


class Stretch(NamedTuple):
    """Part of a recording, in dB above the noise. Frames in broad bands say when; cells in narrow bins say where."""

    first: int  # frame
    levels: np.ndarray  # (frames, channels), in the band that stands out most
    limit: np.ndarray  # (frames,)
    cells: np.ndarray  # (frames / CELL, channels, bins), as a multiple of the noise
    hidden: np.ndarray  # (frames / CELL, bins), by a whine

    def part(self, start: int, stop: int) -> "Stretch":
        """Cut out the cells that hold the recording's frames `start` to `stop`."""
        cells = slice((start - self.first) // CELL, -((self.first - stop) // CELL))
        frames = slice(cells.start * CELL, cells.stop * CELL)
        first = self.first + frames.start
        return Stretch(first, self.levels[frames], self.limit[frames], self.cells[cells], self.hidden[cells])

    def then(self, later: "Stretch") -> "Stretch":
        """Append the stretch that follows."""
        return Stretch(self.first, *(np.concatenate(pair) for pair in zip(self[1:], later[1:], strict=True)))


class _Call(NamedTuple):
    start: int  # frame
    stop: int
    low_hz: float
    high_hz: float
    heights: list[float]  # in each channel, dB above the noise
    # For a tonal sound near a whine: its strongest bin in each cell, and the bins that the whine hides.
    track: Sequence[int] = ()
    hidden: Sequence[bool] = ()

    def is_scrap(self) -> bool:
        """Tell whether this is brief and goes nowhere, as the flicker of a sweep at the edge of a whine."""
        return 0 < len(self.track) <= SLOPE_CELLS[0] and max(self.track) - min(self.track) < 2

    def goes_on_as(self, later: "_Call", cells: int) -> bool:
        """Tell whether this sweep ran into a whine, and came out on its other side, on time, as a later sound."""
        tail, head = self.track[-cells:], later.track[len(later.track) > FEWEST_CELLS :][:cells]
        if not (tail and head) or later.start < self.stop - 2 * CELL:
            return False
        jump, moved = head[0] - tail[-1], tail[-1] - tail[0] + head[-1] - head[0]
        low, high = sorted((tail[-1], head[0]))
        if jump * moved <= 0 or high - low < 2 or np.mean(self.hidden[low : high + 1]) < 0.7:
            return False
        return later.start - self.stop <= 2 * CELL * jump / moved * (len(tail) + len(head) - 2)


def _across_whines(sounds: Iterable[_Call]) -> list[_Call]:
    """Join the parts of each sweep that a whine has cut."""
    found: list[_Call] = []
    for sound in sounds:
        last = len(found) - 1
        while last > max(0, len(found) - 4) and found[last].is_scrap():
            last -= 1
        starts = (
            n for n in range(max(last, 0), len(found)) for cells in SLOPE_CELLS if found[n].goes_on_as(sound, cells)
        )
        if (first := next(starts, None)) is None:
            found.append(sound)
            continue
        before = found[first]
        low_hz, high_hz = min(before.low_hz, sound.low_hz), max(before.high_hz, sound.high_hz)
        heights = list(map(max, before.heights, sound.heights))
        track = before.track if sound.is_scrap() else sound.track
        found[first:] = [_Call(before.start, sound.stop, low_hz, high_hz, heights, track, sound.hidden)]
    return found


class Search:
    """The search through one open recording."""

    def __init__(self, sound: Recording, options: SegmentOptions) -> None:
        self.sound, rate = sound, sound.rate
        if not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
            raise CallmapError(f"its sample rate, {rate} Hz, is outside {MIN_RATE_HZ}-{MAX_RATE_HZ} Hz")
        if (options.channel or 1) > sound.channels:
            raise CallmapError(f"channel={options.channel}, but it has {sound.channels}")
        self.channels = np.array([options.channel - 1] if options.channel else range(sound.channels))
        self.top_hz = min(options.fmax_hz or rate, rate / 2)
        if self.top_hz - options.fmin_hz < 10:
            raise CallmapError(f"fmin_hz={options.fmin_hz:g} leaves no band below {self.top_hz:g} Hz; lower it")
        slowed = sound.time_expansion
        ultrasonic = rate * slowed > ULTRASONIC_RATE_HZ
        # Frames are brief, unless a narrow band needs finer frequencies.
        frame_s = max(slowed * (0.001 if ultrasonic else 0.004), N_BANDS / (self.top_hz - options.fmin_hz))
        self.hop = 8 * max(2, round(frame_s * rate / 16))
        self.hop_s = self.hop / rate
        frequencies = np.fft.rfftfreq(2 * self.hop, 1 / rate)
        bins = np.flatnonzero((frequencies > options.fmin_hz) & (frequencies < self.top_hz))
        self.bins, self.bin_hz = slice(bins[0], bins[-1] + 1), frequencies[1]
        bands = np.array_split(bins, max(1, min(N_BANDS, len(bins) // 4)))
        # The lowest band spans the most octaves, so it is split: a deep call would otherwise be lost in it.
        starts = sorted({*bins[:3:2], *(band[0] for band in bands)})
        self.bands = np.eye(len(starts), dtype=np.float32)[np.digitize(bins, starts) - 1]  # (bins, bands)
        self.tile = CELL * max(1, round(options.noise_window_s / TILES_PER_WINDOW / self.hop_s / CELL))
        self.margin = (TILES_PER_WINDOW + 3 + NEARBY_FRAMES // self.tile) * self.tile
        self.min_gap_s = max(slowed * 0.005, 2.5 * self.hop_s) if options.min_gap_s is None else options.min_gap_s
        briefest_s = max(slowed * (0.002 if ultrasonic else 0.015), 4.5 * self.hop_s)
        self.min_duration_s = briefest_s if options.min_duration_s is None else options.min_duration_s
        resolved = {"min_gap_s": self.min_gap_s, "min_duration_s": self.min_duration_s, "fmax_hz": self.top_hz}
        self.options = options.model_copy(update=resolved)
        self.stretch_frames = max(STRETCH_TILES * self.tile, self.margin)

    def record(self) -> str:
        """Spell out this search, with the defaults that it worked out for the recording."""
        options = " ".join(f"{name}={value:g}" for name, value in self.options if value is not None)
        return f"callmap {version('callmap')} segment {options}"

    def _power(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the power in frames and in cells, block by block. Frame i is centred on sample (i + 1) * hop."""
        window = np.hanning(2 * self.hop + 1)[:-1].astype(np.float32)
        held = np.empty((len(self.channels), 0), np.float32)
        for block in self.sound.blocks(BLOCK_SAMPLES // self.sound.channels):
            held = np.concatenate([held, block.T[self.channels]], axis=1)
            if not np.isfinite(held).all():
                raise CallmapError("it has non-finite samples (NaN or infinity)")
            count = ((held.shape[1] - 1) // self.hop - 1) // CELL * CELL
            if count > 0:
                # Differencing keeps rumble and a steady offset from leaking into every band.
                frames = np.lib.stride_tricks.sliding_window_view(np.diff(held), 2 * self.hop, axis=1)[:, :: self.hop]
                power = np.square(np.abs(scipy.fft.rfft(frames[:, :count] * window, overwrite_x=True)))[..., self.bins]
                cells = np.full(CELL, 1 / CELL, np.float32) @ power.reshape(len(power), -1, CELL, power.shape[2])
                yield (power @ self.bands).swapaxes(0, 1), cells.swapaxes(0, 1)
                held = held[:, count * self.hop :]

    def _judge(self, first: int, power: np.ndarray, cells: np.ndarray) -> Stretch:
        padded = np.concatenate([power[:1], power, power[-1:]])
        power = np.maximum((padded[:-2] + 2 * power + padded[2:]) / 4, SILENT)
        cells = np.maximum(cells, SILENT)
        noise, cell_noise = running_noise(power, self.tile), running_noise(cells, self.tile // CELL)
        shortest = max(30, round(min(TRIGGER_S * self.sound.rate, TRIGGER_SAMPLES) / self.hop))
        for frames, quiet in triggers(power, shortest=shortest, longest=self.margin - 1):
            noise[frames] = 0.85 * power[quiet].mean(axis=0)  # as `running_noise` finds in hiss
            cell_noise[frames.start // CELL : -(-frames.stop // CELL)] = np.median(cells[quiet // CELL], axis=0)
        levels = 10 * np.log10((power / noise).max(axis=2))
        nearby = scipy.ndimage.maximum_filter1d(levels.max(axis=1), 2 * NEARBY_FRAMES + 1)
        limit = np.maximum(self.options.threshold_db - EDGE_DB, nearby * self.options.peak_share)
        hidden = whines(cell_noise, reach=int(self.bands.sum(axis=0).max()))  # it deafens its whole band
        return Stretch(first, levels, limit, cells / cell_noise, np.tile(hidden, (len(cells), 1)))

    def stretches(self) -> Iterator[Stretch]:
        """Yield the levels in order. Each stretch is judged with enough on both sides that the joins do not show."""
        length = self.stretch_frames
        held: list[tuple[np.ndarray, np.ndarray]] = []
        first = done = 0  # the first frame that is held, and the first that has not been yielded
        for block in self._power():
            held.append(block)
            while sum(len(power) for power, _ in held) >= (needed := done - first + length + self.margin):
                power, cells = map(np.concatenate, zip(*held, strict=True))
                spent = needed - 2 * self.margin
                held = [(power[spent:], cells[spent // CELL :])]
                yield self._judge(first, power[:needed], cells[: needed // CELL]).part(done, done + length)
                first, done = first + spent, done + length
        if held:
            power, cells = map(np.concatenate, zip(*held, strict=True))
            yield self._judge(first, power, cells).part(done, first + len(power))

    def _loud_spans(self, stretches: Iterable[Stretch]) -> Iterator[tuple[int, int, Stretch]]:
        """Join the frames above the limit across short gaps. Yields a start, a stop, and a stretch that holds both."""
        gap, unfinished = self.min_gap_s / self.hop_s, None
        start = stop = 0
        for stretch in stretches:
            held = unfinished.then(stretch) if unfinished else stretch
            for on, off in (stretch.first + runs(stretch.levels.max(axis=1) > stretch.limit)).tolist():
                if start == stop:
                    start = on
                elif on - stop > gap or on - start > LONGEST_FRAMES:
                    yield start, stop, held
                    start = on
                stop = off
            end = held.first + len(held.limit)
            if start < stop < end - gap:
                yield start, stop, held
                start = stop
            unfinished = held.part(start, end) if start < stop else None
        if unfinished:
            yield start, stop, unfinished

    def _calls_in(self, start: int, stop: int, stretch: Stretch) -> Iterator[_Call]:
        """Yield the sounds of one loud span, if it is long and loud enough, or may be the end of a sweep."""
        heights = stretch.levels[start - stretch.first : stop - stretch.first].max(axis=0)
        part = stretch.part(start, stop)
        has_whine = part.hidden.any()
        if not (has_whine or self._counts(stop - start, heights)):
            return
        levels, gap = 10 * np.log10(part.cells), self.min_gap_s / self.hop_s / CELL
        found = boxes(levels.max(axis=1), part.limit.reshape(-1, CELL).mean(axis=1), gap=gap)
        for cells, bins in found:
            if len(found) > 1:
                heights = levels[cells, :, bins].max(axis=(0, 2))
            # Frames give the outer edges. Inner ones are known to a cell, and so are put at its middle.
            onset = start if cells.start == 0 else part.first + cells.start * CELL + CELL // 2
            offset = stop if cells.stop == len(part.cells) else part.first + cells.stop * CELL - CELL // 2
            low_hz = (self.bins.start + bins.start - 1) * self.bin_hz * (1 - SPARE_SHARE)
            high_hz = (self.bins.start + bins.stop) * self.bin_hz * (1 + SPARE_SHARE)
            call = _Call(onset, offset, low_hz, high_hz, heights.tolist())
            own = levels[cells, :, bins].max(axis=1)
            if has_whine and np.median((own > own.max(axis=1, keepdims=True) - 15).sum(axis=1)) <= TONAL_BINS:
                call = call._replace(track=(bins.start + own.argmax(axis=1)).tolist(), hidden=part.hidden[-1].copy())
            yield call

    def _counts(self, frames: int, heights: Iterable[float]) -> bool:
        return frames * self.hop_s >= self.min_duration_s and max(heights) >= self.options.threshold_db

    def calls(self, stretches: Iterable[Stretch]) -> pd.DataFrame:
        """List the calls in the stretches, in order of onset."""
        found = _across_whines(call for span in self._loud_spans(stretches) for call in self._calls_in(*span))
        found = [call for call in found if self._counts(call.stop - call.start, call.heights)]
        start, stop, low_hz, high_hz = np.array([call[:4] for call in found], dtype=float).reshape(-1, 4).T
        heights = np.array([call.heights for call in found], dtype=float).reshape(-1, len(self.channels))
        # One channel for the whole recording, since microphones differ, except for calls that it did not pick up.
        main = heights.sum(axis=0).argmax()
        channel = np.where(heights[:, main] >= self.options.threshold_db, main, heights.argmax(axis=1))
        return pd.DataFrame(
            {
                "onset_s": ((start + 0.5) * self.hop_s).round(6),
                "offset_s": ((stop + 0.5) * self.hop_s).round(6),
                "low_hz": np.maximum(np.floor(low_hz), self.options.fmin_hz),
                "high_hz": np.minimum(np.ceil(high_hz), self.top_hz),
                "channel": self.channels[channel] + 1,
                "label": "",
                "above_noise_db": heights.max(axis=1).round(1),
            }
        )
