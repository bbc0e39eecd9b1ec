"""Ranking calls by how strongly their neighbours dispute their label. Nothing here changes a label."""

from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from helpers.evaluation import comparable_types, neighbour_codes
from helpers.labels import encode_for
from helpers.spaces import Neighbours, Space

VOTERS = 15
OWN_VOTE = 0.15  # a faint vote for the label as given, so that a single distant voter cannot condemn it
FEW_CHANGES = 100
HOPS = 3

_last_search: WeakKeyDictionary[Space, tuple[np.ndarray, Neighbours]] = WeakKeyDictionary()
_exact_copy: WeakKeyDictionary[Space, Space] = WeakKeyDictionary()


def spot(space: Space, labels: Any, *, k: int = 5, hashes: Any = None, first_labels: Any = None) -> pd.DataFrame:
    """Let each call's 15 nearest labelled neighbours, and the calls that count it among theirs, vote on its label.

    Parameters
    ----------
    space : Space
    labels : (calls,) array-like
        "" for none. Leave out those that a model gave.
    k : int
        How many neighbours the paper's rule and the evidence use.
    hashes : (calls,) array-like, optional
        Equal for calls with identical audio.
    first_labels : (calls,) array-like, optional
        The labels before review. This only saves time, where the search among those calls has been kept.

    Returns
    -------
    A row per call, in order, with the columns

    - `label`, and `suggested_label`: the vote's winner, for unlabelled calls too.
    - `suspicion`: 0 to 1, and above 0.5 when another label outvotes the call's own; NaN if unlabelled.
    - `confidence`: the winner's share of the vote, 0 to 1.
    - `paper_rule`: none of the `k` nearest has the call's label. `unanimous`: and they all have the same other one.
    - `duplicate_of`: a call with the same value in `hashes` (identical audio) but another label, else -1.
    - `neighbour_1` to `neighbour_k`: the evidence, as rows of the space; -1 where there are too few.
    """
    names, codes = encode_for(len(space), labels)
    labelled = codes >= 0
    indices = np.full((len(space), max(k, VOTERS)), -1)
    if names:
        if first_labels is not None and space not in _last_search:
            _labelled_neighbours(space, encode_for(len(space), first_labels)[1] >= 0, max(k, VOTERS))
        indices = _labelled_neighbours(space, labelled, max(k, VOTERS)).indices
    peers = np.append(np.bincount(codes[labelled]) - 1, 0)[codes]  # how many other calls share the label
    # A type of four calls can fill only three places, so only the three nearest of each are asked.
    suspicion, winner, confidence = _vote(indices[:, :VOTERS], np.where(labelled, peers, VOTERS), codes)

    nearest = neighbour_codes(indices[:, :k], codes)
    rule = (peers > 0) & (nearest != codes[:, None]).all(axis=1)
    text = pd.array([*names, ""], dtype="str")
    table = {
        "label": text.take(codes),
        "suspicion": np.where(labelled, suspicion, np.nan),
        "suggested_label": text.take(winner),
        "confidence": confidence,
        "paper_rule": rule,
        "unanimous": rule & (nearest == nearest[:, :1]).all(axis=1),
        "duplicate_of": -1 if hashes is None else _conflicting_copies(pd.factorize(np.asarray(hashes))[0], codes),
    }
    return pd.DataFrame(table | {f"neighbour_{place + 1}": indices[:, place] for place in range(k)})


def _labelled_neighbours(space: Space, labelled: np.ndarray, k: int) -> Neighbours:
    """Search among the labelled calls. A review changes which those are, so the last search is kept, and mended."""
    before, found = _last_search.get(space, (labelled, None))
    if found is None or found.indices.shape[1] != k:
        found = space.neighbours(k, among=labelled)
    elif (before != labelled).any():
        found = _mended(space, found, before, labelled)
    _last_search[space] = labelled, found
    return found


def _mended(space: Space, found: Neighbours, before: np.ndarray, now: np.ndarray) -> Neighbours:
    """Turn the neighbours among the calls marked `before` into those among the calls marked `now`."""
    indices, distances, k = found.indices.copy(), found.distances.copy(), found.indices.shape[1]
    new, settled = now & ~before, np.zeros(len(now), bool)
    if (before != now).sum() > FEW_CHANGES:
        plain = space.neighbours(k)  # a study has kept this search, from its map
        settled = now[plain.indices].all(axis=1)
        indices[settled], distances[settled] = plain.indices[settled], plain.distances[settled]

    lost = np.append(before & ~now, False)[indices].any(axis=1)
    rows = np.flatnonzero(lost)
    again = _search(space, k, rows, now & _around(space, found, lost)[:-1])
    indices[rows], distances[rows] = again.indices, again.distances
    if space.approximate:  # a call that had to reach much further may have nearer ones elsewhere
        rows = rows[~(distances[rows, -1] < 1.2 * found.distances[rows, -1])]
        again = _search(space, k, rows, now)
        indices[rows], distances[rows] = again.indices, again.distances

    if new.any():
        rows = np.flatnonzero(~settled & ~lost & _around(space, found, new)[indices].any(axis=1))
        if new.sum() <= FEW_CHANGES:
            to_new = space.distances(rows, np.flatnonzero(new)).min(axis=1)
            rows = rows[to_new <= 1.001 * distances[rows, -1] + 1e-3]  # `distances` rounds more coarsely
        more = _search(space, k, rows, new)
        candidates, lengths = np.hstack([indices[rows], more.indices]), np.hstack([distances[rows], more.distances])
        order = np.lexsort((candidates, lengths))[:, :k]
        indices[rows], distances[rows] = np.take_along_axis(candidates, order, 1), np.take_along_axis(lengths, order, 1)
    return Neighbours(indices, distances)


