"""`callmap segment`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from callmap.presentation.commands import Changes, parse_changes
from helpers.log import log


def segment(
    recordings: Annotated[Path, Argument(help="an audio file, or a folder of them")],
    out: Annotated[Path, Option(metavar="FILE.csv")],
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="also draw the first calls found")] = None,
    changes: Changes = None,
) -> None:
    """Find the calls in long recordings."""
    from callmap import files
    from callmap.input import segmentation

    options: dict[str, Any] = parse_changes(changes)
    segmentation.SegmentOptions.of(**options)
    if plot:
        files.check_replaceable(plot, writer="plot")
    table = segmentation.segment(recordings, out=out, **options)
    if plot and len(table):
        from callmap.presentation import plots

        start_s = max(0, table["onset_s"].iat[0] - 0.5)
        figure = plots.segmentation(out.parent / table["filename"].iat[0], start_s=start_s, **options)
        files.write_ours(plot, figure.png(), writer="plot")
        log.info("Check the result in %s", plot)
