"""Who gave each label in callmap's own tables and annotations, kept when they are read again as a source.

Each row is written with a seal: a short hash of its label, and one of its bounds. Where the seal no longer fits,
someone has edited the row, and its label is a person's.
"""

import re
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from callmap.columns import BY_A_MODEL
from callmap.input.headers import matching
from callmap.text import as_spreadsheets_see, nfc

RAVEN_AUTHOR, RAVEN_SEAL = "Labelled by (callmap)", "Edit check (callmap)"  # Raven keeps columns when it saves
NOT_A_CALL = "not a call"  # typed as a label in one of our files, it marks junk
CARRIED = ("labelled_by", "original_label", "not_a_call")  # the text columns that `read` adds to a source's rows
OWN_COLUMNS = "(labelledby|editcheck)(callmap)?|originallabel|notacall"  # those that it takes them from

_IN_TEXT = re.compile(r"(.*?)(?: ?\((\d\.\d\d )?(k[0-9a-f]{7})\))?(?: ?\[(model|person)\])?", re.DOTALL)
_YES = ("true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro")
_NUDGES_MS = list(product((0, -1, 1), repeat=2))  # other programs round times when they save


def _label_seal(label: str) -> str:
    return f"k{crc32(str(as_spreadsheets_see(nfc(' '.join(label.split())))).encode()) % 16**3:03x}"


def _bounds_seal(onset_ms: float, offset_ms: float, low_hz: float, high_hz: float) -> str:
    return f"{crc32(b'%.0f %.0f %.0f %.0f' % (onset_ms, offset_ms, low_hz, high_hz)) % 16**4:04x}"


def _whole(bounds: Any) -> list[list[float]]:
    return np.nan_to_num(np.round(np.asarray(bounds, float) * [1000, 1000, 1, 1]), nan=-9).tolist()


def seals(calls: pd.DataFrame, labels: Any) -> list[str]:
    """Seal the (calls,) `labels` and the bounds of a table that is about to be written."""
    labels = np.where(calls.get("not_a_call", False), NOT_A_CALL, np.asarray(labels, object)).tolist()
    bounds = _whole(calls.reindex(columns=["onset_s", "offset_s", "low_hz", "high_hz"]))
    of_label = {label: _label_seal(label) for label in set(labels)}
    return [of_label[label] + _bounds_seal(*row) for label, row in zip(labels, bounds, strict=True)]


def prediction_seals(calls: pd.DataFrame) -> list[str]:
    """Seal the table of `project`, in which a call's own label comes before the model's judgement."""
    is_free = calls["label"] == ""
    junk = is_free & calls.get("not_a_call", False)
    return seals(calls.assign(not_a_call=junk), calls["predicted_label"].where(is_free, calls["label"]))


def in_text(label: str, author: str, seal: str, confidence: float) -> str:
    """Mark a label for a program that has no columns, as in `whine (0.97 k3fa91c2) [model]`."""
    if author == "model":
        return f"{label} ({'' if np.isnan(confidence) else f'{confidence:.2f} '}{seal}) [model]"
    return f"{label} [person]" if author == "person" else label


def label_column(table: pd.DataFrame) -> str | None:
    """Name the column of labels in one of callmap's own tables, whatever its other columns hold."""
    ours = matching(table, "labelledbycallmap|editcheck(callmap)?")
    ours += [name for name in matching(table, "labelledby") if table[name].isin(("source", "person", "model")).any()]
    return next(iter(matching(table, "label") + matching(table, "annotation")), None) if ours else None


def _edits(labels: np.ndarray, bounds: np.ndarray, written: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tell for each row whether its label, and whether its (rows, 4) bounds, differ from its `written` seal."""
    relabelled = np.array([_label_seal(label) != seal[:4] for label, seal in zip(labels, written, strict=True)], bool)
    moved = np.array(
        [
            all(_bounds_seal(onset + early, offset + late, *band) != seal[4:] for early, late in _NUDGES_MS)
            for (onset, offset, *band), seal in zip(_whole(bounds), written, strict=True)
        ],
        bool,
    )
    # A spreadsheet that shows two decimals saves two, and that is nobody's judgement.
    rounded = moved.mean() > 0.5 and np.allclose(bounds[:, :2], bounds[:, :2].round(2), rtol=0, atol=1e-9)
    return relabelled, moved & (not rounded)


def read(table: pd.DataFrame, column: str | None, bounds: np.ndarray) -> dict[str, np.ndarray]:
    """Give `label` and the `CARRIED` columns of a table of text, or nothing if callmap did not write it.

    `column` holds its labels, and `bounds` are its (rows, 4) onsets, offsets and frequencies, as it gives them.
    `not_a_call` says who took the sound for junk. An empty `labelled_by` stands for the source.
    """

    def cells(pattern: str) -> np.ndarray:
        names = matching(table, pattern)
        return table[names[0]].to_numpy(object) if names else np.full(len(table), "", object)

    labels = table[column].to_numpy(object) if column else np.full(len(table), "", object)
    authors, written = cells("labelledby(callmap)?"), cells("editcheck(callmap)?")
    is_sealed, ours = np.full(len(table), any(written)), label_column(table)
    marked = np.isin(list(map(str.casefold, cells("notacall"))), _YES)
    if not ours:
        if not any(label.endswith(("[model]", "[person]")) for label in labels):
            return {}
        parts = [found.groups("") for label in labels if (found := _IN_TEXT.fullmatch(label))]
        labels, confidences, written, authors = np.array(parts, object).T
        # Among predictions, a label with no mark was typed.
        is_sealed = (written != "") | any(confidences)
        authors = np.where((authors == "") & (written != ""), "person", authors)
    elif matching(table, "nearestid") and column in (ours, "predicted_label"):  # the table that `project` writes
        predicted, labels = cells("label") == "", cells("label")
        labels, authors = np.where(predicted, cells("predictedlabel"), labels), np.where(predicted, "model", authors)
        marked &= predicted
    elif column != ours:
        authors, is_sealed = np.full(len(table), "model" if column in BY_A_MODEL else ""), is_sealed & False

    typed_over = is_sealed & (labels != "") & np.array([seal[:4] == _label_seal(NOT_A_CALL) for seal in written])
    labels = np.where(marked & ~typed_over, NOT_A_CALL, labels)
    relabelled, moved = _edits(labels, bounds, written)
    original = np.where(np.isin(authors, ("", "source")) & ~relabelled, labels, "")
    authors = np.where(is_sealed & (relabelled | moved), "person", authors)
    junk = np.array([label.casefold() == NOT_A_CALL for label in labels], bool)
    return {
        "label": np.where(junk, "", labels),
        "labelled_by": np.where(np.isin(authors, ("person", "model")) & ~junk, authors, ""),
        "original_label": cells("originallabel") if matching(table, "originallabel") else np.where(junk, "", original),
        "not_a_call": np.where(junk, np.where(authors == "model", "model", "person"), ""),
    }


def carried(calls: pd.DataFrame) -> pd.DataFrame:
    """Give `label` and the `CARRIED` columns of any source's calls. `original_label` is then never a later one."""
    found = calls.reindex(columns=["label", *CARRIED], fill_value="").astype(object)
    is_later = (found["labelled_by"] != "") | (found["not_a_call"] != "")
    return found.assign(original_label=found["original_label"].where(is_later, found["label"]))
