"""Telling a file's kind from its contents, and reading it as a table of text."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input import cells, headerless, json_spans, tiers
from callmap.input.wave_headers import regions
from callmap.settings import Settings
from callmap.text import nfc, read_text
from helpers.errors import CallmapError

_TEXTGRID = re.compile(r'\s*File type\s*=\s*"ooTextFile[^"]*"\s+(Object class\s*=\s*)?"TextGrid"')
_TWO_TIMES = re.compile(r"(\t\d[\d:.,]*){2}")


def parse(path: Path, settings: Settings) -> pd.DataFrame | None:
    """Read a call table or annotation file of any kind as a table of text, or `None` if it is neither.

    The table's `attrs["used"]` holds those of the settings `sheet`, `tier` and `encoding` that apply to the file.
    """
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise CallmapError(f"{path} cannot be opened: {error.strerror}. Close it in other programs.") from None
    if head.startswith(b"MATLAB"):
        return _read_notmat(path)
    if head.startswith(b"PK\x03\x04"):
        table, used = cells.workbook_table(path, settings), "sheet"
    elif is_binary(head):
        return None
    else:
        text = nfc(read_text(path, settings.encoding))  # macOS stores accents apart
        table, used = _parse_text(text, path, settings), "encoding"
    if table is not None:
        table = tiers.one_tier(json_spans.in_cells(table), path, settings)
        table.attrs["used"] = {used, *table.attrs.get("used", ())}
    return table


def is_binary(head: bytes) -> bool:
    """Tell from a file's first bytes that it is not text."""
    return bool(re.search(rb"[\x01-\x08]|\0\0\0", head)) and not head.startswith((b"\xff\xfe", b"\xfe\xff"))


def _parse_text(text: str, path: Path, settings: Settings) -> pd.DataFrame | None:
    if _TEXTGRID.match(text):
        return tiers.table_of_tiers(tiers.read_textgrid(text, path), path, settings.tier)
    if "<ANNOTATION_DOCUMENT" in text[:1000]:
        return tiers.read_eaf(text, path, settings.tier)
    if re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        return json_spans.read(text, path)
    first_lines = [line.strip() for line in text[:4096].splitlines() if line.strip()]
    like_labels = [bool(headerless.AUDACITY_LABEL.fullmatch(line)) for line in first_lines]
    # A tier may be called `sound` or `start`, which would pass for a header.
    if first_lines and _TWO_TIMES.search(first_lines[0]) and (table := _parse_elan(text, path, settings)) is not None:
        return table
    if not any(like_labels[:1]) and (table := headerless.read_list(text)) is not None:
        return table
    if not any(like_labels[:1]) and (table := cells.text_table(text, path, settings)) is not None:
        return table
    if (table := headerless.read_known(text)) is not None:
        return table
    # Labels below a spoilt first line still count, so that the line is pointed out and the file is not passed over.
    if any(like_labels[:1]) or 3 * sum(like_labels) > len(first_lines):
        return headerless.read_audacity(text, path)
    return _parse_elan(text, path, settings)


def _parse_elan(text: str, path: Path, settings: Settings) -> pd.DataFrame | None:
    exported = headerless.read_elan(text)
    return tiers.table_of_tiers(exported, path, settings.tier) if exported else None


def read_table(path: Path, settings: Settings) -> pd.DataFrame:
    """Do as `parse` for a file that must list calls."""
    table = parse(path, settings)
    if table is None:
        raise CallmapError(
            f"{path} is not a call table (CSV, TSV or xlsx) with a header, nor annotations in a layout that callmap "
            "knows. Save it in one of those formats, with a header such as filename, start, end, label, or name your "
            "own columns with filename_column, onset_column and offset_column."
        )
    return table


def marked_regions(path: Path | str) -> pd.DataFrame | None:
    """Read the regions that an audio editor saved inside a WAV file, or `None` if it has none."""
    marks = regions(path)
    return cells.table_of(["onset_s", "offset_s", "name", "note"], marks) if marks else None


def _read_notmat(path: Path) -> pd.DataFrame | None:
    from scipy.io import loadmat

    try:
        content = loadmat(path, variable_names=["onsets", "offsets", "labels"])
    except Exception as error:  # scipy raises many kinds for a damaged file
        if not path.name.casefold().endswith(".not.mat"):
            return None
        raise CallmapError(f"{path} cannot be read ({error}). In MATLAB, save it again with the option -v7.") from None
    if not {"onsets", "offsets", "labels"} <= content.keys():
        return None
    onsets, offsets = (np.round(content[name].ravel() / 1000, 9) for name in ("onsets", "offsets"))
    labels = "".join(item if isinstance(item, str) else chr(int(item)) for item in content["labels"].ravel())
    if not len(onsets) == len(offsets) == len(labels):
        raise CallmapError(
            f"{path} has {len(onsets)} onsets, {len(offsets)} offsets and {len(labels)} labels. Mend it in MATLAB."
        )
    return cells.table_of(["onset_s", "offset_s", "label"], zip(onsets, offsets, labels, strict=True))
