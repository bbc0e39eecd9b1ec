"""Found types, their borders, and the adapted distance, against planted truths."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from callmap.analysis.types import Types, branches, find_types, without_junk
from callmap.presentation.report import render_report
from callmap.representation import voices
from helpers import CallmapError, NotDefinedError, Study, catalogue, evaluation, inventory
from helpers.ragged import Ragged
from helpers.spaces import DtwSpace, Space, VectorSpace


def clouds(sizes, *, apart=9.0, dimensions=12, seed=0):
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(kinds), dimensions)) + apart * np.eye(dimensions)[kinds], kinds


def voiced(*, shared):
    """Four types in five voices. If they are not shared, each of two callers has two."""
    points, kinds = clouds([80] * 4, apart=7, dimensions=30)
    callers = np.arange(len(kinds)) % 5 if shared else kinds % 2
    return points + 5 * np.eye(30)[10 + callers], kinds, callers


@pytest.fixture(scope="module")
def separated():
    points, kinds = clouds([150, 80, 40, 12])
    return points, kinds, find_types(VectorSpace(points))


def test_separated_types_are_counted_even_a_rare_one(separated):
    _, kinds, found = separated
    assert (found.assignments == kinds).all()
    assert (found.structure, found.sure, found.low, found.high) == ("discrete", True, 4, 4)
    assert found.borders["verdict"].tolist() == ["gap"] * 3


@pytest.mark.parametrize("shape", ["line", "sheet", "spiral", "noise"])
def test_a_continuum_has_no_types(shape):
    rng = np.random.default_rng(1)
    turn = rng.uniform(3, 12, (300, 1))
    spiral = np.hstack([turn * np.cos(turn), turn * np.sin(turn)]) + rng.normal(0, 0.2, (300, 2))
    points = {"line": turn, "sheet": rng.random((300, 2)), "spiral": spiral, "noise": rng.normal(size=(300, 40))}[shape]
    found = find_types(VectorSpace(points))
    assert (found.count, found.structure) == (1, "continuous")


def test_a_dozen_calls_of_each_type_are_enough_when_they_lie_far_apart():
    kinds = np.arange(84) % 7
    found = find_types(VectorSpace(kinds[:, None] + np.random.default_rng(0).normal(0, 0.05, (84, 3))))
    assert adjusted_rand_score(kinds, found.assignments) == 1


def sheets():
    """Eight wide, flat types of 40 calls. The last two lie side by side, closer than either is wide."""
    rng, kinds = np.random.default_rng(0), np.repeat(np.arange(8), 40)
    centres = 12 * np.eye(12)[kinds.clip(max=6)] + 2.5 * np.eye(12)[7] * (kinds == 7)[:, None]
    return np.hstack([centres + rng.normal(0, 0.1, centres.shape), rng.normal(0, 1.2, (320, 4))]), kinds


def test_types_side_by_side_are_two_unless_they_are_two_callers():
    points, kinds = sheets()
    found = find_types(VectorSpace(points))
    assert (adjusted_rand_score(kinds, found.assignments), found.structure) == (1, "discrete")
    callers = np.where(kinds < 6, np.arange(320) % 2, kinds - 6)
    assert find_types(VectorSpace(points), callers).count == 7


def test_junk_leaves_the_other_calls_their_types_and_numbers(separated):
    points, kinds, found = separated

    def marked(junk):
        return without_junk(found, junk, lambda: find_types(VectorSpace(points), order=np.flatnonzero(~junk)))

    rows = np.arange(len(kinds))
    for junk in (rows == 0, rows < 110, kinds == 3):  # the second makes the commonest type the third
        assert (marked(junk).assignments == np.where(junk, -1, kinds)).all()
    after = marked(kinds == 1)
    assert [set(after.assignments[kinds == kind]) for kind in range(4)] == [{0}, {-1}, {2}, {1}]
    for border, sides in zip(after.borders.itertuples(), branches(after.tree), strict=True):
        assert all({border.first, border.second} & set(side) for side in sides)


def test_each_border_has_its_own_verdict():
    points, kinds = clouds([250, 250, 100], apart=3.6)
    points[kinds == 2, 2] += 4.5
    found = find_types(VectorSpace(points))
    assert found.structure == "mixed"
    assert found.borders["verdict"].tolist() == ["graded", "gap"]
    on_border = (np.abs(points[:, 0] - points[:, 1]) < 0.5) & (kinds < 2)
    assert found.membership[on_border].mean() < 0.8 < found.membership[~on_border].mean()


@pytest.mark.parametrize("shared", [True, False])
def test_types_take_in_all_voices_but_no_other_types(shared):
    points, kinds, callers = voiced(shared=shared)
    found = find_types(VectorSpace(points), callers)
    assert found.shared == shared
    assert adjusted_rand_score(kinds, found.assignments) > 0.95


def test_the_order_of_the_rows_does_not_matter():
    points, _, callers = voiced(shared=True)
    order, moved = np.random.default_rng(0).permuted(np.tile(np.arange(len(points)), (2, 1)), axis=1)
    first = find_types(VectorSpace(points), callers, order=order)
    second = find_types(VectorSpace(points[moved]), callers[moved], order=np.argsort(moved)[order])
    assert (second.leaves == first.leaves[moved]).all()
    assert (second.membership == first.membership[moved]).all()


def test_another_count_is_a_nested_cut_and_keeps_the_verdict(separated):
    points, _, found = separated
    asked = find_types(VectorSpace(points), n_types=6)
    assert (asked.assignments == found.cut(6)).all()
    assert (asked.count, asked.found, asked.structure) == (6, 4, "discrete")
    assert asked.borders["verdict"].tolist()[-3:] == ["gap"] * 3 != asked.borders["verdict"].tolist()[:3]
    for count in range(1, found.most):
        assert (pd.Series(found.cut(count)).groupby(found.cut(count + 1)).nunique() == 1).all()
        assert len(set(found.cut(count))) == count
    with pytest.raises(CallmapError, match="not 5000"):
        find_types(VectorSpace(points[:30]), n_types=5000)


def test_calls_beyond_the_sample_get_types_and_odd_ones_are_strays(separated, monkeypatch):
    points, kinds, _ = separated
    monkeypatch.setattr(voices, "SAMPLE_CALLS", 150)
    points = np.vstack([points[:270], np.full(12, -30)])
    found = find_types(VectorSpace(points), order=np.random.default_rng(0).permutation(np.arange(1, 271)))
    assert found.assignments.tolist() == [-1, *kinds[1:270], -1]
    assert found.membership[0] == found.membership[-1] == 0


@pytest.mark.parametrize("kind", [Space, DtwSpace])
def test_any_space_will_do(kind):
    points, kinds = clouds([30, 30])
    calls = Ragged.of(np.tile(point, (9 + row % 2, 1)).astype(np.float32) for row, point in enumerate(points))
    assert adjusted_rand_score(kinds, find_types(kind(calls)).assignments) == 1


@pytest.mark.parametrize("points", [np.zeros((40, 3)), np.eye(5), np.eye(11), np.repeat(np.eye(2), 30, axis=0)])
def test_few_or_identical_calls_give_an_unsure_answer(points):
    found = find_types(VectorSpace(points), np.arange(len(points)) % 2)
    assert not found.sure
    assert found.count == (2 if len(points) == 60 else 1)
    assert (
        Types.from_arrays({name: np.asarray(value) for name, value in vars(found).items()}).structure == found.structure
    )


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
    assert "cannot tell from these calls how many types" in page and "3</b>types" not in page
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
    assert adjusted_rand_score(study.labels, study.types.assignments) > 0.55
    assert adjusted_rand_score(study.labels, find_types(study.space).assignments) > 0.4
    adapted = study.vary(distance="adapted").space
    assert evaluation.neighbour_scores(adapted, study.labels, groups=study.callers).S > 72.5


def test_bengalese_finches(real_data, tmp_path):
    study = Study(real_data / "bengalese_finch/calls.csv", out=tmp_path)
    assert not study.types.shared
    assert adjusted_rand_score(study.labels, study.types.assignments) > 0.85
