"""How well labels hold together in a space of calls: neighbour scores, silhouettes and baselines (docs/scores.md)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from helpers.errors import NotDefinedError
from helpers.labels import encode as encode  # the lessons call it from here
from helpers.labels import encode_for
from helpers.shuffling import combine, shuffled_labels
from helpers.spaces import Space, VectorSpace

MAX_TYPES = 2_000
MIN_GROUPS_FOR_INTERVAL = 5
ZERO_RATIO = 0.0001  # what Thomas et al. put in place of a ratio of zero, which has no logarithm
SHUFFLED_CALLS = 300_000  # calls times shuffles: enough for a chance level that is good to a point
BLOCK_PAIRS = 2_500_000  # distances held at once


def comparable_types(n_calls: int, labels: Any) -> tuple[list[str], np.ndarray]:
    """`encode` labels, or say why they hold no types to compare."""
    names, codes = encode_for(n_calls, labels)
    if not names:
        raise NotDefinedError("No call has a label. Label some calls of at least two types.")
    if len(names) == 1:
        raise NotDefinedError(f"Every labelled call has the label “{names[0]}”. Comparing types needs at least two.")
    if len(names) > MAX_TYPES:
        raise NotDefinedError(
            f"There are {len(names):,} labels; at most {MAX_TYPES:,} can be scored. Check label_column."
        )
    if (np.bincount(codes[codes >= 0]) > 1).sum() < 2:
        raise NotDefinedError("Fewer than two labels have more than one call. Label more calls of each type.")
    return names, codes


def neighbour_codes(indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Look up the label codes of neighbours (n, k), keeping -1 where there is no neighbour."""
    return np.where(indices >= 0, codes[indices], -1)


