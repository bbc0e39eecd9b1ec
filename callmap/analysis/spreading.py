"""From a few labels to all: spreading them over the neighbour graph, and checking the result (docs/types.md)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from callmap.analysis import classifier, grouping
from callmap.analysis.borders import FEWEST_CALLS
from callmap.analysis.types import Types, find_types, named_units, shuffled
from callmap.representation.coordinates import coordinates_of
from helpers.errors import NotDefinedError
from helpers.labels import encode, encode_for

NEIGHBOURS = 8
ONE_WAY = 0.2  # the weight of a link that only one of its calls chose
ALPHA = 0.9  # the share of a call's labels that comes from its neighbours
SHARPNESS = 0.65  # the two models see the same examples, so their evidence counts for less than its sum
UNLABELLED_TYPE = 0.01  # the prior odds that a group is a type that nobody labelled
SECLUDED = 0.97  # with this share of its neighbours in itself, an unlabelled group is as likely a new type as not
MIN_CONFIDENCE = 0.9


@dataclass(frozen=True, repr=False)
class CallGraph:
    """Which calls are neighbours. It depends on no label, so it is made once and kept.

    Attributes
    ----------
    order : the rows in use. The first 3,000 are the graph's nodes.
    points : (calls, dimensions) principal coordinates, less the callers' offsets.
    nearest : (calls, 8) each call's nearest nodes, as places in `order`.
    remote : (calls,) bool; far from all but a few calls.
    groups, sets, offset : (calls,) as in `Types`.
    """

    order: np.ndarray
    points: np.ndarray
    nearest: np.ndarray
    remote: np.ndarray
    groups: np.ndarray
    sets: np.ndarray
    offset: np.ndarray

    def __repr__(self) -> str:
        return f"<CallGraph of {len(self.order):,} calls>"


@dataclass(frozen=True, repr=False)
class Predictions:
    """Labels for the calls that have none.

    Attributes
    ----------
    labels : (calls,) text
        "" for a call that has a label already, or is unlike anything labelled.
    confidence : (calls,) array
        The chance that the label is right, 0 to 1; NaN without one.
    order : int array
        The rows of the unlabelled calls, those that would teach most first.
    """

    labels: np.ndarray
    confidence: np.ndarray
    order: np.ndarray

    def __repr__(self) -> str:
        return f"<Predictions for {len(self.above(0)):,} calls, {len(self.above(MIN_CONFIDENCE)):,} of them confident>"

    def above(self, min_confidence: float = MIN_CONFIDENCE) -> np.ndarray:
        """Give the rows whose prediction has at least this confidence."""
        return np.flatnonzero(self.confidence >= min_confidence)


def call_graph(space: Any, callers: Any = None, *, order: Any = None, types: Types | None = None) -> CallGraph:
    """Link each call to its neighbours, once the callers' offsets are removed.

    Parameters
    ----------
    space, callers, order
        As for `find_types`.
    types : Types, optional
        The groups of these calls, such as `study.types`, which saves finding them again.
    """
    points = coordinates_of(space)
    order, types = shuffled(len(points), order), types or find_types(points, callers, order=order)
    nodes = order[: grouping.SAMPLE_CALLS]
    nearest, remote = np.empty((len(points), 0), int), np.ones(len(points), bool)
    if len(order) >= FEWEST_CALLS:
        units = named_units(len(points), callers).get(types.adjusted_for, np.full(len(points), -1))
        points = grouping.without_offsets(points, units, nodes)
        distances, nearest = grouping.nearest_among(points, nodes, int(np.clip(len(nodes) // 10, 3, NEIGHBOURS)))
        remote = grouping.outlying(points[nodes], distances[:, -1], nodes[nearest[:, -1]])
    return CallGraph(order, points, nearest, remote, types.assignments, types.sets, types.offset)


def spread(graph: CallGraph, labels: Any) -> Predictions:
    """Predict a label for each unlabelled call, by label spreading (Zhou et al. 2004) and logistic regression together.

    Parameters
    ----------
    graph : CallGraph
    labels : (calls,) array-like
        "" for none. Leave out those that a model gave. Nothing is predicted from fewer than two different labels.

    Examples
    --------
    >>> points = np.random.default_rng(0).normal(size=(90, 4)) + np.repeat([[0], [10], [20]], 30, axis=0)
    >>> labels = ["low"] * 3 + [""] * 27 + ["middle"] * 3 + [""] * 57
    >>> spread(call_graph(points), labels).labels[[20, 50, 80]]
    array(['low', 'middle', ''], dtype=object)
    """
    names, codes = encode_for(len(graph.points), labels)
    given = np.array([*names, ""], object)[codes]
    taught = classifier.teachers(given, graph.order, classifier.QUICK_CALLS)
    unlabelled = graph.order[codes[graph.order] < 0]
    names, classes = encode(given[taught])
    predicted, confidence = np.full(len(codes), "", dtype=object), np.full(len(codes), np.nan)
    if graph.nearest.size and len(unlabelled) and 1 < len(names) <= classifier.MOST_LABELS:
        weights = classifier.regression(graph.points[taught], classes).astype(np.float32)
        evidence = 2 * log_softmax(weights[0] + graph.points @ weights[1:], axis=1)
        evidence += np.log(_spread_shares(graph, taught, classes) + 0.01)
        chances = softmax(SHARPNESS * _consistency(graph.points[taught], classes) * evidence, axis=1)
        best = chances.argmax(axis=1)
        familiar = _familiar(graph, best, codes >= 0)
        rows = unlabelled[familiar[unlabelled] > 0.2]
        predicted[rows], confidence[rows] = np.array(names, object)[best[rows]], (chances.max(axis=1) * familiar)[rows]
    return Predictions(predicted, confidence, _questions(graph, 1 - np.nan_to_num(confidence), codes >= 0, unlabelled))


def _spread_shares(graph: CallGraph, taught: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give the share of each class in what reaches each call, shape (calls, classes)."""
    from sklearn.semi_supervised import LabelSpreading

    nodes = graph.order[: grouping.SAMPLE_CALLS]
    chosen = grouping.choices(graph.nearest[nodes])
    links = chosen * chosen.T + ONE_WAY * (chosen + chosen.T)
    # A call that is no node teaches through its nearest one, and learns from its nearest few.
    anchors = graph.nearest.copy()
    anchors[nodes] = np.arange(len(nodes))[:, None]
    seeds = np.full(len(nodes), -1)
    seeds[anchors[taught[::-1], 0]] = classes[::-1]
    model = LabelSpreading(lambda *_: links, alpha=ALPHA, max_iter=1000, tol=0.01).fit(graph.points[nodes], seeds)
    shares: Any = np.zeros((len(nodes), classes.max() + 1), np.float32)
    # A label that was given to a whole cloud of calls at once must not drown those that have a few examples.
    shares[:, model.classes_] = model.label_distributions_ / np.bincount(seeds + 1)[model.classes_ + 1]
    shares = sum(shares[column] for column in anchors.T)
    return shares / shares.sum(axis=1, keepdims=True).clip(min=1e-30)


