"""Drawing in a study's colours and display names."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from callmap.presentation.palette import study_colours
from callmap.study.study import Study
from helpers.plots import layout, palette


def _looks(study: Any) -> dict[str, Any]:
    chosen = study_colours(study) if isinstance(study, Study) else palette.colours(study.calls["label"])
    return {"colours": chosen, "names": study.settings.display_names}


def use(study: Study) -> None:
    """Use a study's colours and `display_names` from now on, in the plots that are given no study too.

    Parameters
    ----------
    study : Study
    """
    palette.use_labels(**_looks(study))


@contextmanager
def drawing(study: Any = None, *, width_mm: float | None = None) -> Iterator[None]:
    """Within this block, draw in the shared style. The user's rcParams are restored afterwards.

    Parameters
    ----------
    study : Study, optional
        Whose colours and display names to use, in the plots that are given no study too.
    width_mm : float, optional
        Lay figures out for print at this width.

    Returns
    -------
    context manager
    """
    with layout.drawing(width_mm=width_mm), nullcontext() if study is None else palette.using(**_looks(study)):
        yield


def styled(draw: Callable[layout.Arguments, layout.Result]) -> Callable[layout.Arguments, layout.Result]:
    """Decorate a plot with this, so that it runs within `drawing`, for its study if it takes one first."""

    @functools.wraps(draw)
    def in_style(*args: layout.Arguments.args, **options: layout.Arguments.kwargs) -> layout.Result:
        first = args[0] if args else options.get("study")
        with drawing(first if hasattr(type(first), "audio") else None):
            return draw(*args, **options)

    return in_style
