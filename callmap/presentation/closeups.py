"""Sharp spectrograms of a study's calls, with the sound around them. It loads without matplotlib."""

from collections.abc import Iterable
from typing import Any

from helpers.errors import CallmapError
from helpers.plots import closeups
from helpers.plots.closeups import Band, CloseUp, margin_for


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
