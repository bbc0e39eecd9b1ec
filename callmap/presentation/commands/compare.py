"""`callmap compare`."""

from typing import Annotated, Literal

from typer import Option

from callmap.presentation.commands import StudyFolder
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
    from callmap import files
    from callmap.presentation.comparison import comparison_files
    from callmap.study import comparison
    from callmap.study.study import Study

    opened = Study.open(study)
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
