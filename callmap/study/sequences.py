"""What follows what in a study's recordings. docs/sequences.md states the rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from callmap.analysis.answers import answers
from callmap.analysis.bouts import Bouts
from callmap.analysis.markov import MAX_ORDER, SHUFFLED_TOGETHER, Chain
from callmap.study.check import private_labels
from callmap.study.study import Study
from callmap.study.timeline import bouts
from callmap.text import counted, quote_list
from helpers.errors import CallmapError, NotDefinedError

POOLED = "(all)"
SHUFFLED_CALLS = 20_000_000  # in all: larger studies get fewer shuffles


@dataclass(frozen=True, repr=False)
class Sequences:
    """The order of a study's calls.

    Attributes
    ----------
    bouts : Bouts
    chains : dict of Chain
        By caller, most transitions first. "" is for unknown callers, and "(all)" pools callers who share their labels.
    labels : (calls,) text
        The labels or found types that were used; "" for none.
    by_model : (calls,) bool
        Which of those a model gave.
    found_types : bool
    notes : list of str
        What a reader of the results must know.
    answer_s : float
        The longest silence before an answer.
    """

    bouts: Bouts
    chains: dict[str, Chain]
    labels: np.ndarray
    by_model: np.ndarray
    found_types: bool
    notes: list[str]
    answer_s: float
    seed: int

    def __repr__(self) -> str:
        return "\n".join([self.describe_bouts(), *map(self.describe_order, self.main), *self.notes])

    @property
    def main(self) -> list[str]:
        """The keys of the `chains` to look at first: the pooled one, or else up to four callers."""
        return [POOLED] if POOLED in self.chains else list(self.chains)[:4]

    def chain(self, caller: str | None = None) -> Chain:
        """Give one `caller`'s chain; by default the pooled one, or else that of the caller with the most calls."""
        if caller is not None and caller not in self.chains:
            raise CallmapError(f"There are no transitions for {caller!r}. Choose from {quote_list(self.chains)}.")
        return self.chains[self.main[0] if caller is None else caller]

    @cached_property
    def transitions(self) -> pd.DataFrame:
        """The contents of transitions.csv. If a model gave labels, `by_model` counts the pairs that have one."""
        tables = []
        for caller, chain in self.chains.items():
            marked = self.by_model[chain.events["call"]]
            pairs = chain.pairs.assign(by_model=pd.Series(marked | np.roll(marked, 1)))
            table = pairs.groupby(["from_label", "to_label"])["by_model"].agg(count="size", by_model="sum")
            table.insert(1, "probability", table["count"] / table["count"].groupby("from_label").transform("sum"))
            tables.append(table.reset_index().assign(individual=caller))
        columns = ["individual", "from_label", "to_label", "count", "probability"]
        return pd.concat(tables, ignore_index=True)[columns + ["by_model"] * bool(self.by_model.any())]

    @cached_property
    def answers(self) -> pd.DataFrame:
        """Who answers whom, how much more often than by chance, and how soon; see `analysis.answers`."""
        return answers(self.bouts.events, within_s=self.answer_s, seed=self.seed)

    def describe_bouts(self) -> str:
        """Say in a sentence or two how many bouts there are, and what parts them."""
        sizes = self.bouts.events.groupby("bout").size()
        why = {
            "given": "as bout_gap_s says",
            "dip": "which is where short gaps give way to long ones",
            "fence": "which is far beyond the usual gap: the gaps show no dip between short and long",
        }
        return (
            f"{counted(len(sizes), 'bout')}, with a median of {counted(int(sizes.quantile(0.5, 'lower')), 'call')}. "
            f"A bout ends at a silence of over {self.bouts.gap_s:g} s, {why[self.bouts.gap_rule]}."
        )

    def describe_order(self, caller: str) -> str:
        """Say whether the order of one of the `chains` is more than chance."""
        chain = self.chains[caller]
        start = f"{title_of(caller)}: {counted(chain.n_pairs, 'transition')}."
        try:
            order = chain.order
        except NotDefinedError as error:
            return f"{start} {error}"
        test = f"p = {order.p:.2g}, {order.shuffles} shuffles among up to {SHUFFLED_TOGETHER} successive calls"
        if order.p > 0.05:
            return f"{start} Their order cannot be told from chance ({test})."
        bits, shuffled = order.entropy["bits"], order.entropy["shuffled"]
        limit = "the highest that was tried" if order.best == MAX_ORDER else f"of those up to {MAX_ORDER}"
        return (
            f"{start} Their order is more than chance ({test}). Knowing the last call takes the entropy, or the "
            f"uncertainty of the next, from {bits[0]:.2f} to {bits[1]:.2f} bits ({shuffled[1]:.2f} in shuffles). "
            f"Left-out bouts are predicted best by a Markov model of order {order.best}, {limit}."
        )


