"""Looking a table of calls over before the analysis, for what would mislead it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from callmap.input.metadata import case_twins
from callmap.text import counted, quote_list

FEW_CALLS = 20
CLIPPED_SHARE = 0.001  # of a call's samples; a file normalised to full scale touches it only once or twice
DOMINANT_SHARE = 0.9
ODD_DURATION_RATIO = 10
LOW_RATE_SHARE = 0.25


class Finding(NamedTuple):
    """One plain sentence or two. A warning is something that can change the conclusions."""

    level: Literal["warning", "note"]
    text: str


@dataclass(frozen=True)
class DataCheck:
    """What `check_data` found. In the tables, "" stands for no label or no caller.

    Attributes
    ----------
    findings
        Warnings first, then notes.
    labels
        By label: `calls`, `callers`, `recordings`, `median_duration_s`.
    by_caller, by_rate
        Numbers of calls, with a row per label and a column per caller, or per sample rate in Hz.
    flagged
        The calls that findings refer to, under their own index: `filename`, `onset_s`, `label`, `reason`.
    durations
        `label` and `duration_s` of every call.
    """

    findings: list[Finding]
    labels: pd.DataFrame
    by_caller: pd.DataFrame
    by_rate: pd.DataFrame
    flagged: pd.DataFrame
    durations: pd.DataFrame

    @property
    def warnings(self) -> list[str]:
        """The text of the findings that are warnings."""
        return [finding.text for finding in self.findings if finding.level == "warning"]

    def __repr__(self) -> str:
        return "\n".join(f"{finding.level.capitalize()}: {finding.text}" for finding in self.findings)


def check_data(
    calls: pd.DataFrame,
    *,
    fmax_hz: float | None = None,
    too_low: Sequence[str] = (),
    copies: Sequence[int] = (),
    private_labels: Sequence[str] = (),
) -> DataCheck:
    """Check a table of calls for odd durations, mixed rates, clipping, duplicates, overlaps, rare labels and confounds.

    `helpers.check(study)` also listens to the calls, and so fills in the other arguments.

    Parameters
    ----------
    calls : `study.calls`
    fmax_hz : the top of the study's band. Low sample rates are no fault if they did not limit it.
    too_low : the file of each call that was left out because its sample rate cannot reach `fmax_hz`.
    copies : the rows of calls whose sound is another call's at a different gain.
    private_labels : labels that different callers use for different sounds.
    """
    by_caller, by_rate = (
        calls.groupby(["label", column]).size().unstack(fill_value=0) for column in ("individual", "sample_rate_hz")
    )
    labels = calls.groupby("label").agg(
        calls=("filename", "size"), recordings=("filename", "nunique"), median_duration_s=("duration_s", "median")
    )
    labels.insert(1, "callers", (by_caller.drop(columns="", errors="ignore") > 0).sum(axis=1).astype(int))
    ratio = calls["duration_s"] / calls["label"].map(labels["median_duration_s"])
    flags = {
        "duplicate": calls["samples_hash"].duplicated(keep=False),
        "copy": pd.Series(calls.index.isin(copies), calls.index),
        "overlap": _overlapping(calls),
        "clipped": calls["clipped"] > CLIPPED_SHARE,
        "odd duration": ~ratio.between(1 / ODD_DURATION_RATIO, ODD_DURATION_RATIO),
    }
    low_rate = _low_rate(calls["sample_rate_hz"], fmax_hz)
    warnings = [*_confounds(by_caller, by_rate, labels), *_narrowed_band(calls, low_rate, too_low)]
    if len(private_labels):
        warnings.append(
            f"Different callers use the same label for different sounds: {quote_list(private_labels, most=8)}. If a "
            "label means something only within one animal, as syllables' letters do, set scope_labels=true."
        )
    findings = [
        *_overview(calls, labels, by_rate),
        *_flag_findings(calls, flags),
        *(Finding("warning", text) for text in warnings),
    ]
    flags["low sample rate"] = low_rate
    flagged = [calls.loc[mask, ["filename", "onset_s", "label"]].assign(reason=why) for why, mask in flags.items()]
    findings.sort(key=lambda finding: finding.level != "warning")
    return DataCheck(findings, labels, by_caller, by_rate, pd.concat(flagged), calls[["label", "duration_s"]])


def _overlapping(calls: pd.DataFrame) -> pd.Series:
    """Mark the calls that share time with another in one channel of a recording, unless boxed in different bands."""
    ordered = calls.sort_values(["filename", "channel", "onset_s"])
    track = ordered.groupby(["filename", "channel"], sort=False).ngroup().to_numpy()
    onset, offset, low, high = ordered.reindex(columns=["onset_s", "offset_s", "low_hz", "high_hz"]).to_numpy(float).T
    slack_s = 1e-5  # calls that only touch may differ by rounding
    overlaps = np.zeros(len(calls), bool)
    first = np.arange(len(calls))
    for lag in range(1, len(calls)):
        first = first[first + lag < len(calls)]
        first = first[(track[first + lag] == track[first]) & (onset[first + lag] < offset[first] - slack_s)]
        if not len(first):
            break
        same_band = first[~((low[first + lag] >= high[first]) | (low[first] >= high[first + lag]))]
        overlaps[same_band] = overlaps[same_band + lag] = True
    return pd.Series(overlaps, ordered.index).reindex(calls.index)


def _low_rate(rates: pd.Series, fmax_hz: float | None) -> pd.Series:
    """Mark the few calls whose sample rate holds the band below what all the others could reach."""
    low = rates < rates.quantile(LOW_RATE_SHARE, interpolation="higher") / 1.2
    limits_band = fmax_hz is None or fmax_hz >= 0.95 * rates.min() / 2
    return low & limits_band


def _narrowed_band(calls: pd.DataFrame, low: pd.Series, too_low: Sequence[str]) -> Iterator[str]:
    if left_out := sorted(set(too_low)):
        yield (
            f"A low sample rate in {counted(len(left_out), 'file')} ({quote_list(left_out, most=2)}) would narrow "
            f"everyone's band, and so leaves out {counted(len(too_low), 'call')}. A lower fmax_hz takes them in."
        )
    if low.any():
        rates, names = calls["sample_rate_hz"], calls.loc[low, "filename"].unique()
        yield (
            f"A low sample rate in {counted(len(names), 'file')} ({quote_list(names, most=2)}) narrows everyone's band "
            f"to below {rates.min() / 2000:g} kHz, though the other {counted((~low).sum(), 'call')} could reach "
            f"{rates[~low].min() / 2000:g} kHz. A higher fmax_hz leaves out the calls that cannot reach it."
        )


def _overview(calls: pd.DataFrame, labels: pd.DataFrame, by_rate: pd.DataFrame) -> Iterator[Finding]:
    named = labels.drop(index="", errors="ignore")["calls"]
    callers = [name for name in calls["individual"].unique() if name]
    shortest, median, longest = np.quantile(calls["duration_s"], [0, 0.5, 1])
    yield Finding(
        "note",
        f"{counted(len(calls), 'call')} in {counted(calls['filename'].nunique(), 'file')}, with "
        f"{counted(len(named), 'label')} and {counted(len(callers), 'caller')}. "
        f"They last {shortest:.3g} to {longest:.3g} s, with a median of {median:.3g} s.",
    )
    rates = [f"{rate / 1000:g} kHz ({counted(count, 'call')})" for rate, count in by_rate.sum().items()]
    advice = " If the map splits by rate, it shows the equipment." if len(rates) > 1 else ""
    yield Finding("note", f"Recorded at {', '.join(rates[:8])}{' and more' if len(rates) > 8 else ''}.{advice}")
    for column, word, cost in (
        ("label", "label", "They are mapped and clustered, but left out of the scores."),
        ("individual", "caller", "For them, nothing tells a call type from one animal's voice."),
    ):
        if blank := int((calls[column] == "").sum()):
            yield Finding("note", f"No {word} for {blank:,} of {len(calls):,} calls. {cost}")
    if len(rare := named[named < FEW_CALLS]):
        yield Finding("warning", f"Under {FEW_CALLS} calls, too few for a steady score: {quote_list(rare.index)}.")
    if len(named) and named.max() >= 10 * named.min():
        yield Finding(
            "note",
            f"The labels are uneven, from {named.min():,} ({named.idxmin()!r}) to {named.max():,} calls "
            f"({named.idxmax()!r}). Rare types score lower for that reason alone.",
        )
    if twins := case_twins(named.index):
        yield Finding("note", f"These labels differ only by case, and count as different types: {quote_list(twins)}.")
    if twins := case_twins(callers):
        yield Finding(
            "warning",
            f"These callers differ only by case, and count as different animals: {quote_list(twins)}. "
            "If they are one animal, spell them alike, or the scores across callers will be too high.",
        )


def _flag_findings(calls: pd.DataFrame, flags: dict[str, pd.Series]) -> Iterator[Finding]:
    texts = {
        "duplicate": "The same audio as another call, which makes a perfect neighbour and lifts the scores",
        "copy": "A copy of another call at a different gain, which makes a perfect neighbour and lifts the scores",
        "overlap": "Overlapping another selection, so that the spectrogram may show two calls",
        "clipped": "Clipped, which adds harmonics that the animal did not make",
        "odd duration": f"Over {ODD_DURATION_RATIO} times longer or shorter than is usual for the label, as a "
        "sequence or a slip of the mouse would be",
    }
    for reason, mask in flags.items():
        if mask.any():
            serious = reason in ("duplicate", "copy") or mask.mean() > 0.01
            where = quote_list(calls.loc[mask, "filename"].unique(), most=2)
            yield Finding(
                "warning" if serious else "note", f"{texts[reason]}: {counted(mask.sum(), 'call')}, in {where}."
            )
    copies = calls[flags["duplicate"] & (calls["label"] != "")]
    if len(torn := copies[copies.groupby("samples_hash")["label"].transform("nunique") > 1]):
        pair = torn[torn["samples_hash"] == torn["samples_hash"].iloc[0]].drop_duplicates("label")
        example = " and ".join(f"{row.label!r} in {row.filename!r}" for row in pair.head(2).itertuples())
        yield Finding("warning", f"The same audio has different labels in {len(torn):,} calls, such as {example}.")


def _dominated(counts: pd.DataFrame) -> pd.Index:
    """Pick the labels that come almost wholly from one column, while the other labels' calls do not."""
    counts = counts.drop(index="", errors="ignore").drop(columns="", errors="ignore")
    counts = counts[counts.sum(axis=1) > 1]
    if len(counts) < 2:
        return counts.index[:0]
    own, totals = counts.max(axis=1), counts.sum(axis=1)
    others = (counts.idxmax(axis=1).map(counts.sum()) - own) / (totals.sum() - totals)
    return counts.index[(own / totals >= DOMINANT_SHARE) & (own / totals - others > 1 - DOMINANT_SHARE)]


def _confounds(by_caller: pd.DataFrame, by_rate: pd.DataFrame, labels: pd.DataFrame) -> Iterator[str]:
    share = f"{DOMINANT_SHARE:.0%} or more of the calls"
    if len(by_caller.columns.drop("", errors="ignore")) == 1:
        yield "Only one caller is named, so the results may hold for that animal alone."
    elif len(found := _dominated(by_caller)):
        yield f"One animal gives {share} of {quote_list(found)}. Such a type may be only its voice."
    if len(found := _dominated(by_rate)):
        yield f"One sample rate has {share} of {quote_list(found)}. Such a type may be only the recorder's sound."
    single = labels[(labels["recordings"] == 1) & (labels["calls"] > 1)].drop(index="", errors="ignore")
    if len(single) and len(single) < len(labels):
        yield f"One recording holds every call of {quote_list(single.index)}. Such a type may be only its background."
