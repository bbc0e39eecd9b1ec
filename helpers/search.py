"""Two ways to shortlist a call's neighbours: every pair, and a tree for maps.

Each returns (len(rows), count) indices of calls in `allowed` from other `groups`, with -1 where there are too few.
"""

from collections.abc import Callable

import numpy as np

from helpers import kernels
from helpers.parallel import run_tasks

Tile = Callable[[np.ndarray, np.ndarray], np.ndarray]
Found = tuple[np.ndarray, np.ndarray]  # indices and costs, both (rows, count)

BLOCK_CALLS = 512
BLOCK_FRAMES = 2**16
MOST_TASKS = 16
TITLE = "Finding neighbours"


def length_sorted_blocks(calls: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Split the positions in `calls` into blocks of like length, so that padding within a block wastes little."""
    order = np.argsort(lengths[calls], kind="stable")
    frames = lengths[calls][order]
    blocks, start = [], 0
    while start < len(order):
        alike = np.searchsorted(frames, frames[start] * 1.2 + 1, side="right") - start
        size = min(alike, BLOCK_CALLS, max(1, BLOCK_FRAMES // frames[start]))
        blocks.append(order[start : start + size])
        start += size
    return blocks


def _merged(first: Found, second: Found, count: int) -> Found:
    indices, costs = np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]])
    order = np.argsort(costs, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(indices, order, 1), np.take_along_axis(costs, order, 1)


def _scan(
    tile: Tile, pairs: list[tuple[np.ndarray, np.ndarray, bool]], groups: np.ndarray, rows: np.ndarray, count: int
) -> Found:
    indices, costs = np.full((len(groups), count), -1), np.full((len(groups), count), np.inf)
    for first, second, mirror in pairs:
        kernels.keep_nearest(indices, costs, tile(first, second), first, second, groups, mirror)
    return indices[rows], costs[rows]


def exhaustive(
    tile: Tile, lengths: np.ndarray, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Compare every pair, a tile at a time. Calls that are both asked about and allowed are compared once."""
    both, asked, offered = (
        [calls[block] for block in length_sorted_blocks(calls, lengths)]
        for calls in (np.intersect1d(rows, allowed), np.setdiff1d(rows, allowed), np.setdiff1d(allowed, rows))
    )
    pairs = [(first, second, second is not first) for i, first in enumerate(both) for second in both[i:]]
    pairs += [(first, second, False) for first in both for second in offered]
    pairs += [(first, second, False) for first in asked for second in both + offered]
    n_tasks = int(np.clip(len(rows) * len(allowed) // 5_000_000, 2, MOST_TASKS))
    tasks = [(tile, pairs[i::n_tasks], groups, rows, count) for i in range(n_tasks)]

    nearest = np.empty((len(rows), 0), int), np.empty((len(rows), 0))
    for more in run_tasks(_scan, tasks, title=TITLE):
        nearest = _merged(nearest, more, count)
    return nearest[0]


def without_own_group(found: np.ndarray, rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Keep, in order, the first `count` of each row of `found` that come from another group."""
    found = np.where((found < 0) | (groups[found] == groups[rows, None]), -1, found)
    return np.take_along_axis(found, np.argsort(found < 0, axis=1, kind="stable")[:, :count], 1)


def _ask_tree(points: np.ndarray, power: int, rows: np.ndarray, allowed: np.ndarray, count: int) -> Found:
    from scipy.spatial import KDTree

    distances, found = KDTree(points[allowed]).query(points[rows], range(1, count + 1), p=power, workers=-1)
    return np.append(allowed, -1)[found], distances


def _beyond_own_group(
    points: np.ndarray, power: int, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int
) -> Found:
    """Halve the rows' groups again and again, so that each half can ask a tree that holds none of its own calls."""
    asking = np.unique(groups[rows])
    inside = np.isin(groups[allowed], asking)
    found, distances = _ask_tree(points, power, rows, allowed[~inside], count)
    for half in np.array_split(asking, 2) if len(asking) > 1 else ():
        part = np.isin(groups[rows], half)
        more = _beyond_own_group(points, power, rows[part], allowed[inside], groups, count)
        found[part], distances[part] = _merged((found[part], distances[part]), more, count)
    return found, distances


def by_tree(
    points: np.ndarray, power: int, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Ask a k-d tree, which is exact and quick in a few dimensions."""
    reach = count + min(np.bincount(groups).max(), 64)
    found = without_own_group(_ask_tree(points, power, rows, allowed, reach)[0], rows, groups, count)
    deep = found[:, -1] < 0  # inside their own group
    if deep.any() and len(allowed) > reach:
        found[deep] = _beyond_own_group(points, power, rows[deep], allowed, groups, count)[0]
    return found
