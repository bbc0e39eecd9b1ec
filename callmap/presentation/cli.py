"""The `callmap` command: its subcommands, and each failure worded for a terminal."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence

import typer

from callmap import errors
from callmap.presentation.commands import calls, findings, labels, serve
from helpers.errors import CallmapError
from helpers.log import log

COMMANDS = (
    serve.lessons,
    serve.new,
    calls.segment,
    calls.run,
    serve.explore,
    serve.review,
    labels.label,
    labels.relabel,
    labels.decisions,
    calls.project,
    findings.compare,
    findings.sequences,
    findings.shapes,
    findings.figures,
    findings.export,
)
CURES: dict[type, str] = {
    errors.AudioNotFoundError: "Give their folder with --audio FOLDER.",
    errors.AudioOptionError: "Correct --audio, or leave it out.",
    errors.LongRecordingsError: (
        "Find the calls first with `callmap segment RECORDINGS --out calls.csv`, then run on calls.csv. "
        "If each file really is one call, add --set long_clips=true."
    ),
    errors.WouldOverwriteError: "Rename or move it and run again, or choose another place with --out.",
    errors.FolderTakenError: "Choose another folder with --out.",
    errors.SourceMovedError: (
        'To go on with that study and its decisions: callmap run "{source}" --out "{folder}"\n'
        "For a new, empty study, give --out another folder."
    ),
    errors.SourceGoneError: 'If the data have moved: callmap run NEW_PLACE --out "{folder}"',
    errors.NoStudyError: 'Make one: callmap run SOURCE --out "{folder}"',
    errors.StaleStudyError: 'Bring it up to date, which keeps your decisions: callmap run "{folder}"',
}
INTERRUPTED = 130


def _app() -> typer.Typer:
    app = typer.Typer(
        help="Map, check and relabel a repertoire of animal calls.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for command in COMMANDS:
        app.command()(command)
    return app


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label that the terminal cannot show must not end the run
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    # Numba and UMAP make a million lasting objects. Searching them for garbage, above all at exit, takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    handler = logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        _app()(sys.argv[1:] if argv is None else list(argv), prog_name="callmap")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            print("\ncallmap: stopped. Finished steps are kept.", file=sys.stderr)
        return int(stop.code or 0)
    except CallmapError as error:
        print(f"callmap: {error.worded(CURES)}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"callmap: {error}", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
    return 0
