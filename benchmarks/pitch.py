"""The pitch tracker against Praat's autocorrelation method, on real calls. Needs `pip install praat-parselmouth`.

Praat is a second opinion, not the truth: it jumps octaves too. Both search the study's own range of pitch, and only
calls that Praat finds voiced for most of their length are compared.
"""

import tempfile

import numpy as np
import pandas as pd
import parselmouth
from common import real_data

from callmap.representation.calls import band
from helpers import Study, features

SETS = {
    "zebra finch": "zebra_finch/single_calls.csv",
    "Bengalese finch": "bengalese_finch/calls.csv",
    "bat": "bat/calls.csv",
}
CALLS = 400
JUMP_OCTAVES = 0.6


def jumps(f0_hz: np.ndarray) -> bool:
    return bool((np.abs(np.diff(np.log2(f0_hz))) > JUMP_OCTAVES).any())


def compare(samples: np.ndarray, rate: float, band_hz: tuple, f0_range_hz: tuple) -> dict | None:
    """Compare the two contours of one call, or give `None` if Praat finds little pitch in it."""
    # Praat's costs are meant for frames 10 ms apart, so every species is slowed to a human's range.
    slowing = f0_range_hz[0] / 75
    sound = parselmouth.Sound(samples.astype(float), rate / slowing)
    if sound.duration < 0.1:
        return None
    praat = sound.to_pitch_ac(pitch_floor=75, pitch_ceiling=f0_range_hz[1] / slowing)
    theirs_hz, times_s = praat.selected_array["frequency"] * slowing, praat.xs() / slowing
    voiced = theirs_hz > 0
    if voiced.mean() < 0.5:
        return None
    ours = features.pitch(samples, rate, band_hz=band_hz, f0_range_hz=f0_range_hz)
    apart = np.abs(np.log2(ours.f0_hz / np.interp(ours.times_s, times_s[voiced], theirs_hz[voiced])))
    return {
        "within 5% of Praat": np.median(apart) < np.log2(1.05),
        "an octave or so away": np.median(apart) > JUMP_OCTAVES,
        "jumps": jumps(ours.f0_hz),
        "Praat jumps": jumps(theirs_hz[voiced]),
    }


with tempfile.TemporaryDirectory() as scratch:
    for name, source in SETS.items():
        study = Study(real_data() / source, out=f"{scratch}/{name}", distance="features")
        ranges = band(study.settings), (study.settings.f0_min_hz, study.settings.f0_max_hz)
        chosen = np.random.default_rng(0).permutation(len(study.calls))[:CALLS]
        table = pd.DataFrame(filter(None, (compare(*study.audio(call), *ranges) for call in chosen)))
        print(f"{name}, {len(table)} calls:", ", ".join(f"{key} {share:.0%}" for key, share in table.mean().items()))
