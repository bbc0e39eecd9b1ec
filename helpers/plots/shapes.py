"""Latent shapes with their bands and warps, and the distances between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from helpers.plots import layout, palette
from helpers.plots.calls import frequency_ticks
from helpers.plots.tables import matrix
from helpers.shapes import CORE, ShapeFit, view
from helpers.shapes.warping import FLOOR_DB, LEEWAY

WARNING = "#b00020"
TYPE_SIZE = (6.2, 2.15)  # inches


def _verdicts(*fits: ShapeFit) -> str:
    return ". ".join(dict.fromkeys(warning.partition(":")[0] for fit in fits for warning in fit.warnings))


def _draw_type(
    panel: Any, fit: ShapeFit, colour: str, widest: float, duration_s: float | None, centres_hz: Any
) -> None:
    shape, band, warps = panel.subplots(1, 3, width_ratios=[1.3, 1.3, 1])
    extent = (0, 1000 * duration_s if duration_s else 100, -0.5, fit.field.shape[1] - 0.5)
    place, time = {"origin": "lower", "aspect": "auto", "extent": extent}, f"Time ({'ms' if duration_s else '%'})"
    levels = shape.imshow(fit.shape.T - fit.shape.max(), layout.SPECTROGRAM_COLOURS, vmin=-FLOOR_DB, vmax=0, **place)
    margins = band.imshow(view(fit.margin).T, "Blues", vmin=0, vmax=widest, **place)
    panel.colorbar(levels, ticks=MaxNLocator(3), pad=0.02)
    panel.colorbar(margins, ticks=MaxNLocator(3), pad=0.02, extend="max")
    if centres_hz is not None:
        shape.set_yticks(*frequency_ticks(centres_hz, 4))
    shape.set(title="Shape (dB)", xlabel=time, ylabel="Band" if centres_hz is None else "Frequency (kHz)")
    unit = f"{fit.callers_resampled} callers" if fit.callers_resampled else "these calls"
    band.set(
        title="No band computed" if np.isnan(fit.margin).all() else f"90% band (± dB), {unit}", xlabel=time, yticks=[]
    )
    warps.scatter(*fit.warps[~fit.subgroup].T, s=7, color=colour, linewidths=0)
    warps.scatter(*fit.warps[fit.subgroup].T, s=12, color=layout.INK, marker="x", linewidths=0.7)
    limits = np.add.outer(CORE, [-LEEWAY - 0.01, LEEWAY + 0.01])
    warps.set(title="Warps", xlim=limits[0], ylim=limits[1], xlabel="Start", ylabel="End")
    for ax in panel.axes:
        ax.tick_params(labelsize="small", length=2, pad=1.5)
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label):
            text.set_size("small")


def _draw_distances(ax: Any, fits: Mapping[str, ShapeFit], distances: pd.DataFrame) -> None:
    names = [palette.named(label) + " *" * bool(fit.warnings) for label, fit in fits.items()]
    table = distances.set_axis(names).set_axis(names, axis=1)
    layout.colour_bar(matrix(ax, table, digits=1, types=(False, False), cmap="Blues", vmin=0), "Distance (dB)")
    ax.set(title="Distances between shapes\n(diagonal: two halves of one type)")
    if doubts := _verdicts(*fits.values()):
        ax.set_xlabel(f"* Doubtful fit. {doubts}.", color=WARNING, fontsize="small", wrap=True)


@layout.styled
def shape_distances(result: Any, ax: Axes | None = None, *, distances: pd.DataFrame | None = None) -> layout.Figure:
    """Show the distances between shapes. The diagonal is the noise floor, and a star marks a doubtful fit.

    Parameters
    ----------
    result : LatentShapes, or a ShapeFit for each label
    ax : Axes, optional
    distances : (labels, labels) DataFrame, optional
        Needed with a dict of fits.
    """
    fits, distances = (result.fits, result.distances) if distances is None else (result, distances)
    side = min(2.6 + 0.32 * len(fits), 8)
    figure, axes = layout.subplots(size=(side + 1.5, side + 0.6), ax=ax)
    _draw_distances(axes, fits, distances)
    return figure


@layout.styled
def latent_shapes(
    fits: Mapping[str, ShapeFit],
    *,
    durations_s: Mapping[str, float] | None = None,
    frequencies_hz: Any = None,
    distances: pd.DataFrame | None = None,
) -> layout.Figure:
    """Show each label's shape, its band, its warps and its warnings. It always makes a figure of its own.

    Parameters
    ----------
    fits : dict
        A ShapeFit for each label. For a study: `latent_shapes(study, result)`, with `distances=False` for less.
    durations_s : dict, optional
        Each label's usual duration, for the time axis.
    frequencies_hz : (bands,) array, optional
    distances : (labels, labels) DataFrame, optional
        To draw below.
    """
    scale, columns = layout.type_scale(), min(len(fits), 2 if len(fits) <= 30 else 4)
    columns = int(np.clip(layout.asked_width() // 5 or columns, 1, 1 if layout.is_narrow() else columns))
    rows = -(-len(fits) // columns)
    heights = [TYPE_SIZE[1] * rows, 0.01 if distances is None else min(3.2 + 0.32 * len(fits), 8)]
    size = (layout.asked_width() or scale * TYPE_SIZE[0] * columns, scale * sum(heights))
    figure = layout.Figure(size, layout="constrained")
    parts: Any = figure.subfigures(2, height_ratios=heights)
    margins = np.concatenate([view(fit.margin).ravel() for fit in fits.values()])
    widest, colours = max(np.quantile(np.nan_to_num(margins), 0.98), 0.1), palette.colours(fits)
    for panel, (label, fit) in zip(parts[0].subfigures(rows, columns, squeeze=False).flat, fits.items(), strict=False):
        _draw_type(panel, fit, colours[label], widest, (durations_s or {}).get(label), frequencies_hz)
        heading = f"{palette.named(label)} ({len(fit.warps):,} calls{'' if fit.iterations else ', quick estimate'})"
        # The heading's empty second line makes room for the verdicts.
        title = panel.suptitle(f"{heading}\n", x=0.02, ha="left", weight="bold")
        look = {"va": "bottom", "color": WARNING, "fontsize": "small", "in_layout": False}
        panel.axes[0].annotate(_verdicts(fit), (0, 0), xycoords=title, **look)
    if distances is not None:
        _draw_distances(parts[1].add_subplot(1, 4, (1, 4) if columns == 1 else (2, 3)), fits, distances)
    return figure
