"""Finding and classifying one Bengalese finch's syllables in recordings that its study has not seen.

Run: python benchmarks/season.py [MINUTES]
The study is one day's annotations, and the other day is searched. A syllable is found if a call with its label starts
within 10 ms. Speed and memory are the command's, on those recordings joined to MINUTES (60), and to a sixth of that.
Targets: an F1 of 0.9, and memory that hardly grows with the length.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import CALLMAP, process_cost, real_data

from helpers import Study

BIRD = "gy6or6"


def f1(found: pd.DataFrame, truth: pd.DataFrame, by: list[str]) -> float:
    pairs = truth.reset_index().merge(found.reset_index(), on=by).query("abs(onset_s_x - onset_s_y) <= 0.01")
    return 2 * min(pairs["index_x"].nunique(), pairs["index_y"].nunique()) / (len(truth) + len(found))


def main() -> None:
    logging.disable(logging.INFO)
    minutes, audio = float(sys.argv[1]) if sys.argv[1:] else 60, real_data() / "bengalese_finch/audio"
    syllables = pd.read_csv(audio.parent / "calls.csv").query("individual == @BIRD")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for day, known in syllables.groupby("day"):
            unseen = syllables[syllables["day"] != day]
            known.to_csv(folder / f"{day}.csv", index=False)
            unseen[["filename"]].drop_duplicates().to_csv(folder / "unseen.csv", index=False)
            study = Study(folder / f"{day}.csv", audio=audio, out=folder / str(day))
            found = study.project(folder / "unseen.csv", audio=audio).calls
            labelled = found.assign(label=found["predicted_label"]).query("label != ''")
            print(
                f"From {len(known)} syllables of day {day} to {len(unseen)} of the other: F1 "
                f"{f1(labelled, unseen, ['filename', 'label']):.3f} for label and onset, with {len(labelled)} of "
                f"{len(found)} sounds labelled; {f1(found, unseen, ['filename']):.3f} for onsets alone"
            )
        if not minutes:
            return
        study.save()
        songs, rates = zip(*(sf.read(audio / name, dtype="int16") for name in unseen["filename"].unique()), strict=True)
        for length in (minutes / 6, minutes):
            sf.write(folder / "long.wav", np.resize(np.concatenate(songs), round(60 * length * rates[0])), rates[0])
            out = folder / "season" / "calls.csv"
            cost = process_cost(*CALLMAP, "project", study.folder, folder / "long.wav", "--out", out, "--to", "raven")
            speed = 60 * length / cost.seconds
            print(f"{length:g} min, {len(pd.read_csv(out)):,} calls: {cost}, {speed:.0f} times real time")


if __name__ == "__main__":
    main()
