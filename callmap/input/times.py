"""Telling from a table's values, and the lengths of its recordings, which columns are times and what they mean."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from callmap.input.headers import Roles, matching
from callmap.input.numbers import seconds, time_unit
from callmap.input.recordings import Key, Recordings, is_named_after
from callmap.text import quote_list
from helpers.errors import CallmapError

SLACK_S = 0.01  # rounded times may overshoot the end of a file
SAMPLE_ROWS, SAMPLE_FILES = 200, 20
MOST = 0.9  # a few bad rows do not spoil a reading

_UNIT = "(s|secs?|ms)?"
_STARTS = f".*(onset|start|begin).*|(t|time|from|pos|position|offset){_UNIT}"
_ENDS = f".*(offset|end|stop|finish).*|to{_UNIT}"
_DURATIONS = ".*(dur|len).*"
_NO_BOUND = ".*(freq|hz|db|peak|cent(er|re)|mid|date|total|interval|recording|source|orig).*"


def _readings(table: pd.DataFrame, roles: Roles) -> Iterator[tuple[float, Roles]]:
    """Yield each way to read two columns as spans, after how far their headers speak for it, from 0 to 2."""
    known = [roles.get(role) for role in ("onset", "offset")]
    names = [name for name in table if name and (name in known or name not in roles.values())]
    names = [name for name in names if time_unit(name) != "samples" and not matching([name], _NO_BOUND)]
    starts, ends, durations = (matching(names, words) for words in (_STARTS, _ENDS, _DURATIONS))
    # With no word to go by, the two lie side by side, or as in x1, y1, x2, y2.
    near = [pair for place in range(len(names)) for pair in permutations(names[place : place + 3], 2)]
    for first, second in dict.fromkeys([*permutations(dict.fromkeys(starts + ends + durations), 2), *near]):
        is_duration = second in durations
        if roles.get("onset") in (None, first) and (first in starts or not (is_duration or first in ends + durations)):
            reading: Roles = {"onset": first, "offset": None, "duration" if is_duration else "offset": second}
            yield (first in starts) + (0.9 if is_duration else second in ends), reading


def _spans(table: pd.DataFrame, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    onset, other = seconds(table, str(roles["onset"]), str(roles["offset"] or roles["duration"]))
    return onset, other if roles["offset"] else onset + other


def by_values(table: pd.DataFrame, roles: Roles, keys: list[Key], recordings: Recordings) -> list[Roles]:
    """List the likeliest pairs of columns whose values could be calls in the recordings that `keys` name, one a row."""
    if not keys:  # only the headers can speak
        return [reading for score, reading in _readings(table, roles) if score > 1]
    table, keys = table[:SAMPLE_ROWS], keys[:SAMPLE_ROWS]
    files = pd.factorize(pd.Series(keys))[0]
    several = 2 * len(set(keys)) <= len(keys)
    fitting = []
    for score, reading in (pair for pair in _readings(table, roles) if several or pair[0] > 1):
        named, (onset, offset) = score > 1, _spans(table, reading)
        if np.mean((onset >= 0) & (offset >= onset) & (offset > 0)) < MOST:
            continue
        # Calls mostly follow one another, where bounds in kHz or scores would lie on top of each other.
        order = np.lexsort([onset, files])
        overlapping = (onset[order][1:] < offset[order][:-1])[np.diff(files[order]) == 0]
        if not named and (overlapping.mean() > 0.5 or (offset == onset).mean() > 0.5):
            continue
        lengths = recordings.lengths_s(keys)
        known = ~np.isnan(lengths)
        if (offset <= lengths + SLACK_S)[known].mean() >= MOST if known.any() else named and several:
            fitting.append((score, reading))
    return [reading for score, reading in fitting if score == max(score for score, _ in fitting)]


def start_in_recording(table: pd.DataFrame, roles: Roles, keys: list[Key], recordings: Recordings) -> str | None:
    """In a table of clips, name the column that says where each began in the recording that it was cut from."""
    if len(set(keys)) <= MOST * len(keys):
        return None
    step = -(-len(keys) // SAMPLE_FILES)
    start, end, cut_from = roles["onset"], roles["offset"] or roles["duration"], roles["recording"]
    if start and not end:
        return start if cut_from else None
    if start and end and "samples" not in map(time_unit, (start, end)):
        (onset, offset), lengths = _spans(table[::step], roles), recordings.lengths_s(keys[::step])
        whole = (onset > SLACK_S) & np.isclose(offset - onset, lengths, atol=SLACK_S)
        if whole.mean() > 0.5 or (cut_from and np.mean(offset > lengths + SLACK_S) > 0.25):
            return start
    if not cut_from:
        return None
    others = [name for name in matching(table, _STARTS) if name != start and time_unit(name) != "samples"]
    # The time at which a whole recording began is the same for all its clips.
    others = [name for name in others if table[name].groupby(table[cut_from]).nunique().max() > 1]
    others = [name for name in others if np.isfinite(seconds(table, name)).any()]
    return next(iter(matching(others, "recordingonsets") or others), None)


def sequence_starts(
    onset: np.ndarray, offset: np.ndarray, files: list[str], recordings: Recordings, table: str
) -> np.ndarray:
    """Give the time at which each row's file begins, in a Raven `table` with no `File Offset`.

    Its times may lie within each file, or run on through them. Only the lengths of the files can tell.
    """
    keys = recordings.keys(files, table, len(files))
    named = list(dict.fromkeys(keys[row] for row in np.argsort(onset) if files[row]))
    lengths = recordings.lengths_s(keys)
    within = not (np.fmax(onset, offset) > lengths + SLACK_S).any() and not np.isnan(lengths).all()
    # Raven names a table after the first file of its sequence.
    is_first = len(named) == 1 and is_named_after(table, named[0][0])
    if (is_first and within) or (not named[1:] and np.isnan(lengths).all()):
        return np.zeros(len(keys))

    def running_through(sequence: list[Key]) -> list[np.ndarray]:
        """Give the starts in that sequence, if every selection then begins in its own file."""
        starts = dict(zip(sequence, np.cumsum([0, *recordings.lengths_s(sequence)]), strict=False))
        start = np.array([starts.get(key, 0) for key in keys])
        return [start] if not ((onset < start - SLACK_S) | (onset > start + lengths) | np.isnan(start)).any() else []

    fitting = [np.zeros(len(keys))] * (within or is_first) + (running_through(named) if named[1:] else [])
    # Files with no selection may have been part of it. The table does not say so, and they only cast doubt.
    with_others = running_through(recordings.with_neighbours(named))
    if len(fitting) == 1 and all(np.allclose(start, fitting[0]) for start in with_others):
        return fitting[0]
    verdict = "allow both" if fitting and not is_first else "fit neither"
    raise CallmapError(
        f"The times in {table} may lie within each file, or run on through a sequence of files, and the lengths of "
        f"{quote_list(name for name, _ in named)} {verdict}. In Raven, add the "
        "measurement 'File Offset (s)' and save the table again."
    )
