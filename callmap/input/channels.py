"""Choosing the channel that holds a call, when another may be louder with hum or hiss."""

from functools import cache

import numpy as np

FRAMES = 8  # at least, in a call
HUM_HZ = 300.0
HUM_FRAME_S = 0.06
STEADY_WEIGHT = 0.32  # a tone that fills a clip may be the call or a machine, so it counts for less than a change
CLEAR_SHARE = 0.1  # below this share of a channel's energy, nothing stands out from its background


def energies(samples: np.ndarray, start: int, stop: int, rate: float, box_hz: tuple[float, float]) -> np.ndarray:
    """Split each channel's energy during a call into what stands out from the background, and all of it.

    Parameters
    ----------
    samples : (samples, channels)
        The call, from `start` to `stop`, with whatever sound there is around it.
    rate : float
        In Hz.
    box_hz : the call's lowest and highest frequency, or NaN.

    Returns
    -------
    (2, channels) float array
    """
    by_channel = np.ascontiguousarray(samples.T)
    total = by_channel[:, start:stop].var(axis=1).astype(float) * (stop - start)
    if stop - start < FRAMES * 8:
        return np.stack([total, total])
    size = 2 ** int(np.log2((stop - start) / FRAMES))
    hz = np.arange(size // 2 + 1) * rate / size
    inside = ~((hz < box_hz[0]) | (hz > box_hz[1]))
    if not inside.any():
        inside[:] = True
    call = _power(by_channel[:, start:stop], size)
    mean = call.mean(axis=1)
    sides = [side for side in (by_channel[:, :start], by_channel[:, stop:]) if side.shape[1] >= 4 * size]
    if sides:
        # Background is on both sides of a call, a neighbour perhaps on one. Noise seldom averages 4 times its median.
        background = np.min([_quantile(_power(side, size), 0.5) for side in sides], axis=0)
        rising = np.maximum(mean - 4 * background, 0)
    else:  # the call's own quietest moments must stand in for the background
        above_hum = box_hz[1] > 0 or hz > min(HUM_HZ, rate / 20)
        changing = np.maximum(mean - 7 * _quantile(call, 0.25), 0)  # noise's lower quartile is 0.29 of its mean
        tonal = np.maximum(mean - 10 * _quantile(mean, 0.5)[:, None], 0)
        # In brief frames even hum seems to change, with its phase.
        rising = np.maximum(changing * (size > HUM_FRAME_S * rate or above_hum), STEADY_WEIGHT * tonal * above_hum)
    return total * np.stack([rising @ inside, mean @ inside]) / (mean.sum(axis=1) + 1e-30)


def _power(samples: np.ndarray, size: int) -> np.ndarray:
    """Turn (channels, samples) into (channels, frames, frequencies)."""
    from scipy.fft import rfft

    centred = samples - samples.mean(axis=1, keepdims=True)
    frames = centred[:, : samples.shape[1] // size * size].reshape(len(samples), -1, size)
    return np.abs(rfft(frames * _window(size))) ** 2


@cache
def _window(size: int) -> np.ndarray:
    return np.hanning(size).astype(np.float32)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the second axis. On arrays this small, `np.quantile` takes ten times as long."""
    return np.sort(values, axis=1)[:, int(values.shape[1] * share)]


def best_channel(energy: np.ndarray, usual: int | None = None) -> int:
    """Choose, counting from 0, the loudest of the channels that are not mostly background.

    Parameters
    ----------
    energy : (2, channels) array
        From `energies`, for one call or summed over a recording's.
    usual : int, optional
        The channel of the recording's other calls, which is kept unless this call is plainly on another.
    """
    rising, total = energy
    # A channel 40 dB down holds crosstalk at most, however clean it is.
    share = np.where(total > 1e-4 * total.max(), rising / (total + 1e-30), 0)
    clear = share >= share.max() / 3 if share.max() >= CLEAR_SHARE else total >= 0
    best = int(np.argmax(total * clear))
    if usual is None or total[usual] == 0:
        return best
    return best if not clear[usual] and total[best] > 2 * total[usual] else usual
