"""`callmap project`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from callmap.presentation.commands import SOURCES, AudioFolder, Changes, StudyFolder, parse_changes
from helpers.log import log


def project(
    study: StudyFolder,
    source: Annotated[str, Argument(help=SOURCES)],
    out: Annotated[Path, Option(metavar="FILE.csv")],
    audio: AudioFolder = None,
    changes: Changes = None,
) -> None:
    """Place and classify new calls."""
    from callmap import files
    from callmap.presentation.results import log_skipped
    from callmap.study.study import Study

    files.check_replaceable(out, writer="project")
    beside = out.with_name(f"{out.stem}.skipped.csv")
    files.check_replaceable(beside, writer="project")
    result = Study.open(study).project(source, audio=audio, **parse_changes(changes))
    files.write_ours(out, files.csv_bytes(result.calls), writer="project")
    if len(result.skipped):
        files.write_ours(beside, files.csv_bytes(result.skipped), writer="project")
    else:
        beside.unlink(missing_ok=True)
    for note in result.notes:
        log.info("%s", note)
    log_skipped(result.skipped, beside)
    calls = result.calls
    counts = (len(calls), (calls["predicted_label"] != "").sum(), calls["tie"].sum(), calls["unfamiliar"].sum())
    log.info("Placed %d calls: %d classified, %d tied, %d unlike anything in the study. See %s", *counts, out)
