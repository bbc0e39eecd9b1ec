"""From timed calls to bouts. docs/sequences.md states the rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

TRACK = ["filename", "channel", "individual"]
BIN_DECADES, SMOOTHING_DECADES = 0.02, 0.15
PAUSE_S = 0.5  # shorter silences are the rhythm of a song: those between a canary's phrases last about 0.1 s


@dataclass(frozen=True, repr=False)
class Bouts:
    """Calls in their bouts.

    Attributes
    ----------
    events : DataFrame
        A row per call, in order within each caller, recording and channel: `call` (its row in the study, or -1 if it
        was skipped), `filename`, `channel`, `individual`, `onset_s`, `offset_s`, `label` ("" breaks the chain), `gap_s`
        (the silence before it) and `bout`. Times are real time.
    numbers : (calls,) int array
        Each call's bout; -1 for none.
    gap_s : float
        A longer silence ends a bout.
    gap_rule : str
        "given"; "dip", between short and long gaps; or "fence", beyond the usual gaps, if they show no dip.
    """

    events: pd.DataFrame
    numbers: np.ndarray
    gap_s: float
    gap_rule: str

    def __repr__(self) -> str:
        return f"<Bouts: {self.events['bout'].nunique():,}, parted by gaps over {self.gap_s:g} s>"

    def rows(self, call: int) -> np.ndarray:
        """Give the rows of the calls in the bout of this `call`, in time order; none if it has no bout."""
        rows = self.events.loc[self.events["bout"] == self.numbers[call], "call"].to_numpy()
        return rows[rows >= 0]

    def table(self) -> pd.DataFrame:
        """Give a row per bout: where it is, its number of `calls`, the row of its `first_call`, and its end labels."""
        bouts = self.events.assign(call=self.events["call"].where(self.events["call"] >= 0)).groupby("bout")
        table = bouts[TRACK].first()
        table["onset_s"], table["offset_s"] = bouts["onset_s"].min(), bouts["offset_s"].max()
        table["calls"], table["first_call"] = bouts.size(), bouts["call"].first()
        table["first_label"], table["last_label"] = bouts["label"].first(), bouts["label"].last()
        return table.dropna(subset="first_call").astype({"first_call": int})


def _merge_simultaneous(calls: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Make one event of a caller's calls that mostly overlap. Also gives the call that stands for each call."""
    calls = calls.sort_values([*TRACK, "onset_s", "offset_s"], kind="stable")
    track = calls.groupby(TRACK).ngroup()
    reach = calls["offset_s"].groupby(track).cummax()
    # Compare each call with the earlier one that ends last.
    longest = calls[["onset_s", "offset_s"]].where(calls["offset_s"] == reach, axis=0).ffill().groupby(track).shift()
    overlap = np.minimum(calls["offset_s"], longest["offset_s"]) - calls["onset_s"]
    shorter = np.minimum(calls["offset_s"] - calls["onset_s"], longest["offset_s"] - longest["onset_s"])
    is_new = ~(overlap > shorter / 2)
    groups = calls.groupby(is_new.cumsum())
    merged = calls.assign(
        offset_s=groups["offset_s"].transform("max"),
        label=calls["label"].where(groups["label"].transform("nunique") == 1, ""),
    )
    return merged[is_new], groups["call"].transform("first").set_axis(calls["call"])


def _breaks(skipped: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Put each skipped call in every track that it may belong to, unless it only lists one of the calls again."""
    rows = skipped.merge(calls[TRACK].drop_duplicates(), on="filename", suffixes=("_own", ""))
    fits_channel = (rows["channel_own"] == 0) | (rows["channel_own"] == rows["channel"])
    fits_caller = (rows["individual_own"] == "") | (rows["individual_own"] == rows["individual"])
    place = [*TRACK, "onset_s", "offset_s"]
    rows = rows.loc[fits_channel & fits_caller, place].drop_duplicates()
    repeats = rows.set_index(place).index.isin(calls.set_index(place).index)
    return rows[~repeats].assign(call=-1, label="")


def choose_gap(gaps_s: np.ndarray) -> tuple[float, str]:
    """Choose the silence that ends a bout, at the dip between short and long gaps on a log scale.

    Parameters
    ----------
    gaps_s : (gaps,) array

    Returns
    -------
    gap_s : float
    rule : str
        "dip", before the first hill of gaps that are pauses; or "fence" if there is none: then only gaps far beyond
        the usual ones end a bout.

    Examples
    --------
    >>> choose_gap(np.array([0.1] * 20 + [2.5] * 20))
    (0.49, 'dip')
    """
    logs = np.log10(np.maximum(gaps_s, 0.001))
    edges = np.arange(logs.min() - 0.5, logs.max() + 0.5, BIN_DECADES)
    counts = np.histogram(logs, edges)[0].astype(float)
    density = scipy.ndimage.gaussian_filter1d(counts, SMOOTHING_DECADES / BIN_DECADES, truncate=8)
    places, _ = scipy.signal.find_peaks(-np.log(density + 1e-12), prominence=np.log(1.5))
    dips = edges[places] + BIN_DECADES / 2
    hills = pd.Series(logs).groupby(np.searchsorted(dips, logs)).median().reindex(range(1, len(dips) + 1))
    dips = dips[(hills > np.log10(PAUSE_S)) & (dips > np.quantile(logs, 0.15, method="lower"))]
    lower, upper, longest = np.quantile(logs, [0.25, 0.75, 0.95])
    fence = min(upper + max(3 * (upper - lower), 0.5), longest + np.log10(6))  # two rhythms make the quartiles wide
    gap_s, rule = (10 ** dips[0], "dip") if len(dips) else (max(10**fence, PAUSE_S), "fence")
    return float(f"{gap_s:.2g}"), rule


def find_bouts(calls: pd.DataFrame, skipped: pd.DataFrame, *, n_calls: int, gap_s: float | None = None) -> Bouts:
    """Put each caller's calls in order, and split them into bouts.

    Parameters
    ----------
    calls : DataFrame
        `filename`, `channel`, `individual`, `onset_s`, `offset_s`, `label` and `call`, a row number below `n_calls`.
    skipped : DataFrame
        The first five of those columns, for the calls that were not analysed. Channel 0 and caller "" stand for any.
    gap_s : float, optional
        By default from `choose_gap`.
    """
    merged, stands_for = _merge_simultaneous(calls)
    numbers = np.full(n_calls, -1)
    if not merged.duplicated(TRACK).any():
        return Bouts(merged[:0].assign(gap_s=0.0, bout=0), numbers, np.nan, "")
    events = pd.concat([merged, _breaks(skipped, calls)])
    events = events.sort_values([*TRACK, "onset_s"], kind="stable", ignore_index=True)
    track = events.groupby(TRACK).ngroup()
    # A skipped row may be a region that spans many bouts, so only the next call is measured from its end.
    reach = events["offset_s"].where(events["call"] >= 0, -np.inf).groupby(track).cummax()
    events["gap_s"] = (events["onset_s"] - np.maximum(reach, events["offset_s"]).groupby(track).shift()).round(9)
    rule = "given"
    if gap_s is None:
        gap_s, rule = choose_gap(events["gap_s"].dropna().to_numpy())
    events["bout"] = (~(events["gap_s"] <= gap_s)).cumsum() - 1
    bout_of = events[events["call"] >= 0].set_index("call")["bout"]
    numbers[stands_for.index] = bout_of[stands_for]
    return Bouts(events, numbers, gap_s, rule)
