"""The plots that need a study or one of the application's results. Those of `helpers.plots` are found here too.

Each is imported when first used, and then draws in the shared style, with its study's colours and names.
"""

from importlib import import_module
from typing import Any

import helpers.plots

_PLOTS = {
    "comparison": "compare traits",
    "diagram": "transition_diagram",
    "inputs": "data_check segmentation",
    "of_study": "acoustic_features call_grid call_map classify close_up cluster gallery latent_shapes "
    "neighbourhood_graph neighbours pitch projection sample_maps silhouettes spectrogram spot subtypes within_between",
    "repertoire": "accumulation calibration continuum label_examples type_examples type_tree",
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
        return __getattr__("style").styled(getattr(__getattr__(_HOMES[name]), name))
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(helpers.plots, name)
