"""What types of call are there, and are they separate? No label is used, and nothing is to be tuned (docs/types.md)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from callmap.analysis import grouping, twins
from callmap.analysis.borders import Border, Terrain
from callmap.representation import voices
from callmap.representation.store import Arrays
from helpers.errors import CallmapError
from helpers.labels import encode
from helpers.spaces import Space

STRAY = -1
FINEST = 60  # the most types that `Types.cut` offers, unless more were found or asked for
VOTERS = 10
REPEATS = 4
ENOUGH_CALLS = 200  # with fewer, a continuum often breaks into pieces by chance
CALLER_STEP = 0.4  # of the usual distance between calls
MOST_CALLERS = 100
THREAD = 0.4  # a type with a lower `chance_flow` is so thin that it breaks into even pieces by chance
SURE = 0.75  # the share of resamples that a border's verdict needs
BORDER_COLUMNS = ("first", "second", *(field.name for field in fields(Border)))


@dataclass(frozen=True, repr=False)
class Types:
    """The types of a repertoire.

    Attributes
    ----------
    assignments : (calls,) int array
        Each call's type, from 0 for the commonest (before any junk was marked); -1 for a stray, unlike all other calls.
    membership : (calls,) array
        The share of the call's neighbours that are of its type, 0 to 1. It is low on a border, and 0 for a stray.
    structure : str
        "discrete" if gaps part all the types, "continuous" if there are no separate types, and "mixed" otherwise.
    found, low, high : int
        The number of types that was found, and the least and most found when a fifth of the calls are left out.
        `high` also counts the types that may be two `twins`.
    sure : bool
        Whether the data can tell types from a continuum: there are 200 calls, and most of those repeats agree on it.
    shared : bool
        Whether the callers were found to share their types, so that calls were matched across them.
    offset : (calls,) array
        The distance from the centre of the call's type, in arbitrary units.
    leaves : (calls,) int array
        The finest groups, which `cut` joins.
    leaf_tree, tree : (groups - 1, 4) arrays
        How the leaves, and the types, are joined, as SciPy linkage matrices. Heights only give the order.
    measures : (count - 1, 6) array
        The numbers in `borders`.
    """

    assignments: np.ndarray
    membership: np.ndarray
    structure: str
    found: int
    low: int
    high: int
    sure: bool
    shared: bool
    offset: np.ndarray
    leaves: np.ndarray
    leaf_tree: np.ndarray
    tree: np.ndarray
    measures: np.ndarray

    def __repr__(self) -> str:
        if not self.sure:
            return f"<Types: these calls cannot tell how many; sorted into {self.count} for now>"
        return f"<Types: {self.count} ({self.low} to {self.high} supported), {self.structure}>"

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Rebuild a result from `vars` of one, after a cache has made arrays of its numbers and text."""
        values: dict[str, Any] = {name: v if np.ndim(v) else np.asarray(v).item() for name, v in arrays.items()}
        return cls(**values)

    @property
    def count(self) -> int:
        """The number of types in `assignments`: `found`, unless another number was asked for."""
        return len(self.tree) + 1

    @property
    def most(self) -> int:
        """The largest count that `cut` can give."""
        return len(self.leaf_tree) + 1

    @property
    def labels(self) -> np.ndarray:
        """The assignments as text, "" for a stray, to use wherever labels go."""
        return np.where(self.assignments == STRAY, "", self.assignments.astype(str)).astype(object)

    @property
    def borders(self) -> pd.DataFrame:
        """A row for each join in `tree`, about the two types, `first` and `second`, in which its branches come closest.

        `verdict` is "gap", "graded" or "cannot tell". The other columns are those of `borders.Border`.
        """
        table = pd.DataFrame(self.measures, columns=BORDER_COLUMNS).astype({"first": int, "second": int})
        sure = [table.gap_share >= SURE, table.gap_share <= 1 - SURE]
        return table.assign(verdict=np.select(sure, ["gap", "graded"], "cannot tell"))

    def cut(self, count: int) -> np.ndarray:
        """Give each call's type, shape (calls,), if there were `count` types: from 1 to `most`."""
        return self.assignments if count == self.count else _cut(self.leaf_tree, self.leaves, count)[self.leaves]


