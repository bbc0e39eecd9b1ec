"""Finding the call that a stored decision was about. docs/decisions.md gives the rules."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from callmap.input.sound_files import Recording
from callmap.study.cache import Cache
from callmap.study.calls import CallSet
from callmap.study.review_file import numbers, one_line
from callmap.text import nfc
from helpers.errors import CallmapError

NUDGE_S = 0.005  # spans are widened by this much to compare them, so that the briefest calls survive rounding
SAME = 0.55  # the least overlap, as a share of what two spans cover together, at which they are one call
PLAINLY_SAME = 0.8
RENAME_TRIES = 3
WORTH_KEEPING = 500  # decisions whose audio has to be read

NO_CALL = "no call matches"
MISSING = "its recording is missing or cannot be read"
CHANGED = "the call's audio has changed"
COPIES = "several calls have this audio"
SPLIT = "several calls overlap it"
MERGED = "it has been merged with a call of another label"
LEFT_OUT = "its call is left out of this study"
ANOTHER = "its call is gone, and the one that overlapped it is another"
MOVED = "the call there now has quite another span, band or channel"

Edge = float | np.ndarray
Match = tuple[int, str]  # the call and "", or else the likely call (-1 for none) and why that is not certain


class Decision(NamedTuple):
    """What a row of reviews.csv says about its call."""

    id: str
    filename: str
    samples_hash: str
    original_label: str
    label: str
    decision: str
    overlaps: str
    onset_s: float
    offset_s: float
    channel: float
    low_hz: float
    high_hz: float


def _shared(spans: np.ndarray, low: Edge, high: Edge, widen: float = 0.0) -> np.ndarray:
    """Give each of `spans` (n, 2) its overlap with one span, as a share of what the two cover together."""
    both = np.minimum(spans[:, 1], high) - np.maximum(spans[:, 0], low) + 2 * widen
    either = np.maximum(spans[:, 1], high) - np.minimum(spans[:, 0], low) + 2 * widen
    return np.maximum(both, 0) / np.maximum(either, 1e-12)


class Matcher:
    """Finds decisions' calls: by id, else by their sound, else by their place in a recording that is still the same."""

    def __init__(self, call_set: CallSet, folder: Path) -> None:
        self._call_set, self._calls, self._cache = call_set, call_set.calls, Cache(folder / "cache")
        self._ids, self._labels, self._filenames = (self._calls[name].tolist() for name in ("id", "label", "filename"))
        self._spans = self._calls[["onset_s", "offset_s"]].to_numpy(float)
        self._boxes = self._calls.reindex(columns=["low_hz", "high_hz"]).to_numpy(float)
        self._renamed: dict[str, str] = {}
        self._searches: Counter[str] = Counter()

    @cached_property
    def _by_samples(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        # Adding calls can change which channel of a recording is chosen. It is still the same call.
        for row, hashes in enumerate((self._calls["samples_hash"] + " " + self._calls["other_hashes"]).tolist()):
            for samples_hash in set(hashes.split()):
                found[samples_hash].append(row)
        return found

    @cached_property
    def _by_file(self) -> dict[str, np.ndarray]:
        return self._calls.groupby("filename").indices  # type: ignore[return-value]

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for filename in self._by_file:
            found[PurePosixPath(filename).stem].append(filename)
        return found

    @cached_property
    def _channels(self) -> np.ndarray:
        """The channel that the source names for each call; 0 where callmap chose."""
        return self._calls["channel"].where(self._calls["other_hashes"] == "", 0).to_numpy()

    @cached_property
    def _by_id(self) -> dict[str, int]:
        return {name: row for row, name in enumerate((self._calls["id"] + self._calls["samples_hash"]).tolist())}

    def match(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Give the calls and the reasons, as in `Match`, for rows of reviews.csv."""
        calls = np.array([self._by_id.get(name, -1) for name in (rows["id"] + rows["samples_hash"]).tolist()], int)
        calls[_shared(self._boxes[calls], numbers(rows["low_hz"]), numbers(rows["high_hz"])) < SAME] = -1
        reasons = np.full(len(rows), "", dtype=object)
        if len(places := np.flatnonzero(calls < 0)):
            on_disk = {nfc(name): name for name in self._by_file}
            changed = rows.assign(filename=[on_disk.get(name, name) for name in rows["filename"]]).iloc[places]
            texts = (changed[name].tolist() for name in Decision._fields[:7])
            decisions = list(map(Decision, *texts, *(numbers(changed[name]).tolist() for name in Decision._fields[7:])))
            calls[places], reasons[places] = zip(*self._follow(decisions), strict=True)
        return calls, reasons

    @cached_property
    def _crowded(self) -> np.ndarray:
        """Whether each call overlaps another in time."""
        ordered = self._calls[["filename", "onset_s", "offset_s"]].sort_values("onset_s")
        by_file = ordered.assign(reach=ordered.groupby("filename")["offset_s"].cummax()).groupby("filename")
        crowded = (ordered["onset_s"] < by_file["reach"].shift()) | (ordered["offset_s"] > by_file["onset_s"].shift(-1))
        return crowded.sort_index().to_numpy()

    def overlaps(self, calls: np.ndarray) -> list[str]:
        """Give the spans of the others that overlap each call, so that its decision is never taken for theirs."""
        cells = []
        for call, crowded in zip(calls.tolist(), self._crowded[calls].tolist(), strict=True):
            spans = []
            if crowded:
                others = self._spans[self._by_file[self._filenames[call]]]
                share = _shared(others, *self._spans[call])
                spans = others[(share > 0.1) & (share < 1)].tolist()
            cells.append(" ".join(f"({onset:.6f} {offset:.6f})" for onset, offset in spans) or "none")
        return cells

    @cached_property
    def _left_out(self) -> dict[str, np.ndarray]:
        """The spans of the source's other rows, by recording."""
        rows = self._call_set.rows.loc[self._call_set.rows["problem"] != "", ["filename", "onset_s", "offset_s"]]
        spans = rows[["onset_s", "offset_s"]].to_numpy(float)
        return {str(name): spans[places] for name, places in rows.groupby("filename").indices.items()}

    def _follow(self, decisions: list[Decision]) -> list[Match]:
        found = [self._unmoved(decision) for decision in decisions]
        left = [decision for decision, match in zip(decisions, found, strict=True) if match is None]
        if len(left) > WORTH_KEEPING:
            key = [self._call_set.files_key, self._labels, left]
            others = iter(self._cache.json("decisions", key, lambda: self._by_place(left)))
        else:
            others = iter(self._by_place(left))
        return [match or next(others) for match in found]

    def _unmoved(self, decision: Decision) -> Match | None:
        """Match by audio alone, unless the same sound elsewhere may be only a copy of a call that is still here."""
        match = self._by_audio(decision)
        if not match or decision.filename not in self._by_file:
            return match
        call = match[0]
        in_its_file = call >= 0 and self._filenames[call] == decision.filename
        return match if in_its_file and abs(self._spans[call, 0] - decision.onset_s) < NUDGE_S else None

    def _by_audio(self, decision: Decision) -> Match | None:
        alike = self._by_samples.get(decision.samples_hash, [])
        alike = self._tell_apart(decision, list(compress(alike, self._bands_agree(decision, alike))))
        if len(alike) > 1:
            return -1, COPIES
        return (alike[0], "") if alike else None

    def _bands_agree(self, decision: Decision, calls: list[int] | np.ndarray) -> np.ndarray:
        return ~(_shared(self._boxes[calls], decision.low_hz, decision.high_hz) < SAME)  # NaN has no box to differ

    def _tell_apart(self, decision: Decision, calls: list[int]) -> list[int]:
        """Narrow down calls with the same sound: copies, or one span under two labels or in two bands."""
        if named := [call for call in calls if self._ids[call] == decision.id]:
            return named
        calls = [call for call in calls if self._filenames[call] == decision.filename] or calls
        if len({(self._filenames[call], *self._spans[call]) for call in calls}) > 1:
            return calls
        label = decision.original_label.casefold()
        return [call for call in calls if one_line(self._labels[call]).casefold() == label] or calls

    def _by_place(self, decisions: list[Decision]) -> list[Match]:
        found = [self._place(decision) for decision in decisions]
        # Two calls that were told apart and have become one: neither decision can speak for it.
        sharing = defaultdict(set)
        for decision, (call, _) in zip(decisions, found, strict=True):
            if call >= 0:
                sharing[call].add(decision)
        for row, (decision, (call, reason)) in enumerate(zip(decisions, found, strict=True)):
            if reason in ("", MOVED) and any(_disagree(decision, other) for other in sharing[call]):
                found[row] = -1, MERGED
        return found

    def _place(self, decision: Decision) -> Match:
        if not (0 <= decision.onset_s < decision.offset_s < np.inf and decision.channel >= 1):
            return self._by_audio(decision) or (-1, "its span or channel in reviews.csv is not a number")
        filename, copy = decision.filename, self._by_audio(decision)
        if not len(self._touching(decision, filename)):
            reason = NO_CALL if (self._call_set.audio_folder / filename).is_file() else MISSING
            if copy and filename in self._by_file and not self._verify(decision, filename):
                return -1, NO_CALL  # its own call was taken out of the table
        else:
            reason = self._verify(decision, filename)
        if reason and copy:
            return copy
        if reason and (renamed := self._find_recording(decision)):
            filename, reason = renamed, ""
        if not reason:
            return self._unmoved(decision._replace(filename=filename)) or self._overlapping(decision, filename)
        # A file of the same name elsewhere, or in another format, is a likely place.
        namesakes = self._by_stem.get(PurePosixPath(filename).stem, [])
        if filename not in self._by_file and len(namesakes) == 1:
            filename = namesakes[0]
        return self._overlapping(decision, filename)[0], reason

    def _verify(self, decision: Decision, filename: str) -> str:
        """Say why a recording does not hold the decision's very sound at its span; "" if it does."""
        try:
            with Recording(self._call_set.audio_folder / filename) as recording:
                start, stop = recording.span(decision.onset_s, decision.offset_s)
                return "" if decision.samples_hash in recording.hashes(start, recording.read(start, stop)) else CHANGED
        except CallmapError:
            return MISSING

    def _find_recording(self, decision: Decision) -> str:
        """Look for a renamed recording among those of the same name, and those with a call at about this time."""
        names = [self._renamed[decision.filename]] if decision.filename in self._renamed else []
        self._searches[decision.filename] += 1
        if not names and self._searches[decision.filename] <= RENAME_TRIES:
            apart = np.abs(self._spans - [decision.onset_s, decision.offset_s]).sum(axis=1)
            near = np.flatnonzero(apart < 10 * NUDGE_S)
            near = near[np.argsort(apart[near], kind="stable")[: 2 * RENAME_TRIES]]
            names = [
                *self._by_stem.get(PurePosixPath(decision.filename).stem, [])[:20],
                *(self._filenames[call] for call in near),
            ]
        same = [name for name in dict.fromkeys(names) if name != decision.filename and not self._verify(decision, name)]
        return self._renamed.setdefault(decision.filename, same[0]) if len(same) == 1 else ""

    def _touching(self, decision: Decision, filename: str) -> np.ndarray:
        calls = self._by_file.get(filename, np.array([], dtype=int))
        return calls[_shared(self._spans[calls], decision.onset_s, decision.offset_s, NUDGE_S / 2) > 0]

    def _overlapping(self, decision: Decision, filename: str) -> Match:
        """Find the one call of a recording that lies where the decision's did."""
        calls = self._touching(decision, filename)
        fitting = calls[self._bands_agree(decision, calls) & np.isin(self._channels[calls], (0, decision.channel))]
        if not len(fitting):
            return (int(calls[0]) if len(calls) == 1 else -1), MOVED if len(calls) else NO_CALL
        share = _shared(self._spans[fitting], decision.onset_s, decision.offset_s, NUDGE_S)
        best = self._tell_apart(decision, fitting[share == share.max()].tolist())
        left_out = self._left_out.get(filename, np.empty((0, 2)))
        if (_shared(left_out, decision.onset_s, decision.offset_s, NUDGE_S) > share.max()).any():
            return -1, LEFT_OUT
        rivals = self._spans[fitting[share < share.max()]]
        doubt = SPLIT if len(best) > 1 else _doubt(decision, self._spans[best[0]], rivals)
        return best[0] if doubt in ("", MOVED) else -1, doubt


def _doubt(decision: Decision, span: np.ndarray, rivals: np.ndarray) -> str:
    """Say why the `span` that best overlaps a decision's, beside (n, 2) others, may not be its call; "" if it is."""
    onset_s, offset_s = decision.onset_s, decision.offset_s
    share = _shared(span[None], onset_s, offset_s, NUDGE_S)[0]
    neighbours = np.array(re.findall(r"\((\d+\.\d+) (\d+\.\d+)\)", decision.overlaps), float).reshape(-1, 2)
    if (_shared(neighbours, span[0], span[1], NUDGE_S) > share).any():
        return ANOTHER
    lead = share - _shared(rivals, onset_s, offset_s, NUDGE_S).max(initial=0)
    alone = np.diff(np.clip(rivals, onset_s, offset_s)).sum() < 0.2 * (offset_s - onset_s)
    if lead < 0.25 or not (alone or share >= PLAINLY_SAME):
        return SPLIT if len(rivals) else MOVED
    trimmed = span[0] >= onset_s - NUDGE_S and span[1] <= offset_s + NUDGE_S
    trimmed &= decision.decision != "not_a_call"  # a stretch of junk may well hold a real call
    return "" if share >= SAME or trimmed else MOVED


def _disagree(first: Decision, second: Decision) -> bool:
    return first.label != second.label and (first.offset_s <= second.onset_s or second.offset_s <= first.onset_s)
