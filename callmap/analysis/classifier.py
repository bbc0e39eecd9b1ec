"""Labelling new calls by logistic regression, and its accuracy on callers that it has not seen (docs/types.md)."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from callmap.text import quote_list
from helpers.errors import NotDefinedError
from helpers.headline import across
from helpers.labels import encode
from helpers.spaces import Space

JUNK = "\N{WASTEBASKET} not a call"  # the class of sounds that a person marked as junk
C = 10  # scikit-learn's inverse strength of the penalty, for coordinates with a mean square length of 1
MOST_CALLS, QUICK_CALLS, OF_EACH = 20_000, 2500, 100  # see `teachers`; a score fits five times, so it takes fewer
MOST_LABELS = 200
NEAREST, COMPARED = 3, 20  # calls of a class: that a new call is measured against, and that another class is
USUAL, MARGIN, LEEWAY = 0.95, 1.1, 0.6  # see `_limit`
FOLDS = 5
THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95)

Units = dict[str, np.ndarray]


def regression(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Fit balanced classes, numbered from 0 without a gap. Gives (1 + dimensions, classes): intercepts, then slopes."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if not codes.any():
        return np.zeros((1 + points.shape[1], 1))
    # Longer coordinates weaken the penalty just as the option C does, which scikit-learn is withdrawing.
    scale = np.sqrt(points.var(axis=0, dtype=float).sum() / C) or 1.0
    # In so small a problem, threads spend far longer waiting for each other than they save.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(class_weight="balanced").fit(points / scale, codes)
    weights = np.vstack([model.intercept_, model.coef_.T / scale])
    return np.hstack([0 * weights, weights]) if weights.shape[1] == 1 else weights


def teachers(labels: np.ndarray, order: np.ndarray, most: int = MOST_CALLS) -> np.ndarray:
    """Choose labelled rows to learn from: the first `most` in `order`, and more to make up a hundred of each label."""
    rows = order[labels[order] != ""]
    return rows[(np.arange(len(rows)) < most) | (pd.Series(rows).groupby(labels[rows]).cumcount() < OF_EACH)]


@dataclass(frozen=True, repr=False)
class Classifier:
    """A logistic regression on principal coordinates, which gives no label to a call that is far from its class.

    Attributes
    ----------
    names : (classes,) text
    weights : (1 + dimensions, classes) array, from `regression`.
    examples, classes : (examples,) rows of some calls of each class, and their places in `names`.
    limits : (classes,) the greatest mean distance that a call may have to its class's three nearest examples.
    """

    names: np.ndarray
    weights: np.ndarray
    examples: np.ndarray
    classes: np.ndarray
    limits: np.ndarray

    def __repr__(self) -> str:
        return f"<Classifier of {quote_list(self.names)}>"

    def predict(self, space: Space, rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Classify the calls at `rows` of a `space` that begins with those learned from, by their coordinates.

        Gives each one's class and its probability; "" and NaN for a call that is unlike its likeliest class.
        """
        labels, confidence = np.full(len(rows), "", object), np.full(len(rows), np.nan)
        if not len(self.names) or not len(rows):
            return labels, confidence
        # One call at a time, since a matrix product rounds differently in different company.
        chances = softmax([self.weights[0] + point @ self.weights[1:] for point in points], axis=1)
        best = chances.argmax(axis=1)
        for code in np.unique(best):
            chosen = np.flatnonzero(best == code)
            near = _nearness(space.distances(rows[chosen], self.examples[self.classes == code])) <= self.limits[code]
            labels[chosen[near]], confidence[chosen[near]] = str(self.names[code]), chances[chosen[near], code]
        return labels, confidence


def fit(space: Space, points: np.ndarray, labels: np.ndarray, rows: np.ndarray, units: Units) -> Classifier:
    """Learn the `labels` of the shuffled `rows`. `points` are the coordinates of `space`, and `units` a study's."""
    values = _unit(units, labels)[1]
    names, codes = encode(labels[rows])
    owners = np.arange(len(space)) if values is None else encode(values)[1]
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    kept, limits = turns < space.sample_limit // 10, np.full(len(names), np.nan)
    for code in range(len(names)):
        own = codes == code
        limits[code] = _limit(space, rows[kept & own], rows[(turns < COMPARED) & ~own], owners)
    limits[np.isnan(limits)] = min(limits[~np.isnan(limits)], default=np.inf)  # a lone example sets no scale
    return Classifier(np.array(names, str), regression(points[rows], codes), rows[kept], codes[kept], limits)


def _unit(units: Units, labels: np.ndarray) -> tuple[str, np.ndarray | None]:
    return across(units, np.where(labels == JUNK, "", labels))


def _nearness(distances: np.ndarray) -> np.ndarray:
    """Average the smallest few of each row's finite distances."""
    return np.ma.masked_invalid(np.sort(distances, axis=1)[:, :NEAREST]).mean(axis=1).filled(np.nan)


def _limit(space: Space, examples: np.ndarray, others: np.ndarray, owners: np.ndarray) -> float:
    """Give a little more than the distance within which most of a class's calls have `examples` from other callers.

    A very tight class would then refuse its own calls from another recorder, so it gets part of the way to `others`.
    """
    if len(examples) < 2:
        return np.nan
    units = owners[examples] if np.ptp(owners[examples]) else examples
    distances = np.where(units[:OF_EACH, None] == units, np.inf, space.distances(examples[:OF_EACH], examples))
    apart = np.median(_nearness(space.distances(examples[:COMPARED], others))) if len(others) else 0
    return float(max(np.quantile(_nearness(distances), USUAL) * (MARGIN + 1 / len(examples)), LEEWAY * apart))


