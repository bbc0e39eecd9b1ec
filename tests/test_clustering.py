import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, is_valid_linkage

from helpers import clustering
from helpers.errors import CallmapError


def islands(centres, size=40):
    codes = np.repeat(np.arange(len(centres)), size)
    return np.array(centres, float)[codes, None] + np.random.default_rng(0).normal(size=(len(codes), 3)), codes


def test_the_authors_clusters(real_data):
    table = pd.read_csv(real_data / "meerkat_umap/coordinates.csv")
    found = clustering.cluster(table[["x", "y", "z"]].to_numpy())
    match = clustering.agreement(found.assignments, table.label)
    assert (found.min_cluster_size, found.count, round(100 * found.unassigned, 1)) == (64, 14, 48.8)
    assert (round(match.RI, 3), round(match.ARI, 2), round(match.ARI_all, 3)) == (0.860, 0.46, 0.093)
    assert is_valid_linkage(found.hierarchy) and len(found.hierarchy) == 13


def test_the_hierarchy_joins_near_clusters_first():
    points, codes = islands([0, 200, 15, 220])
    found = clustering.cluster(points, min_cluster_size=25)
    assert clustering.agreement(found.assignments, codes).ARI_all == 1
    side = fcluster(found.hierarchy, 2, "maxclust")[found.assignments]
    assert clustering.agreement(side, codes % 2).ARI == 1


@pytest.mark.parametrize("points", [np.zeros((30, 3)), np.eye(3)])
def test_calls_without_structure_stay_unassigned(points):
    found = clustering.cluster(points)
    assert (found.count, found.unassigned, set(found.labels), found.hierarchy.shape) == (0, 1, {""}, (0, 4))
    with pytest.raises(CallmapError, match="fewer than two labels"):
        clustering.agreement(np.full(4, -1), list("aabb"))


def test_agreement_ignores_unlabelled_calls_and_counts_the_unassigned_apart():
    match = clustering.agreement(np.array([0, 0, 1, 1, -1, -1, 0, 1]), [*"aabbab", "", ""])
    assert (match.RI, match.ARI, match.unassigned) == pytest.approx((1, 1, 1 / 3))
    assert match.RI_all == pytest.approx(10 / 15)


def test_composition_loses_no_call():
    counts = clustering.composition(np.array([0, 0, 1, -1]), ["b", None, "a", "a"])
    assert counts.to_dict("list") == {"a": [1, 0, 1], "b": [0, 1, 0], "": [0, 1, 0]}


def test_stability_follows_clusters_whatever_their_numbers():
    first, renumbered, broken = np.array([[0, 0, 1, 1, 1, -1], [1, 1, 0, 0, 0, -1], [-1, -1, 0, 0, 1, 0]])
    overlaps = clustering.stability([first, renumbered, broken, np.full(6, -1)])
    assert overlaps.to_numpy().tolist() == [[1, 0, 0], [1, 0.5, 0]]


def test_subtypes_of_one_label():
    points, codes = islands([0, 30, 60])
    labels = np.where(codes == 0, "other", "alarm")
    found = clustering.subtypes(points, labels, "alarm", min_cluster_size=25)
    assert list(found.index) == list(range(40, 120))
    assert clustering.agreement(found.to_numpy(), codes[40:]).ARI_all == 1
    with pytest.raises(CallmapError, match="alarm, other"):
        clustering.subtypes(points, labels, "alram")
