"""`callmap figures`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from callmap.presentation.commands import StudyFolder, parse_changes
from helpers.errors import CallmapError
from helpers.log import log


def figures(
    study: StudyFolder,
    out: Annotated[Path, Option(metavar="DIR", help="the folder for the files")],
    format: Annotated[Literal["pdf", "svg", "png"], Option(case_sensitive=False)] = "pdf",
    width_mm: Annotated[float, Option(metavar="N", help="about 85 for a journal's column, 180 for its page")] = 180,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="colours or display_names; the study keeps them")
    ] = None,
) -> None:
    """Write the study's figures and their captions as files, for a journal."""
    from callmap.presentation.journal import write_figures
    from callmap.presentation.results import write_results
    from callmap.settings import FigureSettings
    from callmap.study.study import Study

    looks = parse_changes(changes)
    for name in looks.keys() - FigureSettings.model_fields.keys():
        raise CallmapError(f"Only colours and display_names can be set here, not {name!r}. Use callmap run for others.")
    opened = Study.open(study).vary(**looks) if looks else Study.open(study)
    written = write_figures(opened, out, format=format, width_mm=width_mm)
    names = ", ".join(path.name for path in written if path.suffix != ".txt")
    log.info("Wrote to %s, %g mm wide, each with its caption in a .txt file: %s", out, width_mm, names)
    if looks:
        try:
            write_results(opened)
        except (CallmapError, OSError) as error:
            log.warning("The study could not keep the setting, so give it again next time. %s", error)
