import numpy as np
import pandas as pd
import pytest

from callmap.analysis.labelled_search import LabelledSearch
from callmap.representation.index import SketchIndex
from helpers import Study, spotter
from helpers.spaces import VectorSpace


def islands(sizes):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    points = 20 * codes[:, None] + np.random.default_rng(0).normal(size=(len(codes), 2))
    return points, np.array(list("abcde"), dtype=object)[codes]


def test_the_papers_rule_on_the_published_map(real_data):
    table = pd.read_csv(real_data / "meerkat_umap/coordinates.csv")
    suspects = spotter.spot(VectorSpace(table[["x", "y", "z"]].to_numpy()), table.label)
    assert (suspects.paper_rule.sum(), suspects.unanimous.sum()) == (575, 227)


def test_planted_errors_come_first_with_their_true_label_and_evidence():
    points, labels = islands((80, 60, 60))
    wrong, planted = spotter.plant_errors(labels)
    suspects = spotter.spot(VectorSpace(points), wrong)
    assert planted.sum() == 10
    assert spotter.precision_recall(suspects, planted).loc[10].tolist() == [1, 1]
    assert list(suspects.suggested_label) == list(labels)
    assert list(spotter.evidence(suspects, 7)) == list(np.argsort(((points - points[7]) ** 2).sum(axis=1))[1:6])


def test_rare_types_are_not_suspect_but_a_typing_slip_is():
    points, labels = islands((50, 50, 3, 2, 1))
    points[0], labels[0] = 0, "aa"
    suspects = spotter.spot(VectorSpace(points), labels)
    assert suspects.suspicion[0] > 0.9
    assert suspects.suspicion[100:].max() < 0.5
    assert not suspects.paper_rule[100:].any()
    assert list(suspects.suggested_label[100:105]) == list("cccdd")


def test_unlabelled_calls_get_a_suggestion_and_no_vote():
    points, labels = islands((50, 50))
    partial = np.where(np.arange(100) % 10 == 0, labels, "")
    suspects = spotter.spot(VectorSpace(points), partial)
    assert list(suspects.suggested_label) == list(labels)
    assert list(suspects.suspicion.isna()) == list(partial == "")
    assert (partial[spotter.evidence(suspects, 1)] != "").all()
    nothing = spotter.spot(VectorSpace(points), [""] * 100, hashes=["x"] * 100)
    assert spotter.ranked(nothing).empty and set(nothing.suggested_label) == {""}


def test_identical_audio_under_two_labels():
    points, labels = islands((4, 4))
    labels[7] = ""
    suspects = spotter.spot(VectorSpace(points), labels, hashes=list("xyyzxuvz"))
    assert list(suspects.duplicate_of) == [4, -1, -1, -1, 0, -1, -1, -1]


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_planted_zebra_finch_errors_fill_the_top_of_the_list(real_data, tmp_path_factory, preset):
    out = tmp_path_factory.getbasetemp() / "single_calls"
    study = Study(real_data / "zebra_finch/single_calls.csv", out=out, preset=preset)
    caught = []
    for seed in range(10):
        wrong, planted = spotter.plant_errors(study.source_labels, share=0.05, seed=seed)
        top = spotter.spot(study.space, wrong).suspicion.nlargest(68).index
        assert planted.sum() == 68
        caught.append((wrong != study.source_labels)[top].mean())
    assert np.mean(caught) >= 0.8


def test_labelling_calls_one_by_one_gives_what_a_fresh_search_does():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(400, 20)), np.full(400, "", dtype=object)
    space = VectorSpace(points)
    kept = LabelledSearch(space, spotter.VOTERS, first=np.arange(400) < 9)
    for size, blank in ((3, 0.3), (1, 0), (30, 0.3), (1, 1), (5, 0.3), (1200, 0.02), (2, 1), (300, 0.9), (2, 0)):
        labels[rng.integers(400, size=size)] = np.where(rng.random(size) < blank, "", rng.choice(["a", "b"], size))
        assert spotter.spot(space, labels, nearest=kept.among(labels != "")).equals(spotter.spot(points, labels))


def test_a_large_space_is_mended_from_the_calls_nearby():
    rng = np.random.default_rng(0)
    points = np.hstack([rng.normal(size=(2000, 4)), np.zeros((2000, 12))])
    points[:16] += 50  # an island, which has to look far once it has lost a label
    labelled = (rng.random(2000) < 0.7) | (np.arange(2000) < 16)
    space = VectorSpace(points)
    space.choose_search("approximate", SketchIndex)
    kept, labelled = LabelledSearch(space, 15, labelled), labelled.copy()
    labelled[0], labelled[100:120], labelled[200:220] = False, False, True
    same = (kept.among(labelled) == VectorSpace(points).neighbours(15, among=labelled).indices).all(axis=1)
    assert same[:16].all() and same.mean() > 0.99
