"""Groups of similar calls to listen to, and the sets of calls that gaps part. No label is used (docs/types.md)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from callmap.analysis import borders, grouping
from callmap.analysis.borders import centres_of, rows_of
from callmap.representation.coordinates import coordinates_of
from callmap.text import counted
from helpers.errors import CallmapError
from helpers.headline import across
from helpers.labels import encode_for

FINEST = 60  # about the most groups that `Types.cut` offers, unless more were found or asked for
# The adjusted mutual information from which groups are said to follow the largest units, and smaller ones. It is
# higher for those, since a day or a recording often holds only a few of the types.
FOLLOWS, FOLLOWS_SMALLER = 0.4, 0.75


@dataclass(frozen=True, repr=False)
class Types:
    """Groups of similar calls, whose number is no finding, and the sets that gaps part, whose number is one.

    Attributes
    ----------
    assignments : (calls,) int array
        Each call's group, from 0 for the largest (before any junk was marked); -1 for junk or a call like no other.
    sets : (calls,) int array
        Each call's set, from 0; -1 as above. Gaps part the sets from one another.
    membership : (calls,) array
        The share of the call's neighbours that are in its group, 0 to 1. It is low on a border.
    offset : (calls,) array
        The distance from the centre of the call's group, in arbitrary units.
    leaves : (calls,) int array
        The finest groups, which `cut` joins.
    leaf_tree, tree : (groups - 1, 4) arrays
        How the leaves, and the groups, are joined, as SciPy linkage matrices. Heights only give the order.
    measures : (count - 1, 5) array
        The numbers behind `borders`.
    units, adjusted_for, follows : str
        Plural nouns, such as "callers", or "" for none: the largest units that are known, those whose offsets were
        removed, and those that the groups still follow.
    """

    assignments: np.ndarray
    sets: np.ndarray
    membership: np.ndarray
    offset: np.ndarray
    leaves: np.ndarray
    leaf_tree: np.ndarray
    tree: np.ndarray
    measures: np.ndarray
    units: str = ""
    adjusted_for: str = ""
    follows: str = ""

    def __repr__(self) -> str:
        gaps = f"gaps part {self.parted} sets" if self.parted > 1 else "no gap found"
        return f"<Types: {counted(self.count, 'group')} to listen to; {gaps}>"

    @property
    def count(self) -> int:
        """The number of groups in `assignments`."""
        return int(self.assignments.max()) + 1

    @property
    def parted(self) -> int:
        """The number of sets of calls that gaps part from one another; 1 if no gap was found."""
        return max(int(self.sets.max()) + 1, 1)

    @property
    def most(self) -> int:
        """The largest count that `cut` can give."""
        return len(self.leaf_tree) + 1

    @property
    def structure(self) -> str:
        """It is "discrete" if gaps part all the groups, "continuous" if no gap was found, and otherwise "mixed"."""
        return "continuous" if self.parted == 1 else "discrete" if self.parted >= self.count else "mixed"

    @property
    def sure(self) -> bool:
        """Whether `count` may be quoted, because the groups are exactly the sets that gaps part."""
        return self.count == self.parted > 1

    @property
    def labels(self) -> np.ndarray:
        """The assignments as text, "" for -1, to use wherever labels go."""
        return np.where(self.assignments < 0, "", self.assignments.astype(str)).astype(object)

    @property
    def borders(self) -> pd.DataFrame:
        """A row for each join in `tree`, about the groups, `first` and `second`, in which its branches come closest.

        `crossing` is about 1 where there is no border, and 0 where no neighbours lie across it. `width` is that of the
        empty stretch between them, as a share of the usual distance between calls, and is negative if they overlap.
        `verdict` is "gap", "graded" or "cannot tell".
        """
        first, second, crossing, width, gap = self.measures.T
        verdict = np.select([gap > 0, width < borders.WIDE / 2], ["gap", "graded"], "cannot tell")
        groups = {"first": first.astype(int), "second": second.astype(int)}
        return pd.DataFrame(groups | {"crossing": crossing, "width": width, "verdict": verdict})

    @property
    def sentence(self) -> str:
        """What may be claimed, worded for a paper."""
        sizes = np.bincount(self.sets[self.sets >= 0])
        calls = counted(int(sizes.sum()), "call")
        if sizes.sum() < borders.FEWEST_CALLS:
            return f"With {calls}, there were too few to sort into groups or to look for gaps."
        listening = f"sorted into {counted(self.count, 'group')} only for listening, which is not a count of types"
        if self.parted > 1:
            each = f"{sizes.min():,} to " * int(np.ptp(sizes) > 0) + f"{sizes.max():,} calls each"
            parts = [f"Clear gaps in acoustic similarity parted the {calls} into {self.parted} sets, of {each}."]
            parts.append("A set may hold several types." if self.sure else f"The calls were {listening}.")
        else:
            seen = self.follows and (self.borders["width"] > borders.WIDE).any()
            other = f" other than between {self.follows}" if seen else ""
            parts = [
                f"No clear gap in acoustic similarity was found among the {calls}{other}, so no number of call types",
                "is claimed. Types that grade into each other may still exist.",
                "Among so few calls, only a very wide gap would show." * int(sizes.sum() < borders.ENOUGH_CALLS),
                f"The calls were {listening}.",
            ]
        if aside := int((self.sets < 0).sum()):
            parts.append(f"This leaves out {counted(aside, 'sound')} marked as junk or like no other.")
        if self.follows:
            parts.append(f"The groups largely follow the {self.follows}, and may reflect those and not types of call.")
        elif self.units != "callers":
            parts.append("If several animals called, differences between them may play a part.")
        return " ".join(filter(None, parts))

    def cut(self, count: int) -> np.ndarray:
        """Give each call's group, shape (calls,), if there were `count` groups: from 1 to `most`."""
        return self.assignments if count == self.count else _cut(self.leaf_tree, self.leaves, count)[self.leaves]


