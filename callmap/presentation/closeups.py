"""Sharp spectrograms of a study's calls, with the sound around them. It loads without matplotlib."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from helpers.errors import CallmapError
from helpers.plots import closeups
from helpers.plots.closeups import RANGE_DB, Band, CloseUp, margin_for

# Evenly spaced colours of matplotlib's magma. Importing matplotlib for them would delay the explorer's start.
_MAGMA_HEX = "000004 0c0926 221150 400f74 5f187f 7b2382 982d80 b73779 d3436e eb5760 f8765c fd9a6a febb81 fddc9e fcfdbf"
_MAGMA = np.array([list(bytes.fromhex(colour)) for colour in _MAGMA_HEX.split()])


def band_for(study: Any, calls: Iterable[int]) -> Band:
    """Fit one frequency axis, within the study's band, to some rows of `study.calls`."""
    sounds = (study.audio(int(call)) for call in calls)
    return closeups.fit_band(sounds, limits_hz=(study.settings.fmin_hz, study.settings.fmax_hz))


def close_up(
    study: Any,
    call: int,
    *,
    band: Band | None = None,
    margin_s: float | None = None,
    shape: tuple[int, int] = (320, 256),
) -> CloseUp:
    """Compute a sharp spectrogram of one call and the sound around it.

    Parameters
    ----------
    study : Study or Projection
    call : int
        A row of `study.calls`.
    band : Band, optional
        From `band_for`; by default fitted to this call.
    margin_s : float, optional
        Seconds of the recording to show on each side; by default a quarter of the call's duration.
    shape : (int, int)
        Frames and bins.

    Returns
    -------
    CloseUp
    """
    if not 0 <= call < len(study.calls):
        raise CallmapError(f"There is no call {call}. This study's calls are numbered 0 to {len(study.calls) - 1}.")
    margin_s = margin_for(study.calls["duration_s"].iat[call]) if margin_s is None else margin_s
    sound = study.clips.with_margin(int(call), margin_s)
    return closeups.close_up(*sound, band=band or band_for(study, [call]), shape=shape)


def image(decibels: np.ndarray, kind: str = "jpeg") -> bytes:
    """Paint a close-up's `decibels`, without axes or marks, as "jpeg" or "png"."""
    from PIL import Image

    levels = np.linspace(0, 255, len(_MAGMA))
    table = np.stack([np.interp(np.arange(256), levels, channel) for channel in _MAGMA.T], axis=1).astype(np.uint8)
    pixels = table[np.nan_to_num(np.interp(decibels.T[::-1], (-RANGE_DB, 0), (0, 255))).astype(int)]
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, quality=88)
    return buffer.getvalue()
