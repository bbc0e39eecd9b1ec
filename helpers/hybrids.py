"""The paper's vote on new calls, and whether hybrids lie between their parent types (lesson 07)."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import CallmapError, NotDefinedError
from helpers.labels import decode, encode, encode_for
from helpers.spaces import Neighbours, Space, VectorSpace, as_space

SHARE = "share_"
FAMILIAR_QUANTILE = 0.99


def vote(X: Any, labels: Any, new_X: Any, *, k: int = 5, min_confidence: float = 0.0) -> pd.DataFrame:
    """Give each new call the commonest label among its `k` nearest labelled calls.

    Parameters
    ----------
    X : (calls, features) array, or Space
    labels : (calls,) array-like of str
        "" for no label.
    new_X : (new calls, features) array, or Space
        Described in the same way as `X`.
    k : int
    min_confidence : float
        The least share of the vote, 0 to 1, that gives a label.

    Returns
    -------
    DataFrame
        A row per new call, with `predicted_label` and the other columns of `classify`, and `unfamiliar`.

    Examples
    --------
    >>> vote([[0], [1], [10], [11]], list("aabb"), [[2], [9]], k=2)["predicted_label"].tolist()
    ['a', 'b']
    """
    known = as_space(X)
    labelled = encode_for(len(known), labels)[1] >= 0
    if not labelled.any():
        raise NotDefinedError("No call has a label, so none can vote.")
    votes = classify(nearest(known, new_X, k=k, among=labelled), labels, min_confidence=min_confidence)
    return votes.assign(unfamiliar=unfamiliar(nearest(known, new_X, k=k).distances, known.neighbours(k).distances))


def nearest(X: Any, new_X: Any, *, k: int = 5, among: np.ndarray | None = None) -> Neighbours:
    """Find each new call's `k` nearest known calls. The other new calls play no part.

    Parameters
    ----------
    X, new_X : (calls, features) and (new calls, features) arrays, or Spaces
    k : int
    among : (calls,) bool array, optional
        The known calls that may be neighbours; all by default.

    Returns
    -------
    Neighbours
        `indices` (rows of `X`) and `distances`, both (new calls, k).
    """
    known = as_space(X)
    new = new_X if isinstance(new_X, Space) else VectorSpace(new_X, known.metric)
    width, new_width = (space.calls.values.shape[1] for space in (known, new))
    if width != new_width:
        raise CallmapError(
            f"The known calls have {width:,} features each, and the new calls {new_width:,}. Describe both alike, "
            "a row per call: give `distances.padded` the same `frames`, or describe all the calls at once."
        )
    allowed = np.pad(np.ones(len(known), bool) if among is None else among, (0, len(new)))
    return known.joined(new).neighbours(k, rows=len(known) + np.arange(len(new)), among=allowed)


def classify(neighbours: Neighbours, labels: Any, *, min_confidence: float = 0.0) -> pd.DataFrame:
    """Take a majority vote for each new call.

    Parameters
    ----------
    neighbours : Neighbours
        (new calls, k), sought among the study's labelled calls.
    labels : (calls,) array-like of str
        The study's labels.
    min_confidence : float
        The least share of the vote, 0 to 1, that gives a label.

    Returns
    -------
    DataFrame
        A row per new call: `predicted_label` ("" on a tie or below `min_confidence`), `confidence` (the largest share
        of the vote, 0 to 1), `tie`, and `share_<label>` for each of the study's labels.
    """
    if not 0 <= min_confidence <= 1:
        raise CallmapError(f"min_confidence={min_confidence} is impossible. Give a share from 0 to 1, such as 0.8.")
    names, codes = encode(labels)
    found = np.append(codes, -1)[neighbours.indices]
    counts = np.zeros((len(found), len(names) + 1))
    np.add.at(counts, (np.arange(len(found))[:, None], found), 1)
    counts[:, -1] = 0  # unlabelled and missing neighbours have no vote
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    confidence = shares.max(axis=1)
    tie = (confidence > 0) & ((shares == confidence[:, None]).sum(axis=1) > 1)
    decided = (confidence > 0) & (confidence >= min_confidence) & ~tie
    predicted = decode(names, np.where(decided, shares.argmax(axis=1), -1))
    table = {"predicted_label": predicted, "confidence": confidence, "tie": tie}
    return pd.DataFrame(table | {SHARE + name: shares[:, code] for code, name in enumerate(names)})


def unfamiliar(new_distances: np.ndarray, study_distances: np.ndarray) -> np.ndarray:
    """Flag new calls that lie further from their nearest neighbours than 99% of the study's calls do from theirs.

    A vote always has a winner, even for a door slamming; this tells such calls apart.

    Parameters
    ----------
    new_distances : (new calls, k) array
    study_distances : (calls, k) array
        Both are distances to the nearest calls of the study.

    Returns
    -------
    (new calls,) bool array
    """
    new, _, limit = remoteness(new_distances, study_distances)
    return new > limit


def remoteness(new_distances: np.ndarray, study_distances: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Give what `unfamiliar` compares: mean neighbour distances of the new calls and of the study, and the limit."""
    k = min(new_distances.shape[1], np.isfinite(study_distances).sum(axis=1).min())
    new, own = new_distances[:, :k].mean(axis=1), study_distances[:, :k].mean(axis=1)
    return new, own, float(np.quantile(own, FAMILIAR_QUANTILE))


