"""The rows of the source that were not analysed."""

from callmap.presentation.report.parts import Section
from callmap.study.study import Study

TITLE = "What was skipped"
LINK = "Skipped"


def build(study: Study) -> Section:
    """Leave it to the template, which lists `study.skipped`."""
    return Section()
