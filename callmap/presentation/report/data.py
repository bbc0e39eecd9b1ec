"""What in the data could mislead."""

from functools import partial
from typing import Any

from callmap.presentation import palette, plots
from callmap.presentation.report.parts import Section, labelling
from callmap.study.check import check
from callmap.study.study import Study

TITLE = "Data check"
LINK = "Data check"


def build(study: Study) -> Section:
    """Check the calls under their current labels."""
    found, given = check(study), labelling(study)
    facts: dict[str, Any] = {"findings": found.findings, "warnings": found.warnings, "notes": study.notes}
    facts["unused"] = [*palette.unused_settings(study), *study.settings.without_effect()]
    facts["has_figure"] = max(found.by_caller.size, found.by_rate.size) > 1
    note = f"A model gave {given.by_model:,} of these labels." if given.by_model else ""
    draw = partial(plots.data_check, found, colours=palette.study_colours(study), note=note)
    return Section(facts, {"data-check": draw} if facts["has_figure"] else {})
