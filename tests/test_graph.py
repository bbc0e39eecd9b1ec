import numpy as np
import pytest
from scipy.spatial.distance import pdist

from helpers.analysis.evaluation import neighbour_scores
from helpers.analysis.graph import neighbourhood_graph
from helpers.errors import CallmapError
from helpers.representation.spaces import VectorSpace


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