def _consistency(points: np.ndarray, classes: np.ndarray) -> float:
    """Tell from 0.1 to 1 whether examples share their nearest example's label more often than by chance.

    The calls that are asked about lie on borders, so a Cohen's kappa of a third is enough for 1.
    """
    checked = np.bincount(classes)[classes] > 1
    if not checked.any():
        return 0.5
    agree = (classes[grouping.nearest_among(points, np.arange(len(points)), 1)[1][:, 0]] == classes)[checked].mean()
    chance = np.mean((np.bincount(classes)[classes[checked]] - 1) / (len(classes) - 1))
    return float(np.clip(3 * (agree - chance) / (1 - chance), 0.1, 1))


def _familiar(graph: CallGraph, best: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Give each call's chance of being of a labelled type. One that nobody labelled takes the nearest label unopposed.

    It is 0 beyond a gap from all examples, and low in a group that so many random examples would hardly have missed.
    """
    groups = graph.groups + 1  # the calls in no group count as one
    sizes = np.zeros((groups.max() + 1, best.max() + 1))
    np.add.at(sizes, (groups, best), 1)
    shares, examples = sizes / sizes.sum(axis=0).clip(min=1), np.bincount(best, labelled)
    missed = ((1 - shares) ** examples).prod(axis=1)
    inside = (groups[graph.order[graph.nearest]] == groups[:, None]).mean(axis=1)
    secluded = np.bincount(groups, inside) > SECLUDED * np.bincount(groups)
    missed[secluded] = missed[secluded].clip(max=UNLABELLED_TYPE)
    # Examples on a group's border, or a few of very many, may belong to the next one.
    taught = np.bincount(groups, labelled & (inside > 3 / 4)) > shares @ examples / 30
    chance = np.where(taught, 1, missed / (missed + UNLABELLED_TYPE))[groups]
    has_company = (labelled & graph.remote)[graph.order[graph.nearest]].any(axis=1)
    return np.where(graph.remote, has_company, chance * np.isin(graph.sets, graph.sets[labelled]))


def _questions(graph: CallGraph, doubt: np.ndarray, labelled: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """Order the unlabelled calls: the groups take turns, first those that have most doubt and fewest examples."""
    doubt = np.where(labelled | graph.remote, 0, doubt)
    around = doubt[graph.order[graph.nearest]].sum(axis=1)  # a label clears up the doubt of the neighbours too
    calls = pd.DataFrame({"group": graph.groups, "doubt": doubt, "labelled": labelled})
    by_group = calls.groupby("group")
    calls = calls.assign(need=by_group["doubt"].transform("sum") ** 0.5, examples=by_group["labelled"].transform("sum"))
    calls = calls.loc[unlabelled[np.lexsort((graph.offset[unlabelled], -(doubt * around)[unlabelled]))]]
    turn = calls["examples"] + calls.groupby("group").cumcount()
    return (-calls["need"] / (turn + 0.01)).sort_values(kind="stable").index.to_numpy()


@dataclass(frozen=True)
class BlindCheck:
    """How many of a model's labels a person confirmed without seeing them, with Wilson's 95% interval, 0 to 1."""

    right: int
    answered: int
    unsure: int
    low: float
    high: float

    @property
    def accuracy(self) -> float:
        """The share that was right, 0 to 1."""
        return self.right / self.answered

    def __str__(self) -> str:
        doubtful = f" The reviewer was unsure of {self.unsure:,} more." if self.unsure else ""
        return (
            f"In a blind check, {self.right:,} of {self.answered:,} model labels were right: {self.accuracy:.0%} "
            f"(95% interval {self.low:.0%} to {self.high:.0%}).{doubtful}"
        )


def accuracy(predicted: Any, answered: Any, *, unsure: int = 0) -> BlindCheck:
    """Compare `predicted` labels with those `answered` for the same calls, which must have been drawn at random.

    Parameters
    ----------
    predicted, answered : (checked calls,) array-like
    unsure : int
        How many more calls were asked about and got no answer.

    Examples
    --------
    >>> print(accuracy(["tet"] * 50, ["tet"] * 47 + ["nest"] * 3))
    In a blind check, 47 of 50 model labels were right: 94% (95% interval 84% to 98%).
    """
    from scipy.stats import binomtest

    if not len(answered):
        raise NotDefinedError("No label of a model's has been checked blind.")
    right = sum(one == other for one, other in zip(predicted, answered, strict=True))
    low, high = binomtest(int(right), len(answered)).proportion_ci(method="wilson")
    return BlindCheck(int(right), len(answered), unsure, float(low), float(high))


def blind_check(decisions: pd.DataFrame, *, undone: pd.DataFrame | None = None) -> BlindCheck:
    """Score the labels that a model now gives, by the blind answers made since it last changed any.

    Only a person's first answer on a call counts, even if it was undone: after it they know whether the model agreed.

    Parameters
    ----------
    decisions, undone : DataFrame
        `study.reviews.applied` and `study.reviews.undone`.
    """
    made = pd.concat([decisions, undone], ignore_index=True)
    when = pd.to_datetime(made["time"], format="mixed", utc=True, errors="coerce")
    by_model = made["how"] == "model"
    in_force = by_model & (made.index < len(decisions))
    given = made[in_force].drop_duplicates("call", keep="last").set_index("call")["label"]
    first = made.loc[when[~by_model].sort_values(kind="stable").index].drop_duplicates("call")
    fresh = when[first.index] >= when[in_force].max()
    answers = first[fresh & (first["how"] == "blind") & first["call"].isin(given.index[given != ""])]
    sure = answers[answers["decision"] != "unsure"]
    return accuracy(given[sure["call"]], sure["label"], unsure=len(answers) - len(sure))
