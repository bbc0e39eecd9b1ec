"""`callmap sequences`."""

from typing import Annotated

from typer import Option

from callmap.presentation.commands import Changes, StudyFolder, parse_changes
from helpers.log import log


def sequences(
    study: StudyFolder,
    types: Annotated[bool, Option("--types", help="use the found groups, even if there are labels")] = False,
    changes: Changes = None,
) -> None:
    """Find bouts, and what follows what in them."""
    from callmap import files
    from callmap.presentation.sequences import sequence_files
    from callmap.settings import check_names
    from callmap.study import sequences as analysis
    from callmap.study.study import Study

    given = parse_changes(changes)
    check_names(given)
    opened = Study.open(study).vary(**given) if given else Study.open(study)
    result = analysis.sequences(opened, found_types=types or None)
    log.info("%s", result)
    contents = sequence_files(opened, result)
    files.write_all_ours({opened.folder / name: content for name, content in contents.items()})
    log.info("Wrote %s. Open %s", ", ".join(contents), opened.folder / "sequences.html")
    if given:
        log.info("To keep a setting, and to use it in the report, give it to callmap run.")
