"""Is there a gap between two groups of calls, or do they grade into each other? (docs/types.md)"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from callmap.analysis import twins
from callmap.representation.voices import between, choices

NEIGHBOURS = 20
WIDE_SHARE = 0.8  # of the smaller group: how many neighbours a call has in the wide view
WIDE_CALLS = 80  # larger groups are thinned out to this for the wide view
LEADING = 8  # coordinates; the rest are mostly noise, which makes every step look long
LONG_STEP = 0.45
FAR_APART = 2.5  # times their own width: a gap, even between small groups
FEWEST_APART = 4  # calls; fewer can be narrow by chance
SPREAD_CALLS = 1000
RESAMPLES = 200
GAP = 0.8  # the most `bridging` that a gap has


@dataclass(frozen=True)
class Border:
    """How two groups of calls meet.

    Attributes
    ----------
    flow, low, high : see `flow`; and its 90% interval, from resampling the calls.
    gap_share : the share of the resamples in which the border is a gap.
    """

    flow: float
    low: float
    high: float
    gap_share: float


def flow(links: csr_array, first: np.ndarray, second: np.ndarray) -> float:
    """Count the links that cross between two groups, over those that cross a typical cut through one of them.

    Parameters
    ----------
    links : (calls, calls) symmetric sparse matrix
        Which calls are neighbours.
    first, second : int arrays
        The groups' rows.

    Returns
    -------
    float
        About 1 where there is no border at all, and 0 where no call has a neighbour on the other side.
    """
    rows = np.r_[first, second]
    return float(_flows(links[rows][:, rows], len(first), np.ones((len(rows), 1)))[0])


def _flows(links: csr_array, count: int, weights: np.ndarray) -> np.ndarray:
    """Give the flow between the first `count` calls and the rest, for each column of `weights` (calls, resamples)."""
    # Line the calls up from the depth of one group, through the border, to the depth of the other.
    side = np.arange(len(weights)) >= count
    depth, degree = side - 0.5, links.sum(axis=1).clip(min=1e-9)
    for _ in range(10):
        depth = (depth + links @ depth / degree) / 2
    line = np.lexsort((depth, side))

    # Going along the line, a link starts to cross at its earlier call and stops at its later one.
    place = np.argsort(line)
    starts = np.sign(place[links.indices] - np.repeat(place, np.diff(links.indptr)))
    signed = csr_array((links.data * starts, links.indices, links.indptr), shape=links.shape)
    crossing = np.cumsum((weights * (signed @ weights))[line], axis=0)
    inside = np.minimum(crossing[:count].mean(axis=0), crossing[count - 1 :].mean(axis=0))
    return crossing[count - 1].clip(min=0) / inside.clip(min=1e-6)


def _width(points: np.ndarray) -> float:
    leading = points[:SPREAD_CALLS, :LEADING]
    return float(between(leading, leading).mean())


class Terrain:
    """A sample of calls, as (calls, dimensions) `voices.coordinates` of the original space. Groups are rows."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        chosen = choices(points, NEIGHBOURS)
        self.links = chosen + chosen.T
        self.spread = max(_width(points), 1e-12)

    def bridging(self, first: np.ndarray, second: np.ndarray) -> float:
        """Give the flow across a border, over the length of the steps across it.

        A continuum has kinks and thin stretches too. But they vanish in a wider view, or are crossed in short steps.
        """
        small, large = sorted((first, second), key=len)
        once = np.ones((len(self.points), 1))
        return float(self._bridging(small, large, self._near(small, large, once), self._wide(small, large, once))[0])

    def _bridging(self, first: np.ndarray, second: np.ndarray, near: np.ndarray, wide: np.ndarray) -> np.ndarray:
        distances = between(self.points[first, :LEADING], self.points[second, :LEADING])
        shortest = [np.sort(distances.min(axis=side))[:3].mean() for side in (0, 1)]
        widths = [_width(self.points[rows]) for rows in (first, second)]
        if min(distances.shape) >= FEWEST_APART and distances.min() > FAR_APART * max(widths):
            return np.zeros_like(near)
        step = np.clip(np.mean(shortest) / self.spread, 1e-6, LONG_STEP)
        return np.sqrt(near * wide.clip(min=0.01)) / step

    def _near(self, small: np.ndarray, large: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rows = np.r_[small, large]
        return _flows(self.links[rows][:, rows], len(small), weights[rows])

    def _wide(self, small: np.ndarray, large: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Give the flow when each call has nearly as many neighbours as the smaller group has calls."""
        every = int(np.ceil(len(small) / WIDE_CALLS))
        small, large = small[::every], large[::every]
        facing = np.argsort(between(self.points[large], self.points[small]).min(axis=1))[: 3 * len(small)]
        rows = np.r_[small, large[facing]]
        chosen = choices(self.points[rows], max(int(WIDE_SHARE * len(small)), 1))
        return _flows(chosen + chosen.T, len(small), weights[rows])

    def border(self, first: np.ndarray, second: np.ndarray, *, two_types: bool = False) -> Border:
        """Measure a border, and again on resamples of the calls. Only `two_types`, and not slices, can be `twins`."""
        small, large = sorted((first, second), key=len)
        # The first column is the calls as they are.
        weights = np.random.default_rng(0).poisson(size=(len(self.points), 1 + RESAMPLES))
        weights[:, 0] = 1
        wide = self._wide(small, large, weights)
        # A small type has too few calls to fill its own lists of neighbours.
        near = self._near(small, large, weights) if WIDE_SHARE * len(small) > NEIGHBOURS else wide
        gaps = self._bridging(small, large, near[1:], wide[1:]) < GAP
        if two_types and len(small) >= twins.FEWEST:
            gaps |= (
                twins.evenness(self.points[small], self.points[large], weights[np.r_[small, large], 1:]) > twins.EVEN
            )
        low, high = np.quantile(near[1:], [0.05, 0.95])
        return Border(float(near[0]), float(low), float(high), float(gaps.mean()))

    def chance_flow(self, rows: np.ndarray) -> float:
        """Give the least flow that a single continuum might show anywhere, if it varied in as many ways as these calls.

        A thread of calls can be cut between any two of them. A cloud of many dimensions has no thin places by chance.
        """
        centred = self.points[rows[:SPREAD_CALLS]] - self.points[rows].mean(axis=0)
        leading = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -LEADING:]
        distances = between(leading, leading)
        nearest = np.median(np.partition(distances, 1, axis=1)[:, 1])
        thickness = nearest / max(np.sqrt(distances.mean() * self.spread), 1e-12)
        thickness *= min(len(self.points) / 300, 1) ** 0.5  # a small sample is sparse whatever its shape
        return float(np.clip(8 * (thickness - 0.08), 0, 0.62))  # fitted to simulated continua
