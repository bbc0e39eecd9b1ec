"""Ranking calls by how strongly their neighbours dispute their label. Nothing here changes a label."""

from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.evaluation import comparable_types, encode_for, neighbour_codes
from helpers.representation.spaces import Space

VOTERS = 15


def spot(space: Space, labels: Any, *, k: int = 5, hashes: Any = None) -> pd.DataFrame:
    """Let each call's nearest labelled neighbours vote on its label, the nearer ones counting for more.

    Returns
    -------
    A row per call, in order, with the columns

    - `label`, and `suggested_label`: the vote's winner, for unlabelled calls too.
    - `suspicion`: 0 when every voter agrees with the label, 1 when all agree on another; NaN if unlabelled.
    - `confidence`: the winner's share of the vote, 0 to 1.
    - `paper_rule`: none of the `k` nearest has the call's label. `unanimous`: and they all have the same other one.
    - `duplicate_of`: a call with the same value in `hashes` (identical audio) but another label, else -1.
    - `neighbour_1` to `neighbour_k`: the evidence, as rows of the space; -1 where there are too few.
    """
    names, codes = encode_for(len(space), labels)
    labelled = codes >= 0
    indices = np.full((len(space), max(k, VOTERS)), -1)
    if names:
        indices = space.neighbours(max(k, VOTERS), among=labelled).indices
    found = neighbour_codes(indices, codes)
    # How many other calls share the label. A type of four calls can fill only three places, so only three vote.
    peers = np.append(np.bincount(codes[labelled]) - 1, 0)[codes]
    places = np.arange(VOTERS)
    voters = found[:, :VOTERS]
    weights = (voters >= 0) * (places < np.where(peers > 0, peers, VOTERS)[:, None]) / np.sqrt(places + 1)

    # A voter whose own label is disputed is a poor witness, so the vote is taken again with such voters discounted.
    suspicion = _vote(voters, weights, codes)[0]
    suspicion, winner, confidence = _vote(voters, weights * (1.05 - suspicion[indices[:, :VOTERS]]), codes)

    # A label's only call has no one to agree with. It is suspect (a typing slip, say) only as far as it lies inside
    # another type, so that its neighbours count it among their own neighbours.
    for row in np.flatnonzero(labelled & (peers == 0)):
        near = indices[row, :k][indices[row, :k] >= 0]
        suspicion[row] *= ((indices[near, :VOTERS] == row) & (places < peers[near, None])).sum() / k

    nearest = found[:, :k]
    rule = (peers > 0) & (nearest != codes[:, None]).all(axis=1)
    text = np.array([*names, ""], dtype=object)
    table = {
        "label": text[codes],
        "suspicion": np.where(labelled, suspicion, np.nan),
        "suggested_label": text[winner],
        "confidence": confidence,
        "paper_rule": rule,
        "unanimous": rule & (nearest == nearest[:, :1]).all(axis=1),
        "duplicate_of": -1 if hashes is None else _conflicting_copies(encode_for(len(space), hashes)[1], codes),
    }
    return pd.DataFrame(table | {f"neighbour_{place + 1}": indices[:, place] for place in range(k)})


def _vote(voters: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each call's suspicion, the winning label's code and its share."""
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    # The share won by each voter's label: this stays (n, voters) however many labels there are.
    shares = np.stack([(weights * (voters == column[:, None])).sum(axis=1) for column in voters.T], axis=1)
    agrees = voters == codes[:, None]
    own, rival = (shares * agrees).max(axis=1), (shares * ~agrees).max(axis=1)
    winner = voters[np.arange(len(voters)), shares.argmax(axis=1)]
    return ((1 + rival - own) / 2).clip(0, 1), winner, shares.max(axis=1).clip(0, 1)


def _conflicting_copies(audio: np.ndarray, codes: np.ndarray) -> np.ndarray:
    known = np.flatnonzero((audio >= 0) & (codes >= 0))
    by_audio = pd.Series(codes[known], known).groupby(audio[known])
    lowest, highest = by_audio.transform("idxmin").to_numpy(int), by_audio.transform("idxmax").to_numpy(int)
    other = np.where(codes[known] == codes[lowest], highest, lowest)
    copies = np.full(len(codes), -1)
    copies[known] = np.where(codes[other] != codes[known], other, -1)
    return copies


def ranked(suspects: pd.DataFrame) -> pd.DataFrame:
    """Sort the labelled calls of a `spot` table, most suspect first. The index still gives each call's row."""
    return suspects.dropna(subset="suspicion").sort_values("suspicion", ascending=False, kind="stable")


def evidence(suspects: pd.DataFrame, call: int) -> np.ndarray:
    """Give the rows of one call's nearest labelled neighbours, nearest first, from a `spot` table."""
    rows = suspects.loc[call].filter(like="neighbour_").to_numpy(int)
    return rows[rows >= 0]


def plant_errors(labels: Any, *, share: float = 0.05, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Change a `share` of the labels to another at random. Returns the new labels (n,) and which were changed (n,)."""
    names, codes = comparable_types(len(labels), labels)
    rng = np.random.default_rng(seed)
    labelled = np.flatnonzero(codes >= 0)
    rows = rng.choice(labelled, max(round(share * len(labelled)), 1), replace=False)
    changed = codes.copy()
    changed[rows] = (codes[rows] + rng.integers(1, len(names), len(rows))) % len(names)
    return np.array([*names, ""], dtype=object)[changed], changed != codes


def precision_recall(suspects: pd.DataFrame, planted: np.ndarray) -> pd.DataFrame:
    """For each length of the ranked list: the share of it that is `planted` (n,), and the share of those it holds."""
    caught = np.cumsum(planted[ranked(suspects).index])
    checked = pd.RangeIndex(1, len(caught) + 1, name="checked")
    return pd.DataFrame({"precision": caught / checked.to_numpy(), "recall": caught / planted.sum()}, checked)
