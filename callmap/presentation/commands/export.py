"""`callmap export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from callmap.presentation.commands import StudyFolder
from helpers.log import log


def export(
    study: StudyFolder,
    out: Annotated[Path, Option(metavar="DIR")],
    to: Annotated[
        Literal["raven", "audacity", "tables"],
        Option(help="tables: CSV files of features, types and distances (among up to 2,000 calls)"),
    ] = "raven",
    column: Annotated[str, Option(help="a column of calls.csv, such as found_type")] = "label",
) -> None:
    """Write labels or types as Raven or Audacity annotations, or tables for R."""
    from callmap.input.export import export_annotations
    from callmap.study.study import Study

    opened = Study.open(study)
    if to == "tables":
        from callmap.study.statistics_tables import write_tables

        written = write_tables(opened, out, column=column)
    else:
        written = export_annotations(opened.table(), out, kind=to, column=column)
    log.info("Wrote %d files to %s", len(written), out)
