"""Telling a call from its margins and background, in (frames, bands) arrays of power."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from helpers.stft import Context, Options, Range, band_power, centred, context_power, filtered, frame_samples, padded
from helpers.transforms import sample_at

STEADY_FRAMES = 8  # fewer quiet frames may well be the call's own start or end
# What may be part of the call is taken for background only this far below its peak.
DOUBTFUL_DB, LIKELY_DB = 30, 15
FADE_DB = (-30, -14)  # between these levels against the loudest frame, a call's ends count in part
NOISE_SWING = 3  # over a window's length, steady noise seldom reaches this many times its mean power
DEPTH_DB = 33  # what lies further below the call's peak depends more on the recording than on the call
OVERSUBTRACTION = 1.5  # noise swings about its mean, so taking only the mean away would leave its shape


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


def is_quiet(power: np.ndarray) -> np.ndarray:
    """Mark the frames within 3 dB of the quietest tenth, which leaves out the call and its neighbours."""
    level = power.sum(axis=1)
    return level <= 2 * np.sort(level)[len(level) // 10]


def _excess(power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Give the power in each frame that the noise cannot explain."""
    return np.maximum(power - NOISE_SWING * noise, 0).sum(axis=1)


def noise_power(inside: np.ndarray, around: np.ndarray, peak: float) -> np.ndarray:
    """Estimate the background's mean power in each band, shape (bands,).

    `inside` holds the frames of a clip and `around` any from the recording beside it, both overlapping by half. `peak`
    is the call's power at its loudest point.
    """
    frames = np.concatenate([inside, around])
    quiet = is_quiet(frames)
    calm = frames[quiet].mean(axis=0)
    median = np.sort(frames, axis=0)[len(frames) // 2]
    noise = np.minimum(calm, 1.4 * median)  # noise's median is 0.7 of its mean
    if quiet.sum() >= STEADY_FRAMES and noise.sum() < inside.sum(axis=1).max() / 5:
        return noise
    # What goes on outside the clip is background even if it is louder than the call, provided that a call remains.
    if quiet[len(inside) :].sum() >= STEADY_FRAMES and _excess(inside, noise).max() > noise.sum() / 100:
        return noise
    # In a tightly cut clip, a band that does not swell when the call does is probably background.
    level = inside.sum(axis=1)
    loud = inside[level >= level.mean() / 2].mean(axis=0)
    unmoved = (loud < 1.5 * calm) & (calm.sum() < level.max() / 4)
    return np.minimum(noise, peak * 10 ** (-np.where(unmoved, LIKELY_DB, DOUBTFUL_DB) / 10), dtype=np.float32)


def presence(power: np.ndarray, noise: np.ndarray, *, smoothing: int) -> np.ndarray:
    """Weigh each frame from 0, in the margins, to 1, within the call and its pauses.

    `noise` has shape (bands,), and `smoothing` frames are averaged. The weights are gradual because, with a single
    threshold, like calls would fall into two groups by whether a faint ending just passed it.
    """
    level = _excess(uniform_filter1d(power, smoothing, axis=0, mode="constant"), noise)
    if not level.any():
        return np.ones(len(power))
    decibels = 10 * np.log10(level / level.max() + 1e-10)
    loudest_before = np.maximum.accumulate(decibels)
    loudest_after = np.maximum.accumulate(decibels[::-1])[::-1]
    return np.interp(np.minimum(loudest_before, loudest_after), FADE_DB, (0, 1))


def _find_call(power: np.ndarray, around: np.ndarray, *, reach: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the noise and the presence. Loudness is averaged over `reach` frames a side; half a window is `step`."""
    inside = power[step + reach : len(power) - step - reach : max(1, step)]
    noise = noise_power(inside if len(inside) else power, around, power.max())
    return noise, presence(power, noise, smoothing=2 * reach + 1)


def separate(
    samples: np.ndarray, rate: float, options: Options, *, box: Range | None = None, context: Context = ()
) -> Separated:
    """Find the call in a clip."""
    size, hop = frame_samples(rate, options)
    samples, context = centred(without_silence(samples), context)
    reach = round(size / hop / 3)
    # Every frame that the clip has a say in, so that a tightly cut call has the same frames as one with margins.
    lead = max(size - hop, (size + 1) // 2) + reach * hop
    sound = filtered(padded(samples, lead, context, size // 4), rate, options.bandpass_hz)
    power = band_power(sound, rate, options, hop=hop, box=box)
    around = context_power(context, rate, options, box=box)
    return Separated(power, *_find_call(power, around, reach=reach, step=size // 2 // hop), lead)


def subtracted(power: np.ndarray, noise: np.ndarray, weights: np.ndarray, depth_db: float = DEPTH_DB) -> np.ndarray:
    """Give the call's frames less the noise, in dB that level off smoothly at `-depth_db`."""
    call, weights = np.maximum(power[weights > 0] - OVERSUBTRACTION * noise, 0), weights[weights > 0]
    call /= call.max() or 1
    decibels = 10 * np.log10(call + 10 ** (-depth_db / 10))
    # Each frame takes up time in proportion to its weight, so faint ends are squeezed.
    count = round(weights.sum())
    evenly = (np.arange(count) + 0.5) * weights.sum() / count
    return sample_at(decibels, np.interp(evenly, np.cumsum(weights) - weights / 2, np.arange(len(weights))))


def call_alone(decibels: np.ndarray) -> np.ndarray:
    """Take the margins and the background from a finished (frames, bands) spectrogram in dB.

    Examples
    --------
    >>> loose = np.pad(np.zeros((20, 4)), [(50, 50), (0, 0)], constant_values=-40)
    >>> len(call_alone(loose))
    24
    """
    heard = (decibels > decibels.min()).any(axis=1)  # digital silence lies on the floor
    power = 10 ** (decibels[heard.argmax() : len(heard) - heard[::-1].argmax()] / 10)
    # The picture does not say how far its frames overlap; these numbers fit a hop of a sixth of the window.
    power = np.pad(power, [(2, 2), (0, 0)])
    return subtracted(power, *_find_call(power, power[:0], reach=2, step=3))
