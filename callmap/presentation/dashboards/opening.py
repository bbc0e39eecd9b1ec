"""Opening the study that a page is about, and what to do when it cannot be opened."""

import os

from callmap import errors
from callmap.presentation.dashboards.page import Page
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.presentation.dashboards.wording import worded
from callmap.presentation.results import write_results
from callmap.study.study import Study
from helpers.errors import CallmapError

LOST_SOURCE = (errors.SourceGoneError, errors.SeveralTablesError)
LOST_AUDIO = (errors.AudioNotFoundError, errors.AudioOptionError)


def typed_path(text: str) -> str:
    """Tidy a path from a box. Copy as path, in Windows, adds quotation marks."""
    return text.strip().strip('"')


class OpeningPage(Page):
    """Leads to the explorer or the review of the study in `folder`, and is seen only if that cannot be opened.

    Without a folder it goes back to where the tab was before a reload, or else to the dashboard's first page.
    """

    name = "opening"

    def __init__(self, board: Dashboard, folder: str | None = None) -> None:
        super().__init__(board)
        self.folder = folder or board.memory.get("folder") or os.environ.get("CALLMAP_STUDY")
        self.target = "explorer" if folder else board.memory.get("page", board.first)

    def show(self) -> None:
        """Go on to the page that was asked for."""
        if self.target == "new_species":
            self.board.go(self.board.make(self.target))
            return
        options = self.board.options if self.target == self.board.first else {}
        try:
            with self.board.progress("Opening the study…"):
                study = Study.open(self.folder) if self.folder else Study.for_course()
                page = self.board.make(self.target, study, **options)
        except (CallmapError, OSError) as error:
            self._explain(error)
        else:
            self.board.go(page)

    def _explain(self, error: Exception) -> None:
        lost = "source" if isinstance(error, LOST_SOURCE) else "audio" if isinstance(error, LOST_AUDIO) else ""
        stale, typed = isinstance(error, errors.StaleStudyError), self.board.request.get(lost, "")
        self.fill("page", problem=worded(error), lost=lost, stale=stale, typed=typed)

    def on_update(self, request: Request) -> None:
        """Bring the study up to date, from the `source` or `audio` that was typed if its data have moved."""
        source, audio = (typed_path(request.get(name, "")) for name in ("source", "audio"))
        try:
            with self.board.progress("Bringing the study up to date…"):
                write_results(Study(source or str(self.folder), audio=audio or None, out=self.folder))
        except (CallmapError, OSError) as error:
            self._explain(error)
        else:
            self.show()
