"""The one widget behind every dashboard.

In the browser, web/widget.js sends a request such as `{"do": "play", "call": "7", ...the page's fields}`. The page's
method `on_play` answers it, mostly by filling slots with the macros of its Jinja template, which escape all text.
"""

import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.resources import files
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import HTML, display

from callmap.presentation.dashboards.wording import worded
from helpers.errors import CallmapError
from helpers.log import log

Request = dict[str, Any]

WEB = Path(__file__).parent / "web"
SCRIPTS = ("map", "slots", "connection", "widget")
# The style sheet hides this while the dashboard beside it is alive.
RERUN = '<p class="callmap-rerun">If no dashboard appears here, as after reopening a notebook, run its cells again.</p>'


class Dashboard(anywidget.AnyWidget):
    """Shows one of its `pages` at a time, starting with the one called `first`, given the `study` and `options`."""

    _esm = "\n".join((WEB / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS)
    _css = (WEB / "widget.css").read_text(encoding="utf-8")
    first = traitlets.Unicode().tag(sync=True)

    def __init__(self, pages: dict[str, Any], first: str, study: Any = None, **options: Any) -> None:
        super().__init__(first=first)
        self.pages, self.options, self.request = pages, options, Request()
        self.memory: Request = {}  # what the browser's tab keeps through a reload
        self.home: Any = None  # the page for choosing data, if the user came from there
        self.page: Any = None if study is None else self.make(first, study, **options)
        self.on_msg(lambda _, request, buffers: self.answer(request | {"buffers": buffers}))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: run this cell in JupyterLab to see the dashboard>"

    def _ipython_display_(self) -> None:
        bundle, metadata = self._repr_mimebundle_()  # type: ignore[misc]
        display(bundle, metadata=metadata, raw=True)
        if "VOILA_KERNEL_ID" not in os.environ:
            display(HTML(RERUN))

    def make(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Make one of the `pages`."""
        return self.pages[name](self, *arguments, **options)

    def go(self, page: Any) -> None:
        """Change to another page."""
        self.page = page
        self.say("")
        page.show()

    def reply(self, content: bytes | None = None, **message: Any) -> None:
        """Send a message, with a file if it needs one, to the view that asked."""
        asked = {name: self.request.get(name) for name in ("view", "serial")}
        self.send(message | asked, None if content is None else [content])

    def say(self, text: str, *, problem: bool = False) -> None:
        """Put a sentence at the foot of the page."""
        self.reply(status=text, problem=problem)

    def remember(self, **values: Any) -> None:
        """Have the browser's tab keep some values, which come back in `memory`."""
        self.memory |= values
        self.reply(remember=values)

    def answer(self, request: Request) -> None:
        """Carry out one request from the browser. What goes wrong is shown on the page."""
        self.memory |= request.pop("memory", {})
        self.request = request
        try:
            self._carry_out(request["do"], request)
        except (CallmapError, OSError) as error:
            self.say(worded(error), problem=True)
        except Exception as error:
            self.say(f"Something unexpected went wrong: {error!r}", problem=True)
            raise
        finally:
            self.reply(done=True)

    def _carry_out(self, action: str, request: Request) -> None:
        if action == "plotly":
            # Sent on demand, so that saved notebooks do not each hold 5 MB of script.
            self.reply(files("plotly").joinpath("package_data/plotly.min.js").read_bytes(), plotly=True)
        elif action == "start":
            self.say("Opening…")
            self.go(self.page or self.make("opening"))
        elif action == "home":
            self.go(self.home or self.make("new_species"))
        elif action != "ping":
            getattr(self.page, f"on_{action}")(request)

    @contextmanager
    def progress(self, text: str) -> Iterator[None]:
        """Show `text`, and then the block's log messages and progress bars, at the foot of the page."""
        self.say(text)
        stream = _Status(self)
        handlers, log.handlers = log.handlers, [logging.StreamHandler(stream)]
        try:
            with redirect_stdout(stream):
                yield
        finally:
            log.handlers = handlers
            self.say("")


class _Status(io.StringIO):
    def __init__(self, board: Dashboard) -> None:
        super().__init__()
        self.board = board

    def write(self, text: str) -> int:
        if text.strip():
            self.board.say(re.sub(r"%\|.*", "%", text.strip()))  # a bar is drawn for terminals
        return len(text)
