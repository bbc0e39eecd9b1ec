"""Shuffles of a grouping that keep together the calls that are not independent (docs/comparing.md)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.special import gammaln

ALPHA = 0.05
PERMUTATIONS = 999
TIE = 1e-9  # equal statistics can differ by rounding
BATCH = 20  # arrangements held at once


def combine(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of some (calls,) columns from 0, in their sorted order."""
    codes = np.zeros(len(columns[0]), int)
    for column in columns:
        own, distinct = pd.factorize(np.asarray(column), sort=True, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own, sort=True)[0]
    return codes


def has_one_group(groups: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Tell, for each call, whether all the calls of its unit are in the same group."""
    units = combine(units)
    first = np.unique(combine(units, groups), return_index=True)[1]
    return np.bincount(units[first])[units] == 1


@dataclass(frozen=True)
class Design:
    """What may be shuffled. A block is a set of calls that moves as one; blocks swap groups within their pool.

    Attributes
    ----------
    blocks : (calls,) each call's block.
    groups, pools : (blocks,) each block's group and pool. Blocks are in the order of their pools.
    units : (blocks,) the unit of the first level, such as the caller, that each block belongs to.
    depths : (blocks,) the level that a block is a whole unit of; one past the last for a single call.
    """

    blocks: np.ndarray
    groups: np.ndarray
    pools: np.ndarray
    units: np.ndarray
    depths: np.ndarray

    def __repr__(self) -> str:
        return f"<Design: {len(self.blocks):,} calls in {len(self.groups):,} blocks and {self.pools[-1] + 1:,} pools>"

    @property
    def movable(self) -> np.ndarray:
        """Whether each block has one of another group to swap with, shape (blocks,)."""
        return ~has_one_group(self.groups, self.pools)

    def is_exact(self, permutations: int) -> bool:
        """Tell whether there are so few arrangements that `arrangements` gives each of them once."""
        pool_sizes, group_sizes = np.bincount(self.pools), np.bincount(combine(self.pools, self.groups))
        log_count = gammaln(pool_sizes + 1).sum() - gammaln(group_sizes + 1).sum()
        return bool(log_count < np.log(permutations + 1.5))

    def arrangements(self, permutations: int, *, seed: int = 0) -> Iterator[np.ndarray]:
        """Yield the blocks' groups in batches (some, blocks): as observed, and then shuffled `permutations` times."""
        yield self.groups[None]
        if self.is_exact(permutations):
            pools = np.split(self.groups, np.flatnonzero(np.diff(self.pools)) + 1)
            every = np.array([np.concatenate(parts) for parts in product(*map(_distinct_orders, pools))])
            others = every[(every != self.groups).any(axis=1)]
            for start in range(0, len(others), BATCH):
                yield others[start : start + BATCH]
            return
        rng = np.random.default_rng(seed)
        for start in range(0, permutations, BATCH):
            draws = rng.random((min(BATCH, permutations - start), len(self.groups)))
            yield self.groups[np.argsort(self.pools + draws, axis=1)]


def _distinct_orders(groups: np.ndarray) -> Iterator[np.ndarray]:
    first = groups == groups[0]
    if first.all():
        yield groups
        return
    for rest in _distinct_orders(groups[~first]):
        for places in combinations(range(len(groups)), first.sum()):
            order = np.full(len(groups), groups[0])
            order[np.delete(np.arange(len(groups)), places)] = rest
            yield order


def find_design(groups: np.ndarray, levels: Sequence[np.ndarray] = (), *, types: np.ndarray | None = None) -> Design:
    """See from the data how the groups can be shuffled.

    A unit whose calls are all in one group is shuffled whole, among others like it. A unit with several groups is
    shuffled within, where the same rule applies to the next level, and in the end to single calls.

    Parameters
    ----------
    groups : (calls,) int array
        From 0.
    levels : sequence of (calls,) arrays
        What makes calls alike, the largest first: callers and then recordings, say.
    types : (calls,) array, optional
        Single calls swap only with calls of their own type.

    Returns
    -------
    Design

    Examples
    --------
    >>> find_design(np.array([0, 0, 1, 1]), [np.array(["ann", "ann", "bob", "bob"])])
    <Design: 4 calls in 2 blocks and 1 pools>
    """
    calls = np.arange(len(groups))
    depths, cells, parents = np.full((3, len(groups)), -1)
    parent = np.zeros(len(groups), int)
    for depth, level in enumerate([*levels, calls]):
        cell = combine(parent, level)
        settled = (depths < 0) & has_one_group(groups, cell)
        depths[settled], cells[settled], parents[settled] = depth, cell[settled], parent[settled]
        parent = cell

    pools = combine(depths, parents)
    if types is not None:
        alone = has_one_group(calls, combine(depths, cells))
        whole_unit = (depths == 0) & bool(levels)
        pools = combine(pools, np.where(alone & ~whole_unit, combine(types), -1))
    blocks = combine(pools, cells)
    first = np.unique(blocks, return_index=True)[1]
    units = combine(levels[0]) if levels else calls
    return Design(blocks, groups[first], pools[first], units[first], depths[first])


def shuffled_labels(
    codes: np.ndarray, levels: Sequence[np.ndarray], permutations: int, *, seed: int = 0
) -> Iterator[np.ndarray]:
    """Yield the label `codes` (calls,) as they are, and then shuffled as `find_design` allows. -1 stays in place."""
    known = codes >= 0
    design = find_design(codes[known], [np.asarray(level)[known] for level in levels])
    for batch in design.arrangements(permutations, seed=seed):
        for groups in batch:
            shuffled = codes.copy()
            shuffled[known] = groups[design.blocks]
            yield shuffled


def standardised(values: np.ndarray) -> np.ndarray:
    """Give the z-scores of each column. One that varies only by rounding becomes zeros."""
    spread = values.std(axis=0)
    varies = spread > TIE * np.maximum(np.abs(values).max(axis=0), 1)
    return np.divide(values - values.mean(axis=0), spread, out=np.zeros(values.shape), where=varies)


def largest_p(scores: np.ndarray) -> np.ndarray:
    """Give a p for each column of (arrangements, tests), whose first row is observed, allowing for their number.

    Each is set against the largest score of every arrangement (max-T), so all must be on one scale.
    """
    largest = np.sort(scores.max(axis=1))
    below = np.searchsorted(largest, scores[0] - TIE * np.maximum(abs(scores[0]), 1))
    return (len(largest) - below) / len(largest)


def excess_p(counts: np.ndarray) -> np.ndarray:
    """Give the `largest_p` of (arrangements, tests) counts."""
    # The 1 keeps a single case of something very rare from outscoring everything else.
    return largest_p((counts - counts.mean(axis=0)) / np.sqrt(counts.var(axis=0) + 1))


def p_value(statistics: np.ndarray, observed: float) -> float:
    """Give the share of `statistics`, which include the observed one, that reach `observed`."""
    return float(np.mean(statistics >= observed - TIE * max(abs(observed), 1)))
