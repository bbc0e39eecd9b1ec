import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from callmap.analysis import robustness
from callmap.presentation import plots
from callmap.settings import Settings
from helpers import Study
from helpers.errors import CallmapError
from helpers.evaluation import neighbour_scores
from helpers.spaces import VectorSpace

SETTINGS = Settings()


def blobs(counts, gap, names="abcdefgh"):
    """Gaussian types `gap` apart, each along its own axis, by four callers."""
    codes = np.repeat(range(len(counts)), counts)
    points = np.random.default_rng(0).normal(size=(len(codes), 8)) + gap * np.eye(8)[codes]
    return points, np.array(list(names), dtype=object)[codes], (np.arange(len(codes)) % 4).astype(str)


def brute_force(points, labels, groups=None):
    groups = np.arange(len(points)) if groups is None else groups
    nearest = np.where(groups[:, None] == groups, np.inf, cdist(points, points)).argsort(axis=1)[:, :5]
    return 100 * pd.Series((labels[nearest] == labels[:, None]).mean(axis=1)).groupby(labels).mean()


@pytest.fixture
def study(clips, tmp_path):
    return Study(clips, out=tmp_path / "study")


def test_compared_spaces_match_brute_force_and_expose_a_space_that_only_knows_callers():
    points, labels, _ = blobs([40, 40], gap=3)
    callers = np.repeat(range(8), 10)
    voices = np.eye(8)[callers] + np.random.default_rng(1).normal(0, 0.1, (80, 8))
    table = robustness.compare_spaces(
        {"types": VectorSpace(points), "voices": VectorSpace(voices)}, labels, groups=callers
    )
    for row, matrix in zip(table.itertuples(), (points, voices), strict=True):
        assert pytest.approx(brute_force(matrix, labels).mean()) == row.S
        assert row.S_across == pytest.approx(brute_force(matrix, labels, callers).mean())
    assert table["S"][1] == 100 and table["S_across"][1] < 65 and table["S_across"][0] > 85
    assert robustness.compare_spaces({"x": VectorSpace(points)}, labels, groups=labels)["S_across"].isna().all()


@pytest.mark.parametrize("distance", ["outline", "pad", "stretch", "shift", "dtw", "features"])
def test_a_subset_has_the_neighbours_of_those_calls_and_sweeps_leave_the_cache_alone(study, distance):
    study, rows = study.vary(distance=distance), np.arange(5, 36, 2)
    expected = study.space.neighbours(5, rows=rows, among=np.isin(np.arange(36), rows))
    cached = set(study.folder.rglob("*"))
    assert (rows[study.space.subset(rows).neighbours(5).indices] == expected.indices).all()
    table = robustness.sample_size(study.space, study.labels, study.settings, sizes=[12], repeats=1)
    assert set(study.folder.rglob("*")) == cached and len(study.space) == 36
    assert table["S"][0] == neighbour_scores(study.space, study.labels).S


def test_sample_size_meets_the_ceiling_of_perfectly_separate_types():
    points, labels, callers = blobs([30, 30, 8], gap=50)
    settings = Settings(n_neighbors=8)  # any more, and UMAP would have to link the rare type to the others
    table = robustness.sample_size(
        VectorSpace(points), labels, settings, groups=callers, sizes=[3, 6, 20, 99], repeats=2
    )
    original = table[table["space"] == "original"].groupby("per_type").mean(numeric_only=True)
    assert original["S"].to_dict() == pytest.approx({3: 40, 6: 100, 20: 100, 30: 100})  # 3 calls fill 2 of 5 places
    assert list(original["calls"]) == [9, 18, 48, 68] and list(original["short_types"]) == [0, 0, 1, 1]
    assert table.query("space == 'map' and per_type == 30")["S"].min() > 90