def find_types(
    X: Any, callers: Any = None, *, order: Any = None, n_types: int | None = None, like: Any = None
) -> Types:
    """Sort calls into groups without labels, and look for gaps between them.

    Parameters
    ----------
    X : (calls, features) array or Space
        The original space, or its principal coordinates; not the map.
    callers : (calls,) array-like, or dict of plural noun -> such an array, optional
        Who made each call; "" for unknown. Of a dict such as `study.units`, the largest units stand in for callers.
    order : int array, optional
        The rows to use, shuffled in a way that does not depend on the order of the source, such as by their hashes.
        Groups are learned from the first 3,000. Rows that are not listed get -1.
    n_types : int, optional
        Give this many groups. It has no bearing on the gaps.
    like : (calls,) int array, optional
        Earlier groups. Each new one takes the number of the one that it overlaps most, if there are still that many.

    Examples
    --------
    >>> cloud = np.random.default_rng(0).normal(size=(200, 4))
    >>> find_types(cloud).parted
    1
    >>> find_types(np.vstack([cloud[:120], cloud[120:] + 9]))
    <Types: 2 groups to listen to; gaps part 2 sets>
    """
    points = coordinates_of(X)
    order = shuffled(len(points), order)
    if n_types and n_types > len(points):
        raise CallmapError(f"{len(points):,} calls cannot be split into {n_types:,} groups. Change n_types.")
    units = {noun: codes[order] for noun, codes in named_units(len(points), callers).items()}
    if len(order) < borders.FEWEST_CALLS:
        one, no_joins = np.zeros(len(order), int), np.empty((0, 4))
        found = Types(one, one, one + 1.0, one + 0.0, one, no_joins, no_joins, np.empty((0, 5)))
    else:
        found = _found(points[order], units, n_types, None if like is None else np.asarray(like)[order])
    place = np.full(len(points), -1)
    place[order] = np.arange(len(order))
    return _rearranged(found, place)


def shuffled(n_calls: int, order: Any) -> np.ndarray:
    """Give `order` as an array or, without one, a fixed shuffle of all the rows."""
    return np.random.default_rng(0).permutation(n_calls) if order is None else np.asarray(order, dtype=int)


def named_units(n_calls: int, callers: Any) -> dict[str, np.ndarray]:
    """Give codes by plural noun, the largest unit first. Bouts and copies are left out: they are alike as calls."""
    units = callers if isinstance(callers, Mapping) else {} if callers is None else {"callers": callers}
    codes = {noun: encode_for(n_calls, units[noun])[1] for noun in units if noun not in ("bouts", "copies")}
    return {noun: values for noun, values in codes.items() if values.max() > 0}