def title_of(caller: str) -> str:
    """Name a key of `Sequences.chains` for a reader."""
    return {POOLED: "All callers", "": "Unknown callers"}.get(caller, caller)


def _pooling(study: Study, events: pd.DataFrame, found_types: bool) -> tuple[bool, list[str]]:
    """Tell whether the callers share their labels, with a note if there are several who do not."""
    named = events[events["label"] != ""]
    if (named["individual"] == POOLED).any():
        raise NotDefinedError(f"A caller is named {POOLED}, which stands for all callers here. Give it another name.")
    if named["individual"].nunique() < 2:
        return False, []
    if (named.groupby("label")["individual"].transform("nunique") > 1).mean() < 0.5:
        return False, ["The callers are not pooled, since most calls have a label that only one of them uses."]
    if not found_types and (private := private_labels(study)):
        return False, [f"The callers are not pooled, since they use {quote_list(private)} for different sounds."]
    return True, []


def _notes(found: Bouts, by_model: np.ndarray, found_types: bool) -> list[str]:
    notes = []
    if by_model.any():
        which = "sorted the calls into these groups" if found_types else f"gave {by_model.sum():,} of the labels"
        notes.append(f"A model {which}. Wrong labels and other sounds raise the entropy, and make up rare transitions.")
    if breaks := int((found.events["label"] == "").sum()):
        notes.append(f"The chain is broken at {counted(breaks, 'call')}: skipped, or without one clear type.")
    if breaks > len(found.events) / 2 and not found_types:
        notes.append("That is most of them, so the counts say little. Label the rest, or ask for the found groups.")
    if merged := int((found.numbers >= 0).sum() - (found.events["call"] >= 0).sum()):
        notes.append(f"Merged with a call that they mostly overlap: {counted(merged, 'call')}.")
    if (found.events["individual"] == "").any():
        notes.append(
            "Calls of unknown callers count as one animal's in each recording, though several may have called."
        )
    return notes


def sequences(
    study: Study,
    *,
    found_types: bool | None = None,
    bout_gap_s: float | None = None,
    answer_s: float | None = None,
    shuffles: int | None = None,
) -> Sequences:
    """Find the bouts in a study's recordings, and what follows what in them.

    Parameters
    ----------
    study : Study
    found_types : bool, optional
        Use the found types, not the current labels. By default, only if no two calls in a row have labels.
    bout_gap_s : float, optional
        A longer silence ends a bout. By default the study's setting, or else derived from the gaps.
    answer_s : float, optional
        The longest silence before an answer; by default 1 s, or three calls' length if that is more.
    shuffles : int, optional
        By default 999, falling to 199 for 100,000 calls.

    Returns
    -------
    Sequences
        It prints as sentences. Start from its `transitions`, or from `chain()`.

    Raises
    ------
    NotDefinedError
        If the calls are clips, with no times in a recording.

    Examples
    --------
    >>> result = sequences(Study("synthetic_bouts", synthetic_calls=300))
    >>> result.chain().probabilities.loc["lead"].idxmax()
    'close'
    """
    if shuffles is not None and shuffles < 19:
        raise CallmapError(f"shuffles={shuffles} cannot give a p of 0.05. Give at least 19.")
    labels, by_model = study.labels, study.by_model
    timed = study if bout_gap_s is None else study.vary(bout_gap_s=bout_gap_s)
    found = bouts(timed)
    if found.events.empty:
        raise NotDefinedError(
            "Sequences are not possible: no recording holds two calls of one caller, as when each call is a clip "
            "with no times. Give whole recordings with each call's onset and offset, or each clip's recording and "
            "start time in its table."
        )
    if not found.events["bout"].duplicated().any():
        raise NotDefinedError(f"No two calls lie within {found.gap_s:g} s of each other. Raise bout_gap_s.")
    if found_types is None:
        found_types = not Chain(found.events).n_pairs
    if found_types:
        labels = study.types.labels
        found, by_model = bouts(timed, labels=labels), labels != ""

    events, seed = found.events, study.settings.seed
    shuffles = shuffles or int(np.clip(SHUFFLED_CALLS // len(events) // 100, 2, 10)) * 100 - 1
    pooled, notes = _pooling(study, events, found_types)
    parts = [(POOLED, events)] * pooled + list(events.groupby("individual"))
    every = {caller: Chain(part, shuffles=shuffles, seed=seed) for caller, part in parts}
    ranked = sorted(every, key=lambda caller: -every[caller].n_pairs)
    chains = {caller: every[caller] for caller in ranked if every[caller].n_pairs}
    if not chains:
        raise NotDefinedError("No two calls in a row have a label or a type, so there is no transition to count.")
    answer_s = answer_s or max(1.0, float(f"{3 * study.calls['duration_s'].median():.2g}"))
    notes = _notes(found, by_model, found_types) + notes
    return Sequences(found, chains, labels, by_model, found_types, notes, answer_s, seed)
