"""Map, check and relabel a repertoire of animal calls. Start from `Study`; docs/api.md lists the rest.

Everything here is imported when first used, so `import helpers` is quick.
"""

from pkgutil import resolve_name
from typing import Any

_HOMES = {
    "Study": "callmap.study.study:Study",
    "Settings": "callmap.settings:Settings",
    "CallmapError": "helpers.errors:CallmapError",
    "NotDefinedError": "helpers.errors:NotDefinedError",
    "segment": "callmap.input.segmentation:segment",
    "check": "callmap.study.check:check",
    "compare": "callmap.study.comparison:compare",
    "sequences": "callmap.study.sequences:sequences",
    "Chain": "callmap.analysis.markov:Chain",
    "listen_in_order": "callmap.presentation.phrases:listen_in_order",
    "latent_shapes": "callmap.study.shapes:latent_shapes",
    "read_calls": "callmap.study.sounds:read_calls",
    "lessons": "callmap.presentation.lessons",
    "write_results": "callmap.presentation.results:write_results",
    "export_annotations": "callmap.input.export:export_annotations",
    "check_data": "callmap.input.check:check_data",
    "find_types": "callmap.analysis.types:find_types",
    "spaces": "helpers.spaces",
    "listen": "callmap.presentation.listening:listen",
    "plots": "helpers.plots",
    "study_plots": "callmap.presentation.plots",
    "dashboards": "callmap.presentation.dashboards",
    "catalogue": "callmap.study.catalogue:catalogue",
    "clustering": "helpers.clustering",
    "distances": "helpers.distances",
    "embedding": "helpers.embedding",
    "features": "helpers.features",
    "spectrograms": "helpers.spectrograms",
    "transforms": "helpers.transforms",
    "evaluation": "helpers.evaluation",
    "graph": "helpers.graph",
    "headline": "helpers.headline",
    "hybrids": "helpers.hybrids",
    "inventory": "callmap.analysis.inventory",
    "robustness": "callmap.analysis.robustness",
    "shapes": "helpers.shapes",
    "spotter": "helpers.spotter",
    "spreading": "callmap.analysis.spreading",
    "structure": "helpers.structure",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'helpers' has no attribute {name!r}")
    return resolve_name(_HOMES[name])


def __dir__() -> list[str]:
    return __all__
