"""How well labels hold together in a space of calls (lesson 03; docs/scores.md).

`neighbour_scores` is the paper's P and S. Below it come what S is to be judged against, and then the silhouette.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from helpers.errors import NotDefinedError
from helpers.labels import comparable_types, encode_for
from helpers.labels import encode as encode  # to go with `stratified_sample`
from helpers.shuffling import combine, shuffled_labels
from helpers.spaces import VectorSpace, as_space

MIN_GROUPS_FOR_INTERVAL = 5
ZERO_RATIO = 0.0001  # what Thomas et al. put in place of a ratio of zero, which has no logarithm
SHUFFLED_CALLS = 300_000  # calls times shuffles: enough for a chance level that is good to a point
BLOCK_PAIRS = 2_500_000  # distances held at once


@dataclass(frozen=True)
class NeighbourScores:
    """Who neighbours whom. Rows are a call's label and columns its neighbours' labels.

    Attributes
    ----------
    P, P_norm : percentage of neighbours, and log2 of its ratio to chance. Labels in `left_out` have no row.
    chance : the percentage of each label among neighbours drawn at random. `chance_level` allows for callers.
    S, S_norm : the unweighted means of same-label `P` and `P_norm`.
    left_out : why a label has no score.
    hits : (n,) each call's share of same-label neighbours, 0 to 1; NaN for calls that are not scored.
    codes : (n,) each call's column of `P`; -1 for calls that took no part.
    neighbours : (n, k) the rows of each call's neighbours; -1 where there are too few.
    """

    P: pd.DataFrame
    P_norm: pd.DataFrame
    S: float
    S_norm: float
    chance: pd.Series
    left_out: dict[str, str]
    hits: np.ndarray
    k: int
    codes: np.ndarray
    neighbours: np.ndarray

    def __repr__(self) -> str:
        return f"<NeighbourScores of {len(self.P)} labels: S = {self.S:.1f}%, S_norm = {self.S_norm:.2f}, k = {self.k}>"

    @property
    def same_label(self) -> pd.Series:
        """The diagonal of `P`, in percent."""
        return _diagonal(self.P)

    @property
    def S_chance(self) -> float:
        """What S would be with neighbours drawn at random, in percent."""
        return float(self.chance[self.P.index].mean())

    @property
    def never_met(self) -> list[str]:
        """The labels with no neighbour of their own. Each counts as -13.3 in `S_norm`, which can turn it negative."""
        return [label for label, share in self.same_label.items() if share == 0]

    @property
    def S_norm_met(self) -> float:
        """`S_norm` without the labels in `never_met`; NaN if that is all of them."""
        return float(_diagonal(self.P_norm).drop(self.never_met).mean())

    @property
    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows (links,) of each call that took part and of its neighbour, for all its neighbours."""
        return _links(self.neighbours, self.codes)


def neighbour_scores(space: Any, labels: Any, *, k: int = 5, groups: Any = None) -> NeighbourScores:
    """Count the labels of each labelled call's `k` nearest labelled neighbours.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    k : int
    groups : (calls,) array-like of str, optional
        Callers, say. Only calls of other groups may then be neighbours, and calls without a group are left out.

    Returns
    -------
    NeighbourScores

    Examples
    --------
    >>> neighbour_scores([[0], [1], [2], [10], [11], [12]], list("aaabbb"), k=2)
    <NeighbourScores of 2 labels: S = 100.0%, S_norm = 1.00, k = 2>
    """
    space = as_space(space)
    names, codes = comparable_types(len(space), labels)  # each call's label as a number; -1 for none
    if groups is None:
        at_random, left_out = _chance_among_all(names, codes)
    else:
        groups = encode_for(len(space), groups)[1]
        codes = np.where(groups >= 0, codes, -1)
        at_random, left_out = _chance_across(names, codes, groups)

    # 1. Find each call's nearest labelled calls.
    neighbours = space.neighbours(k, among=codes >= 0, groups=groups).indices
    calls, others = _links(neighbours, codes)

    # 2. Count how often a call of each label (the row) has a neighbour of each label (the column).
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (codes[calls], codes[others]), 1)
    counts = pd.DataFrame(counts, names, names).drop(index=list(left_out))

    # 3. P is each row in percent, and P_norm compares that with neighbours drawn at random.
    P = 100 * counts.div(counts.sum(axis=1), axis=0)
    ratios = (P / at_random.loc[P.index]).where(P > 0, ZERO_RATIO)
    P_norm = ratios.apply(np.log2)

    # 4. S is the mean of P's diagonal, so a rare label counts as much as a common one.
    S, S_norm = _diagonal(P).mean(), _diagonal(P_norm).mean()

    hits = pd.Series(codes[calls] == codes[others]).groupby(calls).mean().reindex(range(len(space)))
    hits = hits.where(np.isin(codes, P.columns.get_indexer(P.index))).to_numpy(copy=True)
    return NeighbourScores(
        P, P_norm, float(S), float(S_norm), _diagonal(at_random), left_out, hits, k, codes, neighbours
    )


