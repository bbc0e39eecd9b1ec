"""The errors that users are meant to see. An error says what is wrong; each front end words its own cure."""

from collections.abc import Mapping
from typing import Any


class CallmapError(ValueError):
    """Bad input. Its message names the bad value, and is shown without a traceback.

    A cure that is the same everywhere belongs in the `problem`. One that depends on where the user is, in Python, in a
    terminal or on a page, has a subclass: `cure` words it for Python, and other front ends pass theirs to `worded`.
    """

    cure = ""

    def __init__(self, problem: str, **facts: Any) -> None:
        super().__init__(problem)
        self.problem, self.facts = problem, facts

    def worded(self, cures: Mapping[type, str]) -> str:
        """Give the problem, then the cure for this type of error. A cure may name `facts`, as in `{folder}`."""
        cure = cures.get(type(self), self.cure)
        return f"{self.problem} {cure.format(**self.facts)}".strip()

    def __str__(self) -> str:
        return self.worded({})

    def _render_traceback_(self) -> list[str]:
        # IPython's hook: in a notebook the message would otherwise sit below a page of frames.
        return [f"{type(self).__name__}: {self}"]


class NotDefinedError(CallmapError):
    """Nothing is wrong, but these data do not allow this result: a score without labels, for instance."""
