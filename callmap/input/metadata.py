"""Labels, callers and other columns that come from a recording's name or folder, or from a table of recordings."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input import annotations, headers
from callmap.input.recordings import AudioFolder, locate
from callmap.settings import Settings
from callmap.text import counted, nfc, quote_list
from helpers.errors import CallmapError

ROLES = ("label", "individual")
_NO_LABEL = re.compile(
    r"(?i)(train(ing)?|val(id(ate|ation)?)?|dev|test(ing)?|eval|fold)[ _-]?(set|data|\d+)?|wavs?|audio"
)


def setting_file(name: str, *folders: Path) -> Path:
    """Find a file that a setting names: from the working folder, else in one of `folders`."""
    return next((path for base in (Path(), *folders) if (path := base / name).is_file()), Path(name))


def pattern_field(settings: Settings, role: str) -> str | None:
    """Name the field of `name_pattern` that `label_column` or `individual_column` chooses, if it chooses one."""
    wanted = headers.normalise(getattr(settings, f"{role}_column") or "")
    if not (wanted and settings.name_pattern):
        return None
    fields = _compile(settings.name_pattern).groupindex
    wanted = "individual" if wanted == "caller" else wanted
    return next((name for name in fields if headers.normalise(name) == wanted), None)


def _compile(pattern: str) -> re.Pattern[str]:
    """Compile a template such as `{individual}_*-{label}`, or a regular expression."""
    expression = pattern
    if "(?P<" not in pattern:
        parts = re.split(r"(\{[^{}]*\}|\*)", pattern.replace("\\", "/"))
        wild = {part: f"(?P<{part[1:-1]}>[^/]+?)" for part in parts[1::2]} | {"*": "[^/]*?", "{}": "[^/]*?"}
        expression = "(?:^|/)" + "".join(wild.get(part, re.escape(part)) for part in parts) + r"(?:\.\w+)?$"
    try:
        return re.compile(expression.replace("(?P<caller>", "(?P<individual>"))
    except re.error as error:
        raise CallmapError(f"name_pattern={pattern!r} cannot be read ({error}). Try '{{individual}}_*'.") from None


def _from_pattern(files: list[str], pattern: str, notes: list[str]) -> dict[str, list[str]]:
    """Read fields out of file names."""
    compiled = _compile(pattern)
    matches = [compiled.search(file if "/" in pattern else file.rpartition("/")[2]) for file in files]
    if not compiled.groupindex or not any(matches):
        raise CallmapError(
            f"name_pattern={pattern!r} finds nothing in names such as {files[0]!r}. Write the name with "
            "{individual} and {label} in their places and * for any other text, as in '{individual}_*'."
        )
    if misfits := [file for file, match in zip(files, matches, strict=True) if not match]:
        notes.append(f"name_pattern does not fit {counted(len(misfits), 'file name')}: {quote_list(misfits, most=3)}.")
    return {name: [(match and match[name]) or "" for match in matches] for name in compiled.groupindex}


def read_recordings_table(
    settings: Settings, folders: list[Path], notes: list[str]
) -> tuple[pd.DataFrame | None, Settings]:
    """Read the table with one row per recording, and return the settings that are left for reading the calls."""
    if not settings.recordings_table:
        return None, settings
    path, own = setting_file(settings.recordings_table, *folders), Settings.of(encoding=settings.encoding)
    table = annotations.parse(path, own) if path.is_file() else None
    file_column = None if table is None else headers.find_file_column(table, path, own, notes, lambda _: False)
    if table is None or file_column is None:
        raise CallmapError(f"recordings_table={str(path)!r} is not a table with a 'filename' column. Check the path.")
    columns, chosen = set(map(headers.normalise, table)), settings.model_dump(include={f"{r}_column" for r in ROLES})
    named = {key: name for key, name in chosen.items() if name and headers.normalise(name) in columns}
    own = own.model_copy(update=named)
    roles = {name: role for role in ROLES if (name := headers.find_column(table, role, path, own, notes))}
    roles[file_column] = "filename"
    names = {name: roles.get(name) or headers.unique_name(name, [], notes) for name in table if name}
    return table[list(names)].rename(columns=names), settings.model_copy(update=dict.fromkeys(named))


def _from_table(files: list[str], table: pd.DataFrame, root: Path, notes: list[str]) -> dict[str, list[str]]:
    """Look up what the recordings table says of each file."""
    _, found = locate(((name, "") for name in table["filename"]), [AudioFolder(root, files)], [])
    described: dict[str, list[str]] = {}
    names = [name for name in table if name != "filename"]
    for typed, *cells in table[["filename", *names]].to_numpy().tolist():
        if described.setdefault(found[typed, ""][0], cells) != cells:
            raise CallmapError(f"The recordings_table has rows for {typed!r} that disagree. Keep one per recording.")
    if absent := [file for file in files if file not in described]:
        notes.append(f"The recordings_table lacks {counted(len(absent), 'recording')}: {quote_list(absent, most=3)}.")
    blank = [""] * len(names)
    return {name: [described.get(file, blank)[place] for file in files] for place, name in enumerate(names)}


def _from_folders(files: list[str], settings: Settings, notes: list[str], *, guess: bool) -> dict[str, list[str]]:
    """Read labels and callers from folder names. With `guess`, a clip's label is the nearest folder that can be one."""
    folders = [re.sub("(?i)^audio/", "", file).split("/")[:-1] for file in files]
    depth = max(map(len, folders))

    def names(level: int) -> list[str]:
        return [parts[level - 1] if len(parts) >= level else "" for parts in folders]

    levels = {role: getattr(settings, f"{role}_folder") for role in ROLES}
    for role, level in levels.items():
        if level and level > depth:
            raise CallmapError(f"{role}_folder={level}, but the recordings are at most {depth} folders deep. Lower it.")
    found = {role: names(level) for role, level in levels.items() if level}
    if guess and levels["label"] is None:
        free = [level for level in range(depth, 0, -1) if level != levels["individual"]]
        # A folder that all clips share is their label only if no other is.
        nearest = zip(*map(names, [level for level in free if len(set(names(level))) > 1] or free), strict=True)
        labels = [next((name for name in row if name and not _NO_LABEL.fullmatch(name)), "") for row in nearest]
        if any(labels):
            found["label"] = labels
            notes.append(
                f"The labels are the nearest folders' names: {quote_list(sorted(set(labels) - {''}), most=3)}. "
                "If those are not call types, set label_folder to a level, counted from the top, or to 0 for none."
            )
    return found


