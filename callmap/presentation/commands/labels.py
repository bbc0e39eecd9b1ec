"""The commands that change a study's labels: `label`, `relabel` and `decisions`."""

from typing import Annotated

from typer import Argument, Option

from callmap.presentation.commands import StudyFolder, open_study
from callmap.text import counted
from helpers.errors import CallmapError
from helpers.log import log

SHOWN = 20  # decisions, for each reason


def label(
    study: StudyFolder,
    min_confidence: Annotated[float, Option(metavar="X", help="leave less certain calls unlabelled; 0 to 1")] = 0.9,
) -> None:
    """Give the unlabelled calls their predicted labels, marked as a model's, in one action that can be undone."""
    import numpy as np

    from callmap.analysis.classifier import MOST_LABELS
    from callmap.presentation.results import REPORT, write_results

    if not 0 <= min_confidence <= 1:
        raise CallmapError(f"--min-confidence {min_confidence:g} is not between 0 and 1. For 90%, give 0.9.")
    opened = open_study(study)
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


def relabel(
    study: StudyFolder,
    old: Annotated[str, Argument(help="a label")],
    new: Annotated[str, Argument(help="its new name; a label that is in use merges the two")],
) -> None:
    """Rename or merge a label, in one action that can be undone."""
    from callmap.presentation.results import write_results

    opened = open_study(study)
    action = opened.relabel(old, new)
    changed = opened.reviews.applied.query("action == @action")["call"]
    marked = f" Of those, {count:,} are still marked as a model's." if (count := opened.by_model[changed].sum()) else ""
    log.info("Relabelled %s from %r to %r.%s", counted(len(changed), "call"), old, new, marked)
    log.info('To take that back: callmap decisions "%s" --undo %s', study, action)
    log.info("Updated calls.csv and %s.", write_results(opened))


def decisions(
    study: StudyFolder,
    attach: Annotated[bool, Option("--attach", help="apply each to the call now in its place")] = False,
    drop: Annotated[bool, Option("--drop", help="stop listing them; with --attach, those that are left")] = False,
    undo: Annotated[str | None, Option(metavar="ACTION", help="take back an action, by its id")] = None,
) -> None:
    """List the review decisions that are not applied, with the reasons, and attach or drop them."""
    from callmap.study.folder import record_of
    from callmap.study.study import Study

    if undo and (attach or drop):
        raise CallmapError("Give --undo on its own.")
    # Decisions come loose when the source changes, which is just when `open` refuses the saved results.
    opened = Study(study) if record_of(study) else open_study(study)
    reviews, command = opened.reviews, f'callmap decisions "{study}"'
    if undo:
        reviews.undo(undo)
        log.info('Took back %s. To bring the files and the report up to date: callmap run "%s"', undo, study)
    for wanted, step, done in ((attach, reviews.attach, "Attached"), (drop, reviews.drop, "Dropped")):
        before = len(reviews.unapplied)
        if wanted and (action := step()):
            count = counted(before - len(reviews.unapplied), "decision")
            log.info("%s %s. To take that back: %s --undo %s", done, count, command, action)

    waiting = reviews.unapplied
    log.info("%s in force, %s not applied.", counted(len(reviews.applied), "decision"), f"{len(waiting):,}")
    for reason, rows in waiting.groupby("reason"):
        log.info("\n%s, because %s:", counted(len(rows), "decision"), reason)
        for row in rows[:SHOWN].to_dict("records"):
            log.info("  %(filename)s, %(onset_s).8s-%(offset_s).8s s: %(decision)s %(label)r", row)
        if len(rows) > SHOWN:
            log.info("  and %s more; `study.reviews.unapplied` has them all", f"{len(rows) - SHOWN:,}")
    if likely := int((waiting["call"] >= 0).sum()):
        log.info("\nIf these are still the same calls, this applies %s of them: %s --attach", f"{likely:,}", command)
    if len(waiting):
        log.info("This stops listing them, and leaves them in reviews.csv: %s --drop", command)
