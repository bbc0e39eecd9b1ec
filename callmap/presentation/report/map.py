"""The map, coloured by the current labels."""

from functools import partial

from callmap.presentation import plots
from callmap.presentation.report.parts import Section
from callmap.study.study import Study

TITLE = "The map"
LINK = "Map"


def build(study: Study) -> Section:
    """Colour the map by label or, where there is none, by found type."""
    colour_by = "label" if (study.labels != "").any() else "found_type"
    return Section(figures={"map": partial(plots.call_map, study, colour_by)})
