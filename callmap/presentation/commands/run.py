"""`callmap run`, and `callmap shapes`, which adds its slowest result."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from callmap.presentation.commands import SOURCES, AudioFolder, Changes, StudyFolder, parse_changes
from helpers.log import log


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
            results.log_scores(study.folder)
            log.info("Done. Open %s", report)


def shapes(study: StudyFolder) -> None:
    """Fit each call type's latent shape, and measure their distances."""
    from callmap.presentation.shapes import write_shapes
    from callmap.study.study import Study

    write_shapes(Study.open(study))
