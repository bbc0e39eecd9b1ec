"""reviews.csv as a file: rows are only ever added, and are read back even after a spreadsheet has saved them."""

import csv
import io
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit
from filelock import FileLock

from callmap import files
from callmap.errors import FileInUseError
from callmap.text import counted, nfc
from helpers.errors import CallmapError
from helpers.log import log

_PLACE = ("filename", "onset_s", "offset_s", "channel", "low_hz", "high_hz")
_LINKS = ("overlaps", "exact", "undoes", "action")
CALL_FIELDS = ("id", *_PLACE, "samples_hash", "original_label")
# `action` comes last, so that a row cut off by a crash cannot pass for a whole one.
FIELDS = (*CALL_FIELDS, "old_label", "decision", "label", "how", "reviewer", "time", *_LINKS)
OPTIONAL = ("low_hz", "high_hz", "overlaps", "exact")
ACTION = "a[0-9a-f]{12}"
COPY = ".callmap-reviews.csv"  # the file as callmap last saw it

_HAS_ACTION = re.compile(rf"\b{ACTION}\b".encode())
_SAFE = re.compile(r"(?!(true|false|na|nan|none|null)$)([a-z]([a-z _]*[a-z])?)?", re.IGNORECASE | re.ASCII)


def one_line(text: object) -> str:
    """Give a cell as it is stored. One row is one line, so that a damaged row can never swallow the next."""
    return re.sub(r"[\r\n]+", " ", str(text))


def numbers(cells: pd.Series) -> np.ndarray:
    """Read cells with a decimal point or comma; NaN for any other."""
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(float)


@lru_cache(maxsize=4096)
def exact_cell(label: str, original_label: str) -> str:
    """Spell the labels that a spreadsheet might change, as `01` into `1`, in a way that it leaves alone.

    Examples
    --------
    >>> exact_cell("01", "whine")
    'label=01'
    """
    labels = {"label": one_line(label), "original_label": one_line(original_label)}
    return urlencode({name: text for name, text in labels.items() if not _SAFE.fullmatch(text)})


def as_written(label: str, original_label: str, exact: str) -> tuple[str, str]:
    """Give a row's two labels as they were before any spreadsheet saw them."""
    written = dict(parse_qsl(exact, keep_blank_values=True))
    return nfc(written.get("label", label)), nfc(written.get("original_label", original_label))


def _bytes(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.read_bytes()
    return b""


def _encoding(content: bytes) -> str:
    if content.isascii() or content.startswith(b"\xef\xbb\xbf"):
        return "utf-8"
    # Only whole lines count: a crash may have cut one inside a character.
    whole = b"\n".join(filter(_HAS_ACTION.search, content.splitlines()))
    return UnicodeDammit(whole, user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"


class ReviewFile:
    """Reads what is new in the file, and adds rows in whichever separator, encoding and columns it now has."""

    def __init__(self, path: Path) -> None:
        self.path, self._content = path, b""
        self._header, self._separator, self._encoding = list(FIELDS), ",", "utf-8"

    def changed(self) -> bool:
        """Tell whether the file differs from what was last read."""
        return _bytes(self.path) != self._content

    def read(self) -> tuple[pd.DataFrame, bool]:
        """Give the rows not read before, as text, and whether they follow those or the file was rewritten."""
        content = _bytes(self.path)
        follows = content.startswith(self._content) and (self._content.endswith(b"\n") or content == self._content)
        if follows:
            lines = self._lines(content[len(self._content) :])
        else:
            self._encoding = _encoding(content)
            lines = self._lines(content)
            self._take_header(lines.pop(0) if lines else ",".join(FIELDS))
        self._content = content
        return self._table(lines), follows

    def _lines(self, content: bytes) -> list[str]:
        text = nfc(content.decode(self._encoding, errors="replace")).removeprefix("\ufeff").replace("\0", "")
        return [line for line in text.replace("\r", "\n").split("\n") if line.strip(" \t,;")]

    def _take_header(self, line: str) -> None:
        separator = max(",;\t", key=line.count)
        header = [name.strip().casefold() for name in next(csv.reader([line], delimiter=separator))]
        if missing := [name for name in FIELDS if name not in (*header, *OPTIONAL)]:
            raise CallmapError(
                f"The first line of {self.path} lacks the columns {', '.join(missing)}. Nothing was changed. "
                "Restore its header and save it as CSV, or move the file away if callmap did not write it."
            )
        self._header, self._separator = header, separator

    def _cells(self, line: str) -> list[str]:
        if '"' not in line and "'" not in line and f"{self._separator} " not in line:
            return line.split(self._separator)
        # A space before the action shows that someone spaced the row out. In other rows it belongs to the label.
        spaced = bool(re.search(rf"{self._separator} +{ACTION}\b", line))
        cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=spaced))
        return [files.unescape(cell) for cell in cells]

    def _table(self, lines: list[str]) -> pd.DataFrame:
        width = len(self._header)
        blank = [""] * width
        cells = [tuple(self._cells(line) + blank)[:width] for line in lines]
        table = pd.DataFrame(cells, columns=self._header, dtype=object)
        if "exact" not in self._header:
            table["exact"] = table["undoes"]
        return table.loc[:, ~table.columns.duplicated()].reindex(columns=list(FIELDS), fill_value="")

    def append(self, rows: pd.DataFrame) -> None:
        """Add all of the rows or none of them. Call it under the lock, after `read`."""
        if "exact" not in self._header:  # a decision leaves `undoes` empty, so there is room there
            rows = rows.assign(undoes=rows["undoes"].where(rows["undoes"] != "", rows["exact"]))
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._separator, lineterminator="\n")
        if not self._lines(self._content[:1000]):
            text.write("" if self._content else "\ufeff")  # tells Excel that it is UTF-8
            writer.writerow(self._header)
        elif not self._content.endswith(b"\n"):
            text.write("\n")
        table = rows.reindex(columns=self._header, fill_value="")
        writer.writerows(zip(*(_as_cells(column.tolist()) for _, column in table.items()), strict=True))
        content = text.getvalue().encode(self._encoding)
        if len(rows) == 1 and self._content:
            _add(self.path, content)
            return
        # A kill can stop a write between two rows, so several go into a copy that then takes the file's place.
        with files.atomic(self.path.resolve()) as scratch:
            _add(scratch, self._content + content)
            if self.path.exists():
                files.check_not_in_use(self.path)
                shutil.copymode(self.path, scratch)


