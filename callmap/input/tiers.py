"""Annotations in tiers, from Praat and ELAN, and the choice of the tier that marks the calls."""

import re
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from callmap.input.cells import table_of
from callmap.input.headers import added_columns, candidates, layout_of, matching, normalise
from callmap.input.layouts import NUMBER
from callmap.input.numbers import as_float, as_numbers
from callmap.settings import Settings
from callmap.text import quote_list
from helpers.errors import CallmapError

# Praat itself reads only the strings and free-standing numbers, which makes the long and short forms one format.
_PRAAT_TOKEN = re.compile(rf'"((?:[^"]|"")*)"|(?<![^\s=])({NUMBER})(?!\S)|!.*')

Tier = tuple[str, list[tuple[float, float, str]]]  # its name, and each interval's onset, offset and label


def _choose(names: list[str], in_use: list[bool], path: Path, wanted: str | None) -> int | None:
    """Give the place of the tier that is `wanted`, else of the only one in use."""
    if wanted is None:
        chosen = [place for place, used in enumerate(in_use) if used]
    else:
        chosen = [place for place, name in enumerate(names) if name.strip().casefold() == wanted.strip().casefold()]
        chosen = chosen or [place for place in range(len(names)) if str(place + 1) == wanted]
        if not chosen:
            raise CallmapError(f"{path} has no tier={wanted!r}. Its tiers are {quote_list(names, most=20)}.")
    if len(chosen) > 1:
        raise CallmapError(
            f"The tiers {quote_list(names[place] for place in chosen)} of {path} could each mark the calls. "
            "Choose with tier=NAME, or by number."
        )
    return chosen[0] if chosen else None


def table_of_tiers(tiers: list[Tier], path: Path, wanted: str | None) -> pd.DataFrame:
    """Give the intervals of one tier as a table."""
    place = _choose([name for name, _ in tiers], [bool(marks) for _, marks in tiers], path, wanted)
    table = table_of(["onset_s", "offset_s", "label"], [] if place is None else tiers[place][1])
    table.attrs["used"] = {"tier"}
    return table


def one_tier(table: pd.DataFrame, path: Path, settings: Settings) -> pd.DataFrame:
    """Keep one tier's rows, if the table has tiers."""
    layout = layout_of(table)
    if named := matching(table, layout.tier_column):
        names = list(dict.fromkeys(table[named[0]]))
        onsets, offsets = (matching(table, "|".join(layout.patterns(role))) for role in ("onset", "offset"))
        points = (
            as_numbers(table[onsets[0]]) == as_numbers(table[offsets[0]]) if offsets else np.zeros(len(table), bool)
        )
        in_use = set(table.loc[~points, named[0]]) - {""}
        place = _choose(names, [name in in_use for name in names], path, settings.tier) if names else None
        table = table if place is None else table[table[named[0]] == names[place]]
    elif layout.column_per_tier and (names := added_columns(table)):
        # A label column is taken for the tier: the rows that are empty in it belong to others.
        labelled = matching(names, re.escape(normalise(settings.label_column or "label")))
        callers = candidates(table, "individual", settings)
        likely = labelled or [name for name in names if any(table[name]) and name not in callers]
        place = _choose(names, [name in likely for name in names], path, settings.tier)
        if place is not None:
            of_others = (table[names[place]] == "") & (table[names] != "").any(axis=1)
            table = table[~of_others]
            table.attrs["label_column"] = names[place]
    else:
        return table
    table.attrs["used"] = {"tier"}
    return table


def _praat_tiers(text: str) -> Iterator[Tier]:
    """Yield each tier's name and labelled intervals. Point tiers have none."""
    # Not crowsetta's parser, which reads 5e-05 as 5 and fails on a label with a line break.
    matches = (match for match in _PRAAT_TOKEN.finditer(text) if match.lastindex)
    tokens = (match[2] or match[1].replace('""', '"') for match in matches)

    def take(count: int) -> list[str]:
        return [next(tokens) for _ in range(count)]

    for _ in range(int(take(5)[-1])):
        kind, name, _, _, size = take(5)
        items = [take(3 if kind == "IntervalTier" else 2) for _ in range(int(size))]
        yield name, [(as_float(i[0]), as_float(i[1]), i[2]) for i in items if kind == "IntervalTier" and i[2].strip()]


def read_textgrid(text: str, path: Path) -> list[Tier]:
    """Read a Praat TextGrid, in its long or short text form."""
    try:
        return list(_praat_tiers(text))
    except (RuntimeError, ValueError):
        raise CallmapError(f"{path} is a TextGrid that is cut short or damaged. Save it again from Praat.") from None


def _elan_rows(document: ElementTree.Element) -> dict[str, list[dict[str, str]]]:
    """Give each tier's spans, as their times and their text by tier. A dependent tier shares its parent's."""
    times_ms = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    if any(int(media.get("TIME_ORIGIN", "0")) for media in document.iter("MEDIA_DESCRIPTOR")):
        raise ValueError("its media are offset from its times")
    tiers = {tier.get("TIER_ID", ""): tier for tier in document.iter("TIER")}
    rows: dict[str, list[dict[str, str]]] = {}
    by_id: dict[str | None, dict[str, str]] = {}
    for name in TopologicalSorter({name: [tier.get("PARENT_REF", "")] for name, tier in tiers.items()}).static_order():
        for mark in tiers[name].iterfind("ANNOTATION/*") if name else ():
            text = mark.findtext("ANNOTATION_VALUE", "")
            if mark.tag == "REF_ANNOTATION":
                row, rows[name] = by_id[mark.get("ANNOTATION_REF")], rows[tiers[name].get("PARENT_REF", "")]
                row[name] = f"{row.get(name, '')} {text}"
            else:
                onset_ms, offset_ms = (times_ms[mark.get(end)] for end in ("TIME_SLOT_REF1", "TIME_SLOT_REF2"))
                if onset_ms is None or offset_ms is None:
                    raise ValueError("an annotation has no time")
                row = {"onset_ms": onset_ms, "offset_ms": offset_ms, name: text}
                rows.setdefault(name, []).append(row)
            by_id[mark.get("ANNOTATION_ID")] = row
    return {name: rows.get(name, []) for name in tiers}


def read_eaf(text: str, path: Path, wanted: str | None) -> pd.DataFrame:
    """Read one tier of ELAN's own file, with a column for each tier that depends on it."""
    try:
        tiers = _elan_rows(ElementTree.fromstring(text))
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise CallmapError(f"{path} cannot be read ({error}). In ELAN, export it as tab-delimited text.") from None
    names, spans = list(tiers), list(tiers.values())
    place = _choose(names, [bool(rows) and list(rows[0])[2] == name for name, rows in tiers.items()], path, wanted)
    rows = [] if place is None else spans[place]
    timed, *dependent = list(dict.fromkeys(key for row in rows for key in row))[2:] or [""]
    cells = ([row.get(name) for name in ("onset_ms", "offset_ms", timed, *dependent)] for row in rows)
    table = table_of(["onset_ms", "offset_ms", "annotation", *dependent], cells)
    table.attrs = {"used": {"tier"}, "added": dependent}
    if place is not None and names[place] in dependent:
        table.attrs["label_column"] = names[place]
    return table
