"""A plot for each analysis, under the same name. Each returns a matplotlib figure; `figure.savefig(path)` saves it.

Plots that show calls or the colours of call types take the study first. The rest take only the analysis's result.
"""

# ruff: noqa: F401
from helpers.presentation.plots import style
from helpers.presentation.plots.calls import call_grid, gallery, neighbours, spectrogram
from helpers.presentation.plots.clustering import (
    agreement,
    cluster,
    cluster_examples,
    composition,
    example_calls,
    hierarchy,
    stability,
    subtypes,
)
from helpers.presentation.plots.evaluation import (
    baselines,
    distance_correlation,
    neighbour_preservation,
    neighbour_scores,
    precision_recall,
    score_by_k,
    silhouettes,
    within_between,
)
from helpers.presentation.plots.features import acoustic_features, pitch, sample_maps
from helpers.presentation.plots.graph import neighbourhood_graph
from helpers.presentation.plots.hybrids import classify, neighbour_shares, parent_shares, projection, spot, unfamiliar
from helpers.presentation.plots.inputs import data_check, segmentation
from helpers.presentation.plots.maps import call_map
from helpers.presentation.plots.robustness import (
    class_imbalance,
    compare_spaces,
    preprocessing_grid,
    sample_size,
    seeds,
    umap_parameters,
)
from helpers.presentation.plots.shapes import latent_shapes, shape_distances
