"""Latent shapes with their bands and warps, and the distances between them."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from callmap.presentation.plots import style
from callmap.presentation.plots.calls import frequency_ticks
from callmap.presentation.plots.rows import matrix
from helpers.shapes import CORE, ShapeFit, view
from helpers.shapes.warping import FLOOR_DB, LEEWAY

if TYPE_CHECKING:
    from callmap.study.shapes import LatentShapes
    from callmap.study.study import Study

__all__ = ["latent_shapes", "shape_distances"]

WARNING = "#b00020"
TYPE_SIZE = (6.2, 2.15)  # inches
MEANINGS = {
    "Looks like a mixture": "the calls fall into two groups (dots and crosses), which the shape blends.",
    "Hard to align": "many calls are shifted as far as the model allows.",
    "Not converged": "independent runs of the fit disagree, so it is provisional.",
    "Few calls": "the shape and its band are rough.",
}


def _verdicts(fit: ShapeFit) -> list[str]:
    return [warning.partition(":")[0] for warning in fit.warnings]


def _draw_type(panel: Any, study: "Study", result: "LatentShapes", label: str, colour: str, widest: float) -> None:
    fit = result.fits[label]
    shape, band, warps = panel.subplots(1, 3, width_ratios=[1.3, 1.3, 1])
    duration_ms = 1000 * study.calls["duration_s"].iloc[result.rows[label]].median()
    place = {"origin": "lower", "aspect": "auto", "extent": (0, duration_ms, -0.5, fit.field.shape[1] - 0.5)}
    levels = shape.imshow(fit.shape.T - fit.shape.max(), style.SPECTROGRAM_COLOURS, vmin=-FLOOR_DB, vmax=0, **place)
    margins = band.imshow(view(fit.margin).T, "Blues", vmin=0, vmax=widest, **place)
    panel.colorbar(levels, ticks=MaxNLocator(3), pad=0.02).ax.tick_params(labelsize="small", pad=1)
    panel.colorbar(margins, ticks=MaxNLocator(3), pad=0.02, extend="max").ax.tick_params(labelsize="small", pad=1)
    shape.set_yticks(*frequency_ticks(result.frequencies_hz, 4))
    shape.set(xlabel="Time (ms)", ylabel="Frequency (kHz)")
    band.set(xlabel="Time (ms)", yticks=[])

    warps.scatter(*fit.warps[~fit.subgroup].T, s=7, color=colour, linewidths=0)
    warps.scatter(*fit.warps[fit.subgroup].T, s=12, color=style.INK, marker="x", linewidths=0.7)
    limits = np.add.outer(CORE, [-LEEWAY - 0.01, LEEWAY + 0.01])
    warps.set(xlim=limits[0], ylim=limits[1], xlabel="Start", ylabel="End")
    unit = f"{fit.callers_resampled} callers" if fit.callers_resampled else "these calls"
    band_title = "No band computed" if np.isnan(fit.margin).all() else f"90% band (± dB), {unit}"
    for ax, title in ((shape, "Shape (dB)"), (band, band_title), (warps, "Warps")):
        ax.set_title(title, fontsize="small", pad=3)
        ax.tick_params(labelsize="small", length=2, pad=1.5)
        ax.xaxis.label.set_size("small")
        ax.yaxis.label.set_size("small")
    heading = f"{style.named(label)} ({len(fit.warps):,} calls{'' if fit.iterations else ', quick estimate'})"
    # The heading's empty second line makes room for the verdicts.
    title = panel.suptitle(f"{heading}\n", x=0.02, ha="left", weight="bold")
    shape.annotate(
        ". ".join(_verdicts(fit)), (0, 0), xycoords=title, va="bottom", color=WARNING, fontsize="small", in_layout=False
    )


def _side(result: "LatentShapes") -> float:
    return min(2.6 + 0.32 * len(result.fits), 12.0)


@style.styled
def shape_distances(result: "LatentShapes", ax: Axes | None = None) -> style.Figure:
    """Show the distances between shapes. The diagonal is the noise floor, and a star marks a doubtful fit.

    Parameters
    ----------
    result : LatentShapes
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    side = _side(result)
    figure, axes = style.subplots(size=(side + 1.5, side + 0.6), ax=ax)
    names = [style.named(label) + " *" * bool(fit.warnings) for label, fit in result.fits.items()]
    distances = result.distances.set_axis(names).set_axis(names, axis=1)
    style.colour_bar(matrix(axes, distances, digits=1, types=(False, False), cmap="Blues", vmin=0), "Distance (dB)")
    axes.set_title("Distances between shapes\n(diagonal: two halves of one type)")
    found = {verdict for fit in result.fits.values() for verdict in _verdicts(fit)}
    doubts = [verdict.lower() for verdict in MEANINGS if verdict in found]
    if doubts:
        axes.set_xlabel(textwrap.fill(f"* Doubtful fit: {', or '.join(doubts)}.", 60), color=WARNING, fontsize="small")
    return figure


@style.styled
def latent_shapes(study: "Study", result: "LatentShapes", *, distances: bool = True) -> style.Figure:
    """Show each type's shape at its median duration, its band, its warps and its warnings; then the distances.

    It has three panels for each type, so it always makes a figure of its own.

    Parameters
    ----------
    study : Study
    result : LatentShapes
    distances : bool
        Whether to add `shape_distances` below.

    Returns
    -------
    Figure
    """
    columns = min(len(result.fits), 2 if len(result.fits) <= 30 else 4)
    if style.asked_width():
        columns = int(np.clip(style.asked_width() // 5, 1, columns))
    rows = -(-len(result.fits) // columns)
    found = {verdict for fit in result.fits.values() for verdict in _verdicts(fit)}
    notes = [f"{verdict}: {meaning}" for verdict, meaning in MEANINGS.items() if verdict in found]
    heights = [TYPE_SIZE[1] * rows, 0.05 + 0.17 * len(notes), *[_side(result) + 0.6] * distances]
    figure = style.Figure(figsize=style.figure_size((TYPE_SIZE[0] * columns, sum(heights))), layout="constrained")
    parts: Any = figure.subfigures(len(heights), height_ratios=heights)

    margins = np.concatenate([view(fit.margin).ravel() for fit in result.fits.values()])
    widest = max(np.quantile(np.nan_to_num(margins), 0.98), 0.1)
    colours = style.colours_in(study, result.fits)
    for panel, label in zip(parts[0].subfigures(rows, columns, squeeze=False).flat, result.fits, strict=False):
        _draw_type(panel, study, result, label, colours[label], widest)
    parts[1].text(0.02 / columns, 0.5, "\n".join(notes), va="center", color=WARNING, fontsize="small")
    if distances:
        spare = max(figure.get_figwidth() - _side(result) - 1.5, 0.02) / 2
        middle = parts[2].subfigures(1, 3, width_ratios=[spare, _side(result) + 1.5, spare])[1]
        shape_distances(result, middle.subplots())
    return figure
