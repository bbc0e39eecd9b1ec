"""S and S across callers, in original space, for each distance on each data set."""

import tempfile

from common import real_data

from helpers import Study
from helpers.evaluation import summarise

SETS = {
    "zebra finch": real_data() / "zebra_finch/single_calls.csv",
    "Bengalese finch": real_data() / "bengalese_finch/calls.csv",
    "bat": real_data() / "bat/calls.csv",
    "synthetic": "synthetic",
}
RECIPES = {"`--preset paper`": {"preset": "paper"}} | {
    f"`{distance}`": {"distance": distance} for distance in ("outline", "pad", "stretch", "shift", "dtw", "features")
}

print("| |", " | ".join(SETS), "|\n" + "|---" * (len(SETS) + 1) + "|")
with tempfile.TemporaryDirectory() as scratch:
    for recipe, settings in RECIPES.items():
        cells = []
        for name, source in SETS.items():
            study = Study(source, out=f"{scratch}/{name}", **settings)
            scores = summarise(study.space, study.labels, callers=study.callers)
            cells.append(" / ".join(f"{scores[key]:.1f}" for key in ("S", "S_cross_caller") if scores[key] is not None))
        print(f"| {recipe} |", " | ".join(cells), "|", flush=True)
