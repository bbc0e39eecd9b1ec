"""Reading and writing settings in TOML: a study's settings.toml, the course's study.toml, or a user's own."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from callmap.files import is_unedited, relative_path
from callmap.representation.store import digest
from callmap.settings import PATH_SETTINGS, Settings, implied_by
from callmap.study import folder as folders
from callmap.study import migration
from callmap.study.cache import versions
from callmap.study.folder import Source, as_source
from callmap.text import read_text
from helpers.errors import CallmapError

FORMAT_VERSION = 2
READERS_VERSION = 2  # rises when a source may be read differently than before
HEADING = """\
# To bring this study up to date, also after editing a setting here: callmap run STUDY
# To repeat it in another folder: callmap run --settings settings.toml --out FOLDER
"""

_ASSIGNMENT = re.compile(rf"""(?<![\w/])({"|".join(Settings.model_fields)})=(".*?"|'.*?'|\S*[^\s.,;:)])""")


@dataclass(frozen=True)
class SettingsFile:
    """What a file says, with its paths made absolute. Only a study's own has a `record`."""

    source: Source | None = None
    audio: Path | None = None
    out: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)

    def _hash(self, name: str) -> str:
        return digest(self.values.get(name))[:6]

    def given(self) -> dict[str, Any]:
        """Pick out the user's own from a study's settings, counting any that they have since edited by hand."""
        derived = self.record.get("derived", [])
        written = zip(derived, self.record.get("derived_hashes", map(self._hash, derived)), strict=False)
        unedited = {name for name, then in written if then == self._hash(name)}
        # The values are not checked here, so that a mistyped one can still be replaced.
        preset = self.record.get("saved_preset", self.values.get("preset"))
        usual = Settings().model_dump(mode="json") | implied_by(preset, self.values.get("features_file"))
        chosen = {name for name in self.values if self.values[name] != usual.get(name)}
        chosen = chosen.union(self.record.get("given", [])) - unedited
        return {name: value for name, value in self.values.items() if name in chosen}

    def render(self, folder: Path) -> bytes:
        """Write out everything needed to repeat the study in `folder`."""
        values = {"format_version": FORMAT_VERSION, "source": self.source, "audio": self.audio} | self.values
        values = {name: value for name, value in values.items() if value is not None}
        hashes = list(map(self._hash, self.record["derived"]))
        record = self.record | {"saved_preset": values["preset"], "derived_hashes": hashes, "readers": READERS_VERSION}
        for name in ("source", "audio", *PATH_SETTINGS):
            if (path := Path(str(values.get(name, "")))).is_absolute():
                record[f"relative_{name}"] = relative_path(path, folder)
                values[name] = record[f"absolute_{name}"] = path.as_posix()
        return (HEADING + tomli_w.dumps(values | {"record": record, "versions": versions()})).encode()


def _load(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except OSError as error:
        raise CallmapError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise CallmapError(
            f"{path} is not valid TOML: {error}. Write one `name = value` a line, with text in quotes, "
            "a point in decimals and / in paths."
        ) from None


def read(path: Path) -> SettingsFile:
    """Read a settings file of any format version so far."""
    values, base = _load(path), path.resolve().parent
    format_version = values.pop("format_version", FORMAT_VERSION)
    if format_version not in range(1, FORMAT_VERSION + 1):
        raise CallmapError(f"{path} has format_version {format_version!r}, which this callmap cannot read. Update it.")
    record = values.pop("record", {})
    # A line that someone adds at the end of the file falls into its last table.
    last = values.pop("versions", {})
    values |= {name: value for name, value in last.items() if not re.match(r"'\d+\.\d", repr(value))}
    values |= {name: value for name, value in record.items() if name in Settings.model_fields}
    if format_version == 1:
        record = migration.upgraded_record(record, path)

    def located(name: str) -> Source:
        """Follow a path, or its relative twin if study and data were moved together and nobody edited the path."""
        twin, written = record.get(f"relative_{name}"), str(values[name])
        if twin and record.get(f"absolute_{name}") in (written, None) and (base / twin).exists():
            return (base / twin).resolve()
        return as_source(written, base)

    places = {name: located(name) for name in ("source", "audio", "out") if name in values}
    for name in PATH_SETTINGS:
        if name in values and Path(located(name)).exists():
            values[name] = str(located(name))
    audio, out = (base / places[name] if name in places else None for name in ("audio", "out"))
    settings = {name: value for name, value in values.items() if name not in places}
    return SettingsFile(places.get("source"), audio, out, settings, record)


def upgraded(saved: SettingsFile, path: Path) -> SettingsFile:
    """Add to a study's settings, read from `path`, what keeps its calls and labels as an earlier release read them."""
    if not isinstance(saved.source, Path) or saved.record.get("readers") == READERS_VERSION:
        return saved
    if not (kept := migration.same_reading(saved.source, saved.audio, saved.given(), path.resolve().parent)):
        return saved
    outdated = ("settings_hash", "source_hash") if is_unedited(path) else ()
    record = {name: value for name, value in saved.record.items() if name not in outdated}
    return replace(saved, values=kept | saved.values, record=record)


def of_study(folder: Path) -> SettingsFile | None:
    """Read what the study in `folder` knows of itself, if there is one."""
    path = folders.record_of(folder)
    if path and path.name == folders.OWNER:  # decisions, and no settings
        return upgraded(SettingsFile(max(folders.sources_of(folder), key=folders.is_there, default=None)), path)
    return upgraded(read(path), path) if path else None


def in_toml(advice: str) -> str:
    """Spell the settings in a sentence as a settings file takes them.

    Examples
    --------
    >>> in_toml("Set long_clips=True, k=3 or onset_column=none.")
    'Set long_clips = true, k = 3 or onset_column = "none".'
    """

    def line(found: re.Match[str]) -> str:
        name, value = found.groups()
        if re.fullmatch(r"true|false|[\d.]+", value.lower()):
            return f"{name} = {value.lower()}"
        return f"{name} = {value}" if value[0] in "\"'[" else f'{name} = "{value}"'

    return _ASSIGNMENT.sub(line, advice)


@contextmanager
def advice_for(file: Path | None) -> Iterator[None]:
    """Word the errors of a block for someone whose settings are in `file`, if there is one."""
    try:
        yield
    except CallmapError as error:
        if file and _ASSIGNMENT.search(str(error)):
            error.problem, error.facts = in_toml(error.problem), error.facts | {"file": file}
            error.cure = f"{in_toml(error.cure)} Your settings are in {{file}}.".strip()
        raise
