"""Who answers whom, more often than their rhythms and their shared spells of calling explain (docs/sequences.md)."""

import numpy as np
import pandas as pd

from helpers.errors import NotDefinedError
from helpers.shuffling import combine, excess_p

MAX_CALLERS = 150
# The longest spells, in waits for an answer. Short ones keep the callers' shared activity, and long ones their rhythms.
SPELLS = (10, 60)
LEAST_EXCESS = 1.05  # sliding is not exact, and in many calls its small error would be significant


def _spells(onsets_s: np.ndarray, recordings: np.ndarray, longest_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut each recording at its longest silences. Gives the start and the length of each call's spell."""
    starts, intervals_s = np.diff(recordings, prepend=-1) != 0, np.diff(onsets_s, prepend=0)
    while True:
        first, spell = np.flatnonzero(starts), starts.cumsum() - 1
        span_s = np.maximum.reduceat(onsets_s, first) - onsets_s[first]
        inner_s = np.where(starts, -1, intervals_s)
        cuts = (span_s > longest_s)[spell] & (inner_s == np.maximum.reduceat(inner_s, first)[spell])
        if not cuts.any():
            break
        starts |= cuts
    # Sliding joins a spell's ends, so they are set one mean interval apart.
    margin_s = span_s / np.maximum(np.bincount(spell) - 1, 1) + 1e-6
    return (onsets_s[first] - margin_s / 2)[spell], (span_s + margin_s)[spell]


def answers(events: pd.DataFrame, *, within_s: float, shifts: int = 199, seed: int = 0) -> pd.DataFrame:
    """Count how often the next call in a recording is another caller's, and comes soon.

    Parameters
    ----------
    events : DataFrame
        As in `Bouts`.
    within_s : float
        The longest silence before an answer.
    shifts : int
        Chance comes from sliding each caller's calls round each spell of calling, so that being active at the same
        time is no answer. A count must beat that for short spells and for long ones.

    Returns
    -------
    DataFrame
        For each `caller` and `answerer`, and whether the answerer `was_silent` for `within_s` or already calling:
        `count`, the count `expected` by chance, `p` (allowing for all the rows), and the median silence, `delay_s`,
        which is below 0 for an overlap.
    """
    events = events[(events["individual"] != "") & (events["call"] >= 0)]
    events = events[events.groupby("filename")["individual"].transform("nunique") > 1]
    events = events.sort_values(["filename", "onset_s"])
    caller, names = pd.factorize(events["individual"], sort=True)
    if not 2 <= len(names) <= MAX_CALLERS:
        raise NotDefinedError(f"Answers need recordings that hold several known callers, up to {MAX_CALLERS} in all.")
    recording = pd.factorize(events["filename"])[0]
    onset_s, duration_s = events["onset_s"].to_numpy(), (events["offset_s"] - events["onset_s"]).to_numpy()

    # Bouts that overlap by chance alternate many times, which would drown the single answer that starts a bout.
    was_silent = ~(events["gap_s"] <= within_s).to_numpy()
    kinds = pd.MultiIndex.from_product([names, names, [False, True]], names=["caller", "answerer", "was_silent"])

    def replies(onsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.lexsort((onsets, recording))
        call, reply = order[:-1], order[1:]
        delays = onsets[reply] - onsets[call] - duration_s[call]
        is_later = (recording[call] == recording[reply]) & (onsets[reply] > onsets[call])
        counts = is_later & (caller[call] != caller[reply]) & (delays <= within_s)
        kind = np.ravel_multi_index((caller[call], caller[reply], was_silent[reply]), kinds.levshape)
        return kind[counts], delays[counts]

    rng, (pairs, delays), expected, p = np.random.default_rng(seed), replies(onset_s), [], []
    for longest in SPELLS:
        start_s, length_s = _spells(onset_s, recording, longest * within_s)
        piece = combine(recording, caller, start_s)
        turned = (onset_s - start_s + length_s * rng.random(piece.max() + 1)[piece] for _ in range(shifts))
        slid = (replies(start_s + each % length_s)[0] for each in turned)
        counts = np.array([np.bincount(found, minlength=len(kinds)) for found in (pairs, *slid)])
        expected.append(counts[1:].mean(axis=0))
        p.append(excess_p(np.vstack([counts[0] / LEAST_EXCESS, counts[1:]])))
    table = pd.DataFrame({"count": counts[0], "expected": np.max(expected, axis=0), "p": np.max(p, axis=0)})
    table["delay_s"] = pd.Series(delays).groupby(pairs).median()
    return table.set_axis(kinds)[counts[0] > 0].reset_index()