@dataclass(frozen=True)
class NeighbourScores:
    """Who neighbours whom. Rows are a call's label and columns its neighbours' labels.

    Attributes
    ----------
    P, P_norm : percentage of neighbours, and log2 of its ratio to chance. Labels in `left_out` have no row.
    chance : the percentage of each label among neighbours drawn at random. `chance_level` allows for callers.
    S, S_norm, S_chance : the unweighted means of same-label `P`, `P_norm` and `chance`.
    left_out : why a label has no score.
    hits : (n,) each call's share of same-label neighbours, 0 to 1; NaN for calls that are not scored.
    codes : (n,) each call's column of `P`; -1 for calls that took no part.
    neighbours : (n, k) the rows of each call's neighbours; -1 where there are too few.
    """

    P: pd.DataFrame
    P_norm: pd.DataFrame
    chance: pd.Series
    S: float
    S_norm: float
    S_chance: float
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
        return pd.Series({label: self.P.at[label, label] for label in self.P.index})

    @property
    def never_met(self) -> list[str]:
        """The labels with no neighbour of their own. Each counts as -13.3 in `S_norm`, which can turn it negative."""
        return [label for label, share in self.same_label.items() if share == 0]

    @property
    def S_norm_met(self) -> float:
        """`S_norm` without the labels in `never_met`; NaN if that is all of them."""
        met = self.P.index.difference(self.never_met)
        return float(pd.Series([self.P_norm.at[label, label] for label in met], dtype=float).mean())

    @property
    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows (links,) of each call that took part and of its neighbour, for all its neighbours."""
        calls, places = np.nonzero((self.neighbours >= 0) & (self.codes >= 0)[:, None])
        return calls, self.neighbours[calls, places]


def neighbour_scores(space: Space, labels: Any, *, k: int = 5, groups: Any = None) -> NeighbourScores:
    """Count the labels of each labelled call's `k` nearest labelled neighbours.

    Parameters
    ----------
    space : Space
        Such as `study.space` or `study.map_space`.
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
    >>> neighbour_scores(VectorSpace([0, 1, 2, 10, 11, 12]), list("aaabbb"), k=2)
    <NeighbourScores of 2 labels: S = 100.0%, S_norm = 1.00, k = 2>
    """
    names, codes = comparable_types(len(space), labels)
    reasons = np.where(np.bincount(codes[codes >= 0]) == 1, "it has a single call", "").astype(object)
    # Without groups, chance is the label's share of all labelled calls, as in the paper.
    expected = np.tile(np.bincount(codes[codes >= 0]) / (codes >= 0).sum(), (len(names), 1))
    if groups is not None:
        groups = encode_for(len(space), groups)[1]
        codes = np.where(groups >= 0, codes, -1)
        expected, spread = _chance_across(codes, groups, len(names))
        reasons[spread == 1] = "all its calls come from one caller or group"
        reasons[spread == 0] = "none of its calls has a known caller or group"
        if (reasons != "").all():
            raise NotDefinedError("No label is shared by two callers or groups, so none can be sought in another.")
        if (spread > 0).sum() < 2:
            raise NotDefinedError("The calls with a known caller or group all have the same label.")

    scored = np.flatnonzero(reasons == "")
    rows = np.flatnonzero(np.isin(codes, scored))
    neighbours = space.neighbours(k, among=codes >= 0, groups=groups).indices
    found = neighbour_codes(neighbours[rows], codes)
    counts = np.zeros((len(names), len(names) + 1))  # the last column collects missing neighbours
    np.add.at(counts, (codes[rows, None], found), 1)
    shares = counts[scored, :-1] / counts[scored, :-1].sum(axis=1, keepdims=True)
    ratios = np.divide(shares, expected[scored], out=np.full_like(shares, ZERO_RATIO), where=shares > 0)
    hits = np.full(len(space), np.nan)
    hits[rows] = (found == codes[rows, None]).sum(axis=1) / (found >= 0).sum(axis=1)

    index, diagonal = [names[code] for code in scored], (np.arange(len(scored)), scored)
    return NeighbourScores(
        P=pd.DataFrame(100 * shares, index, names),
        P_norm=pd.DataFrame(np.log2(ratios), index, names),
        chance=pd.Series(100 * expected.diagonal(), names),
        S=float(100 * shares[diagonal].mean()),
        S_norm=float(np.log2(ratios[diagonal]).mean()),
        S_chance=float(100 * expected[scored, scored].mean()),
        left_out={name: reason for name, reason in zip(names, reasons, strict=True) if reason},
        hits=hits,
        k=k,
        codes=codes,
        neighbours=neighbours,
    )


def _chance_across(codes: np.ndarray, groups: np.ndarray, n_types: int) -> tuple[np.ndarray, np.ndarray]:
    """Each label's share among the other groups' calls, averaged over the calls of each label; and groups per label."""
    from scipy.sparse import csr_array

    known = codes >= 0
    if len(np.unique(groups[known])) < 2:
        raise NotDefinedError("The labelled calls come from fewer than two known callers or groups.")
    table = csr_array((np.ones(known.sum()), (codes[known], groups[known])), shape=(n_types, groups.max() + 1))
    totals = table.sum(axis=1)
    weights = table / (totals.sum() - table.sum(axis=0))
    summed = np.outer(weights.sum(axis=1), totals) - (weights @ table.T).toarray()
    return summed / np.maximum(totals, 1)[:, None], (table > 0).sum(axis=1)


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
    spaces: Mapping[str, Space],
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
    spaces : dict of name -> Space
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
    space: Space, labels: Any, *, k: int = 5, groups: Any = None, within: Sequence[Any] = (), seed: int = 0
) -> pd.DataFrame:
    """Give one space's rows of `baselines`."""
    found = {False: neighbour_scores(space, labels, k=k)}
    if groups is not None:
        with suppress(NotDefinedError):
            found[True] = neighbour_scores(space, labels, k=k, groups=groups)
    rows = []
    for across, scores in found.items():
        limits = _or_none(interval, scores, labels, groups, seed=seed) or (np.nan, np.nan)
        rows.append((across, scores.S, chance_level(scores, groups, within=within, seed=seed).mean(), *limits))
    return pd.DataFrame(rows, columns=["across", "S", "chance", "low", "high"])


