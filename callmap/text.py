"""Text in and out: decoding users' files, and wording counts and lists for messages."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from helpers.errors import CallmapError


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decode a file by its byte-order mark, else as `encoding` if given, else as UTF-8, else as Windows-1252."""
    return decode_text(path.read_bytes(), encoding, name=str(path))


def decode_text(data: bytes, encoding: str | None = None, *, name: str) -> str:
    """Do as `read_text` for a file's bytes. `name` is for the error."""
    from bs4 import UnicodeDammit

    if not data:
        return ""
    encodings = [encoding] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(data, user_encodings=encodings)
    if len(decoded.tried_encodings) > len(encodings):  # it went on to guess
        raise CallmapError(
            f"{name} is not text in {' or '.join(encodings)}. Save it as UTF-8, or name its encoding, "
            "as in encoding=shift_jis."
        )
    return decoded.unicode_markup or ""


def nfc(text: str) -> str:
    """Give the one spelling of accented letters that callmap uses. A Mac can give `é` as `e` and an accent."""
    return unicodedata.normalize("NFC", text)


def as_spreadsheets_see(label: str) -> float | str:
    """Give a value that stays the same when a spreadsheet turns `01` into `1`, or `true` into `TRUE`."""
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return label.casefold() if label.casefold() in ("true", "false") else label


def quote_list(names: Iterable[object], *, most: int = 5) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, noun: str) -> str:
    """Write `1 call` or `1,200 calls`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
