"""Map, check and relabel a repertoire of animal calls.

Start from `Study`. Analyses are in `helpers.analysis`, and their plots in `helpers.presentation.plots`.
"""

from helpers.errors import CallmapError
from helpers.settings import Settings
from helpers.study.study import Study

__all__ = ["CallmapError", "Settings", "Study"]
