"""Noticing labels that a spreadsheet has changed in reviews.csv, as `01` into `1` or `1-2` into a date."""

import re
from functools import lru_cache
from urllib.parse import parse_qsl, urlencode

from callmap.study.review_file import one_line

_SAFE = re.compile(r"(?!(true|false|na|nan|none|null)$)([a-z]([a-z _]*[a-z])?)?", re.IGNORECASE | re.ASCII)
_MONTH = "(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_IN_FIGURES = r"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}-\d\d-\d\d)( [\d:]+)?"
_DATE = re.compile(rf"\d\d?[-. ]+{_MONTH}([-. ]+\d+)?|{_MONTH}[-. ]+\d\d|{_IN_FIGURES}", re.IGNORECASE)


@lru_cache(maxsize=4096)
def exact_cell(label: str, original_label: str) -> str:
    """Spell the labels that are at risk in a way that spreadsheets leave alone.

    Examples
    --------
    >>> exact_cell("01", "whine")
    'label=01'
    """
    labels = {"label": one_line(label), "original_label": one_line(original_label)}
    return urlencode({name: text for name, text in labels.items() if not _SAFE.fullmatch(text)})


def _as_spreadsheets_see(label: str) -> float | str:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return label.casefold() if label.casefold() in ("true", "false") else label


def as_meant(label: str, original_label: str, exact: str, known: set[str]) -> tuple[str | None, str]:
    """Give a row's two labels as they were written. The first is None if it was changed beyond recovery.

    Rows of format 1 have no `exact` cell, so theirs are judged against the `known` labels of the source.
    """

    def restored(text: str) -> str | None:
        if text in known:
            return text
        alike = [other for other in known if _as_spreadsheets_see(other) == _as_spreadsheets_see(text)]
        if len(alike) == 1:
            return alike[0]
        return None if alike or _DATE.fullmatch(text) else text

    written = dict(parse_qsl(exact))
    if written:
        return written.get("label", label), written.get("original_label", original_label)
    return restored(label), restored(original_label) or original_label
