"""All that a representation may know of some calls: their sound, their callers, and never their labels."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from callmap.input.audio import Clips
from callmap.representation.store import Arrays, Store
from callmap.settings import FeatureSettings, Settings, SpectrogramSettings
from helpers.features import features_of, with_f0_range
from helpers.foreground import foregrounds_of
from helpers.ragged import Ragged
from helpers.spectrograms import spectrograms_of


@dataclass
class Calls:
    """A study's calls, new ones to project, or a sweep's sample. Each description is computed when first used.

    Attributes
    ----------
    settings : resolved settings.
    callers : (calls,) text; "" for unknown.
    order : (calls,) the calls in an order that does not depend on the source's, for drawing samples and breaking ties.
    supplied : (calls, features), the user's own, if there is a `features_file`.
    store : must already depend on the audio and on the `SpectrogramSettings`.
    """

    clips: Clips
    settings: Settings
    callers: np.ndarray
    order: np.ndarray
    supplied: pd.DataFrame | None = None
    store: Store = field(default_factory=Store)

    def __len__(self) -> int:
        return len(self.clips)

    @cached_property
    def spectrograms(self) -> Ragged:
        """Each call's (frames, bands) array, in dB below its loudest point."""
        compute = partial(self.clips.in_parts, spectrograms_of, self.settings, title="Spectrograms")
        return self.store.ragged("spectrograms", None, compute)

    @cached_property
    def foregrounds(self) -> Ragged:
        """Each call's spectrogram without its margins and background."""
        compute = partial(self.clips.in_parts, foregrounds_of, self.settings, title="Trimming calls")
        return self.store.ragged("foregrounds", None, compute)

    @cached_property
    def features(self) -> pd.DataFrame:
        """The acoustic features, a row per call."""

        def compute() -> Arrays:
            table = pd.concat(self.clips.in_parts(features_of, self.with_f0_range(), title="Acoustic features"))
            return {name: np.array(table[name].tolist()) for name in table}

        return pd.DataFrame(self.store.arrays("features", self.settings.values_in(FeatureSettings), compute))

    def compared_by(self, settings: Settings) -> Self:
        """Give these calls under other settings, sharing the spectrograms if those stay the same."""
        if settings.values_in(SpectrogramSettings) != self.settings.values_in(SpectrogramSettings):
            return replace(self, settings=settings, store=Store())
        other = replace(self, settings=settings)
        other.spectrograms, other.foregrounds = self.spectrograms, self.foregrounds
        return other

    def with_f0_range(self) -> Settings:
        """Give the settings with the range of pitch filled in."""
        clips = self.clips.take(self.order)
        return with_f0_range(clips.with_margin, len(clips), self.settings, boxes_hz=clips.boxes_hz)
