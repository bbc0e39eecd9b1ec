"""The dashboards. Each shows as a cell's last line in JupyterLab, and as a whole page under Voila."""

from callmap.presentation.dashboards.explorer import ExplorerPage
from callmap.presentation.dashboards.new_species import NewSpeciesPage
from callmap.presentation.dashboards.opening import OpeningPage
from callmap.presentation.dashboards.review import ReviewPage
from callmap.presentation.dashboards.widget import Dashboard
from callmap.study.study import Study

__all__ = ["Explorer", "NewSpecies", "Review"]

PAGES = {page.name: page for page in (OpeningPage, ExplorerPage, ReviewPage, NewSpeciesPage)}


class Explorer(Dashboard):
    """See, hear, select and label the calls on a study's map.

    Parameters
    ----------
    study : Study, optional
        By default, the one that `callmap explore` was given, or else the one in the course's study.toml.
    """

    def __init__(self, study: Study | None = None) -> None:
        super().__init__(PAGES, "explorer", study)


class Review(Dashboard):
    """Decide on disputed labels, label the calls that teach most, and accept and check predictions.

    Parameters
    ----------
    study : Study, optional
        By default, the one that `callmap review` was given, or else the one in the course's study.toml.
    blind : bool
        Start with the old labels hidden.
    """

    def __init__(self, study: Study | None = None, *, blind: bool = False) -> None:
        super().__init__(PAGES, "review", study, blind=blind)


class NewSpecies(Dashboard):
    """Go from a folder or a zip of recordings to a map, a report and the explorer."""

    def __init__(self) -> None:
        super().__init__(PAGES, "new_species")
