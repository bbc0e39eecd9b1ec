"""A warning, at the top of the page, about labels and found types that follow the recording."""

from callmap.analysis.confounds import following_recordings
from callmap.presentation.report.parts import Section
from callmap.study import grouping
from callmap.study.study import Study

ORDER = 45
TITLE = ""
LINK = ""


def build(study: Study) -> Section:
    """Look at the recordings or, if the calls are clips, at the days that they were cut from."""
    noun, recordings = "recording", study.calls["filename"].to_numpy()
    day = grouping.day_column(study)
    if day and grouping.are_clips(recordings):
        noun, recordings = "day", grouping.text_of(study, day)
    labels, types = (following_recordings(names, recordings) for names in (study.labels, study.types.labels))
    return Section({"noun": noun, "labels": labels, "types": types})
