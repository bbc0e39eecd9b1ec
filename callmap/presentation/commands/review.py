"""`callmap review`."""

from callmap.presentation.commands import Browser, OptionalStudy, Port


def review(study: OptionalStudy = None, port: Port = None, browser: Browser = True) -> None:
    """Go through the suspect labels."""
    from callmap.presentation import servers

    servers.serve("review", study, port=port, browser=browser)
