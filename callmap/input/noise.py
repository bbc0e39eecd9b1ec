"""Following the noise of a recording through time, in each frequency band."""

from collections.abc import Iterator

import numpy as np
import scipy

TILES_PER_WINDOW = 20  # the noise is measured in tiles, of which a noise window has this many
SILENT = np.float32(1e-11)  # the least power, so that digital silence can be divided by


def _fill_holes(noise: np.ndarray) -> np.ndarray:
    """Raise high bands that lie far below those beneath. MP3 turns such bands off and on, and that is no call."""
    count = noise.shape[-1]
    step = max(1, count // 16)
    for band in range(max(count // 2, 4 * step), count):
        beneath = noise[..., band - 4 * step : band - step].min(axis=-1)
        noise[..., band] = np.where(noise[..., band] < beneath / 10, beneath, noise[..., band])
    return noise


def running_noise(power: np.ndarray, tile: int) -> np.ndarray:
    """Estimate the noise under `power`, (frames, channels, bands), in tiles of `tile` frames. The shape is kept."""
    tile = min(tile, len(power))
    tiles = power[: len(power) // tile * tile].reshape(-1, tile, *power.shape[1:])
    quantiles = np.sort(tiles, axis=1)[:, [tile // 4, tile * 9 // 10]]
    # An opening follows drifts and steps in the noise, but passes under whatever is shorter than its window.
    # A rise at either end of the file may be drift or a call, so it is followed for 6 dB only.
    before = np.minimum(quantiles[0], 4 * quantiles[:TILES_PER_WINDOW].min(axis=0))
    after = np.minimum(quantiles[-1], 4 * quantiles[-TILES_PER_WINDOW:].min(axis=0))
    padded = np.stack([before] * TILES_PER_WINDOW + [*quantiles] + [after] * TILES_PER_WINDOW)
    lowest = scipy.ndimage.minimum_filter1d(padded, TILES_PER_WINDOW + 1, axis=0)
    opened = scipy.ndimage.maximum_filter1d(lowest, TILES_PER_WINDOW + 3, axis=0)
    quiet, loud = opened[TILES_PER_WINDOW:-TILES_PER_WINDOW].swapaxes(0, 1)
    # Hiss has its 90th percentile at twice its 25th. Wind and whine flutter more, and so need more headroom.
    noise = _fill_holes(np.clip(loud / 2, quiet, 8 * quiet))
    return noise[np.minimum(np.arange(len(power)) // tile, len(noise) - 1)]


def whines(noise: np.ndarray, *, reach: int) -> np.ndarray:
    """Mark the bins within `reach` of a steady tone, which hides a sound there. `noise` is (cells, channels, bins)."""
    spectrum = noise.mean(axis=(0, 1))
    tones = spectrum > 4 * scipy.ndimage.median_filter(spectrum, 33, mode="nearest")
    return scipy.ndimage.maximum_filter1d(tones, 2 * reach + 1)


def runs(mask: np.ndarray) -> np.ndarray:
    """Give the start and the stop of each run of True, shape (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def triggers(power: np.ndarray, *, shortest: int, longest: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Find the stretches that a triggered recorder kept, between runs of zeros, and the frames of noise in each.

    The zeros are gaps, and say nothing of the noise. But a call that was pasted into silence also lies between zeros:
    it differs in having no steady, broad background.

    Parameters
    ----------
    power : (frames, channels, bands)
    shortest, longest : in frames; `running_noise` follows longer stretches by itself.
    """
    live = power.max(axis=(1, 2)) > SILENT
    if live.all():
        return
    for start, stop in runs(live):
        if not shortest <= stop - start <= longest:
            continue
        inside = power[start + 3 : stop - 3]
        floor = np.quantile(inside, 0.15, axis=0)
        quiet = (inside < 8 * floor).all(axis=(1, 2))
        spectrum = floor.max(axis=0)
        is_tone = spectrum.max() > 1e4 * np.median(spectrum)
        if quiet.mean() > 0.25 and not is_tone:
            yield slice(start, stop), start + 3 + np.flatnonzero(quiet)
