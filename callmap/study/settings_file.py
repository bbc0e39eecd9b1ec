"""Reading and writing settings in TOML: a study's settings.toml, the course's study.toml, or a user's own."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from callmap.input import examples
from callmap.settings import PATH_SETTINGS, Settings
from callmap.study.cache import versions
from callmap.text import read_text
from helpers.errors import CallmapError

FORMAT_VERSION = 2
HEADING = """\
# To bring this study up to date, also after editing a setting here: callmap run STUDY
# To repeat it in another folder: callmap run --settings settings.toml --out FOLDER
"""

Source = str | Path  # an example's name, or an absolute path


@dataclass(frozen=True)
class SettingsFile:
    """What a file says, with its paths made absolute. Only a saved study has a `record`."""

    source: Source | None
    audio: Path | None
    out: Path | None
    values: dict[str, Any]
    record: dict[str, Any]
    format_version: int


def as_source(source: str | Path, base: Path = Path()) -> Source:
    """Tell an example's name from a path, which starts at `base`. A folder with an example's name needs `./`."""
    if isinstance(source, str) and source in examples.NAMES:
        return source
    return (base / Path(source).expanduser()).resolve()


def relative_path(path: Path, start: Path) -> str:
    """Write `path` as seen from the folder `start`, if that can be done."""
    with suppress(ValueError):  # another drive
        return "./" + Path(os.path.relpath(path, start)).as_posix()
    return path.as_posix()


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


def _is_version(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"\d+\.\d", value))


def read(path: Path) -> SettingsFile:
    """Read a settings file of any format version so far."""
    values, base = _load(path), path.resolve().parent
    format_version = values.pop("format_version", FORMAT_VERSION)
    if format_version not in range(1, FORMAT_VERSION + 1):
        raise CallmapError(f"{path} has format_version {format_version}, which this callmap cannot read. Update it.")
    record = values.pop("record", {})
    # A line that someone adds at the end of the file falls into its last table.
    values |= {name: value for name, value in values.pop("versions", {}).items() if not _is_version(value)}
    values |= {name: value for name, value in record.items() if name in Settings.model_fields}

    def located(name: str) -> Source:
        """Follow a path, or its relative twin if study and data were moved together and nobody edited the path."""
        twin, written = record.get(f"relative_{name}"), str(values[name])
        if twin and record.get(f"absolute_{name}") in (written, None) and (base / twin).exists():
            return (base / twin).resolve()
        return as_source(written, base)

    places = {name: located(name) for name in ("source", "audio", "out") if name in values}
    for name in PATH_SETTINGS:
        if name in values and Path(located(name)).is_file():
            values[name] = str(located(name))
    audio, out = (base / places[name] if name in places else None for name in ("audio", "out"))
    settings = {name: value for name, value in values.items() if name not in places}
    return SettingsFile(places.get("source"), audio, out, settings, record, format_version)


def render(folder: Path, source: Source, audio: Path | None, settings: dict[str, Any], record: dict[str, Any]) -> bytes:
    """Write out everything needed to repeat the study in `folder`."""
    values: dict[str, Any] = {"format_version": FORMAT_VERSION, "source": source, "audio": audio} | settings
    values, record = {name: value for name, value in values.items() if value is not None}, dict(record)
    for name in ("source", "audio", *PATH_SETTINGS):
        if name in values and Path(values[name]).is_absolute():
            record[f"relative_{name}"] = relative_path(Path(values[name]), folder)
            values[name] = record[f"absolute_{name}"] = Path(values[name]).as_posix()
    return (HEADING + tomli_w.dumps(values | {"record": record, "versions": versions()})).encode()


def record_in(content: bytes) -> dict[str, Any]:
    """Give the `[record]` of what `render` wrote."""
    return tomllib.loads(content.decode())["record"]