def find_types(space: Space, callers: Any = None, *, order: Any = None, n_types: int | None = None) -> Types:
    """Find the types of call, without labels.

    Parameters
    ----------
    space : Space
        The original space, such as `study.space`; not the map.
    callers : (calls,) array-like, optional
        Who made each call; "" for unknown. If callers share their types, a type then takes in all their voices.
    order : int array, optional
        The rows to use, shuffled in a way that does not depend on the order of the source, such as by their hashes.
        Types are learned from the first 3,000. Rows that are not listed become strays.
    n_types : int, optional
        Give this many types, in place of the number that is found.

    Examples
    --------
    >>> from helpers.spaces import VectorSpace
    >>> cloud = np.random.default_rng(0).normal(size=(200, 4))
    >>> find_types(VectorSpace(cloud))
    <Types: 1 (1 to 1 supported), continuous>
    >>> find_types(VectorSpace(np.vstack([cloud[:120], cloud[120:] + 6])))
    <Types: 2 (2 to 2 supported), discrete>
    """
    order = voices.checked_order(space, callers, order)
    if len(order) < voices.FEWEST_CALLS:
        return _one_type(len(space), order)
    stray = voices.strays(space, order)
    layout = voices.Layout(space, callers, order[~stray[order]])
    everyone = _apart_by_caller(layout, callers)
    sample, placed = layout.sample, everyone[layout.sample]
    terrain, smooth = Terrain(layout.points[sample]), grouping.smoothed(placed)

    found, counts = _search(terrain, placed, smooth, layout.callers)
    codes = np.full(len(sample), -1) if callers is None else encode(callers)[1][sample]
    found, doubtful = _with_twins(terrain, placed, codes, found)
    counts = [count + len(found) - counts[0] if count > 1 else count for count in counts]
    agreeing = [count for count in counts if (count > 1) == (len(found) > 1)]
    steady = len(agreeing) >= len(counts) - 1  # with fewer calls, a chance gap opens now and then
    supported = agreeing if steady else counts
    sample_leaves, type_of_leaf = _leaves(smooth, found, n_types or 1)
    voters = voices.nearest_among(everyone, sample, int(np.clip(len(sample) // 10, 3, VOTERS)))
    leaves = np.where(stray, STRAY, _elect(sample_leaves[voters], type_of_leaf))
    leaves[sample] = np.where(np.isin(sample_leaves, leaves), leaves[sample], sample_leaves)  # so that none is empty
    leaf_tree = _leaf_tree(terrain, placed, sample_leaves, type_of_leaf)

    def describe(count: int) -> Types:
        group_of_leaf = _cut(leaf_tree, leaves, count)
        assignments, sample_types = group_of_leaf[leaves], group_of_leaf[sample_leaves]
        groups, tree = grouping.rows_of(sample_types), _top_of(leaf_tree, group_of_leaf[:-1])
        centres = np.array([placed[rows].mean(axis=0) for rows in groups])
        measures = _measure_borders(terrain, groups, centres, tree, slices=count - len(found))
        return Types(
            assignments=assignments,
            membership=(sample_types[voters] == assignments[:, None]).mean(axis=1),
            structure=_structure(measures[:, -1]),
            found=len(found),
            low=min(supported),
            high=max(*supported, len(found) + doubtful),
            sure=steady and len(order) >= ENOUGH_CALLS,
            shared=layout.callers is not None,
            offset=np.linalg.norm(everyone - centres[assignments], axis=1),
            leaves=leaves,
            leaf_tree=leaf_tree,
            tree=tree,
            measures=measures,
        )

    result = describe(len(found))
    return result if n_types is None else replace(describe(n_types), structure=result.structure)


def without_junk(types: Types, junk: np.ndarray, find_again: Callable[[], Types]) -> Types:
    """Make strays of the `junk`, (calls,) booleans, and leave the other calls their types.

    If junk is most of one of the finest groups, it may have shaped the types. Then `find_again` gives those of the
    other calls, and each keeps the number of the type that it overlaps most, if there are still that many.
    """
    from scipy.optimize import linear_sum_assignment

    typed = types.leaves != STRAY
    if (pd.Series(junk[typed]).groupby(types.leaves[typed]).mean() <= 0.5).all():
        assignments, leaves = np.where(junk, STRAY, [types.assignments, types.leaves])
        sure = types.sure and bool((~junk).sum() >= ENOUGH_CALLS)
        return replace(types, assignments=assignments, leaves=leaves, membership=types.membership * ~junk, sure=sure)

    new = find_again()
    overlap, _, _ = np.histogram2d(new.assignments, types.assignments, bins=np.arange(new.count + 1) - 0.5)
    number = linear_sum_assignment(overlap, maximize=True)[1]
    tree, measures = new.tree.copy(), new.measures.copy()
    tree[:, :2] = np.r_[number, new.count : 2 * new.count][tree[:, :2].astype(int)]
    measures[:, :2] = number[measures[:, :2].astype(int)]
    return replace(new, assignments=np.append(number, STRAY)[new.assignments], tree=tree, measures=measures)


def _one_type(n_calls: int, order: np.ndarray) -> Types:
    used = np.isin(np.arange(n_calls), order)
    return Types(
        assignments=np.where(used, 0, STRAY),
        membership=used.astype(float),
        structure="continuous",
        found=1,
        low=1,
        high=1,
        sure=False,
        shared=False,
        offset=np.zeros(n_calls),
        leaves=np.where(used, 0, STRAY),
        leaf_tree=np.empty((0, 4)),
        tree=np.empty((0, 4)),
        measures=np.empty((0, len(BORDER_COLUMNS))),
    )


def _apart_by_caller(layout: voices.Layout, callers: Any) -> np.ndarray:
    """Give the calls' places. If callers plainly have their own repertoires, each one's is moved a little aside."""
    if layout.sharing != "none":
        return layout.placed
    codes = encode(callers)[1]
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MOST_CALLERS]
    step = CALLER_STEP * np.sqrt(layout.placed[layout.sample].var(axis=0).sum())
    return np.hstack([layout.placed, np.float32(step) * (codes[:, None] == commonest)])


def _search(
    terrain: Terrain, placed: np.ndarray, smooth: np.ndarray, voice: np.ndarray | None
) -> tuple[grouping.Groups, list[int]]:
    """Give the rows of each type, and the number of types with all the calls and with each of some fifths left out."""
    links = grouping.neighbour_links(placed, voice)
    patch = grouping.patches(smooth, min(len(placed) // grouping.CALLS_PER_PATCH, grouping.MOST_PATCHES))
    found = grouping.group(terrain, placed, links, patch)
    fifth = np.arange(len(placed)) % 5
    repeats = [grouping.group(terrain, placed, links, np.where(fifth == out, -1, patch)) for out in range(REPEATS)]
    return found, [len(groups) for groups in [found, *repeats]]


def _with_twins(
    terrain: Terrain, placed: np.ndarray, callers: np.ndarray, found: grouping.Groups
) -> tuple[grouping.Groups, int]:
    """Part the types that are really two. Gives all the types, and how many more there may be."""
    types, doubtful = [], 0
    for rows in found:
        parts, doubts = twins.split(terrain.points, placed, callers, rows)
        if (doubts or len(parts) > 1) and terrain.chance_flow(rows) < THREAD:
            parts, doubts = [rows], 0
        types += parts
        doubtful += doubts
    return types, doubtful


def _leaves(smooth: np.ndarray, found: grouping.Groups, at_least: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the types finely. Gives each call's leaf, and each leaf's type."""
    codes = np.empty(len(smooth), int)
    for code, rows in enumerate(found):
        codes[rows] = code
    count = max(min(FINEST, len(smooth) // grouping.CALLS_PER_PATCH), 2 * len(found), at_least)
    leaves = grouping.patches(smooth, count, within=codes)
    return leaves, pd.Series(codes).groupby(leaves).first().to_numpy()


def _elect(ballots: np.ndarray, type_of_leaf: np.ndarray) -> np.ndarray:
    """From each call's voters' leaves, nearest first, give the nearest leaf of the type that wins."""
    types = type_of_leaf[ballots]
    weights = 1 / np.sqrt(np.arange(1, ballots.shape[1] + 1))
    support = (types[:, :, None] == types[:, None, :]) @ weights
    return ballots[np.arange(len(ballots)), support.argmax(axis=1)]


def _leaf_tree(terrain: Terrain, placed: np.ndarray, leaves: np.ndarray, type_of_leaf: np.ndarray) -> np.ndarray:
    """Join leaves by average linkage: first within types, then within islands, then all."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    if len(type_of_leaf) == 1:
        return np.empty((0, 4))
    island = grouping.islands(terrain, grouping.rows_of(type_of_leaf[leaves]))[type_of_leaf]
    distances = pdist([placed[rows].mean(axis=0) for rows in grouping.rows_of(leaves)])
    other_type, other_island = (pdist(codes[:, None], "hamming") for codes in (type_of_leaf, island))
    # Within a type, small leaves are joined first, so that a finer cut does not begin by shaving off a few calls.
    sizes = np.bincount(leaves)
    smaller = np.minimum.outer(sizes, sizes)[np.triu_indices(len(sizes), 1)]
    distances *= np.where(other_type, 1, np.sqrt(smaller / sizes.max()))
    tree = linkage(distances / (2 * distances.max() + 1e-12) + other_type + other_island, "average")
    tree[:, 2] = np.arange(1, len(tree) + 1)
    return tree


def _cut(leaf_tree: np.ndarray, leaves: np.ndarray, count: int) -> np.ndarray:
    """Give each leaf's group when the tree is cut into `count`, and last that of strays. The largest group is 0."""
    node = np.arange(len(leaf_tree) + 1)
    if not 1 <= count <= len(node):
        raise CallmapError(f"These calls can be split into 1 to {len(node)} types, not {count}. Change n_types.")
    for number, pair in enumerate(leaf_tree[: len(node) - count, :2], len(node)):
        node[np.isin(node, pair)] = number
    group = np.unique(node, return_inverse=True)[1]
    sizes = np.bincount(group[leaves[leaves >= 0]], minlength=count)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.append(rank[group], STRAY)


def _top_of(leaf_tree: np.ndarray, type_of_leaf: np.ndarray) -> np.ndarray:
    """Give the joins of `leaf_tree` that are between whole types, as a linkage matrix of the types."""
    count = type_of_leaf.max() + 1
    node, sizes = list(type_of_leaf), [1] * count
    joins: list[tuple[int, int, int, int]] = []
    for left, right in leaf_tree[:, :2].astype(int):
        if node[left] == node[right]:
            node.append(node[left])
            continue
        sizes.append(sizes[node[left]] + sizes[node[right]])
        joins.append((node[left], node[right], len(joins) + 1, sizes[-1]))
        node.append(len(sizes) - 1)
    return np.array(joins, dtype=float).reshape(-1, 4)


def branches(tree: np.ndarray) -> list[tuple[list[int], list[int]]]:
    """List the types on the two sides of each join in `Types.tree`."""
    below = [[number] for number in range(len(tree) + 1)]
    for left, right in tree[:, :2].astype(int):
        below.append(below[left] + below[right])
    return [(below[left], below[right]) for left, right in tree[:, :2].astype(int)]


def _measure_borders(
    terrain: Terrain, groups: grouping.Groups, centres: np.ndarray, tree: np.ndarray, *, slices: int
) -> np.ndarray:
    """Measure each join in `tree`. The first `slices` of them lie within the types that were found."""
    bridging = {}
    for one, other in grouping.touching(terrain.links, groups):
        bridging[one, other] = terrain.bridging(groups[one], groups[other])
    apart = voices.between(centres, centres)

    measures = []
    for number, (left, right) in enumerate(branches(tree)):
        pairs = [(min(one, other), max(one, other)) for one in left for other in right]
        first, second = max(pairs, key=lambda pair: (bridging.get(pair, 0), -apart[pair]))
        border = terrain.border(groups[first], groups[second], two_types=number >= slices)
        measures.append([first, second, *asdict(border).values()])
    return np.array(measures, dtype=float).reshape(-1, len(BORDER_COLUMNS))


def _structure(gap_shares: np.ndarray) -> str:
    if not len(gap_shares):
        return "continuous"
    return "discrete" if (gap_shares >= 0.5).all() else "mixed"
