"""Is there a gap between two groups of calls, or do they grade into each other? (docs/types.md)"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

EDGE = 0.98  # the quantile at which a group ends, so that one misplaced call does not close a gap
WIDE = 0.25  # of the usual distance between calls: the least width of a gap
THIN = 0.05  # the most `crossing` of a gap
NEAR, FAR = 2, 6  # standard deviations: a narrower stretch is never a gap, and a wider one always is
ENOUGH_CALLS = 200  # with fewer, a continuum has wide and thin places by chance
FEWEST_CALLS = 10  # of a set that is counted
MOSTLY = 0.9

Groups = list[np.ndarray]


def rows_of(codes: np.ndarray) -> Groups:
    """List the rows that have each code, leaving out -1."""
    return [np.flatnonzero(codes == code) for code in np.unique(codes[codes >= 0])]


def centres_of(points: np.ndarray, groups: Groups) -> np.ndarray:
    """Give each group's mean, shape (groups, dimensions)."""
    return np.array([points[rows].mean(axis=0, dtype=float) for rows in groups])


def usual_distance(points: np.ndarray) -> float:
    """Give the root mean square distance between two of the `points`, which is never quite 0."""
    return float(np.sqrt(2 * points.var(axis=0).sum())) + 1e-12


def crossing(links: csr_array, first: np.ndarray, second: np.ndarray) -> float:
    """Count the `links` between two groups' rows, over those that cross a typical cut through one of them.

    It is about 1 where there is no border at all, and 0 where no call has a neighbour on the other side.
    """
    rows = np.r_[first, second]
    links, side = links[rows][:, rows], np.arange(len(rows)) >= len(first)
    # Line the calls up from the depth of one group, through the border, to the depth of the other.
    depth, degree = side - 0.5, links.sum(axis=1).clip(min=1)
    for _ in range(10):
        depth = (depth + links @ depth / degree) / 2
    place = np.argsort(np.lexsort((depth, side)))
    # Going along the line, a link starts to cross at its earlier call and stops at its later one.
    own, other = (place[ends] for ends in links.nonzero())
    cuts = np.cumsum(np.bincount(own, np.sign(other - own), len(rows)))
    return cuts[len(first) - 1] / max(min(cuts[: len(first)].mean(), cuts[len(first) - 1 :].mean()), 1e-9)


def empty_stretches(points: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Measure the stretch without calls on the line between each two groups' centres. An overlap is negative.

    Gives two (groups, groups) arrays: its width as a share of the `usual_distance`, and in standard deviations of
    the two groups along that line.
    """
    centres = centres_of(points, groups)
    apart = cdist(centres, centres).clip(min=1e-12)
    along = [(points[rows] - centres[n]) @ (centres - centres[n]).T / apart[n] for n, rows in enumerate(groups)]
    reach = np.array([np.quantile(places, EDGE, axis=0) for places in along])
    variance = np.array([places.var(axis=0) for places in along])
    width = apart - reach - reach.T
    return width / usual_distance(points), width / np.sqrt((variance + variance.T) / 2).clip(min=1e-9)


def parted_sets(points: np.ndarray, mutual: csr_array, groups: Groups, units: np.ndarray) -> np.ndarray:
    """Give each group's set, from 0: the groups that can be reached from it without crossing a gap.

    `mutual` links the calls that are among each other's neighbours, and `units` are codes, with -1 for unknown.
    A set that is not worth counting goes with the nearest one that is.
    """
    width, deviations = empty_stretches(points, groups)
    gap, wide = deviations > FAR, (deviations > NEAR) & (width > WIDE) & (len(points) >= ENOUGH_CALLS)
    for one, other in combinations(range(len(groups)), 2):
        if wide[one, other] and not gap[one, other]:
            gap[one, other] = gap[other, one] = crossing(mutual, groups[one], groups[other]) < THIN
    sets = connected_components(~gap)[1]
    counted = _worth_counting(np.repeat(sets, [len(rows) for rows in groups]), units[np.concatenate(groups)])[sets]
    nearest = np.where(counted, width, np.inf).argmin(axis=1)
    return pd.factorize(np.where(counted, sets, sets[nearest]))[0]


def _worth_counting(sets: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Tell, for each of the calls' `sets`, whether it is more than a handful of calls and more than a voice."""
    table = pd.crosstab(sets, units)
    sizes, known = table.sum(axis=1), table.drop(columns=-1, errors="ignore")
    # Animals that give nothing else may just sound different, as males do from females.
    own_kind = (known.shape[1] > 1) & ((known * (known >= MOSTLY * known.sum())).sum(axis=1) > sizes / 2)
    # One animal's set is its version of a shared type, unless most calls are in such sets, as in learned song.
    of_one = known.max(axis=1) >= MOSTLY * sizes
    version = of_one & (sizes[of_one].sum() < sizes.sum() / 2)
    return (((sizes >= FEWEST_CALLS) & ~own_kind & ~version) | (sizes.index == sizes.idxmax())).to_numpy()
