"""When a study's calls were made, whether they lie in whole recordings or were cut from them as clips."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from callmap.analysis.bouts import TRACK, Bouts, find_bouts
from callmap.input.audio import read_span
from helpers.errors import CallmapError

Study = Any  # `Study` finds its units through this module, so importing it would make a circle
TIMES = ["onset_s", "offset_s"]
MAX_SPAN_SAMPLES = 6_000_000


def in_recordings(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each clip that has a `recording` that as its `filename`, and its times there. They may be unknown."""
    if not {"recording", "recording_onset_s"} <= set(rows):
        return rows
    onset_s = rows["recording_onset_s"]
    offset_s = onset_s + rows["offset_s"] - rows["onset_s"]
    cut = rows.assign(filename=rows["recording"], channel=1, onset_s=onset_s, offset_s=offset_s)
    return rows.mask(rows["recording"] != "", cut, axis=0)


def _on_one_channel(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a known caller's calls in one chain where callmap, and not the source, chose a channel for each."""
    chosen = rows[(rows["other_hashes"] != "") & (rows["individual"] != "")]
    rows = rows.copy()
    rows.loc[chosen.index, "channel"] = chosen.groupby(["filename", "individual"])["channel"].transform("min")
    return rows


def _skipped(rows: pd.DataFrame) -> pd.DataFrame:
    """List the rows that are not timed calls. One without a time is put just after the row above it."""
    is_skipped = (rows["problem"] != "") | rows["onset_s"].isna()
    after = rows.groupby("filename")["offset_s"].ffill().groupby(rows["filename"]).shift()
    onset_s = rows["onset_s"].fillna(rows["offset_s"]).fillna(after - 1e-6)
    rows = rows.assign(onset_s=onset_s, offset_s=np.fmax(rows["offset_s"], onset_s))
    return rows.loc[is_skipped, [*TRACK, *TIMES]].dropna()


def bouts(study: Study, *, labels: Any = None) -> Bouts:
    """Split a study's calls into bouts, at its `bout_gap_s` or else at a gap derived from the gaps themselves.

    Parameters
    ----------
    study : Study
    labels : (calls,) text, optional
        By default the current labels. They do not change the bouts.

    Returns
    -------
    Bouts
        It is empty if no recording has two calls of one caller.
    """
    rows = _on_one_channel(in_recordings(study.source_rows))
    calls = rows[rows["problem"] == ""].set_index("id").loc[study.calls["id"], [*TRACK, *TIMES]]
    calls = calls.reset_index(drop=True).assign(
        call=range(len(calls)), label=study.labels if labels is None else labels
    )
    skipped = _skipped(rows)
    slowed = dict(zip(calls["filename"].tolist(), study.clips.expansions, strict=True))
    for table in (calls, skipped):
        table[TIMES] = table[TIMES].div(table["filename"].map(slowed).astype(float), axis=0)
    timed = calls[~study.reviews.not_a_call & calls["onset_s"].notna()]
    return find_bouts(timed, skipped, n_calls=len(calls), gap_s=study.settings.bout_gap_s)


def span_audio(study: Study, rows: Sequence[int], *, most: int = MAX_SPAN_SAMPLES) -> tuple[np.ndarray, float]:
    """Read a recording from the first of some calls to the last. Clips are put back in their places, in silence.

    Parameters
    ----------
    study : Study
    rows : sequence of int
        Rows of `study.calls`, in one recording.
    most : int
        Reading stops after this many samples.

    Returns
    -------
    samples : (samples,) float32 array
    rate : float
        In Hz, in real time.
    """
    own = study.calls.iloc[list(rows)]
    calls = in_recordings(own)
    if calls["filename"].nunique() != 1:
        raise CallmapError(f"A bout lies in one recording, and these calls are in {calls['filename'].nunique()}.")
    first, slowed = own.iloc[0], study.clips.expansions[rows[0]]
    onset_s, per_second = calls["onset_s"].min(), first["sample_rate_hz"] / slowed
    offset_s = min(calls["offset_s"].max(), onset_s + most / per_second)
    if first["filename"] == calls["filename"].iat[0] and own["filename"].nunique() == 1:
        samples, rate = read_span(study.clips.folder / first["filename"], onset_s, offset_s)
        return np.nan_to_num(samples[:, first["channel"] - 1], posinf=0, neginf=0), rate * slowed
    span = np.zeros(round((offset_s - onset_s) * per_second), np.float32)
    for row, start in zip(rows, ((calls["onset_s"] - onset_s) * per_second).round().astype(int), strict=True):
        samples, rate = study.audio(row)
        samples = scipy.signal.resample(samples, round(len(samples) * first["sample_rate_hz"] / rate))
        span[start : start + len(samples)] += samples[: max(0, len(span) - start)]
    return span, first["sample_rate_hz"]