def score_by_k(
    space: Space, labels: Any, ks: Sequence[int] = (1, 2, 5, 10, 20, 50, 100, 200), *, seed: int = 0
) -> pd.Series:
    """Compute S for several numbers of neighbours, from a stratified sample of 5,000 calls.

    Parameters
    ----------
    space : Space
        Such as `study.space` or `study.map_space`.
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


def distance_blocks(space: Space, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield places in `rows` and their distances to all of `rows`, a few at a time so that memory stays small."""
    for block in np.array_split(np.arange(len(rows)), -(-(len(rows) ** 2) // BLOCK_PAIRS)):
        distances = np.array(space.distances(rows[block], rows), dtype=float)
        distances[np.arange(len(block)), block] = 0
        yield block, distances


@dataclass(frozen=True)
class Silhouettes:
    """The mean silhouette `SIL`, and each call's value (n,) from -1 to 1: NaN if it was left out or not sampled."""

    SIL: float
    values: np.ndarray
    sampled: bool

    def __repr__(self) -> str:
        return f"<Silhouettes of {np.isfinite(self.values).sum():,} calls: SIL = {self.SIL:.2f}>"


def silhouettes(space: Space, labels: Any, *, seed: int = 0) -> Silhouettes:
    """Compare each labelled call's mean distance to its own type with that to the nearest other type.

    Parameters
    ----------
    space : Space
        Such as `study.space` or `study.map_space`.
    labels : (calls,) array-like of str
        "" for no label. Labels with a single call are left out.
    seed : int
        Beyond `space.sample_limit` calls, draws a stratified sample. Each type is weighted by its true size.

    Returns
    -------
    Silhouettes
    """
    _, codes = comparable_types(len(space), labels)
    # Left in, one mistyped label would be the nearest other type of every call around it, and sink them all.
    several = np.append(np.bincount(codes[codes >= 0]) > 1, False)
    codes = np.where(several, np.cumsum(several) - 1, -1)[codes]
    rows = stratified_sample(codes, space.sample_limit, seed=seed)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    own, sizes = codes[rows], np.bincount(codes[rows])
    values = np.full(len(space), np.nan)
    for block, distances in distance_blocks(space, rows):
        sums = np.add.reduceat(distances, np.cumsum(sizes) - sizes, axis=1)
        mine = np.arange(len(block)), own[block]
        within = sums[mine] / (sizes[own[block]] - 1)
        sums[mine] = np.inf
        between = (sums / sizes).min(axis=1)
        larger = np.maximum(within, between)
        values[rows[block]] = np.divide(between - within, larger, out=np.zeros(len(block)), where=larger > 0)
    weights = (np.bincount(codes[codes >= 0]) / sizes)[own]
    return Silhouettes(float(np.average(values[rows], weights=weights)), values, bool(len(rows) < (codes >= 0).sum()))


def summarise(space: Space, labels: Any, *, k: int = 5, callers: Any = None, seed: int = 0) -> dict[str, float | None]:
    """Give the headline scores of one space.

    Parameters
    ----------
    space : Space
        Such as `study.space` or `study.map_space`.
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
    encode_for(len(space), labels)
    scores = _or_none(neighbour_scores, space, labels, k=k)
    across = None if callers is None else _or_none(neighbour_scores, space, labels, k=k, groups=callers)
    return {
        "S": scores and scores.S,
        "S_norm": scores and scores.S_norm,
        "SIL": scores and silhouettes(space, labels, seed=seed).SIL,
        "S_cross_caller": across and across.S,
    }


def _or_none(compute: Callable[..., Any], *args: Any, **options: Any) -> Any:
    try:
        return compute(*args, **options)
    except NotDefinedError:
        return None
