"""Ranking calls by how strongly their neighbours dispute their label. Nothing here changes a label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from helpers.labels import comparable_types, decode, encode_for
from helpers.spaces import as_space

VOTERS = 15
OWN_VOTE = 0.15  # a faint vote for the label as given, so that a single distant voter cannot condemn it


def spot(space: Any, labels: Any, *, k: int = 5, hashes: Any = None, nearest: np.ndarray | None = None) -> pd.DataFrame:
    """Let each call's 15 nearest labelled neighbours, and the calls that count it among theirs, vote on its label.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) array-like
        "" for none. Leave out those that a model gave.
    k : int
        How many neighbours the paper's rule and the evidence use.
    hashes : (calls,) array-like, optional
        Equal for calls with identical audio.
    nearest : (calls, at least 15 and k) int array, optional
        The rows of each call's nearest labelled calls, if they are known already.

    Returns
    -------
    DataFrame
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
    if nearest is None:
        nearest = as_space(space).neighbours(max(k, VOTERS), among=labelled).indices
    peers = np.append(np.bincount(codes[labelled]) - 1, 0)[codes]  # how many other calls share the label
    # A type of four calls can fill only three places, so only the three nearest of each are asked.
    suspicion, winner, confidence = _vote(nearest[:, :VOTERS], np.where(labelled, peers, VOTERS), codes)

    theirs = np.append(codes, -1)[nearest[:, :k]]
    rule = (peers > 0) & (theirs != codes[:, None]).all(axis=1)
    text = pd.array([*names, ""], dtype="str")
    table = {
        "label": text.take(codes),
        "suspicion": np.where(labelled, suspicion, np.nan),
        "suggested_label": text.take(winner),
        "confidence": confidence,
        "paper_rule": rule,
        "unanimous": rule & (theirs == theirs[:, :1]).all(axis=1),
        "duplicate_of": -1 if hashes is None else _conflicting_copies(pd.factorize(np.asarray(hashes))[0], codes),
    }
    return pd.DataFrame(table | {f"neighbour_{place + 1}": nearest[:, place] for place in range(k)})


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
    return decode(names, changed), changed != codes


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
