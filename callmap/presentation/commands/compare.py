"""`callmap compare`."""

from typing import Annotated

from typer import Option

from callmap.presentation.commands import StudyFolder
from helpers.log import log


def compare(
    study: StudyFolder,
    by: Annotated[str, Option(metavar="COLUMN", help="the groups: context, sex, site, label, individual...")],
    control: Annotated[str | None, Option(metavar="COLUMN", help="the independent units; callers by default")] = None,
    call_type: Annotated[str | None, Option("--type", metavar="TYPE", help="compare only calls of this type")] = None,
    within_types: Annotated[bool, Option("--within-types", help="compare like with like")] = False,
    bins: Annotated[int | None, Option(metavar="N", help="cut a column of numbers into N ranges")] = None,
    permutations: Annotated[int, Option(metavar="N")] = 999,
) -> None:
    """Test whether groups of calls sound different, allowing for who called."""
    from callmap import files
    from callmap.presentation import plots
    from callmap.study import comparison, grouping
    from callmap.study.study import Study

    opened = Study.open(study)
    column = grouping.find_column(opened, by)
    by = column if column.casefold() == by.casefold() else by  # to some disks, compare-Sex is compare-sex
    record, figure = (opened.folder / (comparison.file_stem(by) + suffix) for suffix in (".json", ".png"))
    found = comparison.compare(
        opened,
        by,
        control=control,
        call_type=call_type,
        within_types=within_types,
        bins=bins,
        permutations=permutations,
    )
    log.info("%s", found)
    files.write_all_ours({record: comparison.as_json(found), figure: plots.compare(opened, found).png(200)})
    log.info("Wrote %s and %s.", record, figure)
