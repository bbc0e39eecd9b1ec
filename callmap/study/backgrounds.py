"""The sound around a study's calls: the baseline that shows what the recording alone gives away."""

import numpy as np

from callmap.representation.calls import backgrounds_of
from callmap.settings import MIN_CALLS
from callmap.study.study import Study
from helpers.errors import NotDefinedError
from helpers.evaluation import stratified_sample

SAMPLE = 1_000
PROBE = 30
SHORTENING = 8  # of the window, for clips whose margins are too brief for the study's own
FEWEST_SAMPLES = 16


def backgrounds(study: Study, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Describe the background of a sample of up to 1,000 calls.

    Parameters
    ----------
    study : Study
    codes : (calls,) int array
        Labels as numbers, by which the sample is stratified. Calls with -1 are left out.

    Returns
    -------
    rows : (n,) int array
        The sampled calls that have some background.
    spectra : (n, bands) array
        In dB.
    """
    sample = stratified_sample(codes, SAMPLE, seed=study.settings.seed)
    key = [study.calls["samples_hash"].iloc[sample], sample]
    spectra = study.cache.arrays("backgrounds", key, lambda: {"spectra": _measure(study, sample)})["spectra"]
    found = np.isfinite(spectra).all(axis=1)
    if found.sum() < max(MIN_CALLS, len(sample) / 4):
        raise NotDefinedError("Most calls are cut too closely, or have only digital silence around them.")
    return sample[found], spectra[found]


def _measure(study: Study, sample: np.ndarray) -> np.ndarray:
    settings = study.settings
    assert settings.window_s and settings.n_bands
    probe = backgrounds_of(study.clips.take(sample[:: len(sample) // PROBE + 1]), settings)
    if np.isfinite(probe).mean() < 0.8:
        window_s = max(settings.window_s / SHORTENING, FEWEST_SAMPLES / study.calls["sample_rate_hz"].min())
        brief = {"window_s": window_s, "hop_s": window_s / 2, "n_bands": max(2, settings.n_bands // 4)}
        settings = settings.model_copy(update=brief)
    return backgrounds_of(study.clips.take(sample), settings)
