"""What the report's sections are made of."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from callmap.presentation import closeups, listening
from callmap.presentation.plots.of_study import call_title
from callmap.study.results import only_renamed
from callmap.study.study import Study
from helpers.errors import CallmapError, NotDefinedError
from helpers.labels import encode
from helpers.plots.closeups import Band, common_spans, margin_for
from helpers.plots.layout import Figure

# These keep the page at a few megabytes, whatever the size of the study.
CLOSE_UP_PIXELS = (260, 180)
TABLE_ROWS = 60
DPI = 110


@dataclass(frozen=True)
class Section:
    """What a section's `build` gives.

    Attributes
    ----------
    facts : dict
        The template's variables.
    figures : dict
        A function without arguments that draws each figure, by the name of its file. `callmap figures` writes them
        all; the page draws those that its template asks for, with `figure(name, alt)`.
    """

    facts: dict[str, Any] = field(default_factory=dict)
    figures: Mapping[str, Callable[[], Figure]] = field(default_factory=dict)


@dataclass(frozen=True)
class Absent:
    """Stands in for a part that this study does not allow. It is false, and the page prints its reason."""

    reason: str

    def __bool__(self) -> bool:
        return False


def attempt(compute: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function, or give the reason why it, or one of its arguments, is `Absent`."""
    for argument in args:
        if isinstance(argument, Absent):
            return argument
    try:
        return compute(*args, **options)
    except NotDefinedError as error:
        return Absent(str(error))


def guarded(compute: Callable[..., Any], *args: Any) -> Any:
    """`attempt` a part of the page. A fault in callmap costs only that part; bad input still stops the run."""
    try:
        return attempt(compute, *args)
    except CallmapError:
        raise
    except Exception as error:
        warnings.warn(f"A part of the report failed, and is left out: {error!r}", RuntimeWarning, stacklevel=2)
        return Absent(f"callmap failed here, with {error!r}. The rest of this report is not affected.")


@dataclass(frozen=True)
class Labelling:
    """Where a study's current labels come from.

    Attributes
    ----------
    names : list of str
        The current labels.
    labelled, changed, by_model : int
        Calls that have a label; whose label is not the source's, junk aside; and whose label a model gave.
    headline : (calls,) array of str
        The labels for headline scores: the source's if it has any, else people's. Never a model's.
    independent : bool
        Whether `headline` is the source's.
    follow_sound : bool
        Whether the current labels differ from the source's by more than their names.
    """

    names: list[str]
    labelled: int
    changed: int
    by_model: int
    headline: np.ndarray
    independent: bool
    follow_sound: bool

    @property
    def caveat(self) -> str:
        """Small print for a figure of scores on the current labels; empty if they are the source's."""
        if not self.follow_sound:
            return ""
        share = f", {self.by_model:,} of them by a model" if self.by_model else ""
        return f"Not independent: {self.changed:,} of these labels came from callmap's review{share}."


def labelling(study: Study) -> Labelling:
    """Tell where a study's current labels come from."""
    labels, source, by_model = study.labels, study.source_labels, study.by_model
    return Labelling(
        names=encode(labels)[0],
        labelled=int((labels != "").sum()),
        changed=int(((labels != source) & ~study.reviews.not_a_call | by_model).sum()),
        by_model=int(by_model.sum()),
        headline=study.headline_labels,
        independent=bool(source.any()),
        follow_sound=not only_renamed(labels, source),
    )


def picture(draw: Callable[[], Figure]) -> dict[str, Any]:
    """Draw a figure for the page."""
    figure = draw()
    return {"src": listening.data_uri(figure.png(DPI), "image/png"), "width": round(100 * figure.get_figwidth())}


def sound(study: Any, call: int) -> dict[str, str]:
    """Give a whole call as a player's `src`, with a `note` if it was slowed."""
    wav, note = listening.call_sound(study, call, max_samples=None)
    return {"src": listening.embedded(wav), "note": note}


def close_ups(study: Study, calls: Sequence[int], titles: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """Give a picture and a sound of each call, on one time scale. The axes are HTML, which is far quicker to draw."""
    calls = [int(call) for call in calls]
    if not calls:
        return []
    titles = [call_title(study, call) for call in calls] if titles is None else titles
    spans_s = common_spans(study.calls["duration_s"].iloc[calls])
    band = closeups.band_for(study, calls)
    return [_close_up(study, *one, band) for one in zip(calls, titles, spans_s, strict=True)]


def _close_up(study: Study, call: int, title: str, span_s: float, band: Band) -> dict[str, Any]:
    margin_s = margin_for(study.calls["duration_s"].iat[call], span_s)
    view = closeups.close_up(study, call, band=band, margin_s=margin_s, shape=CLOSE_UP_PIXELS)
    whole_s = view.duration_s + 2 * margin_s

    def stretch(start_s: float, stop_s: float) -> str:
        return f"left:{(start_s + margin_s) / whole_s:.1%};width:{(stop_s - start_s) / whole_s:.1%}"

    return {
        "title": title,
        "label": study.calls["label"].iat[call],
        "row": study.calls.iloc[call],
        "image": listening.data_uri(closeups.image(view.decibels), "image/jpeg"),
        "image_place": stretch(view.start_s, view.stop_s),
        "call_place": stretch(0, view.duration_s),
        "ticks": [(f"{share:.1%}", text) for share, text in band.ticks()],
        "unit": band.unit,
        "duration_s": view.duration_s,
        **sound(study, call),
    }
