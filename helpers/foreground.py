"""A call without its margins and background, which is what an outline describes; and that background alone."""

from typing import NamedTuple

import numpy as np

from callmap.input.audio import Clips
from callmap.settings import Settings
from helpers.background import is_quiet, noise_power, presence
from helpers.ragged import Ragged
from helpers.spectrograms import (
    Bounds,
    Context,
    band_centres,
    band_power,
    box_of,
    centred,
    context_power,
    filtered,
    frame_samples,
    padded,
    read_call,
)
from helpers.transforms import sample_at

DEPTH_DB = 33  # what lies further below the call's peak depends more on the recording than on the call
OVERSUBTRACTION = 1.5  # noise swings about its mean, so taking only the mean away would leave its shape
MIN_BACKGROUND_FRAMES = 3


class Separated(NamedTuple):
    """A clip's (frames, bands) power, its background's (bands,) power, and each frame's `presence`.

    The first frame starts `lead` samples before the first sample that is not silence.
    """

    power: np.ndarray
    noise: np.ndarray
    weights: np.ndarray
    lead: int


def without_silence(samples: np.ndarray) -> np.ndarray:
    """Cut digital silence from both ends, unless there is nothing else."""
    heard = samples != 0
    return samples[heard.argmax() : len(samples) - heard[::-1].argmax()]


def separate(
    samples: np.ndarray, rate: float, settings: Settings, *, box_hz: Bounds = None, context: Context = ()
) -> Separated:
    """Find the call in a clip."""
    size, hop = frame_samples(rate, settings)
    box = box_of(box_hz, settings)
    samples, context = centred(without_silence(samples), context)
    reach = round(size / hop / 3)  # loudness is averaged over this many frames on each side
    # Every frame that the clip has a say in, so that a tightly cut call has the same frames as one with margins.
    lead = max(size - hop, (size + 1) // 2) + reach * hop
    sound = padded(samples, lead, context, size // 4)
    power = band_power(filtered(sound, rate, settings), rate, settings, hop=hop, box=box)
    step = size // 2 // hop
    inside = power[step + reach : len(power) - step - reach : max(1, step)]
    around = context_power(context, rate, settings, box=box)
    noise = noise_power(inside if len(inside) else power, around, power.max())
    return Separated(power, noise, presence(power, noise, smoothing=2 * reach + 1), lead)


def foreground(
    samples: np.ndarray, rate: float, settings: Settings, *, box_hz: Bounds = None, context: Context = ()
) -> np.ndarray:
    """Compute a spectrogram of the call alone: trimmed, within its box, and less its background.

    Parameters
    ----------
    samples, rate, settings, box_hz, context
        As for `spectrograms.spectrogram`: a (samples,) array, its rate in Hz, resolved settings and, optionally, the
        call's (low, high) bounds in Hz and the (before, after) samples beside it.

    Returns
    -------
    (frames, bands) float32 array
        In dB below the loudest point. It levels off smoothly at -33 dB, so what is left of the noise hardly shows.

    Examples
    --------
    >>> settings = Settings(window_s=0.02, hop_s=0.005, fmin_hz=0, fmax_hz=4000, n_bands=20)
    >>> call = np.sin(np.arange(800))
    >>> loose = np.pad(call, 2000) + np.random.default_rng(0).normal(0, 0.05, 4800)
    >>> len(foreground(call, 8000, settings)), len(foreground(loose, 8000, settings))
    (24, 24)
    """
    power, noise, weights, _ = separate(samples, rate, settings, box_hz=box_hz, context=context)
    call, weights = np.maximum(power[weights > 0] - OVERSUBTRACTION * noise, 0), weights[weights > 0]
    call /= call.max() or 1
    decibels = 10 * np.log10(call + 10 ** (-min(DEPTH_DB, settings.floor_db) / 10))
    # Each frame takes up time in proportion to its weight, so faint ends are squeezed.
    count = round(weights.sum())
    evenly = (np.arange(count) + 0.5) * weights.sum() / count
    return sample_at(decibels, np.interp(evenly, np.cumsum(weights) - weights / 2, np.arange(len(weights))))


def foregrounds_of(clips: Clips, settings: Settings) -> Ragged:
    """Compute the `foreground` of each of `clips`. None depends on the others."""
    pictures = []
    for index, box_hz in enumerate(clips.boxes_hz):
        samples, rate, context = read_call(clips, index, settings)
        pictures.append(foreground(samples, rate, settings, box_hz=box_hz, context=context))
    return Ragged.of(pictures)


def _margins(samples: np.ndarray, rate: float, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Give what a clip holds before and after its call, beyond every window that the call reaches into."""
    size, hop = frame_samples(rate, settings)
    found = separate(samples, rate, settings)
    starts = np.flatnonzero(found.weights) * hop - found.lead
    samples = without_silence(samples)
    return samples[: max(0, starts[0] + size // 4)], samples[starts[-1] + size :]


def backgrounds_of(clips: Clips, settings: Settings) -> np.ndarray:
    """Describe the sound around each call, with none of the call in it.

    That is the mean spectrum of the quiet frames in the recording beside the call or, failing that, in the clip's own
    margins. Loud frames, such as neighbouring calls, are left out. Nothing is scaled by the call or cut to its box.

    Parameters
    ----------
    clips : Clips
        Such as `study.clips`.
    settings : Settings
        Resolved, such as `study.settings`.

    Returns
    -------
    (calls, bands) float array
        Power per hertz, in dB against full scale. A call with under two windows of background has a row of NaN.
    """
    rows = np.full((len(clips), len(band_centres(settings))), np.nan)
    for index in range(len(clips)):
        samples, rate, (before, after) = read_call(clips, index, settings)
        size = frame_samples(rate, settings)[0]
        power = context_power((before[:-size], after[size:]), rate, settings)
        if len(power) < MIN_BACKGROUND_FRAMES:
            power = context_power(_margins(samples, rate, settings), rate, settings)
        # A call's fading tail never stays at one level for long.
        quiet = power[is_quiet(power)] if len(power) else power
        if len(quiet) >= MIN_BACKGROUND_FRAMES:
            # Dividing by the window's size gives the same level at any sample rate.
            rows[index] = 10 * np.log10(quiet.mean(axis=0, dtype=float) / size**2 + 1e-30)
    return rows
