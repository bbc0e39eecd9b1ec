"""A warning, at the top of the page, about labels and found types that follow the recording."""

from callmap.analysis.confounds import following_recordings
from callmap.presentation.report.parts import Section
from callmap.study.study import Study

ORDER = 45
TITLE = ""
LINK = ""


def build(study: Study) -> Section:
    """Look at the recordings or, if the calls are clips, at the days that they were cut from."""
    noun = "recording" if "recordings" in study.units else "day"
    recordings = study.units.get(f"{noun}s", study.calls["filename"])
    labels, types = (following_recordings(names, recordings) for names in (study.labels, study.types.labels))
    return Section({"noun": noun, "labels": labels, "types": types})
