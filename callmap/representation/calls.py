"""All that a representation may know of some calls: their sound, their callers, and never their labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from callmap.input.audio import Clips
from callmap.representation.store import Arrays, Store
from callmap.settings import FeatureSettings, Settings, SpectrogramSettings
from helpers import background, defaults, features, spectrograms, stft
from helpers.ragged import Ragged

if TYPE_CHECKING:  # worker processes start sooner without it
    import pandas as pd

CONTEXT_WINDOWS = 10  # how far the background is sought on each side of a call
NOISE_MARGIN_S = 0.1  # and the noise, for its signal-to-noise ratio
MIN_BACKGROUND_FRAMES = 3


def options_of(settings: Settings) -> dict[str, Any]:
    """Give the settings as the keywords of `helpers.spectrograms`."""
    return {name: getattr(settings, name) for name in stft.Options._fields}


def box_of(bounds_hz: stft.Bounds, settings: Settings) -> stft.Range | None:
    """Give the frequencies that count for a call with these drawn bounds, or `None` for all, as in the paper."""
    return None if settings.preset == "paper" else stft.box_of(bounds_hz, cast(float, settings.window_s))


def band(settings: Settings) -> stft.Range:
    """Give the frequencies in which a study measures acoustic features.

    Parameters
    ----------
    settings : Settings
        Resolved, such as `study.settings`.

    Returns
    -------
    (low, high)
        In Hz.
    """
    low, high = settings.bandpass_hz or (0, np.inf)
    passed = max(cast(float, settings.fmin_hz), low), min(cast(float, settings.fmax_hz), high)
    return features.above_hum(passed, settings.f0_min_hz)


def resolve_spectrograms(
    settings: Settings, calls: "pd.DataFrame", sample: Iterable[stft.Sound], *, boxes_hz: np.ndarray | None = None
) -> Settings:
    """Fill in the spectrogram settings that are `None`, as `helpers.defaults.resolve` does."""
    given, paper = options_of(settings), settings.preset == "paper"
    if paper:
        given["fmax_hz"] = settings.fmax_hz or float(calls["sample_rate_hz"].min() / 2)
    chosen = defaults.resolve(given, calls, sample, boxes_hz=boxes_hz, allow_empty_bands=paper)
    return settings.model_copy(update=chosen)


def _each(clips: Clips, settings: Settings, margin_s: float = 0) -> Iterator[dict[str, Any]]:
    """Read each call's `samples`, `rate` and `box_hz`, with the recording just before and after it as its `context`."""
    for index, bounds_hz in enumerate(clips.boxes_hz):
        samples, rate, start, stop = clips.with_margin(index, margin_s or CONTEXT_WINDOWS * (settings.window_s or 0))
        context = samples[:start], samples[stop:]
        yield {"samples": samples[start:stop], "rate": rate, "box_hz": box_of(bounds_hz, settings), "context": context}


def spectrograms_of(clips: Clips, settings: Settings) -> Ragged:
    """Compute the spectrogram of each of `clips`, within its box. None depends on the others."""
    options: dict[str, Any] = options_of(settings) | {"remove_offset": settings.preset != "paper"}
    return Ragged.of(spectrograms.spectrogram(**call, **options) for call in _each(clips, settings))


def foregrounds_of(clips: Clips, settings: Settings) -> Ragged:
    """Compute the `foreground` of each of `clips`. None depends on the others."""
    return Ragged.of(spectrograms.foreground(**call, **options_of(settings)) for call in _each(clips, settings))


def _margins(samples: np.ndarray, rate: float, options: stft.Options) -> tuple[np.ndarray, np.ndarray]:
    """Give what a clip holds before and after its call, beyond every window that the call reaches into."""
    size, hop = stft.frame_samples(rate, options)
    found = background.separate(samples, rate, options)
    starts = np.flatnonzero(found.weights) * hop - found.lead
    samples = background.without_silence(samples)
    return samples[: max(0, starts[0] + size // 4)], samples[starts[-1] + size :]


def _background(samples: np.ndarray, rate: float, options: stft.Options, context: stft.Context) -> np.ndarray:
    """Describe the sound around a call, with none of the call in it.

    That is the mean spectrum of the quiet frames in the `context` or, failing that, in the clip's own margins: (bands,)
    power per hertz, in dB against full scale. It is NaN if there are under two windows of background.
    """
    size = stft.frame_samples(rate, options)[0]
    power = stft.context_power((context[0][:-size], context[1][size:]), rate, options)
    if len(power) < MIN_BACKGROUND_FRAMES:
        power = stft.context_power(_margins(samples, rate, options), rate, options)
    # A call's fading tail never stays at one level for long.
    quiet = power[background.is_quiet(power)] if len(power) else power
    if len(quiet) < MIN_BACKGROUND_FRAMES:
        return np.full(options.n_bands, np.nan)
    # Dividing by the window's size gives the same level at any sample rate.
    return 10 * np.log10(quiet.mean(axis=0, dtype=float) / size**2 + 1e-30)


def backgrounds_of(clips: Clips, settings: Settings) -> np.ndarray:
    """Give the spectrum of the sound around each of `clips`: (calls, bands) in dB, or a row of NaN."""
    options, calls = stft.Options(**options_of(settings)), _each(clips, settings)
    rows = [_background(call["samples"], call["rate"], options, call["context"]) for call in calls]
    return np.reshape(rows, (len(clips), options.n_bands))


def features_of(clips: Clips, settings: Settings) -> list[dict[str, Any]]:
    """Measure each of `clips` within its box. The settings must have their range of pitch."""
    ranges: dict[str, Any] = {"band_hz": band(settings), "f0_range_hz": (settings.f0_min_hz, settings.f0_max_hz)}
    return [features.measure(**call, **ranges) for call in _each(clips, settings, NOISE_MARGIN_S)]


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
    supplied: "pd.DataFrame | None" = None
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
    def features(self) -> "pd.DataFrame":
        """The acoustic features, a row per call."""
        import pandas as pd

        def compute() -> Arrays:
            parts = self.clips.in_parts(features_of, self.with_f0_range(), title="Acoustic features")
            table = pd.concat(map(pd.DataFrame, parts))
            return {name: np.array(table[name].tolist()) for name in table}

        return pd.DataFrame(self.store.arrays("features", self.settings.values_in(FeatureSettings), compute))

    def take(self, rows: np.ndarray) -> Self:
        """Give some of the calls, with nothing computed or stored."""
        supplied = None if self.supplied is None else self.supplied.iloc[rows]
        return type(self)(self.clips.take(rows), self.settings, self.callers[rows], np.arange(len(rows)), supplied)

    def compared_by(self, settings: Settings) -> Self:
        """Give these calls under other settings, sharing the spectrograms if those stay the same."""
        if settings.values_in(SpectrogramSettings) != self.settings.values_in(SpectrogramSettings):
            return replace(self, settings=settings, store=Store())
        other = replace(self, settings=settings)
        other.spectrograms, other.foregrounds = self.spectrograms, self.foregrounds
        return other

    def with_f0_range(self) -> Settings:
        """Give the settings with the range of pitch filled in."""
        settings, clips = self.settings, self.clips.take(self.order)
        low, high = features.f0_range(
            cast(Sequence[stft.Sound], clips),
            band_hz=band(settings),
            boxes_hz=[box_of(bounds_hz, settings) for bounds_hz in clips.boxes_hz],
            **settings.model_dump(include={"window_s", "f0_min_hz", "f0_max_hz"}),
        )
        return settings.model_copy(update={"f0_min_hz": low, "f0_max_hz": high})
