"""Heat maps and box plots, with a row for each of the user's labels."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

from helpers.plots import layout, palette

SMALLEST_PT = 5.5


@layout.styled
def matrix(
    ax: Any,
    table: pd.DataFrame,
    *,
    digits: int = 0,
    empty: str = palette.UNLABELLED,
    numbers: pd.DataFrame | None = None,
    types: tuple[bool, bool] = (True, True),
    **colouring: Any,
) -> Any:
    """Paint a table as a heat map. Large ones leave out the numbers that are not above zero.

    Parameters
    ----------
    ax : Axes
    table : DataFrame
        The cell in row y and column x spans y to y + 1 and x to x + 1. NaN stays blank.
    digits : int
        Decimals to write.
    empty : str
        What to call a column whose name is empty.
    numbers : DataFrame, optional
        What to write in the cells, if not `table`.
    types : (bool, bool)
        Whether the rows, and the columns, are call types, which have display names.
    **colouring
        For `pcolormesh`: `cmap`, `vmin`, `vmax`...

    Returns
    -------
    QuadMesh
        To hand to `figure.colorbar`.
    """
    values = table.to_numpy(float)
    mesh = ax.pcolormesh(values, **colouring)  # seaborn's heatmap draws the whole figure once more, which is slow
    ax.set(ylim=(len(values), 0))
    ax.spines[:].set_visible(False)
    layout.label_ticks(ax.yaxis, table.index, start=0.5, types=types[0])
    layout.label_ticks(ax.xaxis, table.columns, start=0.5, types=types[1], empty=empty)
    ax.tick_params(length=0, labelsize="medium" if max(table.shape) <= 12 else "small")
    ax.grid(False)

    written = values if numbers is None else numbers.to_numpy(float)
    is_small = table.shape[1] <= 12 and table.size <= 200
    is_dark = mesh.to_rgba(values)[..., :3] @ [0.3, 0.6, 0.1] < 0.5
    texts = []
    for y, x in np.argwhere(np.isfinite(values) & (is_small | (written.round(digits) > 0))):
        look = {"color": "white" if is_dark[y, x] else layout.INK, "fontsize": "small", "in_layout": False}
        texts.append(ax.text(x + 0.5, y + 0.5, f"{written[y, x]:z.{digits}f}", ha="center", va="center", **look))
    if texts:
        ax.add_artist(_NumberFitter(texts))
    return mesh


def boxes(ax: Any, values: Any, labels: Any, colours: dict[str, str], *, whiskers: tuple[int, int]) -> None:
    """Draw a box of `values` for each label in `colours`, from the top down, with `whiskers` at two percentiles."""
    values, labels = np.asarray(values, float), np.asarray(labels)
    rows = [values[(labels == label) & np.isfinite(values)] for label in colours]
    median = {"color": layout.INK, "path_effects": [withStroke(linewidth=2, foreground="w")], "solid_capstyle": "butt"}
    look = {"widths": 0.6, "showfliers": False, "showcaps": False, "patch_artist": True, "medianprops": median}
    drawn = ax.boxplot(rows, positions=range(len(rows)), orientation="horizontal", whis=whiskers, **look)
    for box, colour in zip(drawn["boxes"], colours.values(), strict=True):
        box.set(facecolor=colour, linewidth=0.8)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    layout.label_ticks(ax.yaxis, colours)


class _NumberFitter(Artist):
    """Shrinks numbers to their cells, or hides them if they would be illegible. Only drawing knows a cell's size."""

    def __init__(self, texts: list[Text]) -> None:
        super().__init__()
        self.texts, self.largest_pt = texts, float(texts[0].get_fontsize())
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        width_pt, height_pt = np.abs(np.diff(ax.transData.transform([(0, 0), (1, 1)]), axis=0)[0]) * 72 / ax.figure.dpi
        ems = max(0.64 * len(text.get_text()) - 0.3 * text.get_text().count(".") for text in self.texts)
        size_pt = min(self.largest_pt, width_pt / (ems + 0.15), height_pt)
        for text in self.texts:
            text.set_fontsize(size_pt)
            text.set_visible(size_pt >= min(SMALLEST_PT, self.largest_pt))
