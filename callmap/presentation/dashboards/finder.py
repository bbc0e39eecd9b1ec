"""Finding the calls in long recordings from a page: what to preview, and where the table goes."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from callmap import files
from callmap.input.recordings import relative, walk
from callmap.input.segmentation import SegmentOptions, segment, trace
from callmap.input.skipped import skipped_table, write_skipped
from helpers.errors import CallmapError

SHOWN_S = 5.0
FIRST_LOOK_S = 120.0
MAX_TRIED = 20


def recordings_in(path: Path) -> dict[str, Path]:
    """Give the recordings in a folder, or the one at `path`, by name."""
    recordings = {name: path / name for name in walk(path)[0]} if path.is_dir() else {path.name: path}
    if not recordings:
        raise CallmapError(f"{path} holds no audio files. Check the folder.")
    return recordings


def busiest_stretch(recording: Path, options: dict[str, Any]) -> float | None:
    """Give the start, in seconds, of an early stretch of `SHOWN_S` with many calls; None if there is no call."""
    calls = trace(recording, stop_s=FIRST_LOOK_S, **options).calls
    if calls.empty:
        calls = segment(recording, **options)
    if calls.empty:
        return None
    onsets = np.sort(calls["onset_s"].to_numpy())
    within = np.searchsorted(onsets, onsets + 0.8 * SHOWN_S) - np.arange(len(onsets))
    return max(0.0, round(onsets[within.argmax()] - 0.1 * SHOWN_S, 1))


def first_with_calls(recordings: dict[str, Path], options: dict[str, Any]) -> tuple[str, float, list[str]]:
    """Choose a recording and a start in seconds to preview. Also gives a sentence on each that cannot be searched."""
    SegmentOptions.of(**options)  # so that a bad option does not pass for damaged recordings
    silent: list[str] = []
    problems = []
    for name, path in recordings.items():
        try:
            start_s = busiest_stretch(path, options)
        except CallmapError as error:
            problems.append(error.problem)
            continue
        if start_s is not None:
            return name, start_s, problems
        silent.append(name)
        if len(silent) == MAX_TRIED:
            break
    if not silent:
        raise CallmapError(problems[0])
    return silent[0], 0.0, problems


def find_calls(recordings: str, studies: str, options: dict[str, Any]) -> dict[str, Any]:
    """List the calls in a new table in `studies`. An earlier table is never replaced, but is used if it is the same."""
    path, home = Path(recordings), Path(studies)
    found = segment(path, **options)
    if found.empty:
        raise CallmapError("No call stood out from the noise. A lower threshold_db finds fainter calls.")
    start, stem = (path, path.name) if path.is_dir() else (path.parent, path.stem)
    skipped = found.attrs["skipped"]
    names = {name: relative(start / name, home) for name in [*found["filename"].unique(), *skipped]}
    content = files.csv_bytes(found.assign(filename=found["filename"].map(names)))
    with FileLock(home / ".tables.lock"):
        tables = (home / (f"{stem}-calls-{n}.csv" if n > 1 else f"{stem}-calls.csv") for n in itertools.count(1))
        table = next(table for table in tables if _is_free_for(table, content))
        if not table.exists():
            files.write_ours(table, content, writer="segment")
        write_skipped(table, skipped_table({names[name]: why for name, why in skipped.items()}), writer="segment")
    return {"table": str(table), "calls": len(found)}


def _is_free_for(table: Path, content: bytes) -> bool:
    if table.exists():
        return table.read_bytes() == content
    return not table.with_suffix("").exists()  # the study of a table that was deleted
