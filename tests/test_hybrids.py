import numpy as np
import pandas as pd
import pytest

from helpers import Study, hybrids
from helpers.errors import CallmapError
from helpers.spaces import Neighbours

LABELS = ["a", "a", "a", "b", "b", "c", ""]


def vote(indices, labels=LABELS, **options):
    return hybrids.classify(Neighbours(np.array(indices), np.ones(np.shape(indices))), labels, **options)


def test_majority_tie_and_threshold():
    indices = [[0, 1, 2, 3, 5], [0, 1, 3, 4, 5], [6, 5, -1, -1, -1], [6, -1, -1, -1, -1]]
    votes = vote(indices)
    assert list(votes.predicted_label) == ["a", "", "c", ""]
    assert list(votes.confidence) == [0.6, 0.4, 1, 0]
    assert list(votes.tie) == [False, True, False, False]
    assert list(votes.share_b) == [0.2, 0.4, 0, 0]
    assert list(vote(indices, min_confidence=0.6).predicted_label) == ["a", "", "c", ""]
    assert list(vote(indices, min_confidence=0.61).predicted_label) == ["", "", "c", ""]


def test_an_unlabelled_study_predicts_nothing():
    assert vote([[0, 1]], ["", ""]).to_dict("records") == [{"predicted_label": "", "confidence": 0, "tie": False}]


def test_only_calls_far_from_the_study_are_unfamiliar():
    rng = np.random.default_rng(0)
    study, alike = rng.uniform(1, 2, (2, 2000, 5))
    assert 0.002 < hybrids.unfamiliar(alike, study).mean() < 0.02
    assert hybrids.unfamiliar(alike + 1, study).all()


def test_parents_are_whole_names():
    found = hybrids.find_parents(
        ["hyb:soc_agg", "long call+al", "social", ""], ["soc", "agg", "al", "long call", "long"]
    )
    assert found == {"hyb:soc_agg": ("soc", "agg"), "long call+al": ("long call", "al")}


def test_a_tie_between_the_parents_is_not_a_success():
    votes = vote([[0, 1, 3], [0, 3, 6], [5, 6, 6], [3, 4, 0], [0, 1, 2]])
    kinds = ["a+b"] * 4 + [""]
    shares = hybrids.parent_shares(votes, kinds, LABELS)
    expected = {"parent": 50, "other": 25, "tie": 25, "chance": 500 / 6, "calls": 4}
    assert shares.loc["a+b"].to_dict() == pytest.approx(expected)
    assert hybrids.neighbour_shares(votes, kinds).loc["a+b"].tolist() == pytest.approx([37.5, 37.5, 25])
    with pytest.raises(CallmapError, match="parents="):
        hybrids.parent_shares(votes, ["odd"] * 5, LABELS)


def test_held_out_zebra_finches_are_classified_as_well_as_by_leave_one_out(real_data, tmp_path, tmp_path_factory):
    source, audio = real_data / "zebra_finch/single_calls.csv", real_data / "zebra_finch/audio"
    table = pd.read_csv(source, dtype=str)
    held_out = table.sample(frac=0.2, random_state=0)
    held_out.to_csv(tmp_path / "new.csv", index=False)
    table.drop(held_out.index).to_csv(tmp_path / "old.csv", index=False)

    whole = Study(source, out=tmp_path_factory.getbasetemp() / "single_calls")
    right = hybrids.classify(whole.space.neighbours(5), whole.labels).predicted_label == whole.labels
    new = (
        Study(tmp_path / "old.csv", audio=audio, out=tmp_path / "old").project(tmp_path / "new.csv", audio=audio).calls
    )
    same_calls = whole.calls.filename.isin(new.filename)
    assert len(new) == same_calls.sum() == 272
    assert (new.predicted_label == new.label).mean() == pytest.approx(right[same_calls].mean(), abs=0.03)
    assert new.unfamiliar.mean() < 0.04


def test_the_vote_on_arrays_is_that_of_scikit_learn():
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(0)
    X, new_X, labels = rng.normal(size=(200, 20)), rng.normal(size=(30, 20)), rng.choice(["a", "b", ""], 200)
    new_X[0] += 10
    votes = hybrids.vote(X, labels, new_X)
    oracle = KNeighborsClassifier(5).fit(X[labels != ""], labels[labels != ""])
    assert votes["predicted_label"].tolist() == oracle.predict(new_X).tolist()
    assert np.allclose(votes[["share_a", "share_b"]], oracle.predict_proba(new_X))
    assert votes["unfamiliar"][0] and votes["unfamiliar"].sum() < 4
    with pytest.raises(ValueError, match="20 features each, and the new calls 19"):
        hybrids.vote(X, labels, new_X[:, 1:])
