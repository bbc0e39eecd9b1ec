"""`callmap explore`."""

from callmap.presentation.commands import Browser, OptionalStudy, Port


def explore(study: OptionalStudy = None, port: Port = None, browser: Browser = True) -> None:
    """See, hear and label the map."""
    from callmap.presentation import servers

    servers.serve("explorer", study, port=port, browser=browser)
