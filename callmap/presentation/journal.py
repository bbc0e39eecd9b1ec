"""The report's figures as files for a journal: one each, at an exact width, with type that can be read."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from callmap import files
from callmap.presentation import palette
from callmap.presentation.plots import style
from callmap.presentation.report import report_figures
from callmap.study.study import Study
from helpers.errors import CallmapError, NotDefinedError
from helpers.log import log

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
    """Write each figure of the report as its own file. None is written if one would replace an edited file.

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
    if format not in FORMATS:
        raise CallmapError(f"Figures cannot be written as {format!r}. Choose from: {', '.join(FORMATS)}.")
    if not WIDTHS_MM[0] <= width_mm <= WIDTHS_MM[1]:
        raise CallmapError(f"A figure can be {WIDTHS_MM[0]} to {WIDTHS_MM[1]} mm wide, not {width_mm:g}.")
    if folder.exists() and not folder.is_dir():
        raise CallmapError(f"{folder} is a file. Give a folder for the figures.")
    for sentence in palette.unused_settings(study):
        log.warning("%s", sentence)

    figures = {folder / f"{name}.{format}": draw for name, draw in report_figures(study).items()}
    for path in figures:
        files.check_replaceable(path)
    contents, without_font = {}, []
    with style.drawing(study, width_mm=width_mm), mpl.rc_context(RC):
        for path, draw in figures.items():
            try:
                contents[path], faults, lacks_letters = _render(draw, format)
            except NotDefinedError as reason:
                log.info("%s was not drawn. %s", path.name, reason)
                continue
            if lacks_letters:
                without_font.append(path.name)
            if faults:
                cure = "Ask for a greater width, or give shorter display_names."
                log.warning("%s is crowded at %g mm: %s. %s", path.name, width_mm, faults[0], cure)
    if without_font:
        cure = "Install a font that has them, such as Noto Sans CJK, or give display_names in other letters."
        log.warning("Some letters are drawn as boxes in %s. %s", ", ".join(without_font), cure)
    files.write_all_ours(contents)
    earlier = [
        path.name for path in sorted(folder.glob(f"*.{format}")) if path not in contents and files.is_unedited(path)
    ]
    if earlier:
        log.warning("These are from an earlier command, and may not show the study as it is: %s.", ", ".join(earlier))
    return list(contents)


def _render(draw: Callable[[], style.Figure], format: str) -> tuple[bytes, list[str], bool]:
    buffer = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = draw()
        fit(figure)
        faults = faults_of(figure)
        figure.savefig(buffer, format=format, **FORMATS[format])
    # Matplotlib warns once for each letter, and of a layout that failed, which `faults_of` has already described.
    lacks_letters = any("missing from" in str(warning.message) for warning in caught)
    return buffer.getvalue(), faults, lacks_letters


@style.styled
def fit(figure: Any) -> None:
    """Wrap the titles and shrink the tick labels that a figure has no room for, then fix its layout."""
    FigureCanvasAgg(figure)
    for _ in range(4):
        figure.draw_without_rendering()
        changes = [_wrap(text, room) for text, room in _headings(figure)]
        changes += [_shrink_ticks(axis) for ax in figure.axes if ax.axison for axis in (ax.xaxis, ax.yaxis)]
        if not any(changes):
            break
    else:
        figure.draw_without_rendering()
    figure.set_layout_engine(None)


def _headings(figure: Any) -> list[tuple[Text, float]]:
    """Give each title and axis label, with the length in pixels that it may have."""
    found = [(text, figure.bbox.width) for text in figure.texts if not text.get_rotation()]
    for ax in figure.axes:
        middle = ax.bbox.x0 + ax.bbox.width / 2
        room = 2 * min(middle, figure.bbox.width - middle)
        for other in figure.axes:
            is_beside = other is not ax and other.bbox.containsy(ax.bbox.y0 + ax.bbox.height / 2)
            if is_beside and (other.get_title() or other.get_xlabel()):
                gap = max(other.bbox.x0 - ax.bbox.x1, ax.bbox.x0 - other.bbox.x1)
                room = min(room, ax.bbox.width + gap)
        found += [(ax.title, room), (ax.xaxis.label, room), (ax.yaxis.label, ax.bbox.height + 0.5 * figure.dpi)]
    return found


def _wrap(text: Text, room: float) -> bool:
    words, length = text.get_text(), text.get_window_extent().size[int(text.get_rotation() == 90)]
    if length <= room:
        return False
    letters = max(map(len, words.splitlines())) * 0.95 * room / length
    text.set_text(textwrap.fill(words, max(1, int(letters)), break_long_words=False, break_on_hyphens=False))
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


@style.styled
def faults_of(figure: Any) -> list[str]:
    """Say what cannot be read in a figure that `fit` has laid out: text that is off the page, tiny, or run together."""
    axes = [axis for ax in figure.axes if ax.axison and ax.get_visible() for axis in (ax.xaxis, ax.yaxis)]
    faults = ["the labels along an axis overlap" for axis in axes if _crowding(axis) > 1.1]
    texts = [*figure.texts, *(text for axis in axes for text in [axis.label, *_tick_labels(axis)])]
    legends = [*figure.legends, *(ax.get_legend() for ax in figure.axes if ax.get_legend())]
    texts += [text for ax in figure.axes for text in [ax.title, *ax.texts]]
    texts += [text for legend in legends for text in legend.get_texts()]
    page = figure.bbox.padded(1.5)
    for text in texts:
        if text.get_visible() and text.get_text().strip():
            if page.count_contains(text.get_window_extent().corners()) < 4:
                faults.append(f"{text.get_text()!r} runs off the page")
            if float(text.get_fontsize()) < SMALLEST_PT:
                faults.append(f"{text.get_text()!r} is under {SMALLEST_PT} pt")
    return faults
