"""A methods paragraph to adapt for a paper. It comes last, so that it can gather every section's sentences."""

from callmap.input.segmentation import describe_finding
from callmap.presentation.report.parts import Section
from callmap.representation import distances
from callmap.study.study import Study
from helpers import embedding

TITLE = "Methods"
LINK = "Methods"


def build(study: Study) -> Section:
    """Describe the steps from the audio to the map."""
    return Section(
        {
            "finding": describe_finding(study.calls),
            "distance": distances.describe(study.settings),
            "layout": embedding.LAYOUT,
            "start": embedding.describe_start(len(study.calls)),
            "expansions": sorted(set(study.clips.expansions.tolist())),
        }
    )
