"""Calls as warped views of a latent field: the compiled loops over pixels.

A field is (knots, bands), its knots equally spaced on latent time [0, 1]. A call's warp is the pair (start, end):
the latent times of its first and last frame.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from helpers.errors import CallmapError
from helpers.kernels import inlined
from helpers.transforms import sample_at

CORE = (0.15, 0.85)  # the warp of the average call
LEEWAY = 0.15  # how far a start or an end may lie from the average one
FLOOR_DB = 60.0
MIN_FRAMES, MAX_FRAMES = 4, 200
NOISE_SHAPE, NOISE_SCALE = 2.0, 0.1  # inverse-gamma prior on a call's noise variance


class Packed(NamedTuple):
    """Calls end to end: call g is `frames[spans[g, 0]:spans[g, 1]]`."""

    frames: np.ndarray
    spans: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """The number of pixels in each call."""
        return (self.spans[:, 1] - self.spans[:, 0]) * self.frames.shape[1]

    def split(self) -> list[np.ndarray]:
        """List the calls, each (frames, bands)."""
        return [self.frames[first:last] for first, last in self.spans]


def floored(call: np.ndarray) -> np.ndarray:
    """Raise whatever lies more than 60 dB below the call's peak to that level, as the model does."""
    return np.maximum(call, np.max(call) - FLOOR_DB, dtype=float)


def pack(calls: Sequence[np.ndarray]) -> Packed:
    """Check, floor and join calls. One longer than MAX_FRAMES keeps that many evenly spaced frames."""
    kept = []
    for number, call in enumerate(map(np.asarray, calls)):
        if call.ndim != 2 or call.shape[1] < 2 or call.shape[1:] != np.shape(calls[0])[1:]:
            raise CallmapError(
                f"Call {number} has shape {call.shape}. Give each call as (frames, bands), "
                "all on the same two or more bands."
            )
        if len(call) < MIN_FRAMES:
            raise CallmapError(
                f"Call {number} has {len(call)} frames and a shape needs {MIN_FRAMES}. "
                "Leave it out, or make spectrograms with a shorter hop_s."
            )
        if not np.isfinite(call).all():
            raise CallmapError(f"Call {number} holds missing or infinite values. Give complete spectrograms in dB.")
        kept.append(floored(call)[np.linspace(0, len(call) - 1, min(len(call), MAX_FRAMES)).round().astype(int)])
    if not kept:
        raise CallmapError("There are no calls. Give a list of (frames, bands) spectrograms in dB.")
    edges = np.cumsum([0, *map(len, kept)], dtype=np.int64)
    return Packed(np.ascontiguousarray(np.concatenate(kept)), np.column_stack([edges[:-1], edges[1:]]))


def view(field: np.ndarray, warp: ArrayLike = CORE, n_frames: int = 64) -> np.ndarray:
    """Read a field as one call would show it.

    Parameters
    ----------
    field : (knots, bands) array
    warp : (start, end)
        In latent time, from 0 to 1. By default, the average call's.
    n_frames : int

    Returns
    -------
    (n_frames, bands) array
    """
    start, end = np.asarray(warp)
    return sample_at(np.asarray(field, float), np.linspace(start, end, n_frames).clip(0, 1) * (len(field) - 1))


def recentre(warps: np.ndarray) -> np.ndarray:
    """Shift and scale all warps together so that their mean is the core."""
    start, end = warps.mean(axis=0)
    moved = CORE[0] + (warps - start) * (CORE[1] - CORE[0]) / (end - start)
    return np.clip(moved, np.subtract(CORE, LEEWAY), np.add(CORE, LEEWAY))


Workspace = tuple[np.ndarray, np.ndarray, np.ndarray]

_compiled = njit(nogil=True, cache=True, fastmath=True)


@inlined
def _allowed(start: float, end: float) -> bool:
    return max(abs(start - CORE[0]), abs(end - CORE[1])) <= LEEWAY + 1e-12


@inlined
def _locate(frame: int, n_frames: int, start: float, end: float, n_knots: int) -> tuple[int, float]:
    position = (start + (end - start) * frame / (n_frames - 1)) * (n_knots - 1)
    knot = min(int(position), n_knots - 2)
    return knot, position - knot


@inlined
def _dot(first: np.ndarray, row: int, second: np.ndarray, other: int) -> float:
    total = 0.0
    for band in range(first.shape[1]):
        total += first[row, band] * second[other, band]
    return total


@inlined
def _workspace(calls: Packed, field: np.ndarray) -> Workspace:
    """Give what `_misfit` needs: each knot's sum, square and product with the next; and room for its products."""
    knots, longest = np.zeros((len(field), 3)), (calls.spans[:, 1] - calls.spans[:, 0]).max()
    for knot in range(len(field)):
        knots[knot, 0], knots[knot, 1] = field[knot].sum(), _dot(field, knot, field, knot)
        knots[knot, 2] = _dot(field, knot, field, min(knot + 1, len(field) - 1))
    return knots, np.empty((longest, len(field))), np.full((longest, len(field)), -1, np.int32)


