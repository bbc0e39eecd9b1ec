"""Telling a call from its background, in (frames, bands) arrays of power whose frames overlap by half."""

import numpy as np
from scipy.ndimage import uniform_filter1d

STEADY_FRAMES = 8  # fewer quiet frames may well be the call's own start or end
# What may be part of the call is taken for background only this far below its peak.
DOUBTFUL_DB, LIKELY_DB = 30, 15
FADE_DB = (-30, -14)  # between these levels against the loudest frame, a call's ends count in part
NOISE_SWING = 3  # over a window's length, steady noise seldom reaches this many times its mean power


def is_quiet(power: np.ndarray) -> np.ndarray:
    """Mark the frames within 3 dB of the quietest tenth, which leaves out the call and its neighbours."""
    level = power.sum(axis=1)
    return level <= 2 * np.sort(level)[len(level) // 10]


def _excess(power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Give the power in each frame that the noise cannot explain."""
    return np.maximum(power - NOISE_SWING * noise, 0).sum(axis=1)


def noise_power(inside: np.ndarray, around: np.ndarray, peak: float) -> np.ndarray:
    """Estimate the background's mean power in each band, shape (bands,).

    `inside` holds the frames of a clip, `around` any from the recording beside it, and `peak` is the call's power at
    its loudest point.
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
