"""The decisions that are kept but not applied, with the reasons."""

from callmap.presentation.report.parts import Section
from callmap.study.study import Study

TITLE = "Decisions kept but not applied"
LINK = "Decisions"


def build(study: Study) -> Section | None:
    """List the decisions that are not in force, if there are any."""
    unapplied = study.reviews.unapplied
    if unapplied.empty:
        return None
    return Section({"unapplied": unapplied, "reasons": unapplied["reason"].value_counts()})
