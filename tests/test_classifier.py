"""The classifier of new calls, and its score, against scikit-learn and against callers that it has never met."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from sklearn.linear_model import LogisticRegression

from callmap.analysis import classifier
from callmap.presentation.report import render_report
from callmap.representation.coordinates import principal_axes
from callmap.representation.store import restored
from helpers import NotDefinedError, Study
from helpers.spaces import VectorSpace

KINDS = np.array(list("abcd"), object)[np.arange(1600) % 4]
CALLERS = (np.arange(1600) // 8).astype(str).astype(object)
KNOWN, NEW = np.arange(800), np.arange(800, 1600)


def calls(apart):
    """Two hundred callers, each with its own version of four types."""
    rng, rows = np.random.default_rng(0), np.arange(1600)
    versions = rng.normal(size=(200, 4, 20))[rows // 8, rows % 4]
    return apart * np.eye(20)[rows % 4] + versions + rng.normal(0, 0.5, (1600, 20))


def score(points, labels, units):
    arrays = classifier.held_out(VectorSpace(points), points, labels, KNOWN, units)
    return restored(classifier.ClassifierScore, arrays)


def predicted(points, labels, rows=KNOWN):
    space = VectorSpace(points)
    return classifier.fit(space, points, labels, rows, {"callers": CALLERS}).predict(space, NEW, points[NEW])


@pytest.mark.parametrize("n_labels", [2, 4])
def test_confidence_is_scikit_learns_probability(n_labels):
    points, rows = calls(2), KNOWN[n_labels > KNOWN % 4]
    scale = np.sqrt(points[rows].var(axis=0).sum() / classifier.C)
    model = LogisticRegression(class_weight="balanced", tol=1e-9, max_iter=1000)
    model.fit(points[rows] / scale, KINDS[rows])
    labels, confidence = predicted(points, KINDS, rows)
    given = labels != ""
    chances = model.predict_proba(points[NEW] / scale)[given]
    # The classifier stops at scikit-learn's usual tolerance, a little short of this optimum.
    assert confidence[given] == pytest.approx(chances.max(axis=1), abs=0.01)
    assert confidence[given] == pytest.approx(chances[model.classes_ == labels[given, None]], abs=0.01)


def test_the_score_is_what_new_callers_get():
    points = calls(3)
    found, (labels, confidence) = score(points, KINDS, {"callers": CALLERS}), predicted(points, KINDS)
    right = labels == KINDS[NEW]
    assert (found.left_out, found.units) == ("callers", 100)
    assert found.balanced_accuracy == pytest.approx(right.mean(), abs=0.05)
    assert found.trade.at[0.9, "precision"] == pytest.approx(right[confidence >= 0.9].mean(), abs=0.05)
    assert found.trade["recall"].is_monotonic_decreasing


def test_labels_that_only_follow_the_caller_score_at_chance():
    points, labels = calls(0)[:, :10] + calls(0)[np.arange(1600) // 8 * 8, 10:] * 3, KINDS[np.arange(1600) // 8]
    assert score(points, labels, {}).balanced_accuracy > 0.4
    assert score(points, labels, {"callers": CALLERS}).balanced_accuracy < 0.35


def test_a_label_of_one_caller_is_not_scored():
    labels = np.where((CALLERS == "0") & (KINDS == "a"), "own", KINDS)
    record = json.loads(json.dumps(score(calls(9), labels, {"callers": CALLERS}).record(), allow_nan=False))
    assert record["labels"]["own"]["recall"] is None and "4 of the 5 labels" in record["sentence"]
    assert record["labels"]["b"] == pytest.approx({"calls": 200, "precision": 1, "recall": 1}, abs=0.03)
    with pytest.raises(NotDefinedError):
        score(calls(9), np.full(1600, "a", object), {})


def test_a_type_that_was_left_out_gets_no_label():
    labels, _ = predicted(calls(8), KINDS, KNOWN[KINDS[KNOWN] != "d"])
    assert (labels[KINDS[NEW] == "d"] == "").mean() > 0.95
    assert (labels == KINDS[NEW])[KINDS[NEW] != "d"].mean() > 0.98


def test_new_calls_are_placed_as_the_studys_are():
    space = VectorSpace(calls(3))
    axes = principal_axes(space, np.random.default_rng(0).permutation(100))
    assert axes.place_each(space, NEW[:9]) == pytest.approx(axes.place(space, NEW[:9]), abs=1e-4)


def test_junk_is_a_class_and_a_models_labels_teach_nothing(clips, tmp_path):
    rng, table = np.random.default_rng(0), pd.read_csv(clips)
    (tmp_path / "new").mkdir()
    for number in range(15):
        folder = clips.parent / "audio" if number < 10 else tmp_path / "new"
        sf.write(folder / f"noise{number}.wav", rng.normal(0, 0.1, rng.integers(800, 1200)), 8000)
    pd.concat([table, pd.DataFrame({"filename": [f"noise{number}.wav" for number in range(10)]})]).to_csv(
        clips, index=False
    )
    study = Study(clips, out=tmp_path / "study")
    study.reviews.accept(range(36, 46), ["up"] * 10)
    unknown = study.project(tmp_path / "new").calls
    assert (unknown["predicted_label"] == "").all() and not unknown["not_a_call"].any()

    study.review(range(36, 46), not_a_call=True)
    junk = study.project(tmp_path / "new").calls
    assert (junk["predicted_label"] == "").all() and junk["not_a_call"].all()
    assert set(study.scores["classifier"]["labels"]) == {"up", "down", "flat"}
    assert study.classifier_score.sentence in render_report(study)
