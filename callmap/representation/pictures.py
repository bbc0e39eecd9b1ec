"""The interface that every `distance` has, and the representations that compare spectrograms."""

from collections.abc import Iterator
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from callmap.input.audio import MANY_CALLS
from callmap.representation.calls import Calls
from callmap.representation.store import Arrays
from callmap.settings import DistanceSettings, Settings
from helpers.background import DEPTH_DB
from helpers.distances import for_warping, outline, preprocess, summarise
from helpers.parallel import run_tasks
from helpers.ragged import Ragged
from helpers.spaces import DtwSpace, ShiftSpace, Space
from helpers.transforms import for_metric, stretch

CALLS_PER_PART = 1000


class Representation:
    """One way to compare calls. Studies, projections and sweeps reach a space only through these methods.

    A subclass overrides what it needs. One that describes each spectrogram alone needs only `prepare` and `alignment`.
    """

    alignment = ""  # how spectrograms are made comparable, for `describe`; it may name settings, as in {dtw_band}

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.steps = settings.model_dump(include={"decibels", "subtract_median", "zscore", "clip"})

    def resolve(self, calls: Calls) -> Settings:
        """Fill in the settings of its own that are worked out from the calls."""
        return self.settings

    def depends_on(self, calls: Calls) -> Any:
        """Give all that the space depends on, beyond the calls' audio and the spectrogram settings."""
        return self.settings.values_in(DistanceSettings)

    def fit(self, calls: Calls) -> Arrays:
        """Learn from a study's calls. The arrays are kept, and passed to `space` for these calls and for new ones."""
        return {}

    def space(self, calls: Calls, state: Arrays) -> Space:
        """Make the space. Given the `state`, a call's place must not depend on the other `calls`."""
        return self.compare(self.prepared(calls))

    def describe(self) -> str:
        """Say in a sentence, for a methods section, how calls were compared."""
        steps = {
            "converted back to power": not self.settings.decibels,
            "freed of each frame's median": self.settings.subtract_median,
            "z-scored": self.settings.zscore,
            "clipped to [0, 3]": self.settings.clip,
        }
        done = [step for step, used in steps.items() if used]
        done.append(self.alignment.format(**dict(self.settings)))
        return f"Spectrograms were {', '.join(done)} and compared by {self.metric_name} distance."

    @property
    def metric_name(self) -> str:
        """The metric as a sentence spells it."""
        metric = self.settings.metric
        return metric.title() if metric in ("euclidean", "manhattan") else metric

    def prepare(self, decibels: np.ndarray) -> np.ndarray:
        """Turn one (frames, bands) spectrogram in dB into what is compared."""
        return for_metric(preprocess(decibels, **self.steps), self.settings.metric)

    def prepare_parts(self, calls: Calls) -> Iterator[Ragged]:
        """Prepare all the calls, a part at a time."""
        return (part.transformed(self.prepare) for part in calls.spectrograms.parts(CALLS_PER_PART))

    def prepared(self, calls: Calls) -> Ragged:
        """Give every call as it is compared, as float32."""
        store, settings = calls.store.within(self.depends_on(calls)), self.settings.values_in(DistanceSettings)
        return store.ragged("prepared", settings, lambda: self.prepare_parts(calls))

    def compare(self, prepared: Ragged) -> Space:
        """Make the space of prepared calls."""
        return Space(prepared, metric=self.settings.metric)


class Padded(Representation):
    """The paper's recipe."""

    alignment = "zero-padded on the right"


class Stretched(Representation):
    """Every call is brought to one length."""

    alignment = "stretched to {stretch_frames} frames"

    def prepare(self, decibels: np.ndarray) -> np.ndarray:
        stretched = stretch(preprocess(decibels, **self.steps), self.settings.stretch_frames)
        return for_metric(stretched, self.settings.metric)


class Shifted(Representation):
    """The paper's time shift."""

    alignment = "slid along each other to their best match (at least 90% of the shorter overlapping)"

    def compare(self, prepared: Ragged) -> Space:
        return ShiftSpace(prepared, metric=self.settings.metric)


class Warped(Representation):
    """Dynamic time warping."""

    alignment = "aligned by dynamic time warping (band {dtw_band:g}; only the calls nearest when stretched)"

    def prepare(self, decibels: np.ndarray) -> np.ndarray:
        return for_warping(preprocess(decibels, **self.steps), self.settings.metric)

    def compare(self, prepared: Ragged) -> Space:
        return DtwSpace(prepared, metric=self.settings.metric, band=self.settings.dtw_band)


class Outline(Representation):
    """A call's broad shape, texture and duration; see `outline`."""

    alignment = (
        "reduced to outlines (beforehand trimmed to the call, less 1.5 times the mean spectrum of the quiet frames in "
        f"and around it, and levelled off {DEPTH_DB} dB below the peak; then stretched to {{stretch_frames}} frames "
        "and described by low cepstral coefficients, the modulation spectrum and the log duration, "
        "with weight {duration_weight:g})"
    )

    @property
    def options(self) -> dict[str, Any]:
        """The settings as `summarise` takes them."""
        others = self.settings.model_dump(include={"duration_weight", "metric"})
        return self.steps | others | {"frames": self.settings.stretch_frames}

    def prepare(self, decibels: np.ndarray) -> np.ndarray:
        return outline([decibels], **self.options)

    def prepare_parts(self, calls: Calls) -> Iterator[Ragged]:
        pictures, step = calls.foregrounds, partial(summarise, **self.options)
        tasks = [(part, step) for part in pictures.parts(CALLS_PER_PART)]
        if len(calls) < MANY_CALLS or not isinstance(pictures.values, np.memmap):
            return starmap(Ragged.transformed, tasks)
        return run_tasks(Ragged.transformed, tasks, title="Outlines", processes=True)
