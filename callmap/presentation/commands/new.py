"""`callmap new`."""

from callmap.presentation.commands import Browser, Port


def new(port: Port = None, browser: Browser = True) -> None:
    """Go from your own files to a map, in the browser."""
    from callmap.presentation import servers

    servers.serve("new_species", None, port=port, browser=browser)
