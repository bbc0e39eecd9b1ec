"""Shapes of a whole study: what is left out, the cache, and the files written."""

import logging

import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.text import Text

from callmap import files
from callmap.presentation import plots
from callmap.presentation.shapes import write_shapes
from callmap.study.shapes import latent_shapes
from helpers import Study, shapes
from helpers.errors import CallmapError

RATE = 8000
QUICK = {"iterations": 0, "resamples": 0}
SWEEPS_HZ = {"=1+1": (600, 3000), "label": (3000, 600), "$a_b$": (700, 3100)}


def write_sweep(path, sweep_hz, seconds, rng):
    phase = 2 * np.pi * np.cumsum(np.linspace(*sweep_hz, int(seconds * RATE))) / RATE
    soundfile.write(path, 0.5 * np.sin(phase) + rng.normal(0, 0.02, len(phase)), RATE)


def open_study(folder):
    return Study(
        folder / "calls.csv", out=folder / "study", window_s=0.008, hop_s=0.004, n_bands=12, fmin_hz=0, fmax_hz=4000
    )


@pytest.fixture
def study(tmp_path):
    """Eight sweeps of each of three types, then a call too short, two of a rare type and one with no label."""
    rng = np.random.default_rng(0)
    labels = [*np.repeat(list(SWEEPS_HZ), 8), "label", "rare", "rare", ""]
    for i, label in enumerate(labels):
        seconds = 0.009 if i == 24 else rng.uniform(0.06, 0.1)
        write_sweep(tmp_path / f"{i:02}.wav", SWEEPS_HZ.get(label, (900, 900)), seconds, rng)
    table = pd.DataFrame({"filename": [f"{i:02}.wav" for i in range(28)], "label": labels})
    table.assign(individual=list("abcd" * 7)).to_csv(tmp_path / "calls.csv", index=False)
    return open_study(tmp_path)


def test_the_command_writes_distances_and_says_what_it_left_out(study, caplog):
    with caplog.at_level(logging.INFO, "callmap"):
        result = write_shapes(study, iterations=20)
    for words in ("a shape needs: 'rare' (2)", "24.wav", "no label", "Not converged"):
        assert words in caplog.text

    table = pd.read_csv(study.folder / "shape_distances.csv", index_col=0)
    assert list(table.index) == list(table.columns) == ["$a_b$", "'=1+1", "label"]
    table = table.rename(index=files.unescape, columns=files.unescape)
    np.testing.assert_allclose(table, result.distances, atol=0.001)
    np.testing.assert_array_equal(table, table.T)
    assert table.at["=1+1", "label"] > 3 * max(table.at["=1+1", "$a_b$"], *np.diag(table))
    calls = [study.spectrograms[i] for i in result.rows["label"]]
    assert table.at["label", "label"] == pytest.approx(shapes.noise_floor(calls), abs=0.001)

    # Fitted in another process and read from the cache, yet the same as a fit made here.
    here = shapes.fit_shape(calls, callers=study.callers[result.rows["label"]], iterations=20)
    np.testing.assert_allclose(result.fits["label"].field, here.field, atol=1e-4)
    assert result.fits["label"].callers_resampled == 4

    assert (study.folder / "shapes.png").read_bytes().startswith(b"\x89PNG")
    for figure in (plots.latent_shapes(study, result, distances=False), plots.shape_distances(result)):
        words = " ".join(text.get_text() for text in figure.findobj(Text))
        assert "not converged" in words.lower()
        assert "$a_b$" in words


def test_fits_are_reused_until_what_they_depend_on_changes(study, tmp_path, monkeypatch):
    fitted, fit_shape = [], shapes.fit_shape
    monkeypatch.setattr(shapes, "fit_shape", lambda calls, **options: fitted.append(1) or fit_shape(calls, **options))

    def new_fits(study, **options):
        fitted.clear()
        latent_shapes(study, **QUICK | options)
        return len(fitted)

    assert new_fits(study) == 3
    assert new_fits(open_study(tmp_path)) == 0
    assert new_fits(study.vary(k=3)) == 0
    assert new_fits(study.vary(n_bands=10)) == new_fits(study.vary(seed=1)) == new_fits(study, resamples=20) == 3
    assert new_fits(study, labels=["", *study.labels[1:]]) == 1
    write_sweep(tmp_path / "00.wav", (500, 3000), 0.11, np.random.default_rng(1))
    assert new_fits(open_study(tmp_path)) == 1
    table = pd.read_csv(tmp_path / "calls.csv")
    table.loc[9, "individual"] = "e"
    table.to_csv(tmp_path / "calls.csv", index=False)
    assert new_fits(open_study(tmp_path)) == 1


def test_a_large_type_is_sampled_repeatably_and_says_so(study):
    first, again = (latent_shapes(study, max_calls=6, **QUICK) for _ in range(2))
    assert "Fitted to a random 6 calls each: '$a_b$' (of 8), '=1+1' (of 8), 'label' (of 8)." in first.notes
    np.testing.assert_array_equal(first.rows["label"], again.rows["label"])
    assert set(study.labels[first.rows["label"]]) == {"label"}


def test_the_commonest_types_are_kept_and_the_rest_named(study):
    result = latent_shapes(study, labels=["", *study.labels[1:]], max_types=2, **QUICK)
    assert list(result.fits) == ["$a_b$", "label"]
    assert "Left out, as not among the 2 commonest types: '=1+1'." in result.notes
    assert sum("Few calls" in warning for warning in result.warnings) == 1


def test_a_mixture_is_named_in_the_figure_with_its_callers(study, tmp_path):
    table = pd.read_csv(tmp_path / "calls.csv")
    table.assign(individual=["a"] * 8 + ["b"] * 20).to_csv(tmp_path / "calls.csv", index=False)
    study = open_study(tmp_path)
    result = latent_shapes(study, labels=["both"] * 14 + [""] * 14, **QUICK)
    assert "'both' falls into two groups of callers. The smaller is b." in result.notes
    assert result.warnings[0].startswith("'both'. Looks like a mixture")
    texts = plots.latent_shapes(study, result).findobj(Text)
    assert any(text.get_text().startswith("Looks like a mixture") for text in texts)


@pytest.mark.parametrize(
    ("labels", "message"), [([""] * 28, "no call has a label"), (range(28), "No call type has enough calls")]
)
def test_nothing_to_fit_is_an_error(study, labels, message):
    with pytest.raises(CallmapError, match=message):
        latent_shapes(study, labels=list(labels))


@pytest.mark.parametrize("name", ["shape_distances.csv", "shapes.png"])
def test_a_persons_file_is_refused_before_any_fitting(study, name, monkeypatch):
    study.folder.mkdir(exist_ok=True)
    (study.folder / name).write_text("mine")
    monkeypatch.setattr("callmap.presentation.shapes.latent_shapes", None)
    with pytest.raises(CallmapError, match="will not be overwritten"):
        write_shapes(study)
    assert (study.folder / name).read_text() == "mine"


def test_old_fits_are_forgotten(study, monkeypatch):
    monkeypatch.setattr("callmap.study.shapes.KEPT_FITS", 0)
    for max_calls in (5, 6, 7):
        latent_shapes(study, **QUICK | {"max_calls": max_calls})
    assert len(list(study.folder.glob("cache/shapes/*"))) == 6  # two for each type
