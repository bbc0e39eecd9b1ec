"""Twins: two types that differ in one trait, and by less than each varies in others (docs/types.md).

They lie side by side like two sheets of paper. In a rich repertoire the gap is too narrow to show in the flow.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from callmap.representation.voices import between, choices

EVEN, FEWEST = 7.5, 12  # the least `evenness` of twins, and the least calls of each
MAYBE_EVEN, MAYBE_FEWEST = 6.0, 6  # a border like this may be chance
LARGEST_SHARE = 1 / 3  # of all calls. Within a commoner type, such a gap parts variants, as of 7 and 8 pulses
NEIGHBOURS = 4
LEARNED_CALLS = 150


def evenness(first: np.ndarray, second: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Tell how alike the steps are from each point to the nearest of the other group: their mean over their SD.

    Across a cut through a continuum, some steps are short and others long. Across a gap between sheets, all are alike.
    `weights` are (points of both groups, resamples), and the result has a value for each resample.
    """
    distances = between(first, second)
    steps = np.vstack([second[distances.argmin(axis=1)] - first, second - first[distances.argmin(axis=0)]])
    lengths = steps.astype(float) @ steps.mean(axis=0)
    weights = np.ones((len(lengths), 1)) if weights is None else weights
    shares = weights / weights.sum(axis=0).clip(min=1)
    mean = lengths @ shares
    return mean / np.sqrt((lengths**2 @ shares - mean**2).clip(min=1e-30))


def _halvings(points: np.ndarray) -> Iterator[np.ndarray]:
    """Propose sides, as booleans: where the two slowest modes of the neighbour graph jump, made into flat cuts."""
    learned = points[:LEARNED_CALLS]
    chosen = choices(learned, NEIGHBOURS)
    links = (chosen + chosen.T).toarray() + 1e-3 / len(learned)
    slowest = [len(links) - 3, len(links) - 2]
    for mode in scipy.linalg.eigh(links, np.diag(links.sum(axis=1)), subset_by_index=slowest)[1].T:
        inner = np.sort(mode)[MAYBE_FEWEST - 1 : 1 - MAYBE_FEWEST]
        side = mode > inner[np.diff(inner).argmax()]
        for _ in range(2):
            if side.any() and not side.all():
                centres = np.array([points[: len(side)][half].mean(axis=0) for half in (~side, side)])
                side = between(points, centres).argmin(axis=1) == 1
        if len(side) == len(points):
            yield side


def _same_callers(callers: np.ndarray, side: np.ndarray) -> bool:
    """Tell whether the same animals make both sides. Two voices lie side by side too."""
    shares = [np.bincount(callers[half] + 1, minlength=callers.max() + 2) / half.sum() for half in (side, ~side)]
    return bool(np.minimum(*shares).sum() >= 0.5)


def split(points: np.ndarray, placed: np.ndarray, callers: np.ndarray, rows: np.ndarray) -> tuple[list, int]:
    """Part the type at `rows` into twins, if it has any. Gives the parts' rows, and how many parts may be twins yet.

    `points` and `placed` are those of a `voices.Layout`'s sample, and `callers` are codes, with -1 for unknown.
    """
    if not 2 * MAYBE_FEWEST <= len(rows) <= LARGEST_SHARE * len(points):
        return [rows], 0
    best, doubtful, sides = EVEN, 0, []
    for side in [*_halvings(points[rows]), *_halvings(placed[rows])]:
        first, second = rows[side], rows[~side]
        fewest = min(len(first), len(second))
        if fewest < MAYBE_FEWEST or not _same_callers(callers[rows], side):
            continue
        (even,) = evenness(points[first], points[second])
        doubtful |= even >= MAYBE_EVEN
        if even >= best and fewest >= FEWEST:
            best, sides = even, [first, second]
    if not sides:
        return [rows], int(doubtful)
    (left, left_doubts), (right, right_doubts) = (split(points, placed, callers, half) for half in sides)
    return left + right, left_doubts + right_doubts
