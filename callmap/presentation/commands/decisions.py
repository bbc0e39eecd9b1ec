"""`callmap relabel` and `callmap decisions`."""

from typing import Annotated

from typer import Argument, Option

from callmap.presentation.commands import StudyFolder
from callmap.text import counted
from helpers.errors import CallmapError
from helpers.log import log

SHOWN = 20  # for each reason


def relabel(
    study: StudyFolder,
    old: Annotated[str, Argument(help="a label")],
    new: Annotated[str, Argument(help="its new name; a label that is in use merges the two")],
) -> None:
    """Rename or merge a label, in one action that can be undone."""
    from callmap.presentation.results import write_results
    from callmap.study.study import Study

    opened = Study.open(study)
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
    opened = Study(study) if record_of(study) else Study.open(study)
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
