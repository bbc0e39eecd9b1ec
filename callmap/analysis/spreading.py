"""From a few labels to all: spreading them over the neighbour graph, and checking the result (docs/types.md)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax

from callmap.analysis.types import STRAY, Types, find_types
from callmap.representation import voices
from callmap.representation.store import Arrays
from helpers.errors import NotDefinedError
from helpers.labels import encode, encode_for
from helpers.spaces import Space

NEIGHBOURS = 8
ANCHORS = 5  # a call outside the sample stands on this many calls of the sample
ORIGINAL_WEIGHT = 1.5  # of the original space, against the directions in which callers agree
SHORT_LINK = 0.8  # a third of the usual distance between calls; such links hold, however tight a type is
STEPS = 30
COMPANY = 15
REMOTE = 1.5  # times the usual distance to the 15th neighbour
UNRELATED = 0.85  # of the usual distance between any two calls
FOLDS = 5
FAINT = 0.03  # of the mean amount of label that reaches a call; with less, it is unlike anything labelled
TELLING_EXAMPLES = 3  # of a label; with fewer, one of its voices often has none by chance
POOLING_STEPS = 15
NOVELTY_ODDS = (
    -3.6,
    7.0,
    -1.4,
)  # log odds: a constant, and the weights of `_novelty`'s two signs. Fitted to simulations
NOVEL = 0.8  # a call that is likelier than this to be of a type that nobody labelled gets no label
SHARPNESS = np.geomspace(0.1, 4, 25)
USUAL_SHARPNESS, SHARPNESS_SPREAD = 1.6, 0.35
CHECKED_CALLS = 500
VARIED_QUESTIONS = 20
MOST_LABELS = 200
MIN_CONFIDENCE = 0.9


@dataclass(frozen=True, repr=False)
class CallGraph:
    """Which calls are neighbours. It depends on no label, so it is made once and kept.

    Attributes
    ----------
    order : the rows in use. The first 3,000 are the graph's nodes.
    pairs, strengths : (links, 2) places in `order`, and (links,) weights.
    anchors : (calls, 5) the nodes that stand for each call: itself, or else its nearest.
    remote : (calls,) bool; far from all but a few calls, or not in use.
    companions : (remote calls, 15) those few; -1 for none. A remote call gets a label only if one of them has one.
    points, callers : (nodes, dimensions) `voices.coordinates` of the original space, and (nodes,) codes.
    types : (calls,) the types that were found without labels. One that has no labelled call gets no label.
    """

    order: np.ndarray
    pairs: np.ndarray
    strengths: np.ndarray
    anchors: np.ndarray
    remote: np.ndarray
    companions: np.ndarray
    points: np.ndarray
    callers: np.ndarray
    types: np.ndarray

    def __repr__(self) -> str:
        return f"<CallGraph of {len(self.order):,} calls>"

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Rebuild a graph from `vars` of one."""
        return cls(**arrays)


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