def test_balancing_rescues_a_rare_type_and_merely_shrinking_does_not():
    points, labels, _ = blobs([200, 20], gap=1.5)
    table = robustness.class_imbalance(VectorSpace(points), labels, SETTINGS, repeats=2)
    means = table[table["space"] == "original"].groupby(["set", "label"]).mean(numeric_only=True)
    assert means["P"]["full"].to_dict() == pytest.approx(brute_force(points, labels).to_dict())
    assert means["calls"].unstack().T.to_dict("list") == {"full": [200, 20], "reduced": [36, 4], "balanced": [20, 20]}
    assert means["P"]["balanced", "b"] > 15 + max(means["P"]["full", "b"], means["P"]["reduced", "b"])


def test_seeds_and_parameters_give_the_maps_that_a_study_would(study):
    labels = np.random.default_rng(0).choice(["a", "b", ""], 36)  # random, so that every map scores differently

    def score(points):
        return neighbour_scores(VectorSpace(points), labels).S

    table = robustness.seeds(study.space, labels, study.settings, repeats=3)
    assert list(table["S"]) == [score(study.embedding(seed=seed)) for seed in range(3)]
    assert table["clusters"][0] == study.clusters.count and table["S"].nunique() > 1

    values = {"n_neighbors": [4, 99], "min_dist": [0.5], "dimensions": [1]}
    table = robustness.umap_parameters(study.space, labels, study.settings, **values)
    maps = [study.vary(**change).embedding() for change in ({"n_neighbors": 4}, {"n_neighbors": 35}, {"min_dist": 0.5})]
    assert list(table["value"]) == [4, 35, 0.5, 1]
    assert list(table["S"]) == [*map(score, maps), score(study.embedding(1))]


def test_each_recipe_scores_as_a_study_with_those_settings(study):
    labels = np.random.default_rng(0).choice(["a", "b"], 36)
    grid = {"distance": ["pad", "dtw"], "metric": ["euclidean", "manhattan"], "bandpass_hz": [None, (1000, 2000)]}
    clips, cached = study.clips, set(study.folder.rglob("*"))
    table = robustness.preprocessing_grid(clips, labels, study.settings, grid, groups=study.callers)
    assert set(study.folder.rglob("*")) == cached and len(table) == 8 and table["S"].nunique() > 4
    for row in table.to_dict("records"):
        space = study.vary(**{name: row[name] for name in grid}).space
        assert row["S"] == neighbour_scores(space, labels).S
        assert row["S_across"] == neighbour_scores(space, labels, groups=study.callers).S
    figure = plots.preprocessing_grid(table)
    assert {score for line in figure.axes[0].lines if line.get_marker() == "." for score in line.get_xdata()} == set(
        table["S"]
    )


def test_large_studies_are_sampled_and_say_so(caplog):
    points, labels, _ = blobs([3000, 1000, 20], gap=50)
    arguments = VectorSpace(points), labels, SETTINGS
    with caplog.at_level(logging.INFO, "callmap"):
        assert robustness.seeds(*arguments, repeats=1, limit=100)["calls"][0] == pytest.approx(100, abs=3)
        assert robustness.sample_size(*arguments, sizes=[500], repeats=1, limit=100)["per_type"][0] == 40
        table = robustness.class_imbalance(*arguments, repeats=1, limit=100)
    assert list(table["calls"][:3]) == [75, 25, 2]
    assert caplog.text.count("of 4,020 calls") == 2 and "limit=100" in caplog.text


