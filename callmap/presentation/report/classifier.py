"""How well new calls would be labelled."""

from callmap.analysis.classifier import JUNK
from callmap.presentation.report.parts import Section, attempt
from callmap.study.study import Study

TITLE = "How well would new calls be labelled?"
LINK = "New calls"
STRICT = 0.9  # the confidence at which each label's figures are shown again


def build(study: Study) -> Section | None:
    """Give each label's precision and recall, and their trade against confidence."""
    if not any(study.human_labels):
        return None
    score = attempt(lambda: study.classifier_score)
    table = score and score.labels().join(score.labels(STRICT).add_suffix("_strict"))
    return Section({"score": score, "table": table, "strict": STRICT, "junk": JUNK})