def without_junk(types: Types, junk: np.ndarray, find_again: Callable[[], Types]) -> Types:
    """Take the `junk`, (calls,) booleans, out of its groups. Where it may have shaped them, `find_again`."""
    by_leaf, by_group = (pd.Series(junk).groupby(codes) for codes in (types.leaves, types.assignments))
    fills_a_leaf = (by_leaf.mean() > 0.5) & (by_leaf.sum() >= grouping.RARE.start)
    if any(mostly.drop(-1, errors="ignore").any() for mostly in (fills_a_leaf, by_group.mean() > 0.5)):
        return find_again()
    return _rearranged(types, np.where(junk, -1, np.arange(len(junk))))


def branches(tree: np.ndarray) -> list[tuple[list[int], list[int]]]:
    """List the groups on either side of each join in a linkage matrix."""
    below = [[number] for number in range(len(tree) + 1)]
    for left, right in tree[:, :2].astype(int):
        below.append(below[left] + below[right])
    return [(below[left], below[right]) for left, right in tree[:, :2].astype(int)]


def _rearranged(types: Types, places: np.ndarray) -> Types:
    """Give the result for the calls at `places`. A place of -1 is a call in no group."""
    none = {"assignments": -1, "sets": -1, "leaves": -1, "membership": 0.0, "offset": np.inf}
    columns: dict[str, Any] = {name: np.append(getattr(types, name), none[name])[places] for name in none}
    return replace(types, **columns)


def _found(points: np.ndarray, units: dict[str, np.ndarray], n_types: int | None, like: np.ndarray | None) -> Types:
    """Group shuffled calls, without the offsets of their largest units unless those are all that tells them apart."""
    from sklearn.metrics import adjusted_mutual_info_score

    sample = np.arange(min(len(points), grouping.SAMPLE_CALLS))
    noun = across(units)[0]
    codes = units.get(noun, np.full(len(points), -1))
    moved = grouping.without_offsets(points, codes, sample)
    found = replace(_grouped(moved, sample, codes, n_types, like), adjusted_for=noun)
    if noun not in ("", "callers") and found.parted == 1:
        # Where each recording holds one kind of call, its offset is that kind, and without it only noise is left.
        means = pd.DataFrame(points[sample]).groupby(codes[sample]).transform("mean").to_numpy()
        if means.var(axis=0).sum() > points[sample].var(axis=0).sum() / 2:
            found = _grouped(points, sample, codes, n_types, like)

    def followed(name: str) -> bool:
        known = sample[units[name][sample] >= 0]
        pair, least = (units[name][known], found.assignments[known]), FOLLOWS if name == noun else FOLLOWS_SMALLER
        varied = all(1 < len(set(column)) < len(known) for column in pair)
        return varied and adjusted_mutual_info_score(*pair, average_method="min") > least

    return replace(found, units=noun, follows=next(filter(followed, units), ""))


