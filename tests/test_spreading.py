"""Labels that a model spreads: their accuracy, their confidence, and how they are accepted and checked."""

import numpy as np
import pandas as pd
import pytest

from callmap.analysis import grouping
from callmap.presentation.commands.labels import label
from helpers import CallmapError, NotDefinedError, Study, spreading
from helpers.spaces import VectorSpace

KINDS = np.repeat(np.array(list("abcd"), dtype=object), 150)
FIVE_EACH = np.where(np.arange(600) % 150 < 5, KINDS, "")


def graph_of(apart, **options):
    points = np.random.default_rng(0).normal(size=(600, 8)) + apart * np.eye(8)[np.arange(600) // 150]
    return spreading.call_graph(VectorSpace(points), **options)


@pytest.fixture(scope="module")
def separated():
    return graph_of(8)


def test_confidence_is_honest_where_types_overlap():
    found = spreading.spread(graph_of(3), FIVE_EACH)
    right, predicted = found.labels == KINDS, found.labels != ""
    assert not predicted[FIVE_EACH != ""].any()
    assert right[found.above(0.9)].mean() > 0.9
    assert found.confidence[predicted].mean() == pytest.approx(right[predicted].mean(), abs=0.15)


def test_meaningless_labels_give_no_confidence(separated):
    labels = FIVE_EACH.copy()
    labels[labels != ""] = list("abcd") * 5
    assert len(spreading.spread(separated, labels).above(0.7)) == 0


def test_a_type_without_labels_gets_none_and_is_asked_about_first(separated):
    found = spreading.spread(separated, np.where(KINDS == "d", "", FIVE_EACH))
    assert (found.labels[KINDS == "d"] == "").all()
    assert KINDS[found.order[0]] == "d"
    assert sorted(found.order) == np.flatnonzero((FIVE_EACH == "") | (KINDS == "d")).tolist()


def test_a_type_without_labels_beside_a_labelled_one_is_not_confidently_mislabelled():
    graph = graph_of(4)
    for given in (FIVE_EACH, KINDS):
        found = spreading.spread(graph, np.where(KINDS == "d", "", given))
        assert (found.confidence[KINDS == "d"] >= 0.9).mean() < 0.05


def test_the_first_questions_reach_every_type(separated):
    found = spreading.spread(separated, [""] * 600)
    assert set(KINDS[found.order[:6]]) == set("abcd")
    assert np.isnan(found.confidence).all()


def test_calls_beyond_the_sample_teach_and_learn(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE_CALLS", 200)
    found = spreading.spread(graph_of(8), FIVE_EACH)
    assert (found.labels == KINDS)[FIVE_EACH == ""].mean() > 0.99


def test_the_interval_is_wilsons():
    # Newcombe (1998), Statistics in Medicine 17, 857, first example.
    check = spreading.accuracy(["a"] * 263, ["a"] * 81 + ["b"] * 182)
    assert (check.low, check.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_the_command_labels_in_one_action_that_teaches_nothing(clips, tmp_path):
    table = pd.read_csv(clips)
    truth = table["label"].to_numpy()
    table.assign(label=table["label"].where(table.index < 15)).to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    study.save()
    before = study.predictions.confidence
    with pytest.raises(CallmapError, match="between 0 and 1"):
        label(study.folder, 90)
    label(study.folder, 0.8)

    saved = pd.read_csv(study.folder / "calls.csv")
    assert (saved["label"] == truth).all()
    assert saved["labelled_by"].tolist() == ["source"] * 15 + ["model"] * 21
    study.reviews.refresh()
    np.testing.assert_array_equal(study.predictions.confidence, before)
    with pytest.raises(NotDefinedError):
        spreading.blind_check(study.reviews.applied)

    (action,) = study.reviews.applied["action"].unique()
    study.review([15, 18], "up", how="blind")
    study.review([16], "up", how="blind")
    study.review([16], "down", how="blind")  # a second try, after seeing the model's answer
    study.review([17], unsure=True, how="blind")
    study.review([19], "down")
    check = spreading.blind_check(study.reviews.applied)
    assert (check.right, check.answered, check.unsure) == (2, 3, 1)
    study.undo(study.review([20], "up", how="blind"))
    study.review([20], truth[20], how="blind")
    check = spreading.blind_check(study.reviews.applied, undone=study.reviews.undone)
    assert (check.right, check.answered) == (2, 4)
    again = study.reviews.accept([21], ["flat"])
    with pytest.raises(NotDefinedError):  # the answers were about labels that have since changed
        spreading.blind_check(study.reviews.applied)
    study.undo(again)
    study.undo(action)
    assert "model" not in study.reviews.labelled_by


def test_labelling_again_takes_away_what_the_model_no_longer_supports(clips, tmp_path):
    table = pd.read_csv(clips)
    table.assign(label=table["label"].where(table.index < 15)).to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    study.save()
    label(study.folder, 0.8)
    study.review([15])
    label(study.folder, 1)

    study.reviews.refresh()
    certain = (study.predictions.confidence >= 1).sum()
    assert pd.read_csv(study.folder / "calls.csv")["label"].notna().sum() == 16 + certain < len(table)
    study.undo(study.reviews.applied["action"].iat[-1])
    assert (study.labels == table["label"]).all()


def test_a_few_odd_sounds_get_no_label_until_one_of_them_has_one():
    points = np.random.default_rng(0).normal(size=(605, 8)) + 8 * np.eye(8)[np.arange(605) // 150]
    points[600:] += 6 * np.eye(8)[7]
    graph, labels = spreading.call_graph(VectorSpace(points)), np.append(FIVE_EACH, [""] * 5)
    assert spreading.spread(graph, labels).labels[600:].tolist() == [""] * 5
    labels[600] = "rare"
    assert spreading.spread(graph, labels).labels[601:].tolist() == ["rare"] * 4