def _links(neighbours: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    calls, places = np.nonzero((neighbours >= 0) & (codes >= 0)[:, None])
    return calls, neighbours[calls, places]


def _diagonal(table: pd.DataFrame) -> pd.Series:
    return pd.Series({label: table.at[label, label] for label in table.index})


def _chance_among_all(names: list[str], codes: np.ndarray) -> tuple[pd.DataFrame, dict[str, str]]:
    """Give P for random neighbours, which is each label's share of the calls; and the labels that have no score."""
    sizes = pd.Series(np.bincount(codes[codes >= 0]), names)
    shares = np.tile(100 * sizes / sizes.sum(), (len(names), 1))
    return pd.DataFrame(shares, names, names), dict.fromkeys(sizes.index[sizes == 1], "it has a single call")


def _chance_across(names: list[str], codes: np.ndarray, groups: np.ndarray) -> tuple[pd.DataFrame, dict[str, str]]:
    """Do the same for random neighbours from other groups than the call's own."""
    from scipy.sparse import csr_array

    known = codes >= 0
    if len(np.unique(groups[known])) < 2:
        raise NotDefinedError("The labelled calls come from fewer than two known callers or groups.")
    table = csr_array((np.ones(known.sum()), (codes[known], groups[known])), shape=(len(names), groups.max() + 1))
    sizes, spread = table.sum(axis=1), (table > 0).sum(axis=1)
    if spread.max() < 2:
        raise NotDefinedError("No label is shared by two callers or groups, so none can be sought in another.")
    if (spread > 0).sum() < 2:
        raise NotDefinedError("The calls with a known caller or group all have the same label.")
    weights = table / (sizes.sum() - table.sum(axis=0))  # each call draws from all that are not its own group's
    shares = (np.outer(weights.sum(axis=1), sizes) - (weights @ table.T).toarray()) / np.maximum(sizes, 1)[:, None]
    reasons = ["none of its calls has a known caller or group", "all its calls come from one caller or group"]
    left_out = {name: reasons[count] for name, count in zip(names, spread, strict=True) if count < 2}
    return pd.DataFrame(100 * shares, names, names), left_out


def chance_level(scores: NeighbourScores, groups: Any, *, within: Sequence[Any] = (), seed: int = 0) -> pd.Series:
    """Give the same-label `P` that labels would get if they followed callers as these do, but said nothing of sound.

    A call's neighbours are often the same animal's, so any label that an animal favours scores above its share.
    Labels are shuffled within each caller, and callers with a single label are shuffled whole.

    Parameters
    ----------
    scores : NeighbourScores
    groups : (calls,) array-like of str, or None
        The callers. Calls without one are taken to be from one animal. With None, this is `scores.chance`.
    within : sequence of (calls,) array-like
        Smaller units, such as days and recordings. One with a single label is kept together too.
    seed : int

    Returns
    -------
    Series
        In percent, for each row of `scores.P`. Its mean is the chance level of S.
    """
    if groups is None:
        return scores.chance[scores.P.index]
    calls, neighbours = scores.links
    levels = [encode_for(len(scores.codes), level)[1] for level in (groups, *within)]
    permutations = int(np.clip(SHUFFLED_CALLS // len(scores.codes), 20, 200))
    names, shares = scores.P.columns, []
    for codes in shuffled_labels(scores.codes, levels, permutations, seed=seed):
        own = codes[calls]
        hits = np.bincount(own, own == codes[neighbours], minlength=len(names))
        shares.append(hits / np.bincount(own, minlength=len(names)).clip(min=1))
    shuffled = shares[1:] or shares  # the first is as observed, which may be the only arrangement there is
    return pd.Series(100 * np.mean(shuffled, axis=0), names)[scores.P.index]


def interval(scores: NeighbourScores, labels: Any, groups: Any = None, *, seed: int = 0) -> tuple[float, float]:
    """Give a 95% interval for S by leaving out each caller in turn (a jackknife), with Student's t.

    A caller is left out both as a call and as a neighbour, since two animals that sound alike count on both sides.

    Parameters
    ----------
    scores : NeighbourScores
    labels : (calls,) array-like of str
        Those that were scored.
    groups : (calls,) array-like of str, optional
        The callers; at least 5. Calls without one count as one group, as they may all be the same animal.
        By default single calls are left out, which is too narrow if animals called repeatedly.
    seed : int
        Pools more than 200 groups.

    Returns
    -------
    low, high : float
        In percent.
    """
    codes = encode_for(len(scores.codes), labels)[1]
    calls, neighbours = scores.links
    scored = ~np.isnan(scores.hits[calls])
    calls, neighbours = calls[scored], neighbours[scored]
    units = np.arange(len(codes)) if groups is None else encode_for(len(codes), groups)[1] + 1
    count = len(np.unique(units[calls]))
    if count < MIN_GROUPS_FOR_INTERVAL:
        raise NotDefinedError(
            f"An interval needs at least {MIN_GROUPS_FOR_INTERVAL} callers or groups, and there are {count}."
        )
    # Pooling many independent units at random leaves the variance as it is, and bounds the work.
    units = combine(units)
    units = np.random.default_rng(seed).permutation(units.max() + 1)[units] % 200
    own, theirs, label = units[calls], units[neighbours], combine(codes[calls])

    def without_each_unit(values: np.ndarray) -> np.ndarray:
        dropped = np.zeros((units.max() + 1, label.max() + 1))
        np.add.at(dropped, (own, label), values)
        np.add.at(dropped, (theirs, label), values * (own != theirs))
        return (np.bincount(label, values) - dropped)[np.union1d(own, theirs)]

    same = codes[calls] == codes[neighbours]
    hits, links = without_each_unit(same), without_each_unit(np.ones(len(calls)))
    with_all = np.bincount(label, same) / np.bincount(label)
    left_out = 100 * np.where(links > 0, hits / np.maximum(links, 1), with_all).mean(axis=1)
    margin = stdtrit(count - 1, 0.975) * np.sqrt((len(left_out) - 1) * left_out.var())
    return float(max(scores.S - margin, 0)), float(min(scores.S + margin, 100))


def duration_space(durations_s: Any, *, seed: int = 0) -> VectorSpace:
    """Make the space in which calls differ by duration alone: the baseline that a spectrogram has to beat.

    Parameters
    ----------
    durations_s : (calls,) array-like
        In seconds.
    seed : int
        Orders calls of equal duration.

    Returns
    -------
    VectorSpace
    """
    durations = np.asarray(durations_s, dtype=float)
    # Equal durations would otherwise be ranked by row, and tables are often sorted by label.
    jitter = np.random.default_rng(seed).uniform(-1, 1, len(durations)) * 1e-5 * np.median(durations)
    return VectorSpace((durations + jitter)[:, None])


def baselines(
    spaces: Mapping[str, Any],
    labels: Any,
    durations_s: Any,
    *,
    k: int = 5,
    groups: Any = None,
    within: Sequence[Any] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Score named spaces beside duration alone, with any call as a neighbour and, if possible, across groups.

    Parameters
    ----------
    spaces : dict of name -> (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    durations_s : (calls,) array-like
        In seconds.
    k : int
    groups, within
        The callers and any smaller units, as for `chance_level`.
    seed : int

    Returns
    -------
    DataFrame
        The columns are `space`, `across`, `S`, its `chance_level` as `chance`, and its `interval` from `low` to `high`
        (NaN with too few groups). Scores are in percent.
    """
    spaces = {**spaces, "Duration alone": duration_space(durations_s, seed=seed)}
    tables = [score_table(space, labels, k=k, groups=groups, within=within, seed=seed) for space in spaces.values()]
    return pd.concat(tables, keys=list(spaces), names=["space"]).reset_index("space").reset_index(drop=True)


def score_table(
    space: Any, labels: Any, *, k: int = 5, groups: Any = None, within: Sequence[Any] = (), seed: int = 0
) -> pd.DataFrame:
    """Give one space's rows of `baselines`."""
    found = {False: neighbour_scores(space, labels, k=k)}
    if groups is not None:
        with suppress(NotDefinedError):
            found[True] = neighbour_scores(space, labels, k=k, groups=groups)
    rows = []
    for across, scores in found.items():
        limits = np.nan, np.nan
        with suppress(NotDefinedError):
            limits = interval(scores, labels, groups, seed=seed)
        rows.append((across, scores.S, chance_level(scores, groups, within=within, seed=seed).mean(), *limits))
    return pd.DataFrame(rows, columns=["across", "S", "chance", "low", "high"])


def score_by_k(
    space: Any, labels: Any, ks: Sequence[int] = (1, 2, 5, 10, 20, 50, 100, 200), *, seed: int = 0
) -> pd.Series:
    """Compute S for several numbers of neighbours, from a stratified sample of 5,000 calls.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    ks : sequence of int
        Those that reach the number of labelled calls are left out.
    seed : int
        Draws the sample.

    Returns
    -------
    Series
        S in percent, by k.
    """
    space = as_space(space)
    _, codes = comparable_types(len(space), labels)
    ks = [k for k in ks if k < (codes >= 0).sum()] or [1]
    scored = np.isin(codes, np.flatnonzero(np.bincount(codes[codes >= 0]) > 1))
    rows = np.flatnonzero(scored)[stratified_sample(codes[scored], 5_000, seed=seed)]
    same = codes[space.neighbours(max(ks), rows=rows, among=codes >= 0).indices] == codes[rows, None]
    hits = pd.DataFrame({k: same[:, :k].mean(axis=1) for k in ks})
    return (100 * hits.groupby(codes[rows]).mean().mean()).rename("S").rename_axis("k")


def stratified_sample(codes: np.ndarray, limit: int, *, seed: int) -> np.ndarray:
    """Pick about `limit` calls, in proportion to their types but sparing rare ones.

    Parameters
    ----------
    codes : (calls,) int array
        Each call's type, as from `labels.encode`. Calls with -1 are never picked.
    limit, seed : int

    Returns
    -------
    int array
        Rows, in order.
    """
    rows = np.flatnonzero(codes >= 0)
    if len(rows) <= limit:
        return rows
    sizes = np.bincount(codes[rows])
    spared = np.minimum(sizes, np.clip(limit // (2 * len(sizes)), 2, 50))
    quota = spared + (sizes - spared) * max(limit - spared.sum(), 0) // max((sizes - spared).sum(), 1)
    rows = np.random.default_rng(seed).permutation(rows)
    place = pd.Series(rows).groupby(codes[rows]).cumcount().to_numpy()
    return np.sort(rows[place < quota[codes[rows]]])


@dataclass(frozen=True)
class Silhouettes:
    """The mean silhouette `SIL`, and each call's value (n,) from -1 to 1: NaN if it was left out or not sampled."""

    SIL: float
    values: np.ndarray
    sampled: bool

    def __repr__(self) -> str:
        return f"<Silhouettes of {np.isfinite(self.values).sum():,} calls: SIL = {self.SIL:.2f}>"


def silhouettes(space: Any, labels: Any, *, seed: int = 0) -> Silhouettes:
    """Compare each labelled call's mean distance to its own type with that to the nearest other type.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label. Labels with a single call are left out.
    seed : int
        Beyond `space.sample_limit` calls, draws a stratified sample. Each type is weighted by its true size.

    Returns
    -------
    Silhouettes
    """
    space = as_space(space)
    _, codes = comparable_types(len(space), labels)
    # Left in, one mistyped label would be the nearest other type of every call around it, and sink them all.
    several = np.append(np.bincount(codes[codes >= 0]) > 1, False)
    codes = np.where(several, np.cumsum(several) - 1, -1)[codes]
    rows = stratified_sample(codes, space.sample_limit, seed=seed)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    own, sizes = codes[rows], np.bincount(codes[rows])
    values = np.full(len(space), np.nan)
    for block in np.array_split(np.arange(len(rows)), len(rows) ** 2 // BLOCK_PAIRS + 1):
        sums = np.add.reduceat(space.distances(rows[block], rows), np.cumsum(sizes) - sizes, axis=1)
        mine = np.arange(len(block)), own[block]
        within = sums[mine] / (sizes[own[block]] - 1)
        sums[mine] = np.inf
        between = (sums / sizes).min(axis=1)
        larger = np.maximum(within, between)
        values[rows[block]] = np.divide(between - within, larger, out=np.zeros(len(block)), where=larger > 0)
    weights = (np.bincount(codes[codes >= 0]) / sizes)[own]
    return Silhouettes(float(np.average(values[rows], weights=weights)), values, bool(len(rows) < (codes >= 0).sum()))


def summarise(space: Any, labels: Any, *, k: int = 5, callers: Any = None, seed: int = 0) -> dict[str, float | None]:
    """Give the headline scores of one space.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    k : int
    callers : (calls,) array-like of str, optional
    seed : int
        Draws the sample for `SIL`.

    Returns
    -------
    dict
        `S`, `S_norm`, `SIL` and `S_cross_caller`, with None for whatever these labels and callers do not allow.
    """
    found: dict[str, float | None] = dict.fromkeys(["S", "S_norm", "SIL", "S_cross_caller"])
    with suppress(NotDefinedError):
        scores = neighbour_scores(space, labels, k=k)
        found.update(S=scores.S, S_norm=scores.S_norm, SIL=silhouettes(space, labels, seed=seed).SIL)
        if callers is not None:
            found["S_cross_caller"] = neighbour_scores(space, labels, k=k, groups=callers).S
    return found
