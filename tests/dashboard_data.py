"""A small synthetic study, with awkward labels and planted mistakes, for the dashboards' tests."""

import shutil

import numpy as np
import pandas as pd
import pytest

from helpers import Study, files
from helpers.input.examples import example_table

AWKWARD = {"alarm": "<b>x</b>", "social": 'a"b', "lead": "=1+1", "move": "$x$", "aggression": "grünt"}
PLANTED = 3


@pytest.fixture(scope="session")
def made_study(tmp_path_factory):
    """A folder with `data` (clips and calls.csv) and their saved `study`. Three alarm calls are labelled `close`."""
    home = tmp_path_factory.mktemp("dashboards")
    source = example_table("synthetic", synthetic_calls=200)
    shutil.copytree(source.parent, home / "data")
    table = pd.read_csv(source, dtype=str, keep_default_na=False)
    planted = table.index[table["label"] == "alarm"][:PLANTED]
    table.loc[planted, "label"] = "close"
    table = table.assign(label=table["label"].replace(AWKWARD), weight=np.arange(len(table)) / 2)
    (home / "data" / source.name).write_bytes(
        files.csv_bytes(table.assign(**{"<i>planted": table.index.isin(planted)}))
    )
    Study(home / "data" / source.name, out=home / "study").save()
    return home


@pytest.fixture
def folder(made_study):
    """The saved study's folder, with no decisions."""
    (made_study / "study" / "reviews.csv").unlink(missing_ok=True)
    return made_study / "study"
