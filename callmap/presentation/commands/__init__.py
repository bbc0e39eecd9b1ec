"""The subcommands, which `cli.COMMANDS` lists. This file has the arguments that they share.

Every command loads all of these files, so each imports the rest of the package inside its function.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from helpers.errors import CallmapError

if TYPE_CHECKING:
    from callmap.study.study import Study

SOURCES = "an example (synthetic, synthetic_bouts, zebra_finch), a folder of clips, a call table, or annotation files"

StudyFolder = Annotated[Path, Argument(metavar="STUDY", help="the study's folder")]
OptionalStudy = Annotated[Path | None, Argument(metavar="[STUDY]", help="the course's study by default")]
AudioFolder = Annotated[Path | None, Option(metavar="DIR", help="the recordings, if not beside the source")]
Changes = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="change a setting; may be repeated")]
Port = Annotated[int | None, Option(metavar="N", help="a free one by default")]
Browser = Annotated[bool, Option(help="open the address, or only print it")]


def parse_changes(changes: list[str] | None) -> dict[str, str]:
    """Turn the values of `--set` into settings by name."""
    settings = {}
    for change in changes or []:
        name, equals, value = change.partition("=")
        if not equals:
            raise CallmapError(f"--set {change!r} is not NAME=VALUE, as in fmax_hz=8000.")
        settings[name.strip()] = value.strip()
    return settings


def open_study(folder: Path, **changes: str) -> "Study":
    """Open a saved study, or a variant of it with some settings changed."""
    from callmap.study.study import Study

    return Study.open(folder).vary(**changes) if changes else Study.open(folder)