class GuardedFile(ReviewFile):
    """A `ReviewFile` with a lock, and a hidden copy from which rows come back if an old version is saved over it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._copy, self._lock = path.with_name(COPY), FileLock(path.with_name(".reviews.lock"))
        self._incomplete = False

    def read(self) -> tuple[pd.DataFrame, bool]:
        """Give the new rows, and any lost ones that cannot be put back yet."""
        if self.path.exists() and _bytes(self._copy) != _bytes(self.path):
            with suppress(CallmapError), self.locked():
                pass
        lost = self._lost()
        if self._incomplete or len(lost):
            self._content, self._incomplete = b"\0", bool(len(lost))  # no file starts so, and all of it is read again
        rows, follows = super().read()
        if len(lost):
            log.warning("%s lacks %s, which still apply.", self.path, counted(len(lost), "earlier decision"))
        return pd.concat([rows, lost], ignore_index=True) if len(lost) else rows, follows

    def _lost(self) -> pd.DataFrame:
        kept = _bytes(self._copy)
        if not self.path.exists() or _bytes(self.path).startswith(kept):
            return pd.DataFrame()
        then, now = ReviewFile(self._copy).read()[0], ReviewFile(self.path).read()[0]
        new = now[~(now["action"] + now["id"]).isin(then["action"] + then["id"])]
        damaged = new.loc[~new["action"].str.fullmatch(ACTION).astype(bool), "id"]  # still there, and listed as such
        is_there = (then["action"] + then["id"]).isin(now["action"] + now["id"]) | then["id"].isin(set(damaged) - {""})
        return then[~is_there & then["action"].str.fullmatch(ACTION).astype(bool)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other windows and processes from writing, so that what was read is still true when rows are added."""
        try:
            if not files.is_writable(self.path.parent):  # on Windows the lock would wait for ever
                raise PermissionError("its folder is read-only")
            with self._lock:
                self._put_back()
                yield
                with suppress(OSError, FileInUseError):  # the decision itself is saved
                    self._update_copy()
        except (OSError, UnicodeEncodeError, FileInUseError) as error:
            why = "it is open or read-only" if isinstance(error, FileInUseError) else error
            raise CallmapError(
                f"The decision was not saved: {self.path} cannot be written ({why}). Check that the disk has room. "
                "If a spreadsheet has the file open, close it; if one has saved it, save it again as CSV UTF-8."
            ) from None

    def _put_back(self) -> None:
        if self._copy.exists() and not self.path.exists():  # deleted, to start afresh
            self._copy.replace(self._copy.with_stem(f"{self._copy.stem}-{time.time_ns()}"))
        if len(lost := self._lost()):
            file = ReviewFile(self.path)
            file.read()
            file.append(lost)
            log.warning(
                "%s had lost %s, as when an old copy is saved over it. They are back. To take one back, undo it.",
                self.path,
                counted(len(lost), "decision"),
            )

    def _update_copy(self) -> None:
        kept, content = _bytes(self._copy), _bytes(self.path)
        if content and not (kept and content.startswith(kept)):
            ReviewFile(self.path).read()  # a file that is no record of decisions is not worth a copy
            files.write_whole(self._copy, content)
        elif len(content) > len(kept):
            _add(self._copy, content[len(kept) :])


def _as_cells(values: list[object]) -> list[str]:
    cells = {value: files.escape(one_line(value)) for value in set(values)}
    return [cells[value] for value in values]


def _add(path: Path, content: bytes) -> None:
    """Append to a file and flush it to disk, or leave it as it was."""
    size = path.stat().st_size if path.exists() else 0
    try:
        files.write_durably(path, content, "ab")
    except OSError:
        if path.exists() and path.stat().st_size > size:
            os.truncate(path, size)
        raise
