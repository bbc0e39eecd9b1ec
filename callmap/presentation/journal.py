"""A study's figures as files for a journal: each at an exact width, with legible type and a caption."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text

from callmap import files
from callmap.presentation import palette, plots
from callmap.presentation.plots import comparison, style
from callmap.presentation.report import report_figures
from callmap.study.study import Study
from helpers.errors import CallmapError
from helpers.log import log
from helpers.plots import layout

WIDTHS_MM = (60, 600)
SMALLEST_PT = 5  # the least that journals commonly allow
# A tight box would change the width, and hinted text is measured narrower than a PDF draws it.
RC: dict[Any, Any] = {"savefig.bbox": "standard", "text.hinting": "no_hinting"}
# Without a date, the same study gives the same bytes.
FORMATS: dict[str, dict[str, Any]] = {
    "pdf": {"dpi": 400, "metadata": {"CreationDate": None}},
    "svg": {"dpi": 400, "metadata": {"Date": None}},
    "png": {"dpi": 600},
}


def write_figures(study: Study, out: str | Path, *, format: str = "pdf", width_mm: float = 180) -> list[Path]:
    """Write each figure as its own file, with a caption. None is written if one would replace an edited file.

    Parameters
    ----------
    study : Study
    out : str or Path
        A folder, which is made if need be.
    format : {"pdf", "svg", "png"}
    width_mm : float
        From 60 to 600. Journals' columns are about 85 mm wide, and their pages 180 mm.

    Returns
    -------
    list of Path
    """
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise CallmapError(f"{folder} is a file. Give a folder for the figures.")
    contents = {folder / name: data for name, data in figure_files(study, format=format, width_mm=width_mm).items()}
    files.write_all_ours(contents)
    others = [path for path in folder.glob(f"*.{format}") if path not in contents]
    if earlier := [path.name for path in others if files.is_unedited(path)]:
        log.warning("These are from an earlier command, and may not show the study as it is: %s.", ", ".join(earlier))
    return list(contents)


def _drawings(study: Study) -> dict[str, Callable[[], layout.Figure]]:
    return report_figures(study) | {"label-calls": partial(plots.label_examples, study)} | comparison.figures(study)


def figure_files(study: Study, *, format: str = "pdf", width_mm: float = 180) -> dict[str, bytes]:
    """Give the contents of the files that `write_figures` writes, by name."""
    if format not in FORMATS:
        raise CallmapError(f"Figures cannot be written as {format!r}. Choose from: {', '.join(FORMATS)}.")
    if not WIDTHS_MM[0] <= width_mm <= WIDTHS_MM[1]:
        raise CallmapError(f"A figure can be {WIDTHS_MM[0]} to {WIDTHS_MM[1]} mm wide, not {width_mm:g}.")
    for sentence in palette.unused_settings(study):
        log.warning("%s", sentence)
    contents: dict[str, bytes] = {}
    for name, draw in _drawings(study).items():
        buffer = io.BytesIO()
        # Matplotlib warns of each missing letter, and of a layout that failed. `faults_of` says both, once.
        with style.drawing(study, width_mm=width_mm), mpl.rc_context(RC), warnings.catch_warnings(action="ignore"):
            try:
                figure = draw()
            except CallmapError as reason:
                log.info("%s.%s was not drawn. %s", name, format, reason)
                continue
            fit(figure)
            if faults := faults_of(figure):
                cure = "Ask for a greater width, or give other display_names."
                log.warning("%s.%s is hard to read at %g mm: %s. %s", name, format, width_mm, faults[0], cure)
            figure.savefig(buffer, format=format, **FORMATS[format])
        contents |= {f"{name}.{format}": buffer.getvalue(), f"{name}.txt": caption(study, figure).encode()}
    return contents


def caption(study: Study, figure: layout.Figure) -> str:
    """Say what a figure shows, and from how many calls and callers."""
    rows = np.arange(len(study.calls))
    if figure.calls is not None or figure.labels is not None:
        rows = np.unique(rows[np.isin(study.labels, figure.labels) if figure.calls is None else figure.calls])
    callers, unknown = set(study.callers[rows]) - {""}, (study.callers[rows] == "").sum()
    some = f"{len(rows):,} of the study's " * (len(rows) < len(study.calls))
    source = f"{len(callers):,} caller{'s' * (len(callers) != 1)}" if callers else "an unknown number of callers"
    counts = {
        "no known caller": unknown * bool(callers),
        "no label": (study.labels[rows] == "").sum() * (study.labels != "").any(),
        "a label that a model gave": study.by_model[rows].sum(),
    }
    remarks = "".join(f"; {count:,} with {what}" for what, count in counts.items() if count)
    notes = [" ".join(text.get_text().split()) for text in figure.texts if text.get_gid() == "note"]
    return " ".join([figure.caption, *notes, f"Drawn from {some}{len(study.calls):,} calls, by {source}{remarks}.\n"])


@layout.styled
def fit(figure: Any) -> None:
    """Wrap the titles and shrink the tick labels that a figure has no room for, then fix its layout."""
    FigureCanvasAgg(figure)
    for _ in range(4):
        figure.draw_without_rendering()
        changes = [_wrap(text) for ax in figure.axes for text in (ax.title, ax.xaxis.label)]
        changes += [_shrink_ticks(axis) for ax in figure.axes if ax.axison for axis in (ax.xaxis, ax.yaxis)]
        if not any(changes):
            break
    figure.set_layout_engine(None)


def _wrap(text: Any) -> bool:
    # Matplotlib's own wrapping reads `$` as mathematics, whatever the settings.
    words, box = text.get_text(), text.get_window_extent()
    excess = max(-box.x0, box.x1 - text.figure.bbox.x1)
    if words and excess > 0:
        letters = max(map(len, words.splitlines())) * (0.95 - 2 * excess / box.width)
        text.set_text(textwrap.fill(words, max(1, int(letters)), break_long_words=False))
    return text.get_text() != words


def _tick_labels(axis: Any) -> list[Text]:
    low, high = sorted(axis.get_view_interval())
    ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high] if axis.get_visible() else []
    return [text for tick in ticks for text in (tick.label1, tick.label2) if text.get_visible() and text.get_text()]


def _crowding(axis: Any) -> float:
    """Give the room that neighbouring tick labels need, over the room that they have."""
    along, ratios = int(axis.axis_name == "y"), [0.0]
    for pair in itertools.pairwise(_tick_labels(axis)):
        places = [text.get_transform().transform(text.get_position())[along] for text in pair]
        line = float(pair[0].get_fontsize()) / 72 * axis.axes.figure.dpi
        if along:
            needed = 0.95 * line
        elif pair[0].get_rotation():
            needed = line * (0.95 if pair[0].get_rotation() == 90 else 1.35)
        else:
            needed = sum(text.get_window_extent().width for text in pair) / 2 + 0.2 * line
        ratios.append(needed / max(abs(places[1] - places[0]), 1e-9))
    return max(ratios)


def _shrink_ticks(axis: Any) -> bool:
    crowding = _crowding(axis)
    if crowding <= 1:
        return False
    labels = _tick_labels(axis)
    size_pt = float(labels[0].get_fontsize())
    if axis.axis_name == "x" and labels[0].get_rotation() != 90 and size_pt / crowding < SMALLEST_PT + 1:
        for label in labels:
            label.set(rotation=90, rotation_mode="default", ha="center")
        return True
    axis.set_tick_params(labelsize=max(SMALLEST_PT, 0.98 * size_pt / crowding))
    return size_pt > SMALLEST_PT


@layout.styled
def faults_of(figure: Any) -> list[str]:
    """Say what cannot be read in a figure that `fit` has laid out: text that is cut off, tiny or run together."""
    axes = [axis for ax in figure.axes if ax.axison and ax.get_visible() for axis in (ax.xaxis, ax.yaxis)]
    faults = ["the labels along an axis overlap" for axis in axes if _crowding(axis) > 1.1]
    texts = [*figure.texts, *(text for axis in axes for text in [axis.label, *_tick_labels(axis)])]
    legends = [*figure.legends, *(ax.get_legend() for ax in figure.axes if ax.get_legend())]
    texts += [text for ax in figure.axes for text in [ax.title, *ax.texts]]
    texts += [text for legend in legends for text in legend.get_texts()]
    page = figure.bbox.padded(1.5)
    fonts = [findfont(FontProperties(family=[name])) for name in mpl.rcParams["font.family"]]
    letters = {letter for font in fonts for letter in get_font(font).get_charmap()}
    for text in texts:
        if text.get_visible() and text.get_text().strip():
            if page.count_contains(text.get_window_extent().corners()) < 4:
                faults.append(f"{text.get_text()!r} runs off the page")
            if not set(map(ord, text.get_text())) <= letters | {10}:
                faults.append(f"no font has the letters of {text.get_text()!r}; try Noto Sans CJK")
            if float(text.get_fontsize()) < SMALLEST_PT:
                faults.append(f"{text.get_text()!r} is under {SMALLEST_PT} pt")
    return faults
