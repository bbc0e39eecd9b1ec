"""Classifying new calls by their neighbours in a study, and asking whether hybrids lie between their parent types."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import CallmapError, NotDefinedError
from helpers.evaluation import neighbour_codes
from helpers.labels import encode, encode_for
from helpers.spaces import Neighbours

SHARE = "share_"
FAMILIAR_QUANTILE = 0.99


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
    found = neighbour_codes(neighbours.indices, codes)
    counts = np.zeros((len(found), len(names) + 1))
    np.add.at(counts, (np.arange(len(found))[:, None], found), 1)
    counts[:, -1] = 0  # unlabelled and missing neighbours have no vote
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    confidence = shares.max(axis=1)
    tie = (confidence > 0) & ((shares == confidence[:, None]).sum(axis=1) > 1)
    decided = (confidence > 0) & (confidence >= min_confidence) & ~tie
    predicted = np.array([*names, ""], dtype=object)[np.where(decided, shares.argmax(axis=1), -1)]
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
        From `classify`.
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
        From `classify`.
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
    hybrid = np.asarray(hybrid_labels, dtype=object)
    shares = votes[[SHARE + name for name in names]].to_numpy()
    outcomes = {}
    for label in [label for label in encode_for(len(votes), hybrid)[0] if label in parents]:
        is_parent, rows = np.isin(names, parents[label]), hybrid == label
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
