"""Distances within and between types, and how much of the original space a map preserves (docs/scores.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import CallmapError, NotDefinedError
from helpers.evaluation import stratified_sample
from helpers.labels import comparable_types, decode, encode_for
from helpers.spaces import Space, as_space

SAMPLE = 1_500
TYPICAL_SAMPLE = 100
TYPICAL_VOTERS = 5


@dataclass(frozen=True)
class TypeDistances:
    """Distances from the calls of each type to their own type, and to the others.

    Attributes
    ----------
    means : a row per label with more than one call; columns `within` and `between`.
    within, between : probability densities, a row per label and a column per bin centre.
    """

    means: pd.DataFrame
    within: pd.DataFrame
    between: pd.DataFrame
    sampled: bool

    def __repr__(self) -> str:
        within, between = self.means.mean()
        return f"<TypeDistances of {len(self.means)} types: on average {within:.3g} within, {between:.3g} between>"


def within_between(space: Any, labels: Any, *, seed: int = 0) -> TypeDistances:
    """Compare distances within and between types, on a stratified sample of at most about 1,500 calls.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    seed : int
        Draws the sample.

    Returns
    -------
    TypeDistances
        In the space's own units.
    """
    space = as_space(space)
    names, codes = comparable_types(len(space), labels)
    rows = stratified_sample(codes, min(SAMPLE, space.sample_limit), seed=seed)
    own, sizes = codes[rows], np.bincount(codes[codes >= 0])
    weights = (sizes / np.bincount(own))[own]  # undoes the sample's preference for rare types
    distances = space.distances(rows, rows)
    edges = np.histogram_bin_edges(distances, 50)
    means, within, between = {}, {}, {}
    for code in np.flatnonzero(sizes > 1):
        mine, name = own == code, names[code]
        inside = distances[np.ix_(mine, mine)][np.triu_indices(mine.sum(), 1)]
        outside = distances[np.ix_(mine, ~mine)]
        weight = np.broadcast_to(weights[~mine], outside.shape)
        means[name] = {"within": inside.mean(), "between": np.average(outside, weights=weight)}
        within[name] = np.histogram(inside, edges, density=True)[0]
        between[name] = np.histogram(outside, edges, weights=weight, density=True)[0]
    centres = (edges[1:] + edges[:-1]) / 2
    frames = pd.DataFrame(means).T, pd.DataFrame(within, centres).T, pd.DataFrame(between, centres).T
    return TypeDistances(*frames, sampled=bool(len(rows) < sizes.sum()))


def _shared_sample(space: Space, map_space: Space, limit: int, seed: int) -> np.ndarray:
    if len(space) != len(map_space):
        raise CallmapError(f"The two spaces must hold the same calls, but have {len(space):,} and {len(map_space):,}.")
    return stratified_sample(np.zeros(len(space), int), limit, seed=seed)


def neighbour_preservation(
    space: Any, map_space: Any, ks: Sequence[int] = (1, 2, 5, 10, 20, 50, 100), *, seed: int = 0
) -> pd.DataFrame:
    """For each k, give the percentage of a call's k nearest that are still among its k nearest on the map.

    Parameters
    ----------
    space, map_space : (calls, features) arrays, or Spaces
        The same calls in the original space and on the map.
    ks : sequence of int
    seed : int
        Draws the at most 1,500 calls to average over. Their neighbours are sought among all.

    Returns
    -------
    DataFrame
        A row for each k. Columns: `preserved` and `chance`, in percent.
    """
    space, map_space = as_space(space), as_space(map_space)
    rows = _shared_sample(space, map_space, SAMPLE, seed)
    ks = [k for k in ks if k < len(space)] or [1]
    before, after = (one.neighbours(max(ks), rows=rows).indices for one in (space, map_space))
    kept = [(np.diff(np.sort(np.hstack([before[:, :k], after[:, :k]]))) == 0).sum(axis=1).mean() / k for k in ks]
    table = {"preserved": 100 * np.array(kept), "chance": 100 * np.array(ks) / (len(space) - 1)}
    return pd.DataFrame(table, pd.Index(ks, name="k"))


@dataclass(frozen=True)
class DistanceCorrelation:
    """Pearson's `r` (the Mantel statistic) between the distances (pairs,) of the same pairs of calls in two spaces."""

    r: float
    original: np.ndarray
    mapped: np.ndarray
    sampled: bool

    def __repr__(self) -> str:
        return f"<DistanceCorrelation: r = {self.r:.2f} over {len(self.original):,} pairs>"


def distance_correlation(space: Any, map_space: Any, *, seed: int = 0) -> DistanceCorrelation:
    """Correlate original and map distances over all pairs of at most 1,500 calls.

    Parameters
    ----------
    space, map_space : (calls, features) arrays, or Spaces
        The same calls in the original space and on the map.
    seed : int
        Draws the sample.

    Returns
    -------
    DistanceCorrelation
    """
    space, map_space = as_space(space), as_space(map_space)
    rows = _shared_sample(space, map_space, min(SAMPLE, space.sample_limit), seed)
    original, mapped = (one.distances(rows, rows)[np.triu_indices(len(rows), 1)] for one in (space, map_space))
    if not (np.ptp(original) and np.ptp(mapped)):
        raise NotDefinedError("All calls are the same distance apart, so distances cannot be correlated.")
    return DistanceCorrelation(float(np.corrcoef(original, mapped)[0, 1]), original, mapped, len(rows) < len(space))


def typical_order(space: Any, labels: Any, label: str, *, seed: int = 0) -> np.ndarray:
    """Rank a sample of up to 100 calls of one type, the most typical first.

    The order is that of the mean distance to the rest of the sample. But under padding a very short call is near to
    all, even if it is mislabelled. So calls whose nearest are mostly of other types go last, and before them those
    outside the middle half by length.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    label : str
        The type to rank.
    seed : int
        Draws the sample.

    Returns
    -------
    (at most 100,) int array
        Rows of the calls.
    """
    space, labels = as_space(space), decode(*encode_for(len(space), labels))
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(np.flatnonzero(labels == label))[:TYPICAL_SAMPLE])
    if len(rows) < 2:
        return rows
    others = rng.permutation(np.flatnonzero((labels != label) & (labels != "")))[:TYPICAL_SAMPLE]
    distances = space.distances(rows, np.concatenate([rows, others]))

    voters = min(TYPICAL_VOTERS, len(rows) - 1)
    nearest = distances.argsort(axis=1, kind="stable")[:, 1 : voters + 1]
    outvoted = (nearest >= len(rows)).mean(axis=1) > 0.5
    frames = space.calls.lengths[rows]
    shortest, longest = np.quantile(frames, [0.25, 0.75], method="nearest")
    odd_length = (frames < shortest) | (frames > longest)
    return rows[np.lexsort((distances[:, : len(rows)].sum(axis=1), odd_length, outvoted))]


def typical_calls(space: Any, labels: Any, *, seed: int = 0) -> dict[str, int]:
    """Find each label's most typical call: its medoid, among those that `typical_order` allows.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    seed : int
        Draws the sample of up to 100 calls of each type.

    Returns
    -------
    dict of label -> row

    Examples
    --------
    >>> typical_calls([[0], [1], [3], [20], [21], [22]], list("aaabbb"))
    {'a': 1, 'b': 4}
    """
    space, (names, _) = as_space(space), encode_for(len(space), labels)
    return {name: int(typical_order(space, labels, name, seed=seed)[0]) for name in names}
