"""Spectrograms of calls, and the window, hop and band that suit a species.

chosen = choose_settings(sounds)
pictures = [spectrogram(samples, rate, **chosen) for samples, rate in sounds]
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from helpers import background, defaults, stft
from helpers.errors import CallmapError
from helpers.stft import Bounds, Context, Options, Range, Sound

PAPER = Options(fmax_hz=4000)
MIN_OFFSET = 0.1  # a mean under this share of the standard deviation is part of the sound, not a recorder's offset


def spectrogram(
    samples: np.ndarray,
    rate: float,
    *,
    window_s: float = PAPER.window_s,
    hop_s: float = PAPER.hop_s,
    fmin_hz: float = PAPER.fmin_hz,
    fmax_hz: float | None = None,
    n_bands: int = PAPER.n_bands,
    scale: str = PAPER.scale,
    floor_db: float = PAPER.floor_db,
    bandpass_hz: Range | None = None,
    remove_offset: bool = True,
    box_hz: Bounds = None,
    context: Context = (),
) -> np.ndarray:
    """Compute one call's spectrogram: librosa's `power_to_db(melspectrogram(...), ref=np.max)`, transposed.

    The defaults are the paper's, for meerkats. `choose_settings` gives those that suit your own sounds.

    Parameters
    ----------
    samples : (samples,) array
        It may be shorter than the window.
    rate : float
        In Hz.
    window_s, hop_s : float
        The length of a frame, and the step from one to the next.
    fmin_hz, fmax_hz : float
        The band. It reaches half the rate by default, so give `fmax_hz` if your sounds' rates differ.
    n_bands : int
        How many parts the band is cut into.
    scale : "mel" or "linear"
        How those parts are spaced.
    floor_db : float
        How far below the loudest point the picture reaches.
    bandpass_hz : (low, high), optional
        Filter the samples first.
    remove_offset : bool
        Take away a recorder's DC offset, which the paper does not.
    box_hz : (low, high), optional
        Sound outside these frequencies is lowered to the background, so that the box itself does not show.
    context : (before, after), optional
        The recording just before and just after the call, which shows that background.

    Returns
    -------
    (frames, bands) float32 array
        In dB, from `-floor_db` to 0 at the call's loudest point.

    Examples
    --------
    >>> decibels = spectrogram(np.sin(np.arange(800)), 8000, fmax_hz=4000)
    >>> decibels.shape, float(decibels.max())
    ((27, 40), 0.0)
    """
    samples, bandpass_hz = stft.mono(samples), bandpass_hz and (bandpass_hz[0], bandpass_hz[1])
    options = Options(fmax_hz or rate / 2, fmin_hz, window_s, hop_s, n_bands, scale, floor_db, bandpass_hz)
    if empty := stft.count_empty_bands(rate, options):
        warnings.warn(
            f"{empty} of {n_bands} bands are empty: they lie above half the rate of {rate:g} Hz, or are too narrow "
            f"for window_s={window_s:g}. `choose_settings(sounds)` gives settings that fit.",
            stacklevel=2,
        )
    if box := stft.box_of(box_hz, window_s):
        power = _boxed_power(samples, rate, options, box, context)
    else:
        if remove_offset and _has_offset(samples):
            samples = samples - samples.mean()  # against the padding's zeros, it would be a click at each end
        size, hop = stft.frame_samples(rate, options)
        samples = stft.filtered(samples, rate, bandpass_hz)
        # Scaling to a peak of 1 keeps the squares within float32, whatever the file's units.
        sound = stft.padded(samples / (np.abs(samples).max() or 1), size // 2)
        power = stft.band_power(sound, rate, options, hop=hop)
    power /= power.max() or 1
    return 10 * np.log10(np.maximum(power, 10 ** (-floor_db / 10)))


def _has_offset(samples: np.ndarray) -> bool:
    """Tell a recorder's DC offset, which all parts of a clip share, from the wandering mean of low sounds."""
    quarters = samples[: len(samples) // 4 * 4].reshape(4, -1).sum(axis=1)
    return bool(max(quarters.min(), -quarters.max()) > MIN_OFFSET * samples.std() * len(samples) / 4)


def _boxed_power(samples: np.ndarray, rate: float, options: Options, box: Range, context: Context) -> np.ndarray:
    """Give the power within the box and, outside it, no more than the background's."""
    size, hop = stft.frame_samples(rate, options)
    samples, context = stft.centred(samples, context)
    sound = stft.filtered(stft.padded(samples, size // 2, context, size // 2), rate, options.bandpass_hz)
    power, whole = (stft.band_power(sound, rate, options, hop=hop, box=each) for each in (box, None))
    around = stft.context_power(context, rate, options)
    noise = background.noise_power(whole[:: max(1, size // 2 // hop)], around, power.max())
    ceiling = np.minimum(2 * noise, power.max() / 100)  # another animal may drone on all the while
    return power + np.clip(whole - power, 0, ceiling)


def foreground(
    samples: np.ndarray, rate: float, *, box_hz: Bounds = None, context: Context = (), **options: Any
) -> np.ndarray:
    """Compute a spectrogram of the call alone: trimmed, within its box, and less its background.

    Parameters
    ----------
    samples, rate, box_hz, context, **options
        As for `spectrogram`. An offset is always removed.

    Returns
    -------
    (frames, bands) float32 array
        In dB below the loudest point. It levels off smoothly at -33 dB, so what is left of the noise hardly shows.

    Examples
    --------
    >>> call = np.sin(np.arange(800))
    >>> loose = np.pad(call, 2000) + np.random.default_rng(0).normal(0, 0.05, 4800)
    >>> [len(foreground(clip, 8000, window_s=0.02, hop_s=0.005, n_bands=20)) for clip in (call, loose)]
    [24, 24]
    """
    given = Options(options.pop("fmax_hz", None) or rate / 2, **options)
    box = stft.box_of(box_hz, given.window_s)
    power, noise, weights, _ = background.separate(stft.mono(samples), rate, given, box=box, context=context)
    return background.subtracted(power, noise, weights, min(background.DEPTH_DB, given.floor_db))


def band_centres(*, fmax_hz: float, **options: Any) -> np.ndarray:
    """Give the frequency of each of a spectrogram's bands.

    Parameters
    ----------
    fmax_hz, **options
        As for `spectrogram`.

    Returns
    -------
    (bands,) array
        In Hz.
    """
    return stft.band_edges(Options(fmax_hz, **options))[1:-1]


def choose_settings(sounds: Sequence[Sound], **fixed: Any) -> dict[str, Any]:
    """Choose the window, hop and band that suit some calls, by the rules of docs/method.md.

    Parameters
    ----------
    sounds : sequence of (samples, rate)
        A clip of each call, with or without margins.
    **fixed
        Keywords of `spectrogram` that you want to keep. The others are fitted to them.

    Returns
    -------
    dict
        `window_s`, `hop_s`, `fmin_hz`, `fmax_hz`, `n_bands` and the `fixed`, to pass to `spectrogram`.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 2000 * np.arange(1600) / 16_000)
    >>> chosen = choose_settings([(tone, 16_000)], fmin_hz=0)
    >>> chosen["window_s"], chosen["fmax_hz"]
    (0.022, 2300.0)
    """
    if not len(sounds):
        raise CallmapError("There are no sounds to choose settings from.")
    drawn = np.random.default_rng(0).permutation(len(sounds))[: defaults.SAMPLE_CALLS]
    return defaults.resolve(fixed, defaults.table_of(sounds), ((stft.mono(sounds[i][0]), sounds[i][1]) for i in drawn))
