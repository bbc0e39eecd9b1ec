"""`callmap project`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from callmap.presentation.commands import SOURCES, AudioFolder, Changes, StudyFolder, parse_changes
from callmap.text import counted
from helpers.log import log


def project(
    study: StudyFolder,
    source: Annotated[str, Argument(help=f"long recordings, or {SOURCES}")],
    out: Annotated[Path, Option(metavar="FILE.csv")],
    to: Annotated[Literal["raven", "audacity"] | None, Option(help="also write annotations, beside FILE.csv")] = None,
    audio: AudioFolder = None,
    changes: Changes = None,
) -> None:
    """Classify new calls, or find them in long recordings first."""
    from callmap import files
    from callmap.input.skipped import skipped_path
    from callmap.presentation.results import log_skipped
    from callmap.study.study import Study

    for path in (out, skipped_path(out)):
        files.check_replaceable(path, writer="project")
    result = Study.open(study).project(source, audio=audio, **parse_changes(changes))
    for note in result.notes:
        log.info("%s", note)
    if annotations := result.save(out, to=to):
        log.info("Wrote %s in %s", counted(len(annotations), "annotation file"), out.parent.resolve())
    log_skipped(result.skipped, skipped_path(out))
    calls = result.calls
    counts = (calls["predicted_label"] != "").sum(), calls["not_a_call"].sum(), calls["confidence"].isna().sum()
    log.info("Placed %d sounds: %d labelled, %d junk, %d unlike any label's calls. See %s", len(calls), *counts, out)
