"""Where the pages still look for this name."""

from helpers.plots.calls import frequency_ticks  # noqa: F401
