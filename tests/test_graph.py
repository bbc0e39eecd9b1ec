import numpy as np
import pytest
from scipy.spatial.distance import pdist

from helpers.errors import CallmapError
from helpers.evaluation import neighbour_scores
from helpers.graph import neighbourhood_graph, related_types
from helpers.spaces import VectorSpace


def graded(names):
    """Scores of types in a row, each grading into the next."""
    codes = np.repeat(np.arange(len(names)), 50)
    points = codes[:, None] + np.random.default_rng(0).normal(0, 0.4, (len(codes), 1))
    return neighbour_scores(VectorSpace(points), np.array(names)[codes])


def test_types_that_grade_into_each_other_are_drawn_closer():
    names = ["<b>x</b>", 'a"b', "a\\", "grünt -> {"]
    scores = graded(names)
    graph = neighbourhood_graph(scores)
    first, second, last = names[0], names[1], names[-1]
    assert graph.affinity.at[first, second] == (scores.P_norm.at[first, second] + scores.P_norm.at[second, first]) / 2
    apart = ((graph.positions - graph.positions.loc[first]) ** 2).sum(axis=1)
    assert apart[second] < apart[last]
    assert [abs(names.index(a) - names.index(b)) for a, b in graph.edges[["a", "b"]].to_numpy()[:3]] == [1, 1, 1]
    assert graph.positions.equals(neighbourhood_graph(scores).positions)


@pytest.mark.parametrize("n_types", [2, 7, 30])
def test_nodes_never_overlap(n_types):
    graph = neighbourhood_graph(graded([f"t{i}" for i in range(n_types)]))
    assert pdist(graph.positions, "chebyshev").min() >= 1


def test_too_many_types_are_refused():
    with pytest.raises(CallmapError, match="2 to 60 types"):
        neighbourhood_graph(graded([f"t{i}" for i in range(61)]))


def test_types_that_overlap_are_related():
    codes = np.repeat(np.arange(6), 60)
    points = np.array([0, 1, 20, 40, 60, 80])[codes, None] + np.random.default_rng(0).normal(size=(360, 2))
    pairs = related_types(neighbour_scores(VectorSpace(points), codes.astype(str)))
    assert pairs.loc[pairs["related"], ["a", "b"]].to_numpy().tolist() == [["0", "1"]]


def test_a_pair_meets_so_many_times_as_often_as_shuffled_labels_do():
    codes = np.arange(10_000) % 40  # each two labels share one place
    points = 50 * (codes // 2) + np.random.default_rng(0).normal(size=len(codes))
    pairs = related_types(neighbour_scores(VectorSpace(points), codes))
    assert pairs["times"][:20].mean() == pytest.approx(20, rel=0.03)


def test_labels_that_only_follow_callers_are_not_related():
    rng, named = np.random.default_rng(0), np.zeros(2)
    callers = np.repeat(np.arange(12), 20)
    for _ in range(12):
        space = VectorSpace(rng.normal(size=(240, 3)) + 2 * rng.normal(size=(12, 3))[callers])
        labels = (2 * (callers % 3) + rng.integers(2, size=240)).astype(str)  # each caller has two of six labels
        named += [related_types(neighbour_scores(space, labels), by)["related"].any() for by in (callers, None)]
    assert named[0] <= 2 and named[1] >= 10
