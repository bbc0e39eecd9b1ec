"""From the `distance` setting to a space of calls."""

import numpy as np

from helpers.representation.outline import RANGE_DB, outline
from helpers.representation.ragged import Ragged
from helpers.representation.spaces import DtwSpace, ShiftSpace, Space
from helpers.representation.transforms import for_metric, preprocess, stretch
from helpers.settings import Settings

PREPARATION = (
    "distance",
    "metric",
    "decibels",
    "subtract_median",
    "zscore",
    "clip",
    "stretch_frames",
    "duration_weight",
)


def prepare(decibels: np.ndarray, settings: Settings) -> np.ndarray:
    """Turn one (frames, bands) spectrogram in dB into what `settings.distance` compares. No other call is consulted."""
    if settings.distance == "outline":
        return outline(decibels, settings).astype(np.float32)
    values = preprocess(decibels, settings)
    if settings.distance == "stretch":
        values = stretch(values, settings.stretch_frames)
    values = for_metric(values, settings.metric)
    if settings.distance == "dtw" and settings.metric in ("cosine", "correlation"):
        # Warping compares frames, so it is the average frame that must have length 1.
        values = values * len(values) ** 0.5
    return values.astype(np.float32, copy=False)


def space_of(prepared: Ragged, settings: Settings) -> Space:
    """Make the space of calls that `prepare` has been applied to."""
    if settings.distance == "dtw":
        space: Space = DtwSpace(prepared, metric=settings.metric, band=settings.dtw_band)
    else:
        space = (ShiftSpace if settings.distance == "shift" else Space)(prepared, metric=settings.metric)
    space.choose_search(settings.search)
    return space


def describe(settings: Settings) -> str:
    """Say in one sentence, for a methods section, how calls were compared."""
    metric = settings.metric.title() if settings.metric in ("euclidean", "manhattan") else settings.metric
    if settings.distance == "features":
        kind = "a table of features supplied by the user" if settings.features_file else "acoustic features"
        return f"Calls were described by {kind}, each z-scored over the calls, and compared by {metric} distance."
    steps = {
        "converted back to power": not settings.decibels,
        "freed of each frame's median": settings.subtract_median,
        "z-scored": settings.zscore,
        "clipped to [0, 3]": settings.clip,
    }
    alignment = {
        "outline": f"reduced to outlines (trimmed, limited to {RANGE_DB} dB and stretched to {settings.stretch_frames} "
        "frames, then described by low cepstral coefficients, the modulation spectrum and the log duration, "
        f"with weight {settings.duration_weight:g})",
        "pad": "zero-padded on the right",
        "stretch": f"stretched to {settings.stretch_frames} frames",
        "shift": "slid along each other to their best match (at least 90% of the shorter overlapping)",
        "dtw": f"aligned by dynamic time warping (band {settings.dtw_band:g}; only the calls nearest when stretched)",
    }[settings.distance]
    done = ", ".join([*(step for step, used in steps.items() if used), alignment])
    return f"Spectrograms were {done} and compared by {metric} distance."
