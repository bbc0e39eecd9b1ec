"""A plot for each analysis, under the same name. Each returns a matplotlib figure; `figure.savefig(path)` saves it.

The plots in this folder take arrays, labels and results. Give a `Study` in place of the first array, and it supplies
the calls, their labels and their colours: `call_map(xyz, labels)`, or `call_map(study, "individual")`. The
application's other plots are found here too. Everything is imported when first used.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import helpers

_PLOTS = {
    "calls": "call_grid close_up gallery neighbours spectrogram",
    "closeups": "",
    "clustering": "agreement cluster composition hierarchy stability subtypes",
    "evaluation": "baselines distance_correlation neighbour_preservation neighbour_scores score_by_k silhouettes "
    "within_between",
    "features": "acoustic_features pitch",
    "graph": "neighbourhood_graph",
    "hybrids": "classify neighbour_shares parent_shares precision_recall spot unfamiliar",
    "layout": "",
    "maps": "call_map projection sample_maps",
    "palette": "colours use_labels",
    "shapes": "latent_shapes shape_distances",
    "tables": "matrix",
}
_HOMES = {name: module for module, names in _PLOTS.items() for name in names.split()}


def _or_for_a_study(plot: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plot)
    def draw(*args: Any, **options: Any) -> Any:
        is_study = hasattr(type(args[0] if args else options.get("study")), "audio")
        has_form = is_study and plot.__name__ in helpers.study_plots.__all__
        return (getattr(helpers.study_plots, plot.__name__) if has_form else plot)(*args, **options)

    return draw


def __getattr__(name: str) -> Any:
    if name in _PLOTS:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return _or_for_a_study(getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))
    if name == "__all__":
        return __dir__()
    if not name.startswith("_") and name in helpers.study_plots.__all__:
        return getattr(helpers.study_plots, name)
    raise AttributeError(f"module 'helpers.plots' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_HOMES, *helpers.study_plots.__all__})
