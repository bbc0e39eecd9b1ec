"""`callmap label`."""

from typing import Annotated

from typer import Option

from callmap.presentation.commands import StudyFolder
from callmap.text import counted
from helpers.errors import CallmapError
from helpers.log import log


def label(
    study: StudyFolder,
    min_confidence: Annotated[float, Option(metavar="X", help="leave less certain calls unlabelled; 0 to 1")] = 0.9,
) -> None:
    """Give the unlabelled calls their predicted labels, marked as a model's, in one action that can be undone."""
    import numpy as np

    from callmap.analysis.classifier import MOST_LABELS
    from callmap.presentation.results import REPORT, write_results
    from callmap.study.study import Study

    if not 0 <= min_confidence <= 1:
        raise CallmapError(f"--min-confidence {min_confidence:g} is not between 0 and 1. For 90%, give 0.9.")
    opened = Study.open(study)
    reviews = opened.reviews
    taught = set(opened.human_labels) - {""}
    if not 2 <= len(taught) <= MOST_LABELS:
        raise CallmapError(
            f"Predicting needs examples of 2 to {MOST_LABELS} labels, and this study has {len(taught):,}. "
            f'Label about five calls of each type: callmap review "{study}"'
        )

    predictions = opened.predictions
    sure, before = predictions.above(min_confidence), opened.labels
    labels = np.full(len(before), "", dtype=object)
    labels[sure] = predictions.labels[sure]
    action = reviews.accept(range(len(labels)), labels)
    changed = reviews.labels[reviews.labels != before]
    given = changed[changed != ""]
    if len(given):
        log.info("A model labelled %s, with %s.", counted(len(given), "call"), counted(len(set(given)), "label"))
    else:
        log.info("No call was given a new label.")
    if withdrawn := len(changed) - len(given):
        log.info("The model is no longer that sure of %s, so its earlier label is gone.", counted(withdrawn, "call"))
    if action:
        log.info('To take that back: callmap decisions "%s" --undo %s', study, action)

    left = (reviews.labels == "") & ~reviews.not_a_call
    unlike = left & (predictions.labels == "")
    doubtful = left & (predictions.confidence < min_confidence)
    for calls, words in (
        (doubtful, f"Left unlabelled, with a confidence under {min_confidence:g}"),
        (unlike, "Left unlabelled, being unlike anything labelled"),
        (left & ~unlike & ~doubtful, "Left unlabelled, because a person has decided so"),
    ):
        if calls.any():
            log.info("%s: %s.", words, counted(int(calls.sum()), "call"))
    if action:
        write_results(opened)
        log.info("Updated calls.csv and %s.", study / REPORT)
        log.info('For an accuracy that you can quote, do the blind check in: callmap review "%s"', study)
