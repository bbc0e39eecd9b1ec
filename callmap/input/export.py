"""Writing labels or clusters back as annotations, to be seen over the recordings in Raven or Audacity."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
import pandas as pd

from callmap import files
from callmap.columns import BY_A_MODEL
from callmap.input import authorship
from callmap.input.outputs import EXPORT_SUFFIXES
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
        Who gave it is marked, with a model's `confidence` if the table has one: in columns for Raven, and in the
        text for Audacity.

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
    # A tab or a line break would end the annotation early in both programs.
    texts = table[column].astype(str).fillna("").str.replace(r"[\t\r\n]+", " ", regex=True)
    authors = table.get("labelled_by", "") if column == "label" else "model" if column in BY_A_MODEL else ""
    calls = table.reindex(columns=table.columns.union(["low_hz", "high_hz"])).assign(text=texts, author=authors)
    calls["author"] = calls["author"].where(texts != "", "").fillna("")
    sure = calls.get("confidence", np.nan) if column in ("label", "predicted_label") else np.nan
    calls["confidence"] = pd.Series(pd.to_numeric(sure, errors="coerce"), calls.index).where(calls["author"] == "model")
    boxed = calls[["low_hz", "high_hz"]].notna().all(axis=1)
    expansion = ((calls["offset_s"] - calls["onset_s"]) / calls["duration_s"]).round().clip(lower=1)
    unboxed = (0, calls["sample_rate_hz"] / expansion / 2) if kind == "raven" else (np.nan, np.nan)
    for name, bound in zip(("low_hz", "high_hz"), unboxed, strict=True):
        calls[name] = calls[name].where(boxed, bound).round(1)
    calls["seal"] = authorship.seals(calls, texts)

    recordings: dict[str, list[dict]] = {}
    for call in calls.sort_values("onset_s", kind="stable").to_dict("records"):
        recordings.setdefault(call["filename"], []).append(call)
    paths = [Path(folder) / f"{stem}{EXPORT_SUFFIXES[kind]}" for stem in _stems(list(recordings))]
    contents = [(_raven if kind == "raven" else _audacity)(rows).encode() for rows in recordings.values()]
    files.write_all_ours(dict(zip(paths, contents, strict=True)))
    return sorted(paths)


def _stems(filenames: list[str]) -> list[str]:
    """Give each recording a relative path that stays inside the folder, with its extension only where needed."""
    inside = [PurePosixPath(re.sub(r"^(\.\./|/|[a-zA-Z]:)+", "", name)) for name in filenames]
    uses = Counter(str(path.with_suffix("")).casefold() for path in inside)
    stems = [str(path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("")) for path in inside]
    if clashes := [stem for stem, count in Counter(map(str.casefold, stems)).items() if count > 1]:
        raise CallmapError(f"Several recordings would share the annotation file of {quote_list(clashes)}. Rename one.")
    return stems


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _raven(calls: list[dict]) -> str:
    box = "Begin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
    predicted = any(call["confidence"] >= 0 for call in calls)
    marks = f"{authorship.RAVEN_AUTHOR}\t{authorship.RAVEN_SEAL}" + "\tConfidence" * predicted
    lines = [f"Selection\tView\tChannel\t{box}\tAnnotation\tIndividual\t{marks}"]
    for number, call in enumerate(calls, start=1):
        place = "{channel}\t{onset_s:.9f}\t{offset_s:.9f}\t{low_hz:.1f}\t{high_hz:.1f}".format(**call)
        texts = [call["text"], " ".join(call["individual"].split()), call["author"], call["seal"]]
        texts += [f"{call['confidence']:.3f}" if call["confidence"] >= 0 else ""] * predicted
        # Selection tables are often opened in a spreadsheet.
        lines.append("\t".join([str(number), "Spectrogram 1", place, *(_quoted(files.escape(text)) for text in texts)]))
    return "\n".join(lines) + "\n"


def _audacity(calls: list[dict]) -> str:
    lines = []
    for call in calls:
        text = authorship.in_text(call["text"], call["author"], call["seal"], call["confidence"])
        lines.append(f"{call['onset_s']:.9f}\t{call['offset_s']:.9f}\t{_quoted(text)}")
        if call["high_hz"] >= 0:
            lines.append(f"\\\t{call['low_hz']:.1f}\t{call['high_hz']:.1f}")
    return "\n".join(lines) + "\n"
