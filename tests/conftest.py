import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings and published coordinates."""
    if not os.environ.get("CALLMAP_TEST_DATA"):
        pytest.skip("set CALLMAP_TEST_DATA to the folder of real recordings")
    return Path(os.environ["CALLMAP_TEST_DATA"]).resolve()
