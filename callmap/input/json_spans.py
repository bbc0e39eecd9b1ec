"""Spans at any depth of a JSON document, as Label Studio, WhisperSeg and BatDetect2 write them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from callmap.input.cells import table_of
from callmap.input.headers import role_of
from callmap.input.layouts import NUMBER
from callmap.input.recordings import is_audio_name
from helpers.errors import CallmapError

_NO_PERSONS = ("prediction", "predictions", "drafts")  # Label Studio keeps these beside what was submitted
# Label Studio writes channel 0 whichever was meant, and BatDetect2 numbers individuals afresh in each recording.
_RENAMED = {"channel": "channel_index", "individual": "number_in_recording"}

_TIME = rf"{NUMBER}|[\d:.]+"

Row = dict[str, Any]


def _recording(node: Row) -> Row:
    """Give what an object says of the recording that the spans inside it belong to."""
    data = node["data"] if isinstance(node.get("data"), dict) else {}
    names = [value for value in (*data.values(), *node.values()) if isinstance(value, str) and is_audio_name(value)]
    return {
        key: value for key, value in (("filename", "".join(names[:1])), ("time_exp", node.get("time_exp"))) if value
    }


def _spans(node: Any, above: Row, *, listed: bool = False) -> Iterator[Row]:
    """Yield each listed object with a start and an end, and each row of an object that has a list for each."""
    if isinstance(node, list):
        for item in node:
            yield from _spans(item, above, listed=True)
    elif isinstance(node, dict) and not node.get("was_cancelled"):
        above, roles = above | _recording(node), {role_of(key): value for key, value in node.items()}
        onset = roles.get("onset") if roles.keys() & {"offset", "duration"} else None
        if isinstance(onset, list):
            lists = {key: value for key, value in node.items() if isinstance(value, list) and len(value) == len(onset)}
            yield from (above | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
        elif listed and re.fullmatch(_TIME, str(onset)):
            cells = {
                key: " ".join(map(str, value)) if isinstance(value, list) else value for key, value in node.items()
            }
            renamed = _RENAMED if {"labels", "choices", "det_prob"} & node.keys() else {}
            yield above | {renamed.get(key, key): value for key, value in cells.items()}
        else:
            for key, value in node.items():
                if key not in _NO_PERSONS:
                    yield from _spans(value, above | _recording({"key": key}), listed=listed)


def _table(content: Any) -> pd.DataFrame | None:
    rows: list[Row] = []
    for row in _spans(content, {}):
        # Label Studio repeats a region for each further question about it.
        if rows and row.keys() != rows[-1].keys() and all(row.get(key, old) == old for key, old in rows[-1].items()):
            rows[-1] |= row
        else:
            rows.append(row)
    header = list(dict.fromkeys(key for row in rows for key in row))
    return table_of(header, ([row.get(key) for key in header] for row in rows)) if rows else None


def read(text: str, path: Path) -> pd.DataFrame | None:
    """Read the spans in a JSON file, or `None` if it has none."""
    try:
        return _table(json.loads(text))
    except ValueError as error:
        if any(role_of(key) == "onset" for key in re.findall(r'"(\w+)"\s*:', text[:10_000])):
            raise CallmapError(
                f"{path} is not whole JSON, as BatDetect2 or Label Studio would write ({error}). Mend it, or move it."
            ) from None
        return None


def in_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Unpack a table that has each recording's spans in one cell, as Label Studio's CSV does. Others pass through."""
    packed = [name for name in table if any(cell.startswith('[{"') for cell in table[name].tolist()[:50])]
    with suppress(ValueError):
        records = table.to_dict("records") if packed else []
        spans = _table([row | {name: json.loads(row[name] or "[]") for name in packed} for row in records])
        return table if spans is None else spans
    return table
