"""A whole run, as the command and the pages make it: every result file with the report, and what to say about them."""

import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from callmap.study.backgrounds import background_score, background_warning
from callmap.study.calls import count_reasons
from callmap.study.folder import REVIEWS
from callmap.study.results import if_defined, only_renamed
from callmap.study.study import Study
from callmap.text import counted
from helpers.log import log

REPORT = "report.html"


def _report(study: Study) -> dict[str, Callable[[], bytes]]:
    def render() -> bytes:
        from callmap.presentation.report import render_report

        log.info("Writing the report.")
        return render_report(study).encode()

    return {REPORT: render}


def write_results(study: Study) -> Path:
    """Bring the study's folder up to date, report included, with the labels as they are now.

    Parameters
    ----------
    study : Study

    Returns
    -------
    Path
        Of the report.
    """
    study.save(also=_report(study))
    return study.folder / REPORT


def result_files(study: Study) -> dict[str, bytes]:
    """Give the result files, with the labels as they are now, and the decisions, by name. Nothing is written."""
    study.reviews.refresh()
    contents = {name: make() for name, make in {**study.results(), **_report(study)}.items()}
    if (study.folder / REVIEWS).is_file():
        contents[REVIEWS] = (study.folder / REVIEWS).read_bytes()
    return contents


def log_skipped(skipped: pd.DataFrame, where: Path) -> None:
    """Say how many rows were skipped, and why."""
    if len(skipped):
        log.info("Skipped %s (%s). See %s", f"{len(skipped):,}", count_reasons(skipped), where)


def log_calls(study: Study) -> None:
    """Say what was read, with which settings, and what became of the decisions."""
    labels, callers = (len(set(values) - {""}) for values in (study.labels, study.callers))
    counts = counted(len(study.calls), "call"), counted(labels, "label"), counted(callers, "caller")
    log.info("%s, %s, %s. %s", *counts, study.credit)
    for note in study.notes:
        log.info("%s", note)
    for word, values in (("label", study.labels[~study.reviews.not_a_call]), ("caller", study.callers)):
        if (values == "").any():
            log.info("No %s for %s of %s.", word, f"{(values == '').sum():,}", counted(len(values), "call"))
    log_skipped(study.skipped, study.folder / "skipped.csv")

    names = ("window_s", "hop_s", "fmin_hz", "fmax_hz", "n_bands")
    chosen = ", ".join(f"{name}={getattr(study.settings, name):g}" for name in names)
    origin = f" (chosen from the audio: {', '.join(study.derived)})" if study.derived else ""
    log.info("Settings: %s, distance=%s%s", chosen, study.settings.distance, origin)

    changed = (study.labels != study.source_labels)[~study.by_model & ~study.reviews.not_a_call].sum()
    if changed and not only_renamed(study.human_labels, study.source_labels):
        log.info("People gave or changed %s. Scores on those are not independent.", counted(changed, "label"))
    if study.by_model.any():
        log.info("A model gave %s, and no headline score uses them.", counted(study.by_model.sum(), "label"))
    for reason, count in study.reviews.unapplied["reason"].value_counts().items():
        log.info("%d decisions in reviews.csv are kept but not applied: %s.", count, reason)
    if len(study.reviews.unapplied):
        log.info('To see them, and to attach or drop them: callmap decisions "%s"', study.folder)


def log_scores(study: Study) -> None:
    """Give the headlines of a saved study's scores.json."""
    scores = json.loads((study.folder / "scores.json").read_bytes())
    for part in filter(None, (scores["types"], scores["headline"], scores["classifier"])):
        log.info("%s", part["sentence"])
    if warning := background_warning(if_defined(lambda: background_score(study))):
        log.info("%s", warning)
