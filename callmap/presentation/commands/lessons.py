"""`callmap lessons`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from callmap.presentation.commands import Browser, Port


def lessons(
    directory: Annotated[Path | None, Argument(metavar="[DIR]", help="copy the course here first")] = None,
    port: Port = None,
    browser: Browser = True,
) -> None:
    """Open the course in JupyterLab."""
    from callmap.presentation import servers

    servers.open_lessons(directory, port=port, browser=browser)