def find_parents(hybrid_labels: Any, labels: Any) -> dict[str, tuple[str, ...]]:
    """Read the parent types from hybrid labels such as `hyb:soc_agg` or `soc+agg`.

    Parameters
    ----------
    hybrid_labels : (new calls,) array-like of str
    labels : (calls,) array-like of str
        The study's labels.

    Returns
    -------
    dict of hybrid label -> types
        Labels that name no type are absent.

    Examples
    --------
    >>> find_parents(["soc+agg", "odd"], ["agg", "soc"])
    {'soc+agg': ('soc', 'agg')}
    """
    names = sorted(encode(labels)[0], key=len, reverse=True)
    if not names:
        return {}
    whole_name = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, names))})(?![^\W_])")
    parents = {label: tuple(dict.fromkeys(whole_name.findall(label))) for label in encode(hybrid_labels)[0]}
    return {label: found for label, found in parents.items() if found}


def neighbour_shares(votes: pd.DataFrame, hybrid_labels: Any) -> pd.DataFrame:
    """Average the votes of each hybrid label into the data of a radar chart.

    Parameters
    ----------
    votes : DataFrame
        From `vote` or `classify`.
    hybrid_labels : (new calls,) array-like of str

    Returns
    -------
    DataFrame
        Hybrid labels by study labels, in percent.
    """
    names, codes = encode_for(len(votes), hybrid_labels)
    shares = votes[[column for column in votes if column.startswith(SHARE)]]
    means = 100 * shares[codes >= 0].groupby(codes[codes >= 0]).mean()
    return pd.DataFrame(means.to_numpy(), names, [column.removeprefix(SHARE) for column in means])


def parent_shares(
    votes: pd.DataFrame, hybrid_labels: Any, labels: Any, *, parents: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """Give the percentage of hybrids whose vote went to a parent, to another type, or was tied.

    Parameters
    ----------
    votes : DataFrame
        From `vote` or `classify`.
    hybrid_labels : (new calls,) array-like of str
    labels : (calls,) array-like of str
        The study's labels.
    parents : dict of hybrid label -> types, optional
        Read from the labels by default.

    Returns
    -------
    DataFrame
        A row per hybrid label, and a last row, "all hybrids". Columns: `parent`, `other`, `tie`, `chance` (the
        parents' share of the study's labelled calls), all in percent, and `calls`.
    """
    parents = find_parents(hybrid_labels, labels) if parents is None else parents
    names, codes = encode(labels)
    kinds, hybrid = encode_for(len(votes), hybrid_labels)
    shares = votes[[SHARE + name for name in names]].to_numpy()
    outcomes = {}
    for label in [kind for kind in kinds if kind in parents]:
        is_parent, rows = np.isin(names, parents[label]), hybrid == kinds.index(label)
        tie, won = votes["tie"].to_numpy()[rows], is_parent[shares[rows].argmax(axis=1)]
        chance = is_parent[codes[codes >= 0]].mean()
        outcomes[label] = pd.DataFrame({"parent": won & ~tie, "other": ~won & ~tie, "tie": tie, "chance": chance})
    if not outcomes:
        raise NotDefinedError(
            "No new call's label names a type of the study. Label hybrids like 'typeA+typeB', "
            "or give parents={'my hybrid': ['typeA', 'typeB']}."
        )
    outcomes["all hybrids"] = pd.concat(outcomes.values())
    table = pd.DataFrame({label: 100 * calls.mean() for label, calls in outcomes.items()}).T
    return table.assign(calls=[len(calls) for calls in outcomes.values()])