def describe(
    rows: pd.DataFrame,
    root: Path,
    per_recording: pd.DataFrame | None,
    settings: Settings,
    notes: list[str],
    *,
    clips: bool,
    chosen_fields: dict[str, str],
) -> None:
    """Fill in labels and callers from the recordings' names, folders or table; then scope and count them.

    `chosen_fields` gives, by role, the fields of `name_pattern` that play one under another name.
    """
    codes, files = (part.tolist() for part in pd.factorize(rows["filename"]))
    words = [nfc(file) for file in files]  # macOS stores accents apart from their letters
    given = []
    if settings.name_pattern:
        fields = _from_pattern(words, nfc(settings.name_pattern), notes)
        given.append(("name_pattern", fields | {role: fields[name] for role, name in chosen_fields.items()}))
    if per_recording is not None:
        given.append(("recordings_table", _from_table(files, per_recording, root, notes)))
    guess = clips and not any("label" in fields for _, fields in given)
    if guess or settings.label_folder or settings.individual_folder:
        given.append(("the folder", _from_folders(words, settings, notes, guess=guess)))

    for role in ROLES:
        values = settings.blanked(rows[role].tolist())
        for origin, fields in given:
            if role in fields:
                offered = settings.blanked(fields.pop(role))[codes]
                if differ := int(((values != "") & (offered != "") & (values != offered)).sum()):
                    notes.append(
                        f"Their own {role} is kept for {counted(differ, 'call')}, though {origin} gives another. "
                        f"To use that one, set {role}_column=none."
                    )
                values = np.where(values == "", offered, values)
        rows[role] = pd.array(values.tolist(), dtype="str")
    for _, fields in given:
        for name, cells in fields.items():
            rows[headers.unique_name(name.strip(), rows.columns, notes)] = [cells[code] for code in codes]

    if settings.scope_labels:
        if not any(rows["individual"]):
            raise CallmapError(
                "scope_labels needs callers, and there are none. Give them with individual_column, name_pattern, "
                "individual_folder or recordings_table."
            )
        rows["label"] = [
            f"{caller}:{label}" if caller and label and not label.startswith(f"{caller}:") else label
            for label, caller in zip(rows["label"].tolist(), rows["individual"].tolist(), strict=True)
        ]
    for role, word in (("label", "label"), ("individual", "caller")):
        if twins := case_twins(rows[role].unique()):
            notes.append(f"These {word}s differ only by case, and are kept apart: {quote_list(twins, most=8)}.")


def case_twins(names: Iterable[str]) -> list[str]:
    """Pick out the names that equal another but for letter case, each next to its twin."""
    groups = defaultdict(list)
    for name in sorted(set(names)):
        groups[name.casefold()].append(name)
    return [name for group in groups.values() if len(group) > 1 for name in group]
