"""Telling apart the sounds that share a stretch of time, and drawing a box around each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

LEAK_DB, LEAK_BINS = 25.0, 8  # this far below a louder sound, and this near it, lies only that sound's leakage
CLEAR_DB = 4.0  # above the limit
FAINT_DB = 6.0  # above the noise, on average over a call
RANGE_DB = 35.0  # a lone call's box holds whatever is this near its strongest bin
FEWEST_CELLS = 3  # of a sound that is told from another
ALONE_SHARE = 0.2  # of the weaker one


class Box(NamedTuple):
    """Where a sound lies in a spectrogram."""

    cells: slice
    bins: slice


@dataclass
class _Sound:
    start: int  # cell
    height: np.ndarray  # (cells,), dB above the limit
    low: int  # bin
    high: int

    @property
    def stop(self) -> int:
        return self.start + len(self.height)

    def between(self, start: int, stop: int) -> np.ndarray:
        """Give the height over some cells that include its own; 0 where it is absent."""
        height = np.zeros(stop - start)
        height[self.start - start : self.stop - start] = self.height
        return height

    def overlap(self, other: "_Sound") -> int:
        return min(self.stop, other.stop) - max(self.start, other.start)

    def absorb(self, other: "_Sound") -> None:
        start, stop = min(self.start, other.start), max(self.stop, other.stop)
        self.height = np.maximum(self.between(start, stop), other.between(start, stop))
        self.start, self.low, self.high = start, min(self.low, other.low), max(self.high, other.high)


def _patches(levels: np.ndarray, limit: np.ndarray) -> list[_Sound]:
    """List the connected patches above the limit, strongest first. Each harmonic may be one."""
    heights = levels - limit[:, None]
    nearby = scipy.ndimage.maximum_filter(levels, (3, 2 * LEAK_BINS + 1))
    numbers, _ = scipy.ndimage.label((heights > 0) & (levels > nearby - LEAK_DB), np.ones((3, 3)))
    patches = []
    for number, (cells, bins) in enumerate(scipy.ndimage.find_objects(numbers), 1):
        if cells.stop - cells.start < FEWEST_CELLS:
            continue
        height = np.where(numbers[cells, bins] == number, heights[cells, bins], 0).max(axis=1)
        patches.append(_Sound(cells.start, height, bins.start, bins.stop))
    return sorted(patches, key=lambda patch: -patch.height.sum())


def _in_step(sound: _Sound, patch: _Sound, levels: np.ndarray) -> bool:
    """Tell whether a patch comes and goes with a sound, as a harmonic does: it may be weaker, and so briefer."""
    if sound.overlap(patch) <= 0:
        return False
    start, stop = min(sound.start, patch.start), max(sound.stop, patch.stop)
    strong, weak = sound.between(start, stop), patch.between(start, stop)
    both = (strong > 0) & (weak > 0)
    if both.mean() > 0.8 or not both.any():
        return True
    weaker_db = np.median((strong - weak)[both])
    alone = ((strong == 0) & (weak - max(-weaker_db, 0) > CLEAR_DB)).sum()
    if alone > max(FEWEST_CELLS, ALONE_SHARE * len(patch.height)):
        return False
    # Upper harmonics fade in and out, so a patch within another sound's time needs more to be told from it.
    absent = levels[start:stop, patch.low : patch.high].mean(axis=1) < FAINT_DB / 2
    missing = (absent & (strong - max(weaker_db, 0) > CLEAR_DB)).sum()
    return missing + alone < max(4 * FEWEST_CELLS, 0.7 * both.sum()) or np.median(patch.height) < 1.5 * CLEAR_DB


def _sounds(levels: np.ndarray, limit: np.ndarray, gap: float) -> list[_Sound]:
    """Group patches into sounds, in order of onset."""
    sounds: list[_Sound] = []
    for patch in _patches(levels, limit):
        partners = [sound for sound in sounds if _in_step(sound, patch, levels)]
        if partners:
            max(partners, key=patch.overlap).absorb(patch)
        elif (patch.height > CLEAR_DB).sum() >= FEWEST_CELLS:
            sounds.append(patch)

    # A sound that starts as another ends continues it, even after a jump in pitch.
    joined: list[_Sound] = []
    for sound in sorted(sounds, key=lambda sound: sound.start):
        before = [earlier for earlier in joined if -gap <= earlier.stop - sound.start <= 2]
        if before:
            min(before, key=lambda earlier: abs(earlier.low - sound.low)).absorb(sound)
        else:
            joined.append(sound)
    return joined


def _own_bins(levels: np.ndarray, limit: np.ndarray) -> slice:
    """Bound a sound that has its time to itself: all that rises with it is its own, however faint the harmonic."""
    mean_db = 10 * np.log10((10 ** (levels / 10)).mean(axis=0))
    strong = mean_db > max(FAINT_DB, mean_db.max() - RANGE_DB)
    # A sudden start and end splash into every bin, but only for a cell each.
    lasting = (levels > FAINT_DB).sum(axis=0) > max(2, len(levels) / 2)
    passing = (levels > limit[:, None]).sum(axis=0) > 2
    bins = np.flatnonzero(strong | lasting | passing)
    return slice(bins[0], bins[-1] + 1) if len(bins) else slice(0, len(mean_db))


def boxes(levels: np.ndarray, limit: np.ndarray, *, gap: float) -> list[Box]:
    """Box the sounds in a stretch that is never quiet. A single box spans the whole stretch.

    Parameters
    ----------
    levels : (cells, bins), in dB above the noise.
    limit : (cells,), the level below which a sound has ended.
    gap : in cells; a shorter silence does not end a sound.
    """
    sounds = _sounds(levels, limit, gap) if len(levels) > 2 * FEWEST_CELLS else []
    if len(sounds) < 2:
        return [Box(slice(0, len(levels)), _own_bins(levels, limit))]
    return [Box(slice(sound.start, sound.stop), slice(sound.low, sound.high)) for sound in sounds]
