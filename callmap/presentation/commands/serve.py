"""The commands that open something in the browser."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from callmap.presentation import servers
from callmap.presentation.commands import Browser, OptionalStudy, Port


def lessons(
    directory: Annotated[Path | None, Argument(metavar="[DIR]", help="copy the course here first")] = None,
    port: Port = None,
    browser: Browser = True,
) -> None:
    """Open the course in JupyterLab."""
    servers.open_lessons(directory, port=port, browser=browser)


def new(port: Port = None, browser: Browser = True) -> None:
    """Go from your own files to a map, in the browser."""
    servers.serve("new_species", None, port=port, browser=browser)


def explore(study: OptionalStudy = None, port: Port = None, browser: Browser = True) -> None:
    """See, hear and label the map."""
    servers.serve("explorer", study, port=port, browser=browser)


def review(study: OptionalStudy = None, port: Port = None, browser: Browser = True) -> None:
    """Go through the suspect labels."""
    servers.serve("review", study, port=port, browser=browser)
