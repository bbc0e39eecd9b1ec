"""What the pages hand over: the report, and a zip of all that the commands write. Both use today's labels."""

import io
import zipfile
from contextlib import suppress

from callmap.presentation.comparison import comparison_files
from callmap.presentation.dashboards.widget import Dashboard
from callmap.presentation.results import REPORT, result_files
from callmap.study.comparison import repeat
from callmap.study.sequences import sequences
from callmap.study.study import Study
from helpers.errors import CallmapError, NotDefinedError


def send_report(board: Dashboard, study: Study) -> None:
    """Send a study's report, for a new tab."""
    with board.progress("Writing the report…"):
        board.reply(result_files(study)[REPORT], opens=True, download=f"{study.name}-{REPORT}")


def zipped(study: Study) -> bytes:
    """Zip the results, the decisions, the figures, the saved comparisons and any transitions."""
    from callmap.presentation.journal import figure_files
    from callmap.presentation.sequences import sequence_files

    contents = result_files(study) | {f"figures/{name}": content for name, content in figure_files(study).items()}
    with suppress(NotDefinedError):  # the report says why there are none
        contents |= sequence_files(study, sequences(study))
    for record in study.folder.glob("compare-*.json"):
        try:
            contents |= comparison_files(study, repeat(study, record))
        except CallmapError as error:
            contents[f"{record.stem}.txt"] = f"This comparison can no longer be made. {error}".encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(f"{study.folder.name}/{name}", content)
    return buffer.getvalue()
