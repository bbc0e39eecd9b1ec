"""Any array, or any new class, can be the representation, in studies, subsets and projections alike."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from callmap.representation.distances import REPRESENTATIONS, describe
from callmap.representation.pictures import Representation
from helpers import CallmapError, Study
from helpers.spaces import VectorSpace

EMBEDDINGS = np.random.default_rng(0).normal(size=(36, 4)) * [1, 100, 0.01, 5]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def all_distances(study):
    return study.space.distances(range(len(study.calls)), range(len(study.calls)))


@pytest.mark.parametrize("kind", ["npy", "npz", "array"])
def test_an_array_is_used_as_it_is_and_the_study_reopens(clips, kind):
    np.save("x.npy", EMBEDDINGS)
    np.savez("x.npz", names=np.array(list("abc") * 12), embeddings=EMBEDDINGS)
    Study(clips, features_file=EMBEDDINGS if kind == "array" else f"x.{kind}").save(only_map=True)
    study = Study.open("studies/sweeps")
    np.testing.assert_allclose(all_distances(study), cdist(EMBEDDINGS, EMBEDDINGS), atol=1e-4)
    assert "unscaled" in describe(study.settings)
    scaled = EMBEDDINGS / EMBEDDINGS.std(axis=0)
    np.testing.assert_allclose(all_distances(study.vary(scale_features=True)), cdist(scaled, scaled), atol=1e-6)
    placed = study.project(clips, features_file=EMBEDDINGS[::-1]).calls
    assert placed["nearest_id"].tolist() == study.calls["id"].tolist()[::-1]


def test_an_array_stays_with_its_calls_when_rows_are_skipped_or_sorted(clips):
    (clips.parent / "audio/1.wav").unlink()
    np.save("x.npy", EMBEDDINGS)
    study, rest = Study(clips, features_file="x.npy"), np.delete(EMBEDDINGS, 1, axis=0)
    np.testing.assert_allclose(all_distances(study), cdist(rest, rest), atol=1e-4)
    study.save(only_map=True)
    pd.read_csv(clips)[::-1].assign(onset_s=[0.002] + [0] * 35, offset_s=None).to_csv(clips, index=False)
    with pytest.raises(CallmapError, match="another order"):
        Study(clips).embedding()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (EMBEDDINGS[:30], "has 30 rows"),
        (np.where(EMBEDDINGS > 150, np.nan, EMBEDDINGS), "NaN"),
        (np.zeros((36, 2, 2)), "shape"),
        (np.array([{}] * 36), "more than numbers"),
    ],
)
def test_a_bad_array_is_refused(clips, array, message):
    np.save("x.npy", array)
    with pytest.raises(CallmapError, match=message):
        Study(clips, features_file="x.npy").embedding()


class CentredSpectrum(Representation):
    """The example in docs/architecture.md."""

    def spectra(self, calls):
        return np.array([call.mean(axis=0) for call in calls.spectrograms])

    def fit(self, calls):
        return {"spread": self.spectra(calls).std(axis=0)}

    def space(self, calls, state):
        return VectorSpace(self.spectra(calls) / state["spread"], self.settings.metric)


def test_new_calls_are_measured_with_the_state_that_the_study_fitted(clips, monkeypatch):
    monkeypatch.setitem(REPRESENTATIONS, "stretch", CentredSpectrum)
    study = Study(clips, distance="stretch")
    known, new = study.subset(range(24)), study.subset(np.arange(36) >= 24)
    spectra = np.array([call.mean(axis=0) for call in study.spectrograms])
    scaled = spectra / spectra[:24].std(axis=0)
    expected = np.sort(cdist(scaled[24:], scaled[:24]))[:, :15]
    np.testing.assert_allclose(known.project(new).neighbours.distances, expected, rtol=1e-4)
    np.testing.assert_allclose(known.project(study.subset([24])).neighbours.distances, expected[:1], rtol=1e-4)


@pytest.mark.parametrize("options", [{"distance": "pad"}, {"features_file": EMBEDDINGS}], ids=["pad", "array"])
def test_a_subset_has_its_calls_distances_and_decisions(clips, options):
    study, rows = Study(clips, **options), [30, *range(12)]
    study.review([30], "mine")
    part = study.subset(rows)
    np.testing.assert_allclose(all_distances(part), study.space.distances(rows, rows), atol=0.02)
    assert part.labels.tolist() == study.labels[rows].tolist() and part.settings == study.settings
    assert part.embedding(2).shape == (13, 2)
    assert study.subset(rows, labels=list("ab") * 18).labels[:3].tolist() == ["a", "a", "b"]
    with pytest.raises(CallmapError, match="not saved"):
        part.save()