def call_graph(space: Space, callers: Any = None, *, order: Any = None, types: Types | None = None) -> CallGraph:
    """Link each call to its neighbours, and to its matches among other callers if they share their types.

    Parameters
    ----------
    space : Space
        The original space.
    callers : (calls,) array-like, optional
        "" for unknown.
    order : int array, optional
        The rows to use, shuffled; see `types.find_types`.
    types : Types, optional
        The types of these calls, such as `study.types`, which saves finding them again.
    """
    order = voices.checked_order(space, callers, order)
    types = types or find_types(space, callers, order=order)
    found = types.cut(types.found)
    if len(order) < voices.FEWEST_CALLS:
        nothing, alone = np.empty((0, 2), int), np.ones(len(space), bool)
        anchors = np.zeros((len(space), 1), int)
        return CallGraph(order, nothing, np.empty(0), anchors, alone, anchors - 1, np.empty((0, 1)), np.empty(0), found)
    layout = voices.Layout(space, callers, order)
    sample = layout.sample
    spreads = [np.sqrt(part[sample].var(axis=0).sum()) + 1e-9 for part in (layout.placed, layout.points)]
    points = np.hstack([layout.placed / spreads[0], ORIGINAL_WEIGHT * layout.points / spreads[1]])

    k = int(np.clip(len(sample) // 10, 3, NEIGHBOURS))
    chosen = voices.choices(points[sample], k)
    links = voices.both_ways(chosen.maximum(_shortcuts(points[sample], 5 * k)), 0.5)
    if layout.callers is not None:
        links = links + voices.both_ways(voices.choices(layout.placed[sample], k, layout.callers), 0.5) / 2
    links = links.tocoo()
    strengths = links.data * _nearness(points[sample], chosen, links.row, links.col)
    degrees = np.bincount(links.row, strengths)

    anchors = voices.nearest_among(points, sample, ANCHORS)
    anchors[sample] = np.arange(len(sample))[:, None]
    normalised = strengths / np.sqrt(degrees[links.row] * degrees[links.col])
    pairs = np.column_stack(links.coords)
    remote, companions = _remote_calls(space, order)
    codes = np.full(len(sample), -1) if callers is None else encode(callers)[1][sample]
    return CallGraph(order, pairs, normalised, anchors, remote, companions, layout.points[sample], codes, found)


def _shortcuts(points: np.ndarray, k: int) -> csr_array:
    """Let calls choose up to `k` that are very near. Or a label would creep too slowly along a thin type."""
    return voices.choices(points, k) * csr_array(voices.between(points, points) < 0.7 * SHORT_LINK)


def _nearness(points: np.ndarray, chosen: csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Weaken the links that are long for either of their calls, such as those from a knot of odd sounds to a type."""
    rows, neighbours = chosen.nonzero()
    usual = np.bincount(rows, np.linalg.norm(points[rows] - points[neighbours], axis=1)) / np.bincount(rows)
    usual = (usual + 0.1).clip(min=SHORT_LINK)
    lengths = np.linalg.norm(points[first] - points[second], axis=1)
    return np.exp(-((lengths / np.minimum(usual[first], usual[second])) ** 3)).clip(min=1e-6)


def _remote_calls(space: Space, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give `CallGraph.remote` and `.companions`. Every call has nearest neighbours, even one that is like none."""
    near = space.neighbours(min(COMPANY, len(space) // 2))
    # A cosine distance is a squared length.
    power = 2 if space.metric in ("cosine", "correlation") else 1
    ordinary = np.median(space.distances(order[:200], order[:200]))
    limit = max(REMOTE**power * np.median(near.distances[:, -1]), UNRELATED**power * ordinary)
    remote = (near.distances[:, -1] > limit) | ~np.isin(np.arange(len(space)), order)
    return remote, np.where(near.distances <= limit, near.indices, -1)[remote]


def spread(graph: CallGraph, labels: Any) -> Predictions:
    """Predict a label for each unlabelled call, by letting the known labels seep along the graph (Zhou et al. 2004).

    Parameters
    ----------
    graph : CallGraph
    labels : (calls,) array-like
        "" for none. Leave out those that a model gave. Nothing is predicted from fewer than two different labels.

    Examples
    --------
    >>> from helpers.spaces import VectorSpace
    >>> points = np.random.default_rng(0).normal(size=(90, 4)) + np.repeat([[0], [10], [20]], 30, axis=0)
    >>> labels = ["low"] * 3 + [""] * 27 + ["middle"] * 3 + [""] * 57
    >>> spread(call_graph(VectorSpace(points)), labels).labels[[20, 50, 80]]
    array(['low', 'middle', ''], dtype=object)
    """
    names, codes = encode_for(len(graph.remote), labels)
    unlabelled = graph.order[codes[graph.order] < 0]
    predicted, confidence = np.full(len(codes), "", dtype=object), np.full(len(codes), np.nan)
    if not len(graph.pairs) or not len(unlabelled):
        return Predictions(predicted, confidence, unlabelled)

    n_nodes = min(len(graph.order), voices.SAMPLE_CALLS)
    links = csr_array((graph.strengths.astype(np.float32), graph.pairs.T), shape=(n_nodes, n_nodes))
    width = graph.anchors.shape[1]
    shares = np.full(graph.anchors.size, 1 / width, np.float32)
    standing = csr_array((shares, graph.anchors.ravel(), width * np.arange(len(codes) + 1)), (len(codes), n_nodes))

    teachers = graph.order[codes[graph.order] >= 0]
    if 1 < len(np.unique(codes[teachers])) <= MOST_LABELS:
        amounts, held_out = _amounts(links, standing, teachers, codes)
        sharpness = _calibrate(held_out, codes[teachers[:CHECKED_CALLS]])
        novelty = standing[unlabelled] @ _novelty(graph, links, amounts, teachers, codes)
        amounts = standing[unlabelled] @ amounts
        known = (amounts.max(axis=1) > FAINT) & (novelty < NOVEL) & ~_cut_off(graph, codes)[unlabelled]
        predicted[unlabelled[known]] = np.array(names, dtype=object)[amounts[known].argmax(axis=1)]
        best_share = np.exp(_log_chances(amounts[known], sharpness).max(axis=1))
        confidence[unlabelled[known]] = np.minimum(best_share, 1 - novelty[known])

    doubt = np.where(codes < 0, 1 - np.nan_to_num(confidence), 0)
    return Predictions(predicted, confidence, _questions(graph, links, standing, doubt, unlabelled))


def _cut_off(graph: CallGraph, codes: np.ndarray) -> np.ndarray:
    """Mark the calls that have no labelled call in their found type or, if they are remote, among their companions."""
    alone = graph.remote.copy()
    alone[graph.remote] = (np.append(codes, -1)[graph.companions] < 0).all(axis=1)
    if np.median(np.unique(codes[codes >= 0], return_counts=True)[1]) < TELLING_EXAMPLES:
        return alone
    return alone | ~np.isin(graph.types, [STRAY, *np.unique(graph.types[codes >= 0])])


def _novelty(
    graph: CallGraph, links: csr_array, amounts: np.ndarray, teachers: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Give each node's chance of being of a type that nobody labelled, whose calls take the nearest label unopposed.

    The signs are that it is farther from that label's examples than they are from each other, and that little of the
    label arrives. One call may show both by chance, so they are averaged over its part of the graph.
    """
    winner, examples = amounts.argmax(axis=1), pd.Series(graph.anchors[teachers, 0]).groupby(codes[teachers]).unique()
    # One caller's examples are closer than the type's calls are, so it must be far by other callers' standard too.
    reach = np.fmin(*(_reach(graph.points, winner, examples, by) for by in (np.arange(len(winner)), graph.callers)))
    signs = np.column_stack([np.nan_to_num(reach), np.log(amounts.max(axis=1) + FAINT / 3)])
    walk = links / links.sum(axis=1)[:, None]
    for _ in range(POOLING_STEPS):
        signs = walk @ signs
    return expit(NOVELTY_ODDS[0] + signs @ NOVELTY_ODDS[1:])


def _reach(points: np.ndarray, winner: np.ndarray, examples: pd.Series, groups: np.ndarray) -> np.ndarray:
    """Give the log of each node's distance to its label's `examples` in other `groups`, over that between them.

    It is NaN if there are none, and 0 if they are all of one other group, which sets no scale.
    """
    least = 0.02 * np.sqrt(points.var(axis=0).sum()) + 1e-9  # for exact copies

    def to_two_nearest(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        distances = np.where(groups[rows, None] == groups[others], np.nan, voices.between(points[rows], points[others]))
        return np.log(least + np.nanmean(np.partition(distances, 1, axis=1)[:, :2], axis=1))

    scaled = examples[[np.ptp(groups[nodes]) > 0 for nodes in examples]]
    usual = scaled.map(lambda nodes: to_two_nearest(nodes, nodes).mean())
    usual = (usual + usual.mean()) / 2  # a few examples give a rough scale, so it is drawn towards that of all labels
    reach = np.zeros(len(points))
    for code, nodes in examples.items():
        rows = np.flatnonzero(winner == code)
        if code in usual:
            reach[rows] = to_two_nearest(rows, nodes) - usual[code]
        else:
            reach[rows[groups[rows] == groups[nodes[0]]]] = np.nan
    return reach


def _seep(links: csr_array, sources: np.ndarray, carry: float, steps: int = STEPS) -> np.ndarray:
    amounts = sources = sources.astype(np.float32)
    carrying = links * np.float32(carry)
    for _ in range(steps):
        amounts = sources + carrying @ amounts
    return amounts


def _amounts(
    links: csr_array, standing: csr_array, teachers: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give how much of each label reaches each node, and how much reaches the first teachers when they are held out."""
    counts = np.bincount(codes[teachers], minlength=codes.max() + 1)
    # A label that was given to a whole cloud of calls at once must not drown those that have a few examples.
    weights = np.minimum(counts, max(np.quantile(counts, 0.25), 5)) / counts.clip(min=1)
    density = (weights * counts).sum() / links.shape[0]
    carry = 1 - np.clip(density / 2, 0.03, 0.3)  # the more labels there are, the less far each need go
    mean_amount = density * (carry ** np.arange(STEPS + 1)).sum()

    # Amounts add up, so the folds together are the whole, and the others are what a fold is checked against.
    folds = pd.Series(codes[teachers]).groupby(codes[teachers]).cumcount().to_numpy() % FOLDS
    places = (teachers, folds * len(counts) + codes[teachers])
    sources = csr_array((weights[codes[teachers]] / mean_amount, places), shape=(len(codes), FOLDS * len(counts)))
    by_fold = _seep(links, (standing.T @ sources).toarray(), carry)

    checked = (standing[teachers[:CHECKED_CALLS]] @ by_fold).reshape(-1, FOLDS, len(counts))
    own_fold = checked[np.arange(len(checked)), folds[:CHECKED_CALLS]]
    held_out = (checked.sum(axis=1) - own_fold).clip(min=0) * FOLDS / (FOLDS - 1)
    return by_fold.reshape(-1, FOLDS, len(counts)).sum(axis=1), held_out


def _log_chances(amounts: np.ndarray, sharpness: float) -> np.ndarray:
    """Turn (calls, labels) amounts into log chances. What is left of 1 is the chance of none of these labels."""
    with_none = np.column_stack([amounts + FAINT / 10, np.full(len(amounts), FAINT)])
    return log_softmax(sharpness * np.log(with_none), axis=1)[:, :-1]


def _calibrate(held_out: np.ndarray, truth: np.ndarray) -> float:
    """Find how sharply to trust the largest amount. A few labels say little, so they only adjust the usual value."""
    fair = np.flatnonzero((np.bincount(truth)[truth] > 1) & (held_out.max(axis=1) > FAINT))
    fits = np.array([_log_chances(held_out, sharpness)[fair, truth[fair]].sum() for sharpness in SHARPNESS])
    usual = USUAL_SHARPNESS * min(np.median(np.bincount(truth)[truth]) / 5, 1) ** 0.35  # one example may be an odd one
    prior = -((np.log(SHARPNESS / usual) / SHARPNESS_SPREAD) ** 2) / 2
    return float(SHARPNESS[np.argmax(fits + prior)])


def _questions(
    graph: CallGraph, links: csr_array, standing: csr_array, doubt: np.ndarray, unlabelled: np.ndarray
) -> np.ndarray:
    """Order the unlabelled calls by the doubt that a label for each would clear up around it."""
    node_doubt = np.where(graph.remote, 0, doubt)[graph.order[: links.shape[0]]]
    first: list[int] = []
    worth = node_doubt * _seep(links, node_doubt, 0.9, 10)
    rest = unlabelled[np.argsort(-(standing @ worth)[unlabelled] * doubt[unlabelled], kind="stable")]
    # The first few are kept apart, or they would all come from the middle of one unlabelled type.
    while len(first) < VARIED_QUESTIONS and worth.any():
        asked = np.arange(len(worth)) == worth.argmax()
        first.append(graph.order[worth.argmax()])
        reached = _seep(links, asked, 0.97)
        node_doubt = np.where(asked, 0, node_doubt / (1 + 30 * reached))
        worth = node_doubt * _seep(links, node_doubt, 0.9, 10)
    return np.r_[first, rest[~np.isin(rest, first)]].astype(int)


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