def held_out(
    space: Space, points: np.ndarray, labels: np.ndarray, rows: np.ndarray, units: Units
) -> dict[str, np.ndarray]:
    """Classify `rows` by what the other `units` teach, a fifth at a time. Gives a `ClassifierScore`'s fields."""
    noun, values = _unit(units, labels)
    if values is not None:
        rows = rows[values[rows] != ""]  # an unknown caller may be the one that is left out
    rows = teachers(labels, rows, QUICK_CALLS)
    calls = pd.DataFrame({"label": labels[rows], "unit": rows if values is None else values[rows]})
    spread = calls.groupby("label")["unit"].nunique()
    if not 2 <= (spread.drop(JUNK, errors="ignore") > 1).sum() <= MOST_LABELS:
        raise NotDefinedError(f"Testing a classifier needs 2 to {MOST_LABELS} labels, each on more than one call.")
    # Units are dealt out in the order of their rarest labels, so that a rare label is not left out all at once.
    dealt = calls.assign(spread=calls["label"].map(spread)).sort_values(["spread", "label"], kind="stable")
    folds = pd.Series(pd.factorize(dealt["unit"])[0] % FOLDS, dealt.index).sort_index().to_numpy()

    predicted, confidence = np.full(len(rows), "", object), np.zeros(len(rows))
    for fold in np.unique(folds):
        out, model = folds == fold, fit(space, points, labels, rows[folds != fold], units)
        predicted[out], confidence[out] = model.predict(space, rows[out], points[rows[out]])
    return {
        "left_out": np.array("calls" if noun in ("", "copies") else noun),
        "units": np.array(calls["unit"].nunique()),
        "untested": np.array(sorted(set(labels) - {"", *spread.index[spread > 1]}), str),
        "truth": labels[rows].astype(str),
        "predicted": predicted.astype(str),
        "confidence": confidence,
    }


@dataclass(frozen=True, repr=False)
class ClassifierScore:
    """How a study's classifier did on calls that it had not learned from. Printing it gives its `sentence`.

    Attributes
    ----------
    left_out, units : what was left out in turn, such as "callers", and how many of them there are.
    untested : the labels that only one of those has, so that their recall cannot be known.
    truth, predicted, confidence : (calls,) for each call that was left out.
    independent : False if labels were given with the help of the same distances.
    """

    left_out: str
    units: int
    untested: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    independent: bool = True

    def __repr__(self) -> str:
        return self.sentence

    def labels(self, min_confidence: float = 0.0) -> pd.DataFrame:
        """Give each label's `calls`, and its `precision` and `recall` (0 to 1) if less confident calls get no label."""
        given = pd.Series(np.where(self.confidence >= min_confidence, self.predicted, ""))
        right = given == self.truth
        table = {"calls": right.groupby(self.truth).size(), "precision": right.groupby(given).mean()}
        table["recall"] = right.groupby(self.truth).mean()
        names = encode([*self.truth, *self.untested])[0]
        result = pd.DataFrame(table).reindex(names).fillna({"calls": 0}).astype({"calls": int})
        result.loc[self.untested, ["precision", "recall"]] = np.nan
        return result

    @property
    def trade(self) -> pd.DataFrame:
        """By `min_confidence`: the share of calls `labelled`, and `precision` and `recall` averaged over labels."""
        means = {least: self.labels(least).drop(JUNK, errors="ignore").mean() for least in THRESHOLDS}
        table = pd.DataFrame(means).T[["precision", "recall"]].rename_axis("min_confidence")
        confidence = np.where(self.predicted == JUNK, np.nan, self.confidence)[self.truth != JUNK]
        return table.assign(labelled=[np.mean(confidence >= least) for least in THRESHOLDS])

    @property
    def balanced_accuracy(self) -> float:
        """The recall, averaged over labels, 0 to 1. A call that gets no label counts as wrong."""
        return float(self.labels()["recall"].drop(JUNK, errors="ignore").mean())

    @property
    def sentence(self) -> str:
        """The result, worded for a paper."""
        recall = self.labels()["recall"].drop(JUNK, errors="ignore")
        tested, calls = recall.count(), (~np.isin(self.truth, [JUNK, *self.untested])).sum()
        sample = f"; {calls:,} calls" + f", {self.units:,} {self.left_out}" * (self.left_out != "calls")
        whose = "calls" if self.left_out == "calls" else f"the calls from {self.left_out}"
        parts = [
            f"A classifier recovered the label of {self.balanced_accuracy:.0%} of {whose} left out of its training "
            f"(averaged over labels; chance {1 / len(recall):.0%}{sample})."
        ]
        if tested < len(recall):
            parts.append(f"This rests on {tested} of the {len(recall)} labels.")
        if self.left_out != "callers":
            parts.append("It may do worse on new callers.")
        if not self.independent:
            parts.append("Some labels were given with the help of the same distances, which flatters it.")
        return " ".join(parts)

    def record(self) -> dict[str, Any]:
        """Give the entry for scores.json."""

        def plain(table: pd.DataFrame) -> dict[Any, Any]:
            return table.astype(object).where(table.notna(), None).to_dict("index")

        def by_label(least: float) -> dict[str, Any]:
            labels = plain(self.labels(least))
            return {"not_a_call": labels.pop(JUNK, None), "labels": labels}

        trade = [{"min_confidence": least, **row, **by_label(least)} for least, row in plain(self.trade).items()]
        facts = ("left_out", "units", "balanced_accuracy", "independent", "sentence")
        return {name: getattr(self, name) for name in facts} | by_label(0) | {"by_confidence": trade}