def test_results_are_the_same_when_each_task_is_copied_and_run_alone(study, monkeypatch):
    def sweep():
        labels = np.random.default_rng(0).choice(["a", "b"], 36)
        return robustness.sample_size(study.space, labels, study.settings, sizes=[6, 10], repeats=2)

    def as_on_a_worker(function, tasks, title):
        return [call(*task) for call, task in (pickle.loads(pickle.dumps((function, task))) for task in tasks)]

    threaded = sweep()
    monkeypatch.setattr(robustness, "run_tasks", as_on_a_worker)
    pd.testing.assert_frame_equal(sweep(), threaded, check_exact=True)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"min_dist": [0]}, "cannot vary 'min_dist'"),
        ({"metric": "cosine"}, "list of the values"),
        ({"zscore": True}, "list of the values"),
        ({}, "grid is empty"),
        ({"metric": ["cosin"]}, "metric='cosin'"),
        ({"distance": ["features"]}, "no spectrograms"),
        ({"zscore": [False], "clip": [True]}, "needs zscore"),
        ({"window_s": [30]}, "in seconds"),
        ({"floor_db": range(1, 2000)}, "1,999 combinations"),
    ],
)
def test_impossible_grids_are_refused(study, grid, message):
    with pytest.raises(CallmapError, match=message):
        robustness.preprocessing_grid(study.clips, study.labels, study.settings, grid)


def test_impossible_sweeps_are_refused():
    points, labels, callers = blobs([10, 10], gap=5)
    for change, message in [
        ({"labels": [""] * 20}, "No call has a label"),
        ({"groups": callers[1:]}, "20 calls but 19"),
        ({"sizes": [1]}, "sizes must be at least 2"),
        ({"repeats": 0}, "repeats must be at least 1"),
        ({"limit": 3}, "limit must be at least 10"),
    ]:
        with pytest.raises(CallmapError, match=message):
            robustness.sample_size(VectorSpace(points), **{"labels": labels, "settings": SETTINGS} | change)
    with pytest.raises(CallmapError, match="20 calls but 19"):
        robustness.compare_spaces({"x": VectorSpace(points)}, labels, groups=callers[1:])


def test_tiny_types_and_awkward_labels_reach_the_plots():
    names = ["$a_b", "$x$", "_x", "007"]
    points, labels, callers = blobs([12, 6, 2, 1], gap=5, names=names)
    arguments = VectorSpace(points), labels, SETTINGS
    figure = plots.class_imbalance(robustness.class_imbalance(*arguments, repeats=1))
    ticks = [tick.get_text() for tick in figure.axes[0].get_yticklabels()]
    assert ticks == ["_x (2)", "$x$ (6)", "$a_b (12)", "Their mean, S"] and figure.png()

    table = robustness.compare_spaces(dict.fromkeys(names, arguments[0]), labels, groups=callers)
    figure = plots.compare_spaces(table, group_name="$a_b")
    assert [list(line.get_xdata()) for line in figure.axes[0].lines[:2]] == [list(table["S"]), list(table["S_across"])]
    assert figure.png()
    table = robustness.sample_size(*arguments, sizes=[2, 10], repeats=1)
    curve = plots.sample_size(table).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(curve, table.query("space == 'original'")[["per_type", "S"]])
    table = robustness.seeds(*arguments, repeats=2)
    scores, counts = plots.seeds(table).axes
    assert list(scores.lines[0].get_ydata()) == list(table["S"])
    assert [bar.get_height() for bar in counts.patches] == list(table["clusters"])
    table = robustness.umap_parameters(*arguments, min_dist=[], dimensions=[2])
    tops = plots.umap_parameters(table).axes[: table["parameter"].nunique()]
    assert [score for ax in tops for score in ax.lines[0].get_ydata()] == list(table["S"])


def test_chance_allows_for_labels_that_only_follow_callers_or_their_days():
    units = np.repeat(range(8), 10)
    voices = {"voices": VectorSpace(np.eye(8)[units] + np.random.default_rng(1).normal(0, 0.1, (80, 8)))}
    labels = np.array(["a", "b"])[units % 2]

    def chance(**options):
        return robustness.compare_spaces(voices, labels, **options)["chance"][0]

    # Every neighbour is from the call's own unit, so it shares whichever label a shuffle gives that unit.
    assert chance(groups=units) == chance(groups=units // 2, within=[units]) == 100
    assert chance() == 50