@inlined
def _moments(call: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for value in call.ravel():
        total, squares = total + value, squares + value * value
    return total, squares


@inlined
def _misfit(
    call: np.ndarray, g: int, moments: tuple[float, float], field: np.ndarray, work: Workspace, start: float, end: float
) -> tuple[float, float]:
    """Give the sum of squares of (call g - view) about its mean, and that mean.

    The square is expanded, and a frame's product with a knot is kept, so only a call's first tries run over its bands.
    """
    (total, squares), (knots, products, owners) = moments, work
    for frame in range(len(call)):
        knot, upper = _locate(frame, len(call), start, end, len(field))
        for near in (knot, knot + 1):
            if owners[frame, near] != g:
                owners[frame, near], products[frame, near] = g, _dot(call, frame, field, near)
        lower = 1 - upper
        total -= lower * knots[knot, 0] + upper * knots[knot + 1, 0]
        squares += lower * (lower * knots[knot, 1] + 2 * upper * knots[knot, 2] - 2 * products[frame, knot])
        squares += upper * (upper * knots[knot + 1, 1] - 2 * products[frame, knot + 1])
    return max(squares - total * total / call.size, 0.0), total / call.size


@_compiled
def summarise(
    calls: Packed, warps: np.ndarray, means: np.ndarray, variances: np.ndarray, n_knots: int
) -> tuple[np.ndarray, np.ndarray]:
    """Reduce the pixels to all they say of the field: weights (knots, knots) and weighted sums (knots, bands)."""
    weights, sums = np.zeros((n_knots, n_knots)), np.zeros((n_knots, calls.frames.shape[1]))
    for g in range(len(warps)):
        call, mean = calls.frames[calls.spans[g, 0] : calls.spans[g, 1]], means[g]
        for frame in range(len(call)):
            knot, share = _locate(frame, len(call), warps[g, 0], warps[g, 1], n_knots)
            lower, upper = (1 - share) / variances[g], share / variances[g]
            weights[knot, knot] += lower * (1 - share)
            weights[knot, knot + 1] += lower * share
            weights[knot + 1, knot] += lower * share
            weights[knot + 1, knot + 1] += upper * share
            for band in range(call.shape[1]):
                sums[knot, band] += lower * (call[frame, band] - mean)
            for band in range(call.shape[1]):
                sums[knot + 1, band] += upper * (call[frame, band] - mean)
    return weights, sums


@_compiled
def search(calls: Packed, field: np.ndarray, warps: np.ndarray, grid: int) -> tuple[np.ndarray, np.ndarray]:
    """Move each warp, in place, to its best on a grid x grid search (0 for none), then on ever finer local ones.

    Returns each call's sum of squares and mean residual.
    """
    squares, means, work = np.empty(len(warps)), np.empty(len(warps)), _workspace(calls, field)
    for g in range(len(warps)):
        call = calls.frames[calls.spans[g, 0] : calls.spans[g, 1]]
        moments = _moments(call)
        squares[g], means[g] = _misfit(call, g, moments, field, work, warps[g, 0], warps[g, 1])
        for stage in range(6):
            around = (warps[g, 0], warps[g, 1]) if stage else CORE
            size, reach = (3, 0.02 / 2**stage) if stage else (grid, LEEWAY)
            for cell in range(size * size):
                start = around[0] + reach * (2 * (cell // size) / (size - 1) - 1)
                end = around[1] + reach * (2 * (cell % size) / (size - 1) - 1)
                if _allowed(start, end):
                    trial, mean = _misfit(call, g, moments, field, work, start, end)
                    if trial < squares[g]:
                        squares[g], means[g], warps[g, 0], warps[g, 1] = trial, mean, start, end
    return squares, means


@_compiled
def wander(
    calls: Packed, field: np.ndarray, warps: np.ndarray, steps: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Make Metropolis moves on each warp, in place, with the call's mean and noise integrated out.

    `steps` is (calls, moves, 2); `thresholds` (calls, moves) holds logs of uniform numbers. Returns as `search` does.
    """
    squares, means, work = np.empty(len(warps)), np.empty(len(warps)), _workspace(calls, field)
    # Moving all warps together changes nothing observable, so a prior pins their summed drift from the core.
    drift_start = drift_end = 0.0
    for g in range(len(warps)):
        drift_start, drift_end = drift_start + warps[g, 0] - CORE[0], drift_end + warps[g, 1] - CORE[1]
    pin = (len(field) - 1) ** 2 / 2
    for g in range(len(warps)):
        call = calls.frames[calls.spans[g, 0] : calls.spans[g, 1]]
        power = NOISE_SHAPE + (call.size - 1) / 2
        moments = _moments(call)
        squares[g], means[g] = _misfit(call, g, moments, field, work, warps[g, 0], warps[g, 1])
        for move in range(steps.shape[1]):
            by_start, by_end = steps[g, move, 0], steps[g, move, 1]
            start, end = warps[g, 0] + by_start, warps[g, 1] + by_end
            if _allowed(start, end):
                trial, mean = _misfit(call, g, moments, field, work, start, end)
                gain = power * np.log((NOISE_SCALE + squares[g] / 2) / (NOISE_SCALE + trial / 2))
                gain -= pin * (by_start * (2 * drift_start + by_start) + by_end * (2 * drift_end + by_end))
                if gain > thresholds[g, move]:
                    squares[g], means[g], warps[g, 0], warps[g, 1] = trial, mean, start, end
                    drift_start, drift_end = drift_start + by_start, drift_end + by_end
    return squares, means
