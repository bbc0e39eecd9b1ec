"""The commands that add results to a saved study, or take them elsewhere."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from callmap import files
from callmap.presentation.commands import Changes, StudyFolder, open_study, parse_changes
from callmap.text import counted
from helpers.errors import CallmapError
from helpers.log import log


def compare(
    study: StudyFolder,
    by: Annotated[str, Option(metavar="COLUMN", help="groups, a measurement or dates: sex, mass, individual...")],
    control: Annotated[str | None, Option(metavar="COLUMN", help="the independent units; callers by default")] = None,
    call_type: Annotated[str | None, Option("--type", metavar="TYPE", help="compare only calls of this type")] = None,
    within_types: Annotated[bool, Option("--within-types", help="compare like with like")] = False,
    read_as: Annotated[
        Literal["groups", "measurement"] | None, Option("--as", help="what numbers or dates are")
    ] = None,
    bins: Annotated[int | None, Option(metavar="N", help="cut a measurement into N ranges")] = None,
    permutations: Annotated[int, Option(metavar="N")] = 999,
) -> None:
    """Test whether calls differ, and in which traits, allowing for who called."""
    from callmap.presentation.comparison import comparison_files
    from callmap.study import comparison

    opened = open_study(study)
    found = comparison.compare(
        opened,
        by,
        control=control,
        call_type=call_type,
        within_types=within_types,
        read_as=read_as,
        bins=bins,
        permutations=permutations,
    )
    log.info("%s", found)
    contents = comparison_files(opened, found)
    files.write_all_ours({opened.folder / name: content for name, content in contents.items()})
    log.info("Wrote to %s: %s.", opened.folder, ", ".join(contents))


def sequences(
    study: StudyFolder,
    types: Annotated[bool, Option("--types", help="use the found groups, even if there are labels")] = False,
    changes: Changes = None,
) -> None:
    """Find bouts, and what follows what in them."""
    from callmap.presentation.sequences import sequence_files
    from callmap.settings import check_names
    from callmap.study import sequences as analysis

    given = parse_changes(changes)
    check_names(given)
    opened = open_study(study, **given)
    result = analysis.sequences(opened, found_types=types or None)
    log.info("%s", result)
    contents = sequence_files(opened, result)
    files.write_all_ours({opened.folder / name: content for name, content in contents.items()})
    log.info("Wrote %s. Open %s", ", ".join(contents), opened.folder / "sequences.html")
    if given:
        log.info("To keep a setting, and to use it in the report, give it to callmap run.")


def shapes(study: StudyFolder) -> None:
    """Fit each call type's latent shape, and measure their distances."""
    from callmap.presentation.shapes import write_shapes

    write_shapes(open_study(study))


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

    looks = parse_changes(changes)
    for name in looks.keys() - FigureSettings.model_fields.keys():
        raise CallmapError(f"Only colours and display_names can be set here, not {name!r}. Use callmap run for others.")
    opened = open_study(study, **looks)
    written = write_figures(opened, out, format=format, width_mm=width_mm)
    names = ", ".join(path.name for path in written if path.suffix != ".txt")
    log.info("Wrote to %s, %g mm wide, each with its caption in a .txt file: %s", out, width_mm, names)
    if looks:
        try:
            write_results(opened)
        except (CallmapError, OSError) as error:
            log.warning("The study could not keep the setting, so give it again next time. %s", error)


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
    from callmap.study.statistics_tables import write_tables

    opened = open_study(study)
    if to == "tables":
        written = write_tables(opened, out, column=column)
    else:
        written = export_annotations(opened.table(), out, kind=to, column=column)
    log.info("Wrote %s to %s", counted(len(written), "file"), out)
