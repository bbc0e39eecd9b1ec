"""The sound around a study's calls: the baseline that shows what the recording alone gives away."""

import numpy as np

from callmap.representation.calls import backgrounds_of
from callmap.settings import MIN_CALLS
from callmap.study.study import Study
from helpers.errors import NotDefinedError
from helpers.evaluation import stratified_sample
from helpers.headline import Headline, headline
from helpers.labels import encode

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


def background_score(study: Study) -> Headline:
    """Score the labels of `study.headline` by the sound around the calls alone."""
    labels, settings = study.headline_labels, study.settings
    rows, spectra = backgrounds(study, encode(labels)[1])
    # Equal spectra would otherwise be ranked by row, and tables are often sorted by label.
    spectra = spectra + np.random.default_rng(settings.seed).normal(0, 1e-3, spectra.shape)
    units = {noun: values[rows] for noun, values in study.units.items()}
    return headline(spectra, labels[rows], units, k=settings.k, seed=settings.seed)


def background_warning(score: Headline | None) -> str:
    """Say so if a `background_score` is clearly above chance. With no interval, that is half of the way to 100."""
    if not score or not (score.chance + 100 < 2 * score.S if score.low is None else score.chance < score.low):
        return ""
    return (
        f"The background noise alone scored {score.S:.1f}%, above its own chance level of {score.chance:.1f}%, so part "
        "of the labels' score may come from where or when the calls were recorded."
    )


def _measure(study: Study, sample: np.ndarray) -> np.ndarray:
    settings = study.settings
    assert settings.window_s and settings.n_bands
    probe = backgrounds_of(study.clips.take(sample[:: len(sample) // PROBE + 1]), settings)
    if np.isfinite(probe).mean() < 0.8:
        window_s = max(settings.window_s / SHORTENING, FEWEST_SAMPLES / study.calls["sample_rate_hz"].min())
        brief = {"window_s": window_s, "hop_s": window_s / 2, "n_bands": max(2, settings.n_bands // 4)}
        settings = settings.model_copy(update=brief)
    return backgrounds_of(study.clips.take(sample), settings)