def _grouped(
    points: np.ndarray, sample: np.ndarray, units: np.ndarray, n_types: int | None, like: np.ndarray | None
) -> Types:
    """Group the `sample`, which is the first calls, and let the other calls follow their neighbours."""
    from scipy.stats import mode

    distances, nearest = grouping.nearest_among(points, sample, int(np.clip(len(sample) // 12, 5, grouping.NEIGHBOURS)))
    chosen = grouping.choices(nearest[sample])
    links, mutual = chosen.maximum(chosen.T), chosen * chosen.T
    pieces = grouping.communities(links, mutual)
    piece_sets = borders.parted_sets(points[sample], mutual, pieces, units[sample])
    groups, sets = grouping.joined(points, links, pieces, piece_sets)

    found = np.empty(len(points), int)
    for number, rows in enumerate(groups):
        found[rows] = number
    found[len(sample) :] = mode(found[nearest[len(sample) :, :5]], axis=1).mode
    found[grouping.outlying(points[sample], distances[:, 2], nearest[:, 2])] = -1
    leaves = _leaves(points, found, sample, n_types or 0)
    group_of_leaf = np.array([found[rows[0]] for rows in rows_of(leaves)])
    leaf_tree = _leaf_tree(points, leaves, group_of_leaf, sets[group_of_leaf])

    count = n_types or max(len(set(group_of_leaf)), 1 if sets.any() else grouping.SEVERAL)
    numbers = _cut(leaf_tree, leaves, min(count, len(group_of_leaf)), like)
    assignments, tree = numbers[leaves], _top_of(leaf_tree, numbers[:-1])
    call_sets = np.append(sets[group_of_leaf], -1)[leaves]
    return Types(
        assignments=assignments,
        sets=call_sets,
        membership=(assignments[nearest] == assignments[:, None]).mean(axis=1) * (leaves >= 0),
        offset=np.linalg.norm(points - centres_of(points, rows_of(assignments)).astype("f4")[assignments], axis=1),
        leaves=leaves,
        leaf_tree=leaf_tree,
        tree=tree,
        measures=_measures(points[sample], links, rows_of(assignments[sample]), call_sets, tree),
    )


def _leaves(points: np.ndarray, groups: np.ndarray, sample: np.ndarray, at_least: int) -> np.ndarray:
    """Split each group finely, by k-means, and give each call's leaf."""
    total = max(min(FINEST, len(sample) // grouping.RARE.start), grouping.SEVERAL, at_least)
    leaves = np.full(len(points), -1)
    for rows in rows_of(groups):
        learned = points[rows[rows < len(sample)]]
        if len(learned):
            fit = grouping.k_means(learned, int(np.ceil(total * len(learned) / (groups[sample] >= 0).sum())))
            leaves[rows] = leaves.max() + 1 + np.unique(fit.predict(points[rows]), return_inverse=True)[1]
    return leaves


def _leaf_tree(points: np.ndarray, leaves: np.ndarray, groups: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Join leaves by average linkage: first within their `groups`, then within their `sets`, then all."""
    from scipy.cluster.hierarchy import linkage

    if len(groups) == 1:
        return np.empty((0, 4))
    other_group, other_set = (pdist(codes[:, None], "hamming") for codes in (groups, sets))
    # Within a group, small leaves are joined first, so that a finer cut does not begin by shaving off a few calls.
    sizes = np.bincount(leaves[leaves >= 0])
    smaller = np.minimum.outer(sizes, sizes)[np.triu_indices(len(sizes), 1)]
    distances = pdist(centres_of(points, rows_of(leaves))) * np.where(other_group, 1, np.sqrt(smaller / sizes.max()))
    tree = linkage(distances / (2 * distances.max() + 1e-12) + other_group + other_set, "average")
    tree[:, 2] = np.arange(1, len(tree) + 1)
    return tree


def _cut(leaf_tree: np.ndarray, leaves: np.ndarray, count: int, like: np.ndarray | None = None) -> np.ndarray:
    """Give each leaf's group when the tree is cut into `count`, and last a -1. They are numbered by size, or `like`."""
    from scipy.optimize import linear_sum_assignment

    node = np.arange(len(leaf_tree) + 1)
    if not 1 <= count <= len(node):
        raise CallmapError(f"These calls can be split into 1 to {len(node)} groups, not {count}.")
    for number, pair in enumerate(leaf_tree[: len(node) - count, :2], len(node)):
        node[np.isin(node, pair)] = number
    group = np.append(np.unique(node, return_inverse=True)[1], -1)
    if like is None:
        numbers = np.argsort(np.argsort(-np.bincount(group[leaves] + 1, minlength=count + 1)[1:], kind="stable"))
    else:
        overlap = np.histogram2d(group[leaves], like, bins=[np.arange(count + 1) - 0.5] * 2)[0]
        numbers = linear_sum_assignment(overlap, maximize=True)[1]
    return np.append(numbers, -1)[group]


def _top_of(leaf_tree: np.ndarray, group_of_leaf: np.ndarray) -> np.ndarray:
    """Give the joins of `leaf_tree` that are between whole groups, as a linkage matrix of the groups."""
    node, sizes = group_of_leaf.tolist(), [1] * (group_of_leaf.max() + 1)
    joins: list[list[int]] = []
    for left, right in leaf_tree[:, :2].astype(int):
        if node[left] == node[right]:
            node.append(node[left])
        else:
            node.append(len(sizes))
            sizes.append(sizes[node[left]] + sizes[node[right]])
            joins.append([node[left], node[right], len(joins) + 1, sizes[-1]])
    return np.array(joins, dtype=float).reshape(-1, 4)


def _measures(
    points: np.ndarray, links: csr_array, groups: borders.Groups, sets: np.ndarray, tree: np.ndarray
) -> np.ndarray:
    """Measure each join of `tree` where its branches come closest. It is a gap if they have no set in common."""
    width, measures = borders.empty_stretches(points, groups)[0], []
    for sides in branches(tree):
        first, second = sorted(min(product(*sides), key=lambda pair: width[pair]))
        left, right = ({*sets[np.concatenate([groups[number] for number in side])]} for side in sides)
        crossing = borders.crossing(links, groups[first], groups[second])
        measures.append([first, second, crossing, width[first, second], left.isdisjoint(right)])
    return np.array(measures, dtype=float).reshape(-1, 5)
