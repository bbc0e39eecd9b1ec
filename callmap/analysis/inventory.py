"""Calls that show what each group is like, and whether enough was recorded to have met them all (docs/types.md)."""

from typing import Any

import numpy as np
import pandas as pd

from callmap.analysis.types import Types
from helpers.errors import NotDefinedError
from helpers.labels import encode, encode_for
from helpers.spaces import Space

CALLS_TO_FIND = 10  # a type with fewer is seldom found
CALLS_TO_OWN = 3  # fewer calls of a type from one caller may be mistakes
CURVE_POINTS = 60
DIRECTION_CALLS = 600
LEAST_DIRECTION = 0.15  # of the first direction's variance


def typical(types: Types, number: int, *, n: int = 3, callers: Any = None) -> list[int]:
    """Choose the calls nearest to the centre of one group.

    Parameters
    ----------
    types : Types
    number : int
        The group.
    n : int
        How many calls.
    callers : (calls,) array-like, optional
        If given, the calls come from different callers where the group's central half allows it.

    Returns
    -------
    list of int
        Rows of the study's calls, the most typical first.
    """
    rows = np.flatnonzero(types.assignments == number)
    rows = rows[np.argsort(types.offset[rows], kind="stable")][: max(len(rows) // 2, n)]
    if callers is not None:
        turns = pd.Series(rows).groupby(encode(callers)[1][rows]).cumcount()
        rows = rows[np.argsort(turns, kind="stable")]
    return rows[:n].tolist()


def borderline(types: Types, number: int, *, n: int = 2) -> list[int]:
    """Choose the calls of one group that have the lowest membership or, among equals, lie farthest from its centre.

    Parameters
    ----------
    types : Types
    number : int
        The group.
    n : int
        How many calls.

    Returns
    -------
    list of int
    """
    rows = np.flatnonzero(types.assignments == number)
    return rows[np.lexsort((-types.offset[rows], types.membership[rows]))][:n].tolist()


def main_directions(space: Space, order: Any, *, n: int = 5) -> list[list[int]]:
    """Choose calls from one end of a continuum to the other, following its bends (Isomap).

    Parameters
    ----------
    space : Space
    order : int array
        Shuffled rows; the first 600 are used.
    n : int
        Calls along each direction.

    Returns
    -------
    list of lists of int
        The rows along the main direction, and along a second if there is one.
    """
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
    from scipy.stats import rankdata

    rows = np.asarray(order)[:DIRECTION_CALLS]
    if len(rows) <= n:
        return [rows.tolist()] if len(rows) else []
    distances = space.distances(rows, rows) + 1e-6
    reach = np.sort(distances, axis=1)[:, min(20, len(rows) // 2), None]
    steps = (distances <= reach) | (minimum_spanning_tree(distances).toarray() > 0)
    squares = shortest_path(distances * steps, directed=False) ** 2
    variances, axes = np.linalg.eigh(squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares)
    count = 2 if variances[-2] > LEAST_DIRECTION * variances[-1] else 1
    places = rankdata(axes[:, ::-1][:, :count], axis=0) / len(rows)

    chosen = []
    for direction in range(count):
        targets = np.full((n, count), 0.5)
        targets[:, direction] = np.linspace(0.03, 0.97, n)
        chosen.append(rows[np.linalg.norm(places - targets[:, None], axis=2).argmin(axis=1)].tolist())
    return chosen


def accumulation(labels: Any, callers: Any = None) -> pd.Series:
    """Give the number of types that a smaller sample would hold, on average.

    By calls, a type counts once the sample has 10 of its calls, since fewer are seldom recognised. By callers, it
    counts once the sample has a caller who made it 3 times. A type that is rarer counts when all its calls are in.

    Parameters
    ----------
    labels : (calls,) array-like
        Each call's type, such as `study.types.labels`; "" for none.
    callers : (calls,) array-like, optional
        If given, whole callers are drawn, and otherwise single calls.

    Returns
    -------
    Series
        Types, indexed by the number of calls or callers. A curve that still climbs at its end promises more types.

    Examples
    --------
    >>> accumulation(list("aaabbbaaaaaa"), list("xxxxxxyyyzzz")).round(2).tolist()
    [1.33, 1.67, 2.0]
    """
    from scipy.stats import hypergeom

    codes = encode(labels)[1]
    if callers is None:
        unit, total = "calls", int((codes >= 0).sum())
        having = np.bincount(codes[codes >= 0])
        needed = np.minimum(having, CALLS_TO_FIND)
    else:
        owners = encode_for(len(codes), callers)[1]
        known = (codes >= 0) & (owners >= 0)
        counts = pd.crosstab(codes[known], owners[known]).to_numpy()
        unit, total = "callers", counts.shape[1]
        having = (counts >= counts.max(axis=1, keepdims=True, initial=0).clip(max=CALLS_TO_OWN)).sum(axis=1)
        needed = np.ones_like(having)
    if total < 2:
        raise NotDefinedError(f"A curve by {unit} needs at least two known {unit}.")
    sizes = np.unique(np.linspace(1, total, CURVE_POINTS).round().astype(int))
    chances = hypergeom.sf(needed - 1, total, having, sizes[:, None])
    return pd.Series(chances.sum(axis=1), pd.Index(sizes, name=unit), name="types")


def still_climbing(curve: pd.Series) -> bool:
    """Tell whether the last quarter of an `accumulation` curve adds half a type or more."""
    earlier = np.interp(0.75 * curve.index[-1], curve.index, curve)
    return bool(curve.iloc[-1] - earlier >= 0.5)