def _around(space: Space, found: Neighbours, marked: np.ndarray) -> np.ndarray:
    """Mark where to look for what is near some calls, shape (calls + 1,); the last is for the index -1.

    Where search is approximate anyway, that is among their neighbours' neighbours. Otherwise it is everywhere.
    """
    near = np.append(marked, True) | (not space.approximate)
    for _ in range(HOPS if space.approximate else 0):
        near[found.indices[near[:-1]]] = True
    return near


def _search(space: Space, k: int, rows: np.ndarray, among: np.ndarray) -> Neighbours:
    """Search a large space exactly where that is sooner done than an index is built."""
    if len(rows) * among.sum() > space.exact_limit**2:
        return space.neighbours(k, rows=rows, among=among)
    if space not in _exact_copy:
        _exact_copy[space] = copy(space)  # it shares the calls, and keeps no search on disk
        _exact_copy[space].choose_search("exact")
    return _exact_copy[space].neighbours(k, rows=rows, among=among)


def _vote(indices: np.ndarray, asked: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each call's suspicion, the winning label's code and its share, asking its first `asked` neighbours."""
    n_calls, labelled = len(codes), np.flatnonzero(codes >= 0)
    weights = ((indices >= 0) & (np.arange(VOTERS) < asked[:, None])) / np.arange(1, VOTERS + 1)
    starts = VOTERS * np.arange(n_calls + 1)
    links = csr_array((weights.ravel(), indices.clip(min=0).ravel(), starts), shape=(n_calls, n_calls))
    ballots = csr_array((np.ones(len(labelled)), (labelled, codes[labelled])), shape=(n_calls, codes.max() + 2))
    # Each link carries a vote both ways: an odd but rightly labelled call is seldom among another type's nearest.
    tally = (links @ ballots + links.T @ ballots + OWN_VOTE * ballots).tocoo()

    call, code, weight = tally.row, tally.col, tally.data
    own, total = np.bincount(call, weight * (code == codes[call]), n_calls), np.bincount(call, weight, n_calls)
    rival = np.zeros(n_calls)
    np.maximum.at(rival, call, weight * (code != codes[call]))
    best = np.maximum(own, rival)
    winner, won = np.full(n_calls, -1), (weight == best[call]) & (weight > 0)
    np.maximum.at(winner, call[won], code[won])
    return rival / (rival + own).clip(min=1e-9), winner, best / total.clip(min=1e-9)


def _conflicting_copies(audio: np.ndarray, codes: np.ndarray) -> np.ndarray:
    known = np.flatnonzero((audio >= 0) & (codes >= 0) & (np.bincount(audio + 1)[audio + 1] > 1))
    by_audio = pd.Series(codes[known], known).groupby(audio[known])
    lowest, highest = by_audio.transform("idxmin").to_numpy(int), by_audio.transform("idxmax").to_numpy(int)
    other = np.where(codes[known] == codes[lowest], highest, lowest)
    copies = np.full(len(codes), -1)
    copies[known] = np.where(codes[other] != codes[known], other, -1)
    return copies


def ranked(suspects: pd.DataFrame) -> pd.DataFrame:
    """Sort the labelled calls of a `spot` table, most suspect first. The index still gives each call's row.

    Parameters
    ----------
    suspects : DataFrame
    """
    return suspects.dropna(subset="suspicion").sort_values("suspicion", ascending=False, kind="stable")


def evidence(suspects: pd.DataFrame, call: int) -> np.ndarray:
    """Give the rows of one call's nearest labelled neighbours, nearest first.

    Parameters
    ----------
    suspects : DataFrame
        From `spot`.
    call : int
    """
    rows = suspects.loc[call].filter(like="neighbour_").to_numpy(int)
    return rows[rows >= 0]


def plant_errors(labels: Any, *, share: float = 0.05, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Change a `share` of the labels to another at random.

    Parameters
    ----------
    labels : (calls,) array-like
    share : float
        0 to 1.
    seed : int

    Returns
    -------
    labels : (calls,) text
    planted : (calls,) bool
        Which were changed.
    """
    names, codes = comparable_types(len(labels), labels)
    rng = np.random.default_rng(seed)
    labelled = np.flatnonzero(codes >= 0)
    rows = rng.choice(labelled, max(round(share * len(labelled)), 1), replace=False)
    changed = codes.copy()
    changed[rows] = (codes[rows] + rng.integers(1, len(names), len(rows))) % len(names)
    return np.array([*names, ""], dtype=object)[changed], changed != codes


def precision_recall(suspects: pd.DataFrame, planted: np.ndarray) -> pd.DataFrame:
    """For each length of the ranked list: the share of it that is `planted`, and the share of those it holds.

    Parameters
    ----------
    suspects : DataFrame
        From `spot`.
    planted : (calls,) bool
    """
    caught = np.cumsum(planted[ranked(suspects).index])
    checked = pd.RangeIndex(1, len(caught) + 1, name="checked")
    return pd.DataFrame({"precision": caught / checked.to_numpy(), "recall": caught / planted.sum()}, checked)
