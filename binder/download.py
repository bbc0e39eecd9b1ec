"""Fetch the zebra finch example into the image."""

import sys

from callmap.input.examples import example_table
from helpers import CallmapError

try:
    example_table("zebra_finch")
except CallmapError as error:
    sys.exit(str(error))
