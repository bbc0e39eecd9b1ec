"""How well can groups be told apart? Accuracy on left-out units, and Beecher's statistic (docs/comparing.md)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from callmap.analysis.differences import centred, equal_weights, means_by, whitener
from helpers.errors import NotDefinedError
from helpers.labels import encode_for
from helpers.shuffling import combine, has_one_group

MAX_FOLDS = 30
BEECHER_AXES = 20


@dataclass(frozen=True)
class Classification:
    """How left-out calls were classified.

    Attributes
    ----------
    confusion : true groups by predicted groups, as shares. Each row adds up to 1.
    accuracy : the mean of its diagonal: the balanced accuracy.
    chance : the accuracy of a guess.
    by_unit : a row for each `unit` and `group`, with its `calls` and the share of them that were `correct`.
    """

    confusion: pd.DataFrame
    accuracy: float
    chance: float
    by_unit: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Classification: balanced accuracy {self.accuracy:.1%}, chance {self.chance:.1%}>"


def classify_left_out(
    points: np.ndarray, groups: Any, units: Any, *, within: Any = None, seed: int = 0
) -> Classification:
    """Classify each unit's calls by a linear discriminant that was fitted without that unit.

    Every unit counts equally within a group, and every group equally, both in fitting and in scoring.

    Parameters
    ----------
    points : (calls, dimensions) array
    groups : (calls,) array-like of str
        A group that only one unit has cannot be learnt from others, and is left out.
    units : (calls,) array-like
        Callers, say. Of more than 30, several are left out at a time.
    within : (calls,) array-like, optional
        A call can be given only a group that occurs with its own value of this.
    seed : int

    Returns
    -------
    Classification
    """
    codes, units = encode_for(len(points), groups)[1], np.asarray(units)
    strata = np.zeros(len(codes), int) if within is None else combine(np.asarray(within))
    kept = ~has_one_group(units, codes)
    kept[kept] = ~has_one_group(codes[kept], strata[kept])
    names, codes = encode_for(kept.sum(), np.asarray(groups)[kept])
    if len(names) < 2:
        raise NotDefinedError("Fewer than two groups remain when a unit is left out.")
    points, units, strata = points[kept], units[kept], combine(strata[kept])
    allowed = (pd.crosstab(strata, codes) > 0).to_numpy()[strata]

    weights = equal_weights(units, codes)
    predicted = np.empty(len(codes), int)
    folds = _folds(codes, combine(units), seed)
    for fold in np.unique(folds):
        test = folds == fold
        known, train_codes = np.unique(codes[~test], return_inverse=True)
        train, train_weights = points[~test], weights[~test]
        scale = whitener(centred(train, train_codes, train_weights), train, train_weights)
        distances = cdist(points[test] @ scale, means_by(train, train_codes, train_weights) @ scale)
        predicted[test] = known[np.where(allowed[test][:, known], distances, np.inf).argmin(axis=1)]

    confusion = means_by(np.eye(len(names))[predicted], codes, weights)
    chance = means_by(1 / allowed.sum(axis=1), codes, weights).mean()
    calls = pd.DataFrame({"unit": units, "group": np.array(names)[codes], "correct": predicted == codes})
    by_unit = calls.groupby(["unit", "group"], as_index=False)["correct"].agg(calls="size", correct="mean")
    accuracy = float(confusion.diagonal().mean())
    return Classification(pd.DataFrame(confusion, names, names), accuracy, float(chance), by_unit)


def _folds(codes: np.ndarray, units: np.ndarray, seed: int) -> np.ndarray:
    """Deal the units out to folds, group by group, so that no fold takes all of a group's."""
    rarity = np.bincount(codes)[codes] * (codes.max() + 1) + codes
    rarest_group = pd.Series(rarity).groupby(units).min()
    order = rarest_group.sample(frac=1, random_state=seed).sort_values(kind="stable").index
    return (np.argsort(order) % MAX_FOLDS)[units]


def beecher(points: np.ndarray, callers: Any) -> float:
    """Give Beecher's (1989) information statistic: how much the calls say about who is calling.

    It is the sum over uncorrelated axes of log2 sqrt((F + n - 1) / n), where F is the ratio of an analysis of variance
    by caller and n the number of calls a caller (the usual n0, if those differ).

    Parameters
    ----------
    points : (calls, dimensions) array
        Principal coordinates, of which the first 20 are used.
    callers : (calls,) array-like

    Returns
    -------
    float
        H_S in bits. About 2 ** H_S callers could be told apart.
    """
    codes, points = combine(np.asarray(callers)), points[:, :BEECHER_AXES]
    sizes = np.bincount(codes)
    within = np.square(centred(points, codes)).sum(axis=0)
    if len(sizes) < 2 or not (within > 1e-12 * np.square(points).sum(axis=0)).all():
        raise NotDefinedError("Beecher's statistic needs at least two callers, each with calls that differ.")
    between = sizes @ np.square(means_by(points, codes) - points.mean(axis=0))
    ratios = (between / (len(sizes) - 1)) / (within / (len(codes) - len(sizes)))
    calls_each = (len(codes) - sizes @ sizes / len(codes)) / (len(sizes) - 1)
    return float(np.log2((ratios + calls_each - 1) / calls_each).sum() / 2)
