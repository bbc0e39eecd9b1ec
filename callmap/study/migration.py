"""All that callmap knows of earlier releases' studies, above all of format 1. They are upgraded as they are read.

The study's own files stay as they are, so a read-only one opens too. Its next run writes today's settings.toml.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import soundfile as sf

from callmap import files
from callmap.columns import MEASURED, RESULTS
from callmap.input import sources
from callmap.input.headers import RESERVED
from callmap.input.sound_files import Recording, hash_samples
from callmap.representation.store import digest
from callmap.settings import PATH_SETTINGS, Settings
from callmap.study.cache import scratch_folder
from callmap.study.review_file import ReviewFile, exact_cell, numbers
from callmap.text import as_spreadsheets_see, nfc
from helpers.errors import CallmapError

VERIFIED = ".callmap-verified.json"  # old hashes, each with today's
KEPT_CALLS = "listed_calls.csv"
FRESH_READS = 20

Changes = dict[str, Any]  # settings, by name

_MONTH = "(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_IN_FIGURES = r"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}-\d\d-\d\d)( [\d:]+)?"
_DATE = re.compile(rf"\d\d?[-. ]+{_MONTH}([-. ]+\d+)?|{_MONTH}[-. ]+\d\d|{_IN_FIGURES}", re.IGNORECASE)


def upgraded_record(record: dict[str, Any], path: Path) -> dict[str, Any]:
    """Keep what still holds of the `[record]` in a settings.toml. Its hashes cannot be repeated."""
    places = {name: value for name, value in record.items() if name.startswith("relative_")}
    if not files.is_unedited(path):  # nothing shows which value was edited, so all count as the user's
        return places | {"derived": []}
    return places | {"derived": record.get("derived", []), "map_hash": "format 1"}


def same_reading(source: Path, audio: Path | None, given: Changes, folder: Path) -> Changes:
    """Give the settings under which today's readers find the calls and labels that an earlier release found.

    Those keep following the source. Where there are none, the study's calls become a table of their own.
    """
    then, record = _read_then(folder)
    if then.empty:
        return {}
    # A copy counts as changed too, so this can only prove that a difference is the readers' and not a person's.
    paths = [source, *source.rglob("*"), *(Path(given[name]) for name in PATH_SETTINGS if name in given)]
    stats = (path.stat() for path in paths if path.exists() and not path.is_relative_to(folder))
    changed = max((max(one.st_mtime, one.st_ctime) for one in stats), default=np.inf)
    untouched = changed < record.stat().st_mtime

    def read(changes: Changes) -> sources.Source | None:
        with suppress(CallmapError):
            return sources.read_source(source, Settings.of(**changes | given), audio=audio)
        return None

    best: Changes = {}
    share = _share_found(then, today := read(best))
    for changes in _trials(then, read, untouched) if share < 1 else ():
        if (found := _share_found(then, listed := read(changes))) > max(share, 0.5):
            best, today, share = changes, listed, found
        if share == 1:
            break
    if record.name != "calls.csv" or not (files.is_unedited(record) and files.is_unedited(folder / "settings.toml")):
        return best
    rows = pd.concat([then, _text_table(folder / "skipped.csv").rename(columns={"reason": "problem"})])
    differs = not today or (untouched and (share < 1 or len(today.rows) > len(rows)))
    if not (differs and sources.folder_of(then["filename"], source, audio)):
        return best
    # An array of features has a row for each of the source's, or for each call. Only the calls' order is known.
    rows = rows[: len(then) if "features_file" in given else None].assign(label=lambda kept: kept["original_label"])
    table = (folder if files.is_writable(folder) else Path(scratch_folder().name, digest(str(folder)))) / KEPT_CALLS
    if not table.exists():
        files.write_whole(table, files.csv_bytes(rows.drop(columns=[*MEASURED, *RESULTS], errors="ignore")))
    return {"listed_calls": str(table)}


def _trials(then: pd.DataFrame, read: Callable[[Changes], sources.Source | None], untouched: bool) -> Iterator[Changes]:
    """Yield settings that may bring back the calls of `then`: whole files for spans, and labels from elsewhere."""
    beside = [name.removeprefix("source_") for name in then if name not in RESERVED]
    only_decisions = "action" in then and any(then["original_label"])
    for times in ({}, {"onset_column": "none"}):
        yield times
        today, bare = read(times), read(times | {"label_column": "none"})
        # A column that stood beside the labels did not give them. Any other may be a person's new labels.
        if bare and (
            untouched or only_decisions or not today or today.columns_read.get("label_column") in (None, *beside)
        ):
            levels = range(then["filename"].str.count("/").max() + 1)
            columns = [name.removeprefix("source_") for name in bare.rows if name not in (*then, *RESERVED)]
            yield from (times | {"label_folder": level} for level in levels)
            yield from (times | {"label_column": name} for name in ("none", *columns))


def _text_table(path: Path) -> pd.DataFrame:
    with suppress(OSError, ValueError):
        return pd.read_csv(path, dtype=object, na_filter=False).map(files.unescape)
    return pd.DataFrame()


def _read_then(folder: Path) -> tuple[pd.DataFrame, Path]:
    """Give a study's calls as its calls.csv has them or, failing that, those that its decisions name; and that file."""
    if {"filename", "onset_s", "offset_s", "original_label"} <= set(calls := _text_table(folder / "calls.csv")):
        return calls, folder / "calls.csv"
    return ReviewFile(folder / files.REVIEWS).read()[0].query("filename != ''"), folder / files.REVIEWS


