"""The commands that read recordings: `segment`, `run` and `project`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from callmap import files
from callmap.presentation.commands import SOURCES, AudioFolder, Changes, StudyFolder, open_study, parse_changes
from callmap.text import counted
from helpers.log import log


def segment(
    recordings: Annotated[Path, Argument(help="an audio file, or a folder of them")],
    out: Annotated[Path, Option(metavar="FILE.csv")],
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="also draw the first calls found")] = None,
    changes: Changes = None,
) -> None:
    """Find the calls in long recordings."""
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


def run(
    source: Annotated[str | None, Argument(help=f"a study to update, or {SOURCES}; synthetic by default")] = None,
    audio: AudioFolder = None,
    out: Annotated[Path | None, Option(metavar="STUDY", help="studies/<source name> by default")] = None,
    preset: Annotated[Literal["paper"] | None, Option(help="the recipe of Thomas et al. (2022)")] = None,
    settings: Annotated[Path | None, Option(metavar="FILE", help="a TOML file, such as a settings.toml")] = None,
    changes: Changes = None,
    unset: Annotated[list[str] | None, Option(metavar="NAME", help="put one setting back to its default")] = None,
    fresh: Annotated[bool, Option("--fresh", help="forget all settings of earlier runs; decisions are kept")] = False,
    only: Annotated[Literal["map"] | None, Option(help="stop after the 3D map")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="a Dask scheduler to send the work to")] = None,
) -> None:
    """Make or update a study: the map, the types, the scores and the report."""
    from callmap.presentation import results
    from callmap.settings import check_names
    from callmap.study.check import check
    from callmap.study.study import Study
    from helpers.parallel import cluster

    given: dict[str, Any] = dict.fromkeys(unset or []) | parse_changes(changes)
    check_names(given)
    if preset:
        given.setdefault("preset", preset)
    study = Study(source, audio=audio, out=out, settings_file=settings, fresh=fresh, **given)
    if study.recipe.kept:
        log.info("To go back to the defaults, add --fresh, or --unset NAME for one setting.")
    with cluster(scheduler) if scheduler else nullcontext():
        results.log_calls(study)
        if only:
            study.save(only_map=True)
            log.info("The map is in %s", study.folder / "calls.csv")
        else:
            report = results.write_results(study)
            for warning in check(study).warnings:
                log.info("Warning: %s", warning)
            results.log_scores(study)
            log.info("Done. Open %s", report)


def project(
    study: StudyFolder,
    source: Annotated[str, Argument(help=f"long recordings, or {SOURCES}")],
    out: Annotated[Path, Option(metavar="FILE.csv")],
    to: Annotated[Literal["raven", "audacity"] | None, Option(help="also write annotations, beside FILE.csv")] = None,
    audio: AudioFolder = None,
    changes: Changes = None,
) -> None:
    """Classify new calls, or find them in long recordings first."""
    from callmap.input.skipped import skipped_path
    from callmap.presentation.results import log_skipped

    for path in (out, skipped_path(out)):
        files.check_replaceable(path, writer="project")
    opened = open_study(study)
    if not any(opened.human_labels):
        log.info("The study has no labels to learn from, so the new calls get a place on its map but no label.")
    result = opened.project(source, audio=audio, **parse_changes(changes))
    for note in result.notes:
        log.info("%s", note)
    if annotations := result.save(out, to=to):
        log.info("Wrote %s in %s", counted(len(annotations), "annotation file"), out.parent.resolve())
    log_skipped(result.skipped, skipped_path(out))
    calls = result.calls
    counts = (calls["predicted_label"] != "").sum(), calls["not_a_call"].sum(), calls["confidence"].isna().sum()
    log.info("Placed %d sounds: %d labelled, %d junk, %d unlike any label's calls. See %s", len(calls), *counts, out)
