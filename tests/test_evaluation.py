import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import silhouette_samples

from callmap.analysis.confounds import following_recordings
from helpers import Study, evaluation, structure
from helpers.errors import CallmapError
from helpers.ragged import Ragged
from helpers.spaces import Space, VectorSpace


def blobs(sizes=(60, 40, 20), spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    points = 2 * np.eye(len(sizes))[codes] + spread * rng.normal(size=(len(codes), len(sizes)))
    return points, np.array(list("abcdefgh"), dtype=object)[codes]


def published(real_data, name="coordinates.csv"):
    table = pd.read_csv(real_data / "meerkat_umap" / name)
    return VectorSpace(table[["x", "y", "z"]].to_numpy()), table


def test_the_authors_scores_to_six_digits(real_data):
    space, table = published(real_data)
    scores = evaluation.summarise(space, table.label)
    assert [scores["S"], scores["S_norm"], scores["SIL"]] == pytest.approx([61.8037453, 2.3536011, 0.2007215], abs=5e-7)
    diagonal = {"agg": 44.00, "al": 70.03, "cc": 75.69, "ld": 21.34, "mo": 70.62, "sn": 91.55, "soc": 59.39}
    assert evaluation.neighbour_scores(space, table.label).same_label.to_dict() == pytest.approx(diagonal, abs=0.006)


def test_meerkat_score_across_callers(real_data):
    space, table = published(real_data, "coordinates_with_caller.csv")
    assert round(evaluation.neighbour_scores(space, table.label).S, 2) == 61.82
    assert round(evaluation.neighbour_scores(space, table.label, groups=table.individual).S, 2) == 54.01


def test_scores_across_callers_match_brute_force():
    points, labels = blobs()
    callers = np.random.default_rng(1).choice(["x", "y", "z", ""], len(labels), p=[0.5, 0.25, 0.15, 0.1])
    labels[::7] = ""
    callers[labels == "c"] = "x"
    scores = evaluation.neighbour_scores(VectorSpace(points), labels, groups=callers, k=3)

    usable, distances = (labels != "") & (callers != ""), cdist(points, points)
    for label in "ab":
        met, expected = [], []
        for call in np.flatnonzero(usable & (labels == label)):
            allowed = np.flatnonzero(usable & (callers != callers[call]))
            met += list(labels[allowed[np.argsort(distances[call, allowed])[:3]]])
            expected.append([np.mean(labels[allowed] == other) for other in "abc"])
        shares, chance = np.array([np.mean(np.array(met) == other) for other in "abc"]), np.mean(expected, axis=0)
        assert scores.P.loc[label].to_numpy() == pytest.approx(100 * shares)
        assert scores.P_norm.loc[label].to_numpy() == pytest.approx(np.log2(shares / chance))
        assert scores.chance[label] == pytest.approx(100 * chance["abc".index(label)])
    assert list(scores.left_out) == ["c"]
    assert np.isnan(scores.hits[~usable | (labels == "c")]).all()


@pytest.mark.parametrize("nothing", ["", None, np.nan])
def test_unlabelled_calls_change_no_score(nothing):
    points, labels = blobs()
    crowded = VectorSpace(np.vstack([points + 1e-3, points]))
    assert evaluation.summarise(crowded, [nothing] * len(labels) + list(labels)) == pytest.approx(
        evaluation.summarise(VectorSpace(points), labels)
    )


@pytest.mark.parametrize(
    ("labels", "reason"),
    [([""] * 12, "No call"), (["a"] * 12, "at least two"), (["a"] * 11 + ["b"], "more than one call")],
)
def test_labels_that_allow_no_score(labels, reason):
    space = VectorSpace(blobs((6, 6))[0])
    assert set(evaluation.summarise(space, labels, callers=["x", "y"] * 6).values()) == {None}
    with pytest.raises(CallmapError, match=reason):
        evaluation.neighbour_scores(space, labels)


@pytest.mark.parametrize("callers", [[""] * 13, ["x"] * 13, list("xxxxxxyyyyyyy")])
def test_a_lone_call_and_callers_that_allow_no_score(callers):
    points, labels = blobs((6, 6, 1))
    summary = evaluation.summarise(VectorSpace(points), labels, callers=callers, k=50)
    assert summary["S"] == pytest.approx(100 * 5 / 12)
    assert summary["S_cross_caller"] is None
    json.dumps(summary, allow_nan=False)
    assert evaluation.neighbour_scores(VectorSpace(points), labels).left_out == {"c": "it has a single call"}


def test_labels_of_the_wrong_length_are_refused():
    with pytest.raises(CallmapError, match="120 calls but 2 labels"):
        evaluation.summarise(VectorSpace(blobs()[0]), ["a", "b"])


def test_labels_come_in_reading_order():
    names, codes = evaluation.encode(["10", "2", None, "B", "a", "007", "", "7"])
    assert names == ["2", "007", "7", "10", "a", "B"]
    assert list(codes) == [3, 0, -1, 5, 4, 1, -1, 2]


def test_silhouettes_match_scikit_learn_without_lone_calls():
    points, labels = blobs((60, 40, 1))
    found = evaluation.silhouettes(VectorSpace(points), labels)
    assert found.values[:-1] == pytest.approx(silhouette_samples(points[:-1], labels[:-1]), abs=1e-5)
    assert np.isnan(found.values[-1])
    assert not found.sampled


def test_sampled_silhouettes_spare_rare_types_without_bias():
    points, labels = blobs((2000, 60, 4), spread=0.6)
    points[labels == "b"] *= 0.1

    class SlowSpace(VectorSpace):
        sample_limit = 300

    space = SlowSpace(points)
    found = evaluation.silhouettes(space, labels)
    assert found.sampled and np.isfinite(found.values).sum() <= 300
    assert np.isfinite(found.values[labels == "c"]).all()
    assert abs(found.SIL - silhouette_samples(points, labels).mean()) < 0.03


def test_resampling_callers_widens_the_interval_when_callers_differ():
    rng = np.random.default_rng(0)
    callers, labels = np.repeat(np.arange(10), 60), np.tile(["a", "b"], 300)
    points = rng.normal(size=(600, 2)) + np.c_[100 * callers, 8 * (labels == "a") * (callers % 2)]
    scores = evaluation.neighbour_scores(VectorSpace(points), labels)
    low, high = evaluation.interval(scores, labels, callers)
    by_caller = 100 * pd.Series(scores.hits).groupby(callers).mean()
    assert low < scores.S < high
    assert high - low == pytest.approx(2 * 2.262 * by_caller.sem(), rel=0.01)  # Student's t for 10 callers
    assert np.ptp(evaluation.interval(scores, labels)) < (high - low) / 4
    with pytest.raises(CallmapError, match="at least 5"):
        evaluation.interval(scores, labels, callers % 2)


def voices(rng, n_callers=16):
    callers = np.repeat(np.arange(n_callers), rng.integers(5, 40, n_callers))
    return VectorSpace(rng.normal(size=(len(callers), 4)) + 2 * rng.normal(size=(n_callers, 4))[callers]), callers


def test_callers_split_at_random_score_at_their_chance_level():
    rng, excluded = np.random.default_rng(0), 0
    for _ in range(20):
        space, callers = voices(rng)
        table = evaluation.score_table(space, (callers % 2).astype(str), groups=callers)
        excluded += ((table.low > table.chance) | (table.high < table.chance)).sum()
        assert table.chance[0] > 65  # and not 50
    assert excluded <= 2


def test_the_chance_level_within_callers_matches_its_formula():
    callers, labels = np.repeat([0, 1], 50), np.array(list("a" * 40 + "b" * 10 + "a" * 10 + "b" * 40))
    space = VectorSpace(np.random.default_rng(0).normal(size=(100, 2)) + 100 * callers[:, None])
    found = evaluation.chance_level(evaluation.neighbour_scores(space, labels), callers)
    assert found.to_numpy() == pytest.approx(100 * (0.8 * 39 / 49 + 0.2 * 9 / 49), abs=1)


def test_the_observed_labels_are_not_among_the_shuffles():
    kinds = np.arange(21_000) % 7  # so many calls get only 20 shuffles
    space = VectorSpace(10 * kinds + np.random.default_rng(0).normal(size=len(kinds)))
    scores = evaluation.neighbour_scores(space, kinds)
    assert evaluation.chance_level(scores, np.arange(len(kinds)) // 700).mean() == pytest.approx(100 / 7, abs=0.2)


def test_one_empty_cell_is_named_and_can_be_left_out_of_S_norm():
    scores = evaluation.neighbour_scores(VectorSpace([0, 1, 2, 10, 11, 12, -5, 17]), list("aaabbbcc"), k=2)
    assert scores.never_met == ["c"]
    assert scores.S_norm < 0 and scores.S_norm_met == pytest.approx(np.log2(8 / 3))


def test_only_labels_that_follow_the_recording_are_named():
    rng = np.random.default_rng(0)
    recordings = np.repeat(np.arange(10), 40)
    labels = rng.choice(["a", "b", "c"], 400).astype(object)
    assert following_recordings(labels, recordings) == following_recordings(labels, np.arange(400)) == []
    labels[recordings < 2], labels[-12:] = "own", "one file"
    assert following_recordings(labels, recordings) == ["one file", "own"]
    assert following_recordings(labels, np.zeros(400)) == []


def test_equal_durations_score_at_chance_even_in_a_sorted_table():
    labels = np.repeat(["a", "b", "c", "d"], 250)
    scores = evaluation.neighbour_scores(evaluation.duration_space(np.full(1000, 0.2)), labels)
    assert scores.same_label.to_numpy() == pytest.approx(25, abs=6)


def test_score_by_k_agrees_with_single_scores():
    points, labels = blobs((60, 40, 1))
    labels[::9] = ""
    space = VectorSpace(points)
    curve = evaluation.score_by_k(space, labels, [1, 5, 30, 500])
    assert curve.to_dict() == pytest.approx({k: evaluation.neighbour_scores(space, labels, k=k).S for k in (1, 5, 30)})


def test_distances_within_and_between_match_brute_force():
    points, labels = blobs()
    means = structure.within_between(VectorSpace(points), labels).means
    mine, others = points[labels == "b"], points[labels != "b"]
    assert list(means.loc["b"]) == pytest.approx([pdist(mine).mean(), cdist(mine, others).mean()], rel=1e-5)


def test_what_a_map_preserves_matches_brute_force():
    points, _ = blobs()
    space, flat = VectorSpace(points), VectorSpace(points[:, :2])
    before, after = (np.argsort(cdist(p, p))[:, 1:11] for p in (points, points[:, :2]))
    kept = np.mean([len(set(a) & set(b)) for a, b in zip(before, after, strict=True)])
    assert structure.neighbour_preservation(space, flat).at[10, "preserved"] == pytest.approx(10 * kept)
    r = np.corrcoef(pdist(points), pdist(points[:, :2]))[0, 1]
    assert structure.distance_correlation(space, flat).r == pytest.approx(r, abs=1e-5)


def test_the_typical_call_is_the_medoid():
    space = VectorSpace(np.array([[0.0], [1], [9], [20], [21], [22], [1.1]]))
    assert structure.typical_calls(space, [*"aaabbb", ""]) == {"a": 1, "b": 4}


def test_a_very_short_call_is_not_typical_although_padding_puts_it_near_to_all():
    rng = np.random.default_rng(0)
    space = Space(Ragged.of(rng.normal(size=(frames, 4)).astype("f4") for frames in [1, *range(20, 28)]))
    assert space.distances(range(9), range(9)).sum(axis=1).argmin() == 0
    assert structure.typical_calls(space, ["a"] * 9)["a"] in range(2, 7)


def test_mislabelled_short_calls_rank_last_even_when_they_are_many():
    rng = np.random.default_rng(0)
    long = [rng.normal(size=(frames, 4)) for frames in rng.integers(20, 30, 14)]
    short = [1 + 0.1 * rng.normal(size=(2, 4)) for _ in range(66)]
    space = Space(Ragged.of(call.astype("f4") for call in long + short))
    # Under padding the long calls too are nearest to the short ones, so they need something in common.
    space.calls.values[: sum(map(len, long))] += 2
    order = structure.typical_order(space, ["long"] * 20 + ["short"] * 60, "long")
    assert set(order[-6:]) == set(range(14, 20))


def test_zebra_finch_reference_values(real_data, tmp_path_factory):
    out = tmp_path_factory.getbasetemp() / "single_calls"  # one cache for every test of these calls
    study = Study(real_data / "zebra_finch/single_calls.csv", out=out, preset="paper")
    labels, spaces = study.source_labels, {"original": study.space, "map": study.map_space}
    table = evaluation.baselines(spaces, labels, study.calls.duration_s, groups=study.callers)
    S = table.set_index(["space", "across"]).S
    assert S["original", False] == pytest.approx(83.47, abs=0.15)
    assert evaluation.neighbour_scores(study.space, labels).S_norm == pytest.approx(2.753, abs=0.01)
    assert S["original", True] == pytest.approx(65.4, abs=0.15)
    assert S["map", False] > 80.5
    # Many calls have the same duration, so these two depend a little on how ties fall.
    assert list(S["Duration alone"]) == pytest.approx([37.0, 31.9], abs=0.7)
    assert 100 / 7 < table.chance[0] < 35  # birds favour some types, which lifts chance above one in seven
    assert ((table.low < table.S) & (table.high > table.S)).all()
