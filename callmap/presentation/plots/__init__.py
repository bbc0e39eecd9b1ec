"""The plots that need a study or one of the application's results. Those of `helpers.plots` are found here too."""

from importlib import import_module
from typing import Any

import helpers.plots

_PLOTS = {
    "calls": "call_grid close_up cluster_examples gallery label_examples neighbours pitch spectrogram spot subtypes",
    "comparison": "compare traits",
    "diagram": "transition_diagram",
    "inputs": "data_check segmentation",
    "maps": "call_map cluster projection sample_maps",
    "repertoire": "accumulation calibration continuum type_examples type_tree",
    "results": "acoustic_features classify latent_shapes neighbourhood_graph silhouettes within_between",
    "robustness": "class_imbalance compare_spaces preprocessing_grid sample_size seeds umap_parameters",
    "style": "",
    "syntax": "bout bout_gaps bout_rows run_lengths sequence_order transition_gaps transition_matrix",
}
_HOMES = {name: module for module, names in _PLOTS.items() for name in names.split()}
__all__ = [*_HOMES, *_PLOTS]


def __getattr__(name: str) -> Any:
    if name in _PLOTS:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(helpers.plots, name)
