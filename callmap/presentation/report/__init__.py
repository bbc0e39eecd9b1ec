"""A study on one offline page, to send to a colleague.

A section is one of `SECTIONS`, with a template of the same name. The module has `TITLE` (its heading), `LINK` (its
entry in the menu) and `build(study)`, which gives a `parts.Section`, or None to leave the section out. The template
sees the section's facts, `study`, `settings` and the macros of macros.html.jinja. Besides its body it may set any of
`SLOTS`, which are gathered from all sections: for two of the first screen's answers, the appendix and the methods.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from callmap.presentation.palette import display_name
from callmap.presentation.plots import style
from callmap.presentation.report import (
    classifier,
    clusters,
    counts,
    data,
    graph,
    map,
    matrices,
    methods,
    parts,
    reviews,
    scores,
    sequences,
    skipped,
    suspects,
    types,
)
from callmap.study.study import Study
from helpers.plots.layout import Figure

FOLDER = Path(__file__).parent
SECTIONS = (
    types,
    map,
    scores,
    counts,
    matrices,
    graph,
    suspects,
    classifier,
    sequences,
    reviews,
    data,
    skipped,
    clusters,
    methods,
)
SLOTS = ("trust", "quoting", "appendix", "methods", "references")


def _name(module: ModuleType) -> str:
    return module.__name__.rpartition(".")[2]


def _sections(study: Study, only: dict[str, parts.Section] | None = None) -> Iterator[tuple[ModuleType, Any]]:
    for module in SECTIONS:
        section = parts.guarded(module.build, study) if only is None else only.get(_name(module))
        if section is not None:
            yield module, section


def report_figures(study: Study) -> dict[str, Callable[[], Figure]]:
    """Give a function that draws each figure of the report, by name. It may raise `NotDefinedError`."""
    return {name: draw for _, section in _sections(study) if section for name, draw in section.figures.items()}


def _fixed(value: float | None, digits: int = 1) -> str:
    return "–" if pd.isna(value) else f"{value:z.{digits}f}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "fixed": _fixed,
        "brief": lambda value: np.format_float_positional(value, 4, fractional=False, trim="-"),
    }
    return environment


def render_report(study: Study, *, only: dict[str, parts.Section] | None = None) -> str:
    """Make the report's HTML. It needs no network and no other file, and the same study gives the same text.

    With `only`, the page holds just those sections, which are given ready built, by the names of their modules.
    """
    templates = _templates()
    figures: dict[str, Callable[[], Figure]] = {}
    shared = {
        "study": study,
        "settings": study.settings,
        "version": version,
        "rows": parts.TABLE_ROWS,
        "labelling": parts.labelling(study),
        "colours": style.study_colours(study),
        "display_name": partial(display_name, study),
        "draw": lambda name: parts.guarded(parts.picture, figures[name]),
        "groups_found": None if only else parts.guarded(lambda: study.types),
        "close_ups": partial(parts.close_ups, study),
    }
    macros = vars(templates.get_template("macros.html.jinja").make_module(shared))
    shared |= {name: macro for name, macro in macros.items() if not name.startswith("_")}

    gathered: dict[str, list[Markup]] = {slot: [] for slot in SLOTS}
    chapters = []
    with style.drawing(study):
        for module, section in _sections(study, only):
            name = _name(module)
            body = section
            if section:
                figures |= section.figures
                template = templates.get_template(f"{name}.html.jinja")
                body = parts.guarded(template.make_module, shared | {"gathered": gathered} | section.facts)
            body = body or macros["absent"](body)
            for slot in SLOTS:
                gathered[slot].append(getattr(body, slot, Markup()))
            if Markup(body).strip():
                chapters.append({"id": name, "title": module.TITLE, "link": module.LINK, "body": Markup(body)})
    return templates.get_template("page.html.jinja").render(shared, gathered=gathered, chapters=chapters)
