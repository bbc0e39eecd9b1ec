"""Recognising the files that callmap wrote, so that a folder's results are never taken for its source."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import pandas as pd

from callmap import files
from callmap.input.authorship import RAVEN_AUTHOR
from callmap.input.headers import matching, normalise
from callmap.text import nfc

EXPORT_SUFFIXES = {"raven": ".Table.1.selections.txt", "audacity": ".labels.txt"}


_OUR_COLUMNS = f"sampleshash|nearestid|umap2d1|{normalise(RAVEN_AUTHOR)}"
_SKIPPED_COLUMNS = ["filename", "reason", "onset_s", "offset_s", ""]
_CALL_ID = re.compile(r"c[0-9a-f]{16}(-[0-9a-f]{4})?")
# Exports from before `RAVEN_AUTHOR`, as they begin. Audacity itself writes six decimals.
_OLD_RAVEN = re.compile(rb"Selection\t.*\(Hz\)\tAnnotation\tIndividual\n1\tSpectrogram 1\t\d+\t0\.0{9}\t.*\n\Z")
_OUR_AUDACITY = re.compile(rb"\d+\.\d{9}\t\d+\.\d{9}\t")


def annotations_among(names: Iterable[str]) -> list[str]:
    """Pick out the files that are named as exports are."""
    return [name for name in names if name.endswith(tuple(EXPORT_SUFFIXES.values()))]


def output_finder() -> Callable[[Path], bool]:
    """Give a test for the outputs that can be told without parsing them. It reads each folder's ledger once."""
    written_in = cache(files.ledger_of)

    def is_output(path: Path) -> bool:
        in_ledger = nfc(path.name) in written_in(path.parent)
        if not annotations_among([path.name]):
            # An example's calls.csv is a source, as is what `segment` wrote, which is another writer's.
            return in_ledger and path.name != "calls.csv" and files.is_unedited(path)
        try:
            with path.open("rb") as file:
                head = file.read(4096)
        except OSError:
            return in_ledger
        if path.name.endswith(EXPORT_SUFFIXES["audacity"]):
            return in_ledger or bool(_OUR_AUDACITY.match(head))
        # Raven gives new tables this name too, so one that has replaced ours is told by its columns.
        return (in_ledger and b"Individual" in head.replace(b"\0", b"")) or bool(_OLD_RAVEN.match(head))

    return is_output


def is_output_table(table: pd.DataFrame) -> bool:
    """Tell by its columns that a table holds callmap's results, wherever it was copied and however it was edited."""
    has_our_ids = any(table[name][:20].str.fullmatch(_CALL_ID).any() for name in matching(table, "(call|source)?id"))
    return bool(has_our_ids or matching(table, _OUR_COLUMNS) or list(table) == _SKIPPED_COLUMNS)
