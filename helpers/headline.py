"""The one score to quote for a set of labels, and the units that it is measured across (docs/scores.md)."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpers import evaluation
from helpers.errors import NotDefinedError
from helpers.labels import encode, encode_for
from helpers.shuffling import has_one_group


def across(units: Mapping[str, Any], labels: Any = None) -> tuple[str, np.ndarray | None]:
    """Choose the largest unit that can be left out: one in which at least two labels can be learnt from the others.

    Fewer than five days give no interval, so their recordings are taken in their place.

    Parameters
    ----------
    units : dict of plural noun -> (calls,) array-like or None
        What makes calls alike, the largest first, such as `{"callers": callers}` or `study.units`. "" is unknown.
    labels : (calls,) array-like of str, optional
        "" for no label. Without labels, any unit will do.

    Returns
    -------
    noun : str
        "" if no unit will do.
    values : (calls,) array, or None

    Examples
    --------
    >>> across({"callers": list("AAAABBBB"), "days": list("12121212")}, list("aabbccdd"))[0]
    'days'
    """
    for noun, values in units.items():
        names, owners = encode([] if values is None else values)
        if not names or (noun == "days" and "recordings" in units and len(names) < evaluation.MIN_GROUPS_FOR_INTERVAL):
            continue
        if labels is None:
            return noun, np.asarray(values)
        codes = encode_for(len(owners), labels)[1]
        known = (codes >= 0) & (owners >= 0)
        if len(set(codes[known][~has_one_group(owners[known], codes[known])])) > 1:
            return noun, np.asarray(values)
    return "", None


@dataclass(frozen=True, repr=False)
class Headline:
    """How well labels hold together. Printing it gives its `sentence`.

    Attributes
    ----------
    S, chance : in percent, the neighbours that share a call's label, and what shuffled labels score.
    low, high : the 95% interval of `S`; None with fewer than five units.
    across, units : the kind of unit that neighbours had to come from another of, and how many; "" and 0 for none.
    unshared : the larger kind of unit, if any, that too few labels were shared across.
    calls, scored_labels, labels : how many calls and labels `S` rests on, and how many labels there are.
    independent : False if the labels were given with the help of the same distances.
    """

    S: float
    chance: float
    low: float | None
    high: float | None
    across: str
    units: int
    unshared: str
    calls: int
    scored_labels: int
    labels: int
    k: int
    independent: bool = True

    @property
    def few_labels(self) -> bool:
        """Whether the score rests on no more than half of the labels."""
        return 2 * self.scored_labels <= self.labels

    @property
    def sentence(self) -> str:
        """The result, worded for a paper."""
        others = f" from other {self.across}" if self.units else ", copies aside," if self.across else ""
        interval = "" if self.low is None else f"95% CI {self.low:.1f} to {self.high:.1f}; "
        sample = f"{self.calls:,} calls" + (f" from {self.units:,} {self.across}" if self.units else "")
        parts = [
            f"Of the {self.k} calls{others} that were most like a call, {self.S:.1f}% shared its label "
            f"(the score S, with labels weighted equally; {interval}chance {self.chance:.1f}%; {sample})."
        ]
        if self.scored_labels < self.labels:
            reason = f"in more than one of the {self.across}" if self.units else "more than once"
            share = f"{'only ' * self.few_labels}{self.scored_labels} of the {self.labels} labels"
            parts.append(f"This rests on {share}: the others were not recorded {reason}.")
        if self.unshared:
            parts.append(f"Too few labels were shared between {self.unshared} to show that they hold across them.")
        elif not self.units:
            parts.append("Neighbours may come from the same animal or recording, which would raise the score.")
        if not self.independent:
            parts.append("The labels were given with the help of the same distances, so this is no evidence for them.")
        return " ".join(parts)

    def __repr__(self) -> str:
        return self.sentence


def headline(X: Any, labels: Any, units: Mapping[str, Any] | None = None, *, k: int = 5, seed: int = 0) -> Headline:
    """Score labels with neighbours from other units only, beside a chance level that keeps every unit together.

    Parameters
    ----------
    X : (calls, features) array or Space
    labels, units
        As for `across`. A unit named "copies" marks identical clips.
    k, seed : int

    Returns
    -------
    Headline
    """
    known = {noun: one for noun, one in (units or {}).items() if one is not None and len(encode(one)[0]) > 1}
    noun, groups = across(known, labels)
    scores = evaluation.neighbour_scores(X, labels, k=k, groups=groups)
    largest, *smaller = [*known.values()] or [None]
    chance = evaluation.chance_level(scores, largest, within=smaller, seed=seed).mean()
    scored, first = ~np.isnan(scores.hits), across(known)[0]
    count, low, high = 0, None, None
    if groups is not None and noun != "copies":
        count = len(set(groups[scored]))
        with suppress(NotDefinedError):
            low, high = evaluation.interval(scores, labels, groups, seed=seed)
    unshared = "" if first in (noun, "copies") else first
    sizes = int(scored.sum()), len(scores.P), len(scores.P.columns)
    return Headline(scores.S, float(chance), low, high, noun, count, unshared, *sizes, k)
