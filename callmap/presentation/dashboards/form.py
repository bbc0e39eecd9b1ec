"""The new-species page's boxes as the arguments of a `Study`, and back."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from callmap.presentation.dashboards.opening import typed_path
from callmap.presentation.dashboards.widget import Request
from callmap.presentation.dashboards.wording import SEARCH_BOXES, STUDY_BOXES
from callmap.settings import Settings
from callmap.study.folder import record_of
from helpers.errors import CallmapError

CHOICES = {"scale": "Frequency scale", "distance": "Distance"}
SETTING_FIELDS = (*STUDY_BOXES, *CHOICES)
FIELDS = ("source", "audio", "study_name", *SETTING_FIELDS, "others", *(f"search_{name}" for name in SEARCH_BOXES))
# `settings_from` is the study whose settings the form holds; `recordings` are those last searched.
EMPTY = dict.fromkeys([*FIELDS, "settings_from", "recordings"], "")


def place_of(form: Request, studies: Path) -> dict[str, Any]:
    """Give the `source`, `audio` and `out` that a form names."""
    source, name = typed_path(form["source"]), form["study_name"].strip()
    if not source:
        raise CallmapError("Choose a folder or a table, or upload a zip.")
    is_study = Path(name).is_absolute() and record_of(Path(name))  # as "Go on with that study" fills it in
    if not is_study and re.search(r'^\.|\.$|[\\/:*?"<>|]', name):
        raise CallmapError(f'{name!r} cannot name a folder. Leave out \\ / : * ? " < > | and any dot at either end.')
    return {"source": source, "audio": typed_path(form["audio"]) or None, "out": str(studies / name) if name else None}


def settings_of(form: Request) -> dict[str, Any]:
    """Give the settings in a form's boxes and lines."""
    settings = {name: _from_box(name, form[name].strip()) for name in SETTING_FIELDS if form[name].strip()}
    for line in filter(str.strip, form["others"].splitlines()):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not equals:
            raise CallmapError(f"{line!r} under “Other settings” is not `name = value`, as in scope_labels = true")
        settings[name] = _from_line(value)
    Settings.of(**settings)  # names a line such as `out = x`, which Study would take as its own argument
    return settings


def search_options(form: Request) -> dict[str, Any]:
    """Give the options of `segment` in a form, and the `start_s` of its preview if there is one."""
    typed = {name: form[f"search_{name}"].strip() for name in SEARCH_BOXES}
    return {name: _from_box(name, text) for name, text in typed.items() if text}


def _from_box(name: str, text: str) -> str:
    # Times may have a decimal comma. In a frequency, a comma could as well mark thousands, so it is refused.
    return text.replace(",", ".") if name.endswith("_s") else text


def _from_line(text: str) -> Any:
    if text.startswith(("[", "{")):
        with suppress(ValueError):  # a name_pattern starts that way too
            return json.loads(text)
    return text.strip('"')


def fields_for(settings: dict[str, Any]) -> Request:
    """Undo `settings_of`."""
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in settings.items()
        if value is not None
    }
    boxes = {name: texts.pop(name, "") for name in SETTING_FIELDS}
    return boxes | {"others": "\n".join(f"{name} = {text}" for name, text in texts.items())}
