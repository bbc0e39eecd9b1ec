"""The map's points as plotly traces. Plotly is given only numbers, so no user's text can pass for its markup."""

from typing import Any

import numpy as np
import pandas as pd

from helpers.plots.palette import GREY

# Transparency alone would not do, since points in a heap add up to full colour.
FADED = {"color": "#e1e4ea", "opacity": 0.5}
SELECTED_GREY = "#5d6779"
PATH_COLOUR = "#101828"
MARGIN = 0.06  # of the map's width or height

Trace = dict[str, Any]


def _placed(points: np.ndarray, calls: np.ndarray) -> Trace:
    kind = "scattergl" if points.shape[1] == 2 else "scatter3d"
    return dict(zip("xyz", points[calls].T.tolist(), strict=False)) | {"type": kind}


def _trace(points: np.ndarray, calls: np.ndarray, marker: Trace, selection: np.ndarray) -> list[Trace]:
    flat = points.shape[1] == 2
    size = float(np.clip(40 / len(points) ** 0.25, 3, 10)) * (1 if flat else 0.5)
    marker = marker | {"size": size, "opacity": 0.8}
    look = {"mode": "markers", "hoverinfo": "none", "marker": marker, "customdata": calls.tolist()}
    if not len(selection):
        return [_placed(points, calls) | look]
    chosen = np.isin(calls, selection)
    if marker["color"] == GREY:
        marker["color"] = SELECTED_GREY
    if flat:
        look |= {"selected": {"marker": {"size": size + 2}}, "unselected": {"marker": FADED}}
        return [_placed(points, calls) | look | {"selectedpoints": np.flatnonzero(chosen).tolist()}]
    if not isinstance(marker["color"], str):
        marker = marker | {"color": np.array(marker["color"])[chosen].tolist()}
    # Plotly has no selection in 3D.
    parts = ((calls[~chosen], FADED | {"size": size}), (calls[chosen], marker))
    return [_placed(points, rows) | look | {"marker": kind, "customdata": rows.tolist()} for rows, kind in parts]


def extent(points: np.ndarray) -> list[list[float]]:
    """Give the lowest and highest place to show on each axis of the (calls, dimensions) `points`."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = MARGIN * np.where(high > low, high - low, 1)
    return np.column_stack([low - margin, high + margin]).tolist()


def by_number(points: np.ndarray, rows: np.ndarray, values: np.ndarray, selection: np.ndarray) -> list[Trace]:
    """Draw `rows` of the (calls, dimensions) `points` on a colour scale of their (calls,) `values`."""
    known = np.isfinite(values[rows])
    traces = [] if known.all() else _trace(points, rows[~known], {"color": GREY}, selection)
    if known.any():
        shown = values[rows[known]]
        low, high = np.quantile(shown, [0.01, 0.99])  # so that one stray value does not take the whole scale
        scale = {"color": shown.tolist(), "colorscale": "Viridis"} | ({"cmin": low, "cmax": high} if low < high else {})
        bar = {"thickness": 12, "len": 0.6, "outlinewidth": 0}
        traces += _trace(points, rows[known], scale | {"colorbar": bar}, selection)
    return traces


def by_colour(
    points: np.ndarray, rows: np.ndarray, colours: np.ndarray, hollow: np.ndarray, selection: np.ndarray
) -> list[Trace]:
    """Draw `rows` in their (calls,) `colours`, grey ones underneath, and those that are `hollow` as rings."""
    groups = pd.Series(rows).groupby([colours[rows] != GREY, colours[rows], hollow[rows]])
    traces = []
    for (_, colour, ring), calls in groups:
        marker = {"color": colour, "symbol": "circle-open" if ring else "circle"}
        traces += _trace(points, calls.to_numpy(), marker, selection)
    return traces


def path(points: np.ndarray, calls: np.ndarray) -> Trace:
    """Join some calls in order, with a square on the first and a diamond on the last."""
    flat = points.shape[1] == 2
    symbols = ["square", *["circle-open"] * (len(calls) - 2), "diamond"]
    sizes = [(9 if symbol == "circle-open" else 12) * (1 if flat else 0.5) for symbol in symbols]
    marker = {"color": PATH_COLOUR, "symbol": symbols, "size": sizes}
    line = {"color": PATH_COLOUR, "width": 1 if flat else 2}
    return _placed(points, calls) | {"mode": "lines+markers", "hoverinfo": "skip", "marker": marker, "line": line}
