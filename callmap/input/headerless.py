"""Text files without a header, which only the form of their lines tells apart: Audacity's labels and their likes."""

import csv
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input.cells import split, table_of
from callmap.input.layouts import NUMBER
from callmap.input.numbers import as_float, as_numbers
from callmap.input.recordings import is_audio_name
from callmap.input.tiers import Tier
from helpers.errors import CallmapError

AUDACITY_LABEL = re.compile(rf'"?({NUMBER})"? *\t *"?({NUMBER})"? *(?:\t(.*))?')
_AUDACITY_BOUNDS = re.compile(rf'"?\\"? *\t *"?({NUMBER})"? *\t *"?({NUMBER})"?(?:\t"")?')
_NANOSECONDS = r"\d+\.\d{9}"
# BirdNET's Audacity form and Sonic Visualiser's regions. The groups become the header.
_KNOWN = (
    rf"(?P<start_s>{NUMBER})\t(?P<end_s>{NUMBER})\t(?!{NUMBER}\t)(?P<common_name>[^\t]+)"
    r"\t(?P<confidence>[01](?:[.,]\d+)?)",
    rf"(?P<start_s>{_NANOSECONDS})[\t,](?!{_NANOSECONDS})(?P<value>[-+.\deE]+)[\t,](?P<duration>{_NANOSECONDS})"
    r"(?:[\t,](?![.\d]+[\t,])(?P<label>[^\t]*))?",
)
# ELAN writes each time in all the forms that were ticked: clock time, seconds, milliseconds, video frames.
_ELAN_TIME = re.compile(r"\d[\d:.,]*")
_ELAN_FORMS = {r"\d+:\d\d:\d\d[.,]\d+": 1, r"\d+[.,]\d+": 1, r"\d+": 1000}


def read_known(text: str) -> pd.DataFrame | None:
    """Read lines that all follow one known pattern."""
    lines = [line.replace('"', "").strip() for line in text.splitlines() if line.strip()]
    for pattern in map(re.compile, _KNOWN):
        if lines and all(map(pattern.fullmatch, lines)):
            matches = filter(None, map(pattern.fullmatch, lines))
            return table_of(list(pattern.groupindex), [match.groups() for match in matches])
    return None


def read_list(text: str) -> pd.DataFrame | None:
    """Read lines that each name an audio file. What else they say of it, their values will tell."""
    for delimiter in sorted("\t,;| ", key=lambda mark: mark not in text[:1000]):
        with suppress(csv.Error):
            if not any(is_audio_name(cell.strip()) for cell in next(split(text.lstrip()[:1000], delimiter), [])):
                continue
            rows = [[cell.strip() for cell in row] for row in split(text, delimiter) if any(map(str.strip, row))]
            place, width = next(place for place, cell in enumerate(rows[0]) if is_audio_name(cell)), max(map(len, rows))
            is_prose = delimiter == " " and (place > 0 or len(set(map(len, rows))) > 1)
            if not is_prose and all(is_audio_name("".join(row[place : place + 1])) for row in rows):
                table = table_of(["filename" if n == place else f"column_{n + 1}" for n in range(width)], rows)
                table.attrs["headerless"] = True
                return table
    return None


def _doubt(marks: list[tuple[str, str, str]]) -> str | None:
    """Say what speaks against (start, end, text) being Audacity's labels."""
    starts, ends, texts = zip(*marks, strict=True)
    if any("\t" in text for text in texts):
        return "it has more than three columns"
    if 2 * sum(as_float(end) < as_float(start) for start, end in zip(starts, ends, strict=True)) > len(marks):
        return "its second column is mostly less than its first"
    if len(marks) > 2 and len(set(ends)) == 1 < len(set(starts)):
        return "its second column never changes"
    if all(re.fullmatch(_NANOSECONDS, start) for start in starts) and not re.search(_NANOSECONDS, " ".join(ends)):
        return "its second column looks like Sonic Visualiser's values"
    if all(map(str.isdigit, ends)) and all(re.fullmatch(r"\d+[.,]\d+", text) for text in texts):
        return "its columns look like a start, a value and a duration"
    return None


def read_audacity(text: str, path: Path) -> pd.DataFrame:
    """Read Audacity's labels, with or without their lines of frequencies."""
    marks, bounds = [], {}
    for number, line in enumerate(map(str.strip, re.split(r"\r\n|\r|\n", text)), start=1):
        if match := AUDACITY_LABEL.fullmatch(line):
            label = (match[3] or "").strip()
            if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', label):  # as a spreadsheet or R saves it
                label = quoted[1].replace('""', '"')
            marks.append((match[1], match[2], label))
        elif marks and (match := _AUDACITY_BOUNDS.fullmatch(line)):
            bounds[len(marks) - 1] = [hz if hz >= 0 else "" for hz in map(as_float, match.groups())]  # -1 is no bound
        elif line:
            raise CallmapError(
                f"Line {number} of {path} is not an Audacity label (start, tab, end, tab, text): {line[:80]!r}. "
                "Mend or remove it."
            )
    if doubt := _doubt(marks):
        raise CallmapError(
            f"{path} has no header, and is not Audacity's labels (start, end, text): {doubt}. "
            "Add a first line that names its columns, such as start, end or duration, and label."
        )
    rows = [
        (as_float(start), as_float(end), label, *bounds.get(row, ())) for row, (start, end, label) in enumerate(marks)
    ]
    return table_of(["onset_s", "offset_s", "label", "low_hz", "high_hz"], rows)


def _elan_spans(columns: list[tuple[str, ...]]) -> tuple[np.ndarray, np.ndarray] | None:
    """Find the begin and end in seconds among columns of times, which may also hold a duration."""
    for form, per_second in _ELAN_FORMS.items():
        times = [as_numbers(cells) / per_second for cells in columns if all(re.fullmatch(form, c) for c in cells)]
        with_duration = len(times) == 3 and np.allclose(times[1] - times[0], times[2], atol=0.002)
        # Two whole numbers could as well be seconds or samples.
        if with_duration or (len(times) == 2 and per_second == 1 and (times[1] > times[0]).all()):
            return times[0], times[1]
    return None


def read_elan(text: str) -> list[Tier] | None:
    """Read ELAN's tab-delimited export without a header: tier, perhaps participant, times, annotation."""
    rows = [line.split("\t") for line in text.splitlines() if line.strip() and not line.startswith(("#", '"#'))]
    width = max(map(len, rows), default=0)
    if width < 4:
        return None
    padded = ([cell.strip(' "') for cell in row] + [""] * (width - len(row)) for row in rows)
    names, *middle, labels = zip(*padded, strict=True)
    if not all(map(_ELAN_TIME.fullmatch, middle[0])):
        middle = middle[1:]
    if any(map(is_audio_name, names)) or not all(_ELAN_TIME.fullmatch(cell) for cells in middle for cell in cells):
        return None
    if any(map(_ELAN_TIME.fullmatch, names)) or (spans := _elan_spans(middle)) is None:
        return None
    tiers: dict[str, list[tuple[float, float, str]]] = {}
    for name, onset_s, offset_s, label in zip(names, *spans, labels, strict=True):
        tiers.setdefault(name, []).append((onset_s, offset_s, label))
    return list(tiers.items())