def _share_found(then: pd.DataFrame, today: sources.Source | None) -> float:
    """Give the share of the earlier calls that are listed today with the same label."""
    if not today:
        return -1

    def keys(rows: pd.DataFrame, labels: str) -> list[tuple[str, float, str]]:
        onsets = np.nan_to_num(_spans(rows)[:, 0]).clip(0).round(3)
        return list(zip(rows["filename"].map(nfc), onsets, rows[labels].map(nfc), strict=True))

    # A span may overshoot its file's end, where the call was cut off.
    ends = pd.Series(today.rows["offset_s"].fillna(np.inf).tolist(), keys(today.rows, "label")).sort_values().to_dict()
    found = np.array([ends.get(key, -1) for key in keys(then, "original_label")])
    return float(np.mean(found > _spans(then)[:, 1] - 0.002))


def upgraded_decisions(rows: pd.DataFrame, calls: pd.DataFrame, audio: Path, folder: Path) -> pd.DataFrame:
    """Fill in what decisions of format 1 lack. `rows` are those of reviews.csv, with their times in `when`."""
    rows = rows.assign(exact=_exact_cells(rows, set(calls["label"])))
    old = rows["when"].dt.microsecond == 0  # its times were in whole seconds
    if old.any():
        rows.loc[old, "when"] += pd.to_timedelta(_steps(rows[old]), unit="us")
        rows.loc[old, "samples_hash"] = _todays_hashes(rows[old], calls, audio, folder)
        # It took two bands under one label for a repeated row, and kept the first, with no suffix to its id.
        twins = calls.groupby(calls["id"].str.partition("-")[0])
        first = twins["id"].first()[twins["label"].nunique() == 1].to_dict()
        rows.loc[old, "id"] = [first.get(name, name) for name in rows.loc[old, "id"]]
    return rows.assign(overlaps=_overlaps(rows, calls)) if (rows["overlaps"] == "").any() else rows


def _exact_cells(rows: pd.DataFrame, known: set[str]) -> list[str]:
    """With no second copy, only the source's labels show what a spreadsheet has changed. "" is beyond recovery."""

    def restored(text: str) -> str:
        alike = [label for label in known if as_spreadsheets_see(label) == as_spreadsheets_see(text)]
        if text in known or not (alike or _DATE.fullmatch(text)):
            return text
        return alike[0] if len(alike) == 1 else ""

    @cache
    def guessed(label: str, original: str, exact: str) -> str:
        if exact or not exact_cell(label, original):
            return exact
        return urlencode({"label": restored(label), "original_label": restored(original) or original})

    return list(map(guessed, *(rows[name].tolist() for name in ("label", "original_label", "exact"))))


