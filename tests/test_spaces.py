"""Every distance and every search against a brute-force oracle."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from callmap.representation import index
from callmap.representation.distances import prepare, space_of
from callmap.settings import Settings
from helpers import CallmapError, distances, search
from helpers.ragged import Ragged
from helpers.spaces import VectorSpace, as_space

METRICS = ["euclidean", "cosine", "correlation", "manhattan"]
BANDS = 6


def random_calls(n, seed=0, longest=30):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-60, 0, (frames, BANDS)).astype(np.float32) for frames in rng.integers(1, longest, n)]


def make_space(calls, **settings):
    settings = Settings.of(**settings)
    return space_of(Ragged.of(prepare(call, settings) for call in calls), settings)


def z(call):
    return (call.astype(float) - call.mean()) / call.std()


def plain(a, b, metric):
    return cdist(a.reshape(1, -1), b.reshape(1, -1), metric.replace("manhattan", "cityblock"))[0, 0]


def laid_out(call, start, length):
    return np.pad(call, ((start, length - start - len(call)), (0, 0)))


def pad_oracle(a, b, metric):
    return plain(laid_out(a, 0, 40), laid_out(b, 0, 40), metric)


def stretch_oracle(a, b, metric):
    def stretched(call):
        return np.array([np.interp(np.linspace(0, len(call) - 1, 32), range(len(call)), band) for band in call.T])

    return plain(stretched(a), stretched(b), metric)


def shift_oracle(a, b, metric):
    found = []
    for shift in range(-len(a), len(b)):
        union = max(len(a) + shift, len(b)) - min(shift, 0)
        if 10 * (len(a) + len(b) - union) >= 9 * min(len(a), len(b)):
            distance = plain(laid_out(a, max(shift, 0), union), laid_out(b, max(-shift, 0), union), metric)
            found.append(distance / {"euclidean": (union * BANDS) ** 0.5, "manhattan": union * BANDS}.get(metric, 1))
    return min(found)


def dtw_oracle(a, b, metric):
    n, m = len(a), len(b)
    cost = cdist(a, b, "cityblock" if metric == "manhattan" else "sqeuclidean") / BANDS
    total = np.full((n + 1, m + 1), np.inf)
    total[0, 0] = 0
    for i, j in np.ndindex(n, m):
        if abs(i * (m - 1) - j * (n - 1)) <= max(0.15 * (n - 1) * (m - 1), n - 1, m - 1):
            total[i + 1, j + 1] = min(total[i, j] + cost[i, j], total[i, j + 1], total[i + 1, j]) + cost[i, j]
    mean = total[n, m] / (n + m)
    return {"euclidean": mean**0.5, "manhattan": mean}.get(metric, mean / 2)


ORACLES = {"pad": pad_oracle, "stretch": stretch_oracle, "shift": shift_oracle, "dtw": dtw_oracle}


def nearest(matrix, k, among=None, groups=None):
    matrix = matrix.copy()
    np.fill_diagonal(matrix, np.inf)
    if among is not None:
        matrix[:, ~among] = np.inf
    if groups is not None:
        matrix[groups[:, None] == groups] = np.inf
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(matrix, order, 1)
    return np.where(np.isinf(distances), -1, order), distances


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("distance", ORACLES)
def test_distances_and_neighbours_equal_the_oracle(distance, metric):
    calls = random_calls(30)
    expected = np.array([[ORACLES[distance](z(a), z(b), metric) for b in calls] for a in calls])
    space = make_space(calls, distance=distance, metric=metric)
    np.testing.assert_allclose(space.distances(range(30), range(30)), expected, rtol=2e-4, atol=1e-4)
    indices, nearest_distances = nearest(expected, 5)
    np.testing.assert_array_equal(space.neighbours(5).indices, indices)
    np.testing.assert_allclose(space.neighbours(5).distances, nearest_distances, rtol=1e-4)
    if distance in ("shift", "dtw"):
        on_arrays = {"shift": distances.shifted, "dtw": distances.warped}[distance](calls, metric=metric)
    else:
        on_arrays = VectorSpace({"pad": distances.padded, "stretch": distances.stretched}[distance](calls), metric)
    np.testing.assert_allclose(on_arrays.distances(range(30), range(30)), expected, rtol=2e-4, atol=1e-4)


@pytest.mark.parametrize("distance", ["pad", "shift"])
def test_near_copies_of_long_calls_keep_their_distance(distance):
    rng = np.random.default_rng(0)
    call = rng.uniform(-60, 0, (300, BANDS)).astype(np.float32)
    copy = call + rng.normal(0, 0.003, call.shape).astype(np.float32)
    expected = np.linalg.norm(z(call) - z(copy)) / (call.size**0.5 if distance == "shift" else 1)
    found = make_space([call, copy], distance=distance).distances([0, 1], [0, 1])
    np.testing.assert_allclose(found, [[0, expected], [expected, 0]], rtol=0.01)


def test_preprocessing_steps():
    call = random_calls(1, longest=20, seed=3)[0]
    power = 10 ** (call / 10)
    expected = np.clip(z(power - np.median(power, axis=1)[:, None]), 0, 3)
    settings = Settings.of(distance="pad", decibels=False, subtract_median=True, clip=True)
    np.testing.assert_allclose(prepare(call, settings), expected, atol=1e-5)
    np.testing.assert_array_equal(prepare(call, Settings.of(distance="pad", zscore=False)), call)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dimensions", [None, 3, 20])
def test_restricted_searches_equal_brute_force(dimensions, seed, monkeypatch):
    monkeypatch.setattr(search, "BLOCK_CALLS", 37)
    rng = np.random.default_rng(seed)
    groups, among, rows = rng.integers(0, seed + 1, 400), rng.random(400) < 0.7, rng.integers(0, 400, 150)
    if dimensions:
        points = rng.normal(size=(400, dimensions)) + 10 * groups[:, None]
        space = VectorSpace(points)
    else:
        calls = random_calls(400, seed)
        points, space = (
            np.array([laid_out(z(call), 0, 30).ravel() for call in calls]),
            make_space(calls, distance="pad"),
        )
    for options in ({}, {"among": among}, {"groups": groups}, {"among": among, "groups": groups}):
        indices, expected = nearest(cdist(points, points), 20, **options)
        np.testing.assert_allclose(space.neighbours(20, **options).distances, expected, rtol=1e-5)
        assert np.mean(space.neighbours(20, rows=rows, **options).indices == indices[rows]) > 0.998  # near ties


def test_too_few_calls_leave_gaps():
    found = VectorSpace([[0.0], [1.0], [3.0]]).neighbours(4)
    assert found.indices.tolist() == [[1, 2, -1, -1], [0, 2, -1, -1], [1, 0, -1, -1]]
    assert np.isinf(found.distances[:, 2:]).all()


@pytest.mark.parametrize("distance", ["outline", *ORACLES])
def test_a_duplicate_is_at_distance_zero_but_a_call_is_not_its_own_neighbour(distance):
    calls = random_calls(40)
    found = make_space([*calls, calls[7]], distance=distance).neighbours(1, rows=[7, 40])
    assert found.indices.ravel().tolist() == [40, 7]
    assert not found.distances.any()


@pytest.mark.parametrize("distance", ["outline", "pad", "shift", "dtw"])
def test_approximate_search_finds_the_true_neighbours_and_keeps_the_rules(distance):
    rng = np.random.default_rng(0)
    types = random_calls(40, longest=16)
    calls = [call + rng.normal(0, 4, call.shape).astype(np.float32) for call in types for _ in range(40)]
    groups, among = rng.integers(0, 3, len(calls)), rng.random(len(calls)) < 0.9
    exact, quick = (
        make_space(calls, distance=distance, search=how).neighbours(10, among=among, groups=groups)
        for how in ("exact", "approximate")
    )
    assert (quick.indices[:, :, None] == exact.indices[:, None]).any(axis=2).mean() > 0.95
    assert among[quick.indices].all() and (groups[quick.indices] != groups[:, None]).all()


@pytest.mark.parametrize(("dimensions", "n_callers"), [(3, 11), (30, 2)])
def test_callers_that_lie_apart_need_no_search_of_every_pair(dimensions, n_callers, monkeypatch):
    monkeypatch.delattr(search, "exhaustive")
    monkeypatch.setattr(index, "PROBES", 16)
    rng = np.random.default_rng(0)
    callers = rng.integers(0, n_callers, 3000)
    points = np.pad(rng.normal(size=(3000, 3)), [(0, 0), (0, dimensions - 3)])
    points += 20 * rng.normal(size=(n_callers, dimensions))[callers]
    space = VectorSpace(points)
    space.choose_search("approximate", index.SketchIndex)
    found = space.neighbours(10, groups=callers)
    assert np.mean(found.indices == nearest(cdist(points, points), 10, groups=callers)[0]) > 0.99


def test_a_mapped_file_travels_to_workers_by_name(tmp_path):
    calls = Ragged.of(random_calls(500))
    np.save(tmp_path / "values.npy", calls.values)
    sent = pickle.dumps(Ragged.mapped(tmp_path / "values.npy", calls.starts))
    assert len(sent) < calls.values.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(sent)[-1], calls[499])


def test_row_numbers_and_masks_mean_the_same():
    space = as_space(np.random.default_rng(0).random((30, 20)))
    chosen = [29, 0, 7, 12, 7]
    mask = np.isin(np.arange(30), chosen)
    expected = space.neighbours(3, among=mask).indices
    assert set(expected.ravel()) == set(chosen)
    for among in (chosen, pd.Series(mask), mask.astype(int)):
        np.testing.assert_array_equal(space.neighbours(3, among=among).indices, expected)
    np.testing.assert_array_equal(space.distances(mask, [1]), space.distances([0, 7, 12, 29], [1]))
    assert len(space.subset(mask)) == 4
    for wrong in ([30], mask[:-1], [0.5]):
        with pytest.raises(CallmapError, match="row numbers"):
            space.neighbours(3, among=wrong)


def test_what_is_no_matrix_of_finite_numbers_is_refused():
    table = pd.DataFrame({"a": np.arange(6.0), "b": pd.array([1, 2, 3, 4, None, 6], "Int64")})
    table.loc[1, "a"] = np.inf
    with pytest.raises(CallmapError, match="rows 1, 4 "):
        as_space(table)
    for wrong in (table.assign(name="x"), [np.ones((3, 4)), np.ones((5, 4))]):
        with pytest.raises(CallmapError, match="array of numbers"):
            as_space(wrong)
