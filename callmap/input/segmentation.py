"""Finding the calls in recordings, and writing them as a call table that says how they were found."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap import files
from callmap.errors import WouldOverwriteError
from callmap.input.detection import Search, SegmentOptions, Stretch
from callmap.input.recordings import relative, walk
from callmap.input.skipped import skipped_path, skipped_table, write_skipped
from callmap.input.sound_files import Recording
from callmap.text import counted, quote_list
from helpers.errors import CallmapError
from helpers.log import log
from helpers.parallel import progress_bar, run_tasks

_RECORD = re.compile(r"callmap \S+ segment .*")
_TITLE = "Finding calls"


@dataclass(frozen=True)
class Trace:
    """What the search saw in part of a recording: per frame, and in dB above the noise, the level and its limit."""

    times_s: np.ndarray
    level_db: np.ndarray
    limit_db: np.ndarray
    calls: pd.DataFrame
    options: SegmentOptions


def _search_file(path: Path, options: SegmentOptions) -> pd.DataFrame | str:
    """Find one recording's calls, or say why it cannot be searched."""
    try:
        with Recording(path) as sound:
            search = Search(sound, options)
            steps = -(-sound.frames // (search.hop * search.stretch_frames))
            table = search.calls(progress_bar(search.stretches(), _TITLE, steps)).assign(found_by=search.record())
            if sound.cut_short:
                log.info("%s is cut short: its end is lost. What is left of it was searched.", path)
            return table
    except CallmapError as error:
        return str(error)


def find_calls(folder: Path, names: list[str], options: SegmentOptions) -> tuple[pd.DataFrame, dict[str, str]]:
    """Find the calls in some of a folder's recordings. Also gives, by name, why any could not be searched."""
    tasks = [(folder / name, options) for name in names]
    results = dict(zip(names, run_tasks(_search_file, tasks, title=_TITLE), strict=True))
    skipped = {name: result for name, result in results.items() if isinstance(result, str)}
    tables = {name: result for name, result in results.items() if name not in skipped}
    if not tables:
        raise CallmapError(f"No recording could be searched. {names[0]}: {skipped[names[0]]}.")
    table = pd.concat(tables, names=["filename"]).reset_index("filename").reset_index(drop=True)
    log.info("Found %s in %s.", counted(len(table), "call"), counted(len(tables), "recording"))
    if silent := len(tables) - table["filename"].nunique():
        log.info("Nothing stood out in %s. A lower threshold_db finds fainter calls.", counted(silent, "recording"))
    return table, skipped


def _check_replaceable(table: Path, recordings: list[Path]) -> None:
    """Refuse a table that was edited, or that lists other recordings: a study of it would lose their decisions."""
    for path in (table, skipped_path(table)):
        files.check_replaceable(path, writer="segment")
    if not table.exists():
        return
    searched = {path.resolve() for path in recordings}
    names = pd.read_csv(table, usecols=["filename"], dtype=str, na_filter=False)["filename"].unique()
    listed = [(table.parent / files.unescape(name)).resolve() for name in names]
    if others := [path for path in listed if path not in searched and path.exists()]:
        raise WouldOverwriteError(
            f"{table} lists the calls of other recordings ({quote_list(others, most=1)}), so it will not be replaced.",
            path=table,
        )


def _replace(table: Path, content: bytes) -> None:
    """Write a table, and keep the one that it replaces: some decisions may fit only those calls."""
    earlier = table.read_bytes() if table.exists() else content
    if earlier != content:
        # Hidden, so that the folder still holds one call table; beside it, so that the file names still hold.
        kept = table.with_name(f".{table.stem}-{hashlib.sha256(earlier).hexdigest()[:8]}{table.suffix}")
        files.write_whole(kept, earlier)
        log.info(
            "This replaces an earlier search, which is kept as %s. In a study of %s, each decision moves to the new "
            "call that overlaps its own.",
            kept,
            table.name,
        )
    files.write_ours(table, content, writer="segment")


def segment(recordings: Path | str, *, out: Path | str | None = None, **options: Any) -> pd.DataFrame:
    """Find the calls in a recording, or in all the recordings under a folder.

    Parameters
    ----------
    recordings : path
        An audio file, or a folder of them.
    out : path, optional
        Where to write the table, as CSV. A table that was edited, or that lists other recordings, is never replaced.
    **options
        Any in docs/segmentation.md, such as `threshold_db=15` or `fmin_hz=500`.

    Returns
    -------
    DataFrame
        A row per call: `filename` (from the folder of `out`, else from that of the recordings), `onset_s`, `offset_s`,
        `low_hz`, `high_hz` (all in the file's own time), `channel`, an empty `label`, `above_noise_db` and `found_by`.
        Recordings that could not be searched are logged, and listed with their reasons in `attrs["skipped"]`
        and beside `out`, where a study of that table finds them.
    """
    chosen, recordings = SegmentOptions.of(**options), Path(recordings)
    if not recordings.exists():
        raise CallmapError(f"{recordings} does not exist. Give a recording, or a folder of them.")
    home = recordings if recordings.is_dir() else recordings.parent
    names = walk(home)[0] if recordings.is_dir() else [recordings.name]
    if not names:
        raise CallmapError(f"{recordings} holds no audio files. Check the folder.")
    if out:
        _check_replaceable(Path(out), [home / name for name in names])
    table, skipped = find_calls(home, names, chosen)
    table.attrs["skipped"] = skipped
    for name, why in skipped.items():
        log.info("Skipped %s: %s.", name, why)
    if out:
        from_table = {name: relative(home / name, Path(out).parent) for name in names}
        table["filename"] = table["filename"].map(from_table)
        _replace(Path(out), files.csv_bytes(table))
        reasons = {from_table[name]: why for name, why in skipped.items()}
        write_skipped(Path(out), skipped_table(reasons), writer="segment")
    return table


def how_found(calls: pd.DataFrame) -> list[str]:
    """List the searches by `segment` that gave these calls, commonest first; none if it gave none.

    Each row of its table carries the record, in `found_by`, so that editing, moving or joining tables keeps it true.

    Parameters
    ----------
    calls : `study.calls`, or any other call table.
    """
    records = calls.get("found_by", pd.Series()).value_counts().index
    return [record for record in records if _RECORD.fullmatch(str(record))]


def options_used(calls: pd.DataFrame) -> dict[str, str]:
    """Give the options of the search that found most of these calls; none if `segment` did not."""
    return dict(option.split("=") for record in how_found(calls)[:1] for option in record.split()[3:])


def describe_finding(calls: pd.DataFrame) -> str:
    """Word `how_found` as a sentence for a methods paragraph; "" if `segment` gave none of the calls.

    Examples
    --------
    >>> describe_finding(pd.DataFrame({"found_by": ["callmap 1.0 segment threshold_db=12"]}))[-39:]
    '(callmap 1.0 segment: threshold_db=12).'
    """
    if not (records := how_found(calls)):
        return ""
    counts = calls["found_by"].value_counts()[records]
    searches = []
    for record, count in counts.items():
        program, _, options = record.partition(" segment ")
        scope = f", for {counted(count, 'call')}" if len(records) > 1 else ""
        searches.append(f"{program} segment{scope}: {', '.join(options.split())}")
    which = "Calls" if counts.sum() == len(calls) else f"Of the {len(calls):,} calls, {counts.sum():,}"
    return (
        f"{which} were found automatically, as sounds that rose above a running estimate of the noise in any "
        f"frequency band ({'; '.join(searches)})."
    )


def trace(recording: Path | str, *, start_s: float = 0.0, stop_s: float = 10.0, **options: Any) -> Trace:
    """Search one recording as `segment` does, keeping the levels between two times. `plots.segmentation` draws it."""
    chosen, seen = SegmentOptions.of(**options), []
    try:
        with Recording(recording) as sound:
            if not 0 <= start_s < min(stop_s, sound.duration_s):
                raise CallmapError(f"start_s={start_s:g} is not within its {sound.duration_s:g} s")
            search = Search(sound, chosen)

            def watched() -> Iterator[Stretch]:
                for stretch in search.stretches():
                    times = (stretch.first + 1 + np.arange(len(stretch.limit))) * search.hop_s
                    seen.append(
                        np.c_[times, stretch.levels.max(axis=1), stretch.limit][(times >= start_s) & (times <= stop_s)]
                    )
                    yield stretch
                    if times[-1] > stop_s + chosen.noise_window_s:
                        return

            calls = search.calls(watched())
    except CallmapError as error:
        raise CallmapError(f"Cannot search {recording}: {str(error).rstrip('.')}.") from None
    times_s, level_db, limit_db = np.concatenate([np.empty((0, 3)), *seen]).T
    calls = calls[(calls["offset_s"] > start_s) & (calls["onset_s"] < stop_s)]
    return Trace(times_s, level_db, limit_db, calls, search.options)