def _steps(rows: pd.DataFrame) -> pd.Series:
    """Order one second's decisions on a call, in case a spreadsheet sorted them: each began where another ended."""
    steps = pd.Series(0, index=rows.index)
    for _, tied in rows[rows.duplicated(["id", "when"], keep=False)].groupby(["id", "when"]):
        before, labels = dict(zip(tied["label"], tied["old_label"], strict=True)), tied["label"]
        for _ in range(len(tied)):
            labels = labels.map(before)
            steps[tied.index] += labels.notna()
    return steps


def _overlaps(rows: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
    """An earlier decision on a call that is still here shows that a call which has gone was a second one."""
    still_here = rows["id"].isin(calls["id"]).to_numpy()
    onsets, offsets = _spans(rows).T
    names, times, cells = (rows[name].to_numpy(copy=True) for name in ("filename", "when", "overlaps"))
    for row in np.flatnonzero(~still_here & (cells == "")):
        near = np.flatnonzero(still_here & (onsets < offsets[row]) & (offsets > onsets[row]))
        near = near[(names[near] == names[row]) & (times[near] <= times[row])]
        cells[row] = " ".join(f"({onsets[one]:.6f} {offsets[one]:.6f})" for one in near)
    return cells


def _todays_hashes(rows: pd.DataFrame, calls: pd.DataFrame, audio: Path, folder: Path) -> list[str]:
    """Replace hashes of MP3 and Ogg audio, which were of decoded samples, where the recording is still the same."""
    today, saved = {}, rows
    with suppress(OSError, ValueError):
        today = json.loads((folder / VERIFIED).read_bytes())
    with suppress(OSError, ValueError):
        saved = pd.concat([pd.read_csv(folder / "calls.csv", dtype=object), rows])
    count = len(today)
    for filename, decided in rows[~rows["samples_hash"].isin([*today, *calls["samples_hash"]])].groupby("filename"):
        now, then = calls[calls["filename"] == filename], saved[saved["filename"] == filename]
        with suppress(sf.SoundFileError, ValueError, IndexError), Recording(audio / str(filename)) as file:
            if not file.lossy or set(then["samples_hash"]).isdisjoint(_old_hashes(file.path, then, now)):
                continue
            places = zip(decided["samples_hash"], _spans(decided), decided["channel"], strict=True)
            for old, (onset_s, offset_s), channel in places:
                start, stop = file.span(onset_s, offset_s)
                is_clip = len(now) == 1 and onset_s == now["onset_s"].iat[0] == 0  # whose length is now known better
                hashes = file.hashes(start, file.read(start, stop))
                today[old] = now["samples_hash"].iat[0] if is_clip else hashes[int(channel) - 1]
    if len(today) > count and files.is_writable(folder):
        files.write_whole(folder / VERIFIED, json.dumps(today, indent=0).encode())
    return [today.get(old, old) for old in rows["samples_hash"]]


def _spans(table: pd.DataFrame) -> np.ndarray:
    return np.column_stack([numbers(table[name].astype(str)) for name in ("onset_s", "offset_s")])


def _old_hashes(path: str, then: pd.DataFrame, now: pd.DataFrame) -> Iterator[str]:
    """Read a recording as 0.1.0 may have. Its decoder's last digits depend on earlier reads, so only some recur."""
    for spans in (_spans(then), _spans(now), *_spans(then)[:FRESH_READS, None]):
        with sf.SoundFile(path) as sound:
            for start, stop in np.round(spans * sound.samplerate).astype(int).clip(0, sound.frames):
                sound.seek(start)
                samples = sound.read(stop - start, dtype="float32", always_2d=True)
                yield from (hash_samples(channel.tobytes(), sound.samplerate) for channel in samples.T)
