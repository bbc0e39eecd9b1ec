"""The dashboards. Each shows as a cell's last line in JupyterLab, and as a whole page under Voila."""

from helpers.presentation.dashboards.explorer import ExplorerPage
from helpers.presentation.dashboards.new_species import NewSpeciesPage
from helpers.presentation.dashboards.review import ReviewPage
from helpers.presentation.dashboards.widget import Dashboard, default_study
from helpers.study.study import Study

__all__ = ["Explorer", "NewSpecies", "Review"]


class Explorer(Dashboard):
    """See, hear, select and label the calls on a study's map. Without a `study`, see `default_study`."""

    def __init__(self, study: Study | None = None) -> None:
        super().__init__(lambda: ExplorerPage(self, study or default_study()), now=study is not None)


class Review(Dashboard):
    """Decide on the labels that the spotter disputes. With `blind`, it starts with the old labels hidden."""

    def __init__(self, study: Study | None = None, *, blind: bool = False) -> None:
        super().__init__(lambda: ReviewPage(self, study or default_study(), blind=blind), now=study is not None)


class NewSpecies(Dashboard):
    """Go from a folder or a zip of recordings to a map, a report and the explorer."""

    def __init__(self) -> None:
        super().__init__(lambda: NewSpeciesPage(self), now=True)
