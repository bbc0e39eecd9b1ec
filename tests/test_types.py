"""Groups, the gaps between them, and the adapted distance, against planted truths."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from callmap.analysis import grouping
from callmap.analysis.types import branches, find_types, without_junk
from callmap.presentation.report import render_report
from helpers import CallmapError, NotDefinedError, Study, catalogue, evaluation, inventory
from helpers.ragged import Ragged
from helpers.spaces import DtwSpace, Space, VectorSpace


def clouds(sizes, *, apart=9.0, dimensions=12, seed=0):
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(kinds), dimensions)) + apart * np.eye(dimensions)[kinds], kinds


def voiced(*, shared):
    """Four types in five voices, which differ more than the types do. If not shared, each of two callers has two."""
    points, kinds = clouds([80] * 4, apart=8, dimensions=30)
    callers = np.arange(len(kinds)) % 5 if shared else kinds % 2
    return points + 9 * np.eye(30)[10 + callers], kinds, callers


@pytest.fixture(scope="module")
def separated():
    points, kinds = clouds([150, 80, 40, 12])
    return points, kinds, find_types(points)


def test_separated_types_are_counted_even_a_rare_one(separated):
    _, kinds, found = separated
    assert (found.assignments == kinds).all()
    assert (found.parted, found.structure, found.sure) == (4, "discrete", True)
    assert found.borders["verdict"].tolist() == ["gap"] * 3
    assert "282 calls into 4 sets, of 12 to 150 calls" in found.sentence


@pytest.mark.parametrize("shape", ["line", "sheet", "spiral", "noise"])
def test_a_continuum_has_groups_but_no_count(shape):
    rng = np.random.default_rng(1)
    turn = rng.uniform(3, 12, (300, 1))
    spiral = np.hstack([turn * np.cos(turn), turn * np.sin(turn)]) + rng.normal(0, 0.2, (300, 2))
    points = {"line": turn, "sheet": rng.random((300, 2)), "spiral": spiral, "noise": rng.normal(size=(300, 40))}[shape]
    found = find_types(points)
    assert found.count >= 3 and (found.parted, found.sure) == (1, False)
    assert found.sentence.startswith("No clear gap") and "gap" not in set(found.borders["verdict"])


def test_a_dozen_calls_of_each_type_are_enough_when_they_lie_far_apart():
    kinds = np.arange(84) % 7
    found = find_types(kinds[:, None] + np.random.default_rng(0).normal(0, 0.05, (84, 3)))
    assert (adjusted_rand_score(kinds, found.assignments), found.parted) == (1, 7)


def test_the_pieces_of_one_large_type_are_joined():
    points, kinds = clouds([600, 40, 40, 40], apart=14)
    points[kinds == 0, 5] = np.random.default_rng(0).uniform(-7, 7, 600)
    nearest = grouping.choices(grouping.nearest_among(points, np.arange(720), 15)[1])
    assert adjusted_rand_score(kinds, grouping.louvain(nearest + nearest.T)) < 0.6
    assert adjusted_rand_score(kinds, find_types(points).assignments) == 1


def test_junk_leaves_the_other_calls_their_groups_and_numbers(separated):
    points, kinds, found = separated

    def marked(junk):
        return without_junk(found, junk, lambda: find_types(points, order=np.flatnonzero(~junk), like=kinds))

    rows = np.arange(len(kinds))
    for junk in (rows == 0, rows < 110, kinds == 3):  # the second makes the largest group the third
        assert (marked(junk).assignments == np.where(junk, -1, kinds)).all()
    smallest_leaf = found.leaves == np.bincount(found.leaves).argmin()
    assert without_junk(found, smallest_leaf, pytest.fail).cut(found.most).max() == found.most - 2
    after = marked(kinds == 1)
    assert [set(after.assignments[kinds == kind]) for kind in range(4)] == [{0}, {-1}, {2}, {1}]
    assert after.parted == 3 and f"leaves out {(kinds == 1).sum()} sounds marked as junk" in after.sentence
    for border, sides in zip(after.borders.itertuples(), branches(after.tree), strict=True):
        assert all({border.first, border.second} & set(side) for side in sides)


def test_junk_can_be_marked_until_one_type_or_none_is_left(clips, tmp_path):
    study = Study(clips, out=tmp_path / "study")
    assert study.types.parted == 3
    for junk in (study.labels != "up", np.arange(36) > 3, np.ones(36, bool)):
        study.review(np.flatnonzero(junk), not_a_call=True)
        assert ((study.table()["found_type"] == -1) == study.reviews.not_a_call).all()
        assert study.scores["types"]["parted"] == 1
    assert study.types.count == 0 and "too few" in render_report(study)
    with pytest.raises(NotDefinedError, match="junk"):
        catalogue(study)


def test_each_border_has_its_own_verdict():
    points, kinds = clouds([250, 250, 100], apart=3.6)
    points[kinds == 2, 2] += 4.5
    found = find_types(points)
    assert (found.structure, found.parted) == ("mixed", 2)
    assert found.borders["verdict"].tolist() == ["graded", "gap"]
    on_border = (np.abs(points[:, 0] - points[:, 1]) < 0.5) & (kinds < 2)
    assert found.membership[on_border].mean() < 0.8 < found.membership[~on_border].mean()


@pytest.mark.parametrize("noun", ["callers", "recordings"])
def test_a_group_takes_in_all_voices(noun):
    points, kinds, callers = voiced(shared=True)
    assert find_types(points).count > 10
    found = find_types(points, {noun: callers})
    assert (adjusted_rand_score(kinds, found.assignments), found.parted, found.follows) == (1, 4, "")


def test_callers_who_share_no_types_keep_them_and_the_sentence_says_so():
    points, kinds, callers = voiced(shared=False)
    found = find_types(points, callers)
    assert (adjusted_rand_score(kinds, found.assignments), found.parted) == (1, 4)
    assert "follow the callers" in found.sentence


@pytest.mark.parametrize("n_callers", [3, 60])
def test_one_type_in_three_kinds_of_voice_gets_no_count(n_callers):
    points, kinds = clouds([100] * 3, apart=30)
    assert find_types(points).parted == 3
    assert find_types(points, kinds + 3 * (np.arange(300) % (n_callers // 3))).parted == 1


def test_types_are_not_erased_where_each_recording_holds_one():
    points, kinds = clouds([300] * 3)
    found = find_types(points, {"recordings": np.arange(900) // 150})
    assert (adjusted_rand_score(kinds, found.assignments), found.parted, found.follows) == (1, 1, "recordings")


def test_the_order_of_the_rows_does_not_matter():
    points, _, callers = voiced(shared=True)
    order, moved = np.random.default_rng(0).permuted(np.tile(np.arange(len(points)), (2, 1)), axis=1)
    first = find_types(points, callers, order=order)
    second = find_types(points[moved], callers[moved], order=np.argsort(moved)[order])
    assert (second.leaves == first.leaves[moved]).all()
    assert (second.membership == first.membership[moved]).all()


def test_another_count_is_a_nested_cut_and_keeps_the_gaps(separated):
    points, _, found = separated
    asked = find_types(points, n_types=6)
    assert (asked.assignments == found.cut(6)).all()
    assert (asked.count, asked.parted, asked.sure) == (6, 4, False)
    assert asked.borders["verdict"].tolist() == ["graded"] * 2 + ["gap"] * 3
    for count in range(1, found.most):
        assert (pd.Series(found.cut(count)).groupby(found.cut(count + 1)).nunique() == 1).all()
        assert len(set(found.cut(count))) == count
    with pytest.raises(CallmapError, match="5,000 groups"):
        find_types(points[:30], n_types=5000)


def test_calls_beyond_the_sample_get_groups_and_odd_ones_none(separated, monkeypatch):
    points, kinds, _ = separated
    monkeypatch.setattr(grouping, "SAMPLE_CALLS", 150)
    points = np.vstack([points[:270], np.full(12, -30)])
    found = find_types(points, order=np.random.default_rng(0).permutation(np.arange(1, 271)))
    assert found.assignments.tolist() == [-1, *kinds[1:270], -1]
    assert found.membership[0] == found.membership[-1] == 0


@pytest.mark.parametrize("kind", [Space, DtwSpace])
def test_any_space_will_do(kind):
    points, kinds = clouds([30, 30])
    calls = Ragged.of(np.tile(point, (9 + row % 2, 1)).astype(np.float32) for row, point in enumerate(points))
    assert adjusted_rand_score(kinds, find_types(kind(calls)).assignments) == 1


@pytest.mark.parametrize("points", [np.zeros((40, 3)), np.eye(5), np.eye(11), np.repeat(np.eye(2), 30, axis=0)])
def test_few_or_identical_calls_get_an_answer(points):
    found = find_types(points, np.arange(len(points)) % 2)
    assert found.parted == (2 if len(points) == 60 else 1)
    assert (found.assignments >= 0).all()


def test_accumulation_is_the_mean_over_random_samples():
    labels, rng = np.repeat(list("abc"), [100, 30, 14]), np.random.default_rng(0)
    curve = inventory.accumulation(labels)
    size = curve.index[30]
    met = [(np.unique(rng.permutation(labels)[:size], return_counts=True)[1] >= 10).sum() for _ in range(1000)]
    assert curve[size] == pytest.approx(np.mean(met), abs=0.04)
    assert inventory.still_climbing(inventory.accumulation(labels, labels))
    assert not inventory.still_climbing(inventory.accumulation(labels, np.arange(144) % 4))
    with pytest.raises(NotDefinedError):
        inventory.accumulation(labels, [""] * 144)


def test_the_main_direction_follows_a_bend():
    turn = np.random.default_rng(0).uniform(0, 5, 300)
    (rows,) = inventory.main_directions(VectorSpace(np.column_stack([np.cos(turn), np.sin(turn)])), range(300))
    assert np.abs(np.diff(turn[rows]).mean()) > 1


def test_the_catalogue_measures_each_type_and_names_a_lone_caller(clips, tmp_path):
    table = pd.read_csv(clips)
    table.assign(individual=table["individual"].where(table["label"] != "flat", "loner")).to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    entries = catalogue(study).set_index("label")
    assert entries["only"].to_dict() == {"up": "", "down": "", "flat": "caller"}
    assert entries.at["flat", "pitch_hz"] == pytest.approx(1500, rel=0.05)
    page = render_report(study)
    assert study.types.sentence in page
    assert "All come from one caller" in page


def test_adapted_is_the_outline_where_callers_share_nothing(clips, tmp_path):
    table = pd.read_csv(clips)
    table.assign(individual=table["label"]).to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    assert (study.vary(distance="adapted").space.calls.values == study.space.calls.values).all()


def test_adapted_places_a_new_call_whatever_its_batch(tmp_path):
    study = Study("synthetic", synthetic_calls=120, distance="adapted", out=tmp_path)
    assert study.space.calls.values.shape[1] > study.vary(distance="outline").space.calls.values.shape[1]
    alone, together = (study.project(study.subset(rows)) for rows in (range(10), range(40)))
    assert (alone.neighbours.distances == together.neighbours.distances[:10]).all()


def test_zebra_finches(real_data, tmp_path):
    study = Study(real_data / "zebra_finch/single_calls.csv", out=tmp_path)
    assert adjusted_rand_score(study.labels, study.types.assignments) > 0.6
    assert (study.types.parted, study.types.follows) == (1, "")
    assert adjusted_rand_score(study.labels, find_types(study.space).assignments) > 0.4
    adapted = study.vary(distance="adapted").space
    assert evaluation.neighbour_scores(adapted, study.labels, groups=study.callers).S > 72.5


def test_bengalese_finches(real_data, tmp_path):
    study = Study(real_data / "bengalese_finch/calls.csv", out=tmp_path)
    assert study.types.parted >= 10 and study.types.follows == "callers"
    assert adjusted_rand_score(study.labels, study.types.assignments) > 0.85
