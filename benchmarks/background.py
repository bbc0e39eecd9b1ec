"""How much the default distance follows background, margins and frequency boxes, on altered zebra finch calls.

Each trial treats a random half of the calls in one way and the rest in another. "By half" is S with the halves as the
labels: 50 means that the treatment cannot be told, and 100 that it decides every neighbour.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import real_data

from helpers import Study
from helpers.distances import outline
from helpers.evaluation import neighbour_scores
from helpers.spaces import VectorSpace

CALLS = int(sys.argv[1]) if sys.argv[1:] else 400
PINK = {"noise_db": -20}
BUZZ = {"noise_db": -20, "colour": "buzz"}
WITHIN = {"margin_s": 0.25, "annotated": True}
TRIALS = {
    "nothing": ({}, {}),
    "pink noise 20 dB down, or none": (PINK, {}),
    "pink noise or a buzz, 20 dB down, in clips with 60 ms margins": (
        PINK | {"margin_s": 0.06},
        BUZZ | {"margin_s": 0.06},
    ),
    "the same, annotated in recordings": (PINK | WITHIN, BUZZ | WITHIN),
    "the same, 10 dB down": (PINK | WITHIN | {"noise_db": -10}, BUZZ | WITHIN | {"noise_db": -10}),
    "margins of 5 or 100 ms, noise 20 dB down": (PINK | {"margin_s": 0.005}, PINK | {"margin_s": 0.1}),
    "margins of 5 or 100 ms, noise 10 dB down": (
        {"noise_db": -10, "margin_s": 0.005},
        {"noise_db": -10, "margin_s": 0.1},
    ),
    "100 ms of digital silence, or none": (PINK | {"silence_s": 0.1}, PINK),
    "a DC offset of 5 times the call's level, or none": ({"offset": 5}, {}),
    "a box up to 11 kHz or 14 kHz, noise 20 dB down": (
        PINK | WITHIN | {"box": (400, 11_000)},
        PINK | WITHIN | {"box": (300, 14_000)},
    ),
}


def noise(count: int, rate: int, colour: str, rng: np.random.Generator) -> np.ndarray:
    """Make noise of power 1: pink, or an insect's buzz round 8 kHz."""
    hz = np.fft.rfftfreq(count, 1 / rate)
    gain = np.maximum(hz, 100) ** -0.5 if colour == "pink" else 0.1 + np.exp(-(((hz - 8000) / 1200) ** 2))
    sound = np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * gain, count)
    return sound / sound.std()


def write_call(source: str, path: Path, treatment: dict, rng: np.random.Generator) -> dict:
    """Write one treated call, and give its row of the table."""
    channels, rate = sf.read(real_data() / "zebra_finch/audio" / source, always_2d=True)
    call = channels[:, channels.var(axis=0).argmax()]
    margin = round(treatment.get("margin_s", 0) * rate)
    sound = np.pad((call - call.mean()) / call.std(), margin) + treatment.get("offset", 0)
    if "noise_db" in treatment:
        sound += 10 ** (treatment["noise_db"] / 20) * noise(len(sound), rate, treatment.get("colour", "pink"), rng)
    sf.write(path, np.pad(sound, round(treatment.get("silence_s", 0) * rate)) / 50, rate, "FLOAT")
    row = {"filename": path.name}
    if treatment.get("annotated"):
        row |= {"onset_s": margin / rate, "offset_s": (margin + len(call)) / rate}
    if "box" in treatment:
        row["low_hz"], row["high_hz"] = treatment["box"]
    return row


calls = pd.read_csv(real_data() / "zebra_finch/single_calls.csv").sample(CALLS, random_state=0)
halves = np.arange(CALLS) % 2
print("| Half of the calls have | By half: arrays | By half: study | By type: arrays | By type: study |")
print("|---" * 5 + "|")
for name, treatments in TRIALS.items():
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        rows = [
            write_call(source, folder / f"{number}.wav", treatments[halves[number]], rng)
            for number, source in enumerate(calls["filename"])
        ]
        pd.DataFrame(rows).assign(label=calls["label"].to_numpy(), half=halves).to_csv(
            folder / "calls.csv", index=False
        )
        study = Study(folder / "calls.csv", out=folder / "study")
        plain = VectorSpace(outline(study.spectrograms))
        labellings = [study.calls[by].astype(str).to_numpy() for by in ("half", "label")]
        scores = [neighbour_scores(space, labels).S for labels in labellings for space in (plain, study.space)]
        print(f"| {name} |", *(f"{score:.0f} |" for score in scores), flush=True)
