"""What every page has: a template whose macros fill its slots."""

from typing import Any

import jinja2
import numpy as np

from callmap.presentation.dashboards.widget import WEB, Dashboard
from callmap.presentation.listening import audible_speed, wav_bytes
from callmap.text import counted
from helpers.plots.palette import shown

TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(WEB), autoescape=True, undefined=jinja2.StrictUndefined)
TEMPLATES.filters |= {"shown": shown, "count": "{:,}".format, "counted": counted, "percent": "{:.0%}".format}


class Page:
    """What a dashboard shows. `name` names its template, whose macros each take the page and fill one slot."""

    name: str

    def __init__(self, board: Dashboard) -> None:
        self.board = board

    def fill(self, *slots: str, **values: Any) -> None:
        """Render the macros called `slots` with `values`, and put each in the slot of the same name."""
        macros = TEMPLATES.get_template(f"{self.name}.html.jinja").module
        self.board.reply(slots={slot: str(getattr(macros, slot)(self, **values)) for slot in slots})

    def play(self, samples: np.ndarray, rate: float, speed: float | None = None) -> None:
        """Play a stretch of a recording. Without a `speed`, ultrasound is slowed."""
        speed = speed or audible_speed(samples, rate)
        self.board.reply(wav_bytes(samples, rate, speed), sound=f"{1 / speed:g}× slower" if speed < 1 else "")
