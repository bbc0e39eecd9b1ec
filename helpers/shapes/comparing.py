"""Comparing a call with a shape, and one shape with another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from helpers.errors import CallmapError
from helpers.shapes import sampling
from helpers.shapes.fitting import standardise
from helpers.shapes.warping import CORE, Packed, pack, search, view


@dataclass(frozen=True)
class Alignment:
    """Where each call fits a field best, and how well."""

    warps: np.ndarray  # (calls, 2): latent start and end
    offsets_db: np.ndarray  # (calls,): how much louder the call is than the field
    errors_db: np.ndarray  # (calls,): standard deviation of what is left; lower is a better match


def align(field: np.ndarray, calls: Sequence[np.ndarray]) -> Alignment:
    """Align new calls to a shape, and score them.

    Parameters
    ----------
    field : (knots, bands) array
        A fit's `field`, in dB.
    calls : sequence of (frames, bands) arrays
        In dB, on the same bands.

    Returns
    -------
    Alignment
    """
    packed, field = pack(calls), np.ascontiguousarray(field, dtype=float)
    if field.shape[1:] != packed.frames.shape[1:] or len(field) < 2:
        raise CallmapError(
            f"The field has shape {field.shape} and the calls have {packed.frames.shape[1]} bands. "
            "Make both with the same spectrogram settings."
        )
    warps = np.tile(CORE, (len(calls), 1))
    squares, offsets = search(packed, field, warps, sampling.GRID)
    return Alignment(warps, offsets, np.sqrt(squares / packed.pixels))


def shape_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Give the typical difference in dB between two (knots, bands) fields, each aligned to the other in turn.

    It ignores loudness and duration, and is not a strict metric.

    Parameters
    ----------
    first, second : (knots, bands) arrays
        Two fits' `field`s, in dB, on the same bands.
    """
    errors = [align(one, [view(other)]).errors_db[0] for one, other in ((first, second), (second, first))]
    return float(np.sqrt(np.mean(np.square(errors))))


def noise_floor(calls: Sequence[np.ndarray], *, seed: int = 0) -> float:
    """Give the distance in dB between the quick shapes of two random halves of a type: the median of five splits.

    Parameters
    ----------
    calls : sequence of (frames, bands) arrays
        In dB.
    seed : int
    """
    rng = np.random.default_rng(seed)
    packed, _, scale, n_knots = standardise(calls)

    def field(rows: np.ndarray) -> np.ndarray:
        half = Packed(packed.frames, packed.spans[rows])
        return scale * sampling.mean_field(half, sampling.start(half, n_knots, rng), n_knots)

    splits = [np.array_split(rng.permutation(len(calls)), 2) for _ in range(5)]
    with threadpool_limits(1, user_api="blas"):
        return float(np.median([shape_distance(field(one), field(other)) for one, other in splits]))
