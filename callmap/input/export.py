"""Writing labels or clusters back as annotations, to be seen over the recordings in Raven or Audacity."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Literal

import pandas as pd

from callmap import files
from callmap.input.outputs import EXPORT_SUFFIXES, RAVEN_MARK
from callmap.input.tables import MODEL_MARK
from callmap.text import counted, quote_list
from helpers.errors import CallmapError
from helpers.log import log


def export_annotations(
    table: pd.DataFrame, folder: Path | str, *, kind: Literal["raven", "audacity"] = "raven", column: str = "label"
) -> list[Path]:
    """Write one annotation file per recording, in subfolders like the recordings', and return their paths.

    Parameters
    ----------
    table : DataFrame
        `study.table()`, or some of its rows.
    folder : path
        Where to write. A file that was edited there is never replaced.
    kind : {"raven", "audacity"}
    column : str
        What to show as each call's annotation: `label` (as reviewed), `cluster`, `suggested_label` or any other.
        A `label` that a model gave is marked: in a column for Raven, and by ` [model]` for Audacity.

    Returns
    -------
    list of Path
    """
    if kind not in ("raven", "audacity"):
        raise CallmapError(f"There is no kind={kind!r}. Choose 'raven' or 'audacity'.")
    if column not in table:
        raise CallmapError(f"The table has no column={column!r}. Its columns are {quote_list(table.columns, most=40)}.")
    if "not_a_call" in table and table["not_a_call"].any():
        log.info("Left out %s marked as not a call.", counted(table["not_a_call"].sum(), "sound"))
        table = table[~table["not_a_call"]]
    suffix = EXPORT_SUFFIXES[kind]
    # A tab or a line break would end the annotation early in both programs.
    texts = table[column].astype(str).fillna("").str.replace(r"[\t\r\n]+", " ", regex=True)
    authors = table["labelled_by"].fillna("") if column == "label" and "labelled_by" in table else ""
    recordings: dict[str, list[dict]] = {}
    for call in table.assign(text=texts, author=authors).sort_values("onset_s", kind="stable").to_dict("records"):
        recordings.setdefault(call["filename"], []).append(call)
    paths = [Path(folder) / f"{stem}{suffix}" for stem in _stems(list(recordings))]
    contents = [(_raven if kind == "raven" else _audacity)(calls).encode() for calls in recordings.values()]
    files_to_write = dict(sorted(zip(paths, contents, strict=True)))
    files.write_all_ours(files_to_write)
    return list(files_to_write)


def _stems(filenames: list[str]) -> list[str]:
    """Give each recording a relative path that stays inside the folder, with its extension only where needed."""
    inside = [PurePosixPath(re.sub(r"^(\.\./|/|[a-zA-Z]:)+", "", name)) for name in filenames]
    uses = Counter(str(path.with_suffix("")).casefold() for path in inside)
    stems = [str(path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("")) for path in inside]
    if clashes := [stem for stem, count in Counter(map(str.casefold, stems)).items() if count > 1]:
        raise CallmapError(f"Several recordings would share the annotation file of {quote_list(clashes)}. Rename one.")
    return stems


def _bounds(call: dict) -> tuple[float, float] | None:
    return None if pd.isna(call.get("low_hz")) or pd.isna(call.get("high_hz")) else (call["low_hz"], call["high_hz"])


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _raven(calls: list[dict]) -> str:
    box = "Begin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
    lines = [f"Selection\tView\tChannel\t{box}\tAnnotation\tIndividual\t{RAVEN_MARK}"]
    for number, call in enumerate(calls, start=1):
        expansion = max(1, round((call["offset_s"] - call["onset_s"]) / call["duration_s"]))
        low, high = _bounds(call) or (0, call["sample_rate_hz"] / expansion / 2)
        times = f"{call['onset_s']:.9f}\t{call['offset_s']:.9f}"
        # Selection tables are often opened in a spreadsheet.
        texts = (call["text"], " ".join(call["individual"].split()), call["author"])
        words = "\t".join(_quoted(files.escape(text)) for text in texts)
        lines.append(f"{number}\tSpectrogram 1\t{call['channel']}\t{times}\t{low:.1f}\t{high:.1f}\t{words}")
    return "\n".join(lines) + "\n"


def _audacity(calls: list[dict]) -> str:
    lines = []
    for call in calls:
        text = call["text"] + (MODEL_MARK if call["author"] == "model" else "")
        lines.append(f"{call['onset_s']:.9f}\t{call['offset_s']:.9f}\t{_quoted(text)}")
        if bounds := _bounds(call):
            lines.append(f"\\\t{bounds[0]:.1f}\t{bounds[1]:.1f}")
    return "\n".join(lines) + "\n"
