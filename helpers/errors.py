"""The one error that users are meant to see."""


class CallmapError(ValueError):
    """An expected failure. Its message names the bad value and the fix, and is shown without a traceback."""

    def _render_traceback_(self) -> list[str]:
        # IPython's hook: in a notebook the message would otherwise sit below a page of frames.
        return [f"CallmapError: {self}"]
