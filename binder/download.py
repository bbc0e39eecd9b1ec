"""Fetch the zebra finch example into the image."""

import sys

from helpers import CallmapError
from helpers.input.examples import example_table

try:
    example_table("zebra_finch")
except CallmapError as error:
    sys.exit(str(error))
