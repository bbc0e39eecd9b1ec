"""For the dashboards' tests: a small study with awkward labels and planted mistakes, and a stand-in for a browser."""

import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from bs4 import BeautifulSoup

from callmap import files
from callmap.input.examples import example_table
from helpers import Study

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


def write_recording(path, *, pitch=0.6, start_s=0.5):
    """Write 14 tones over noise, one each 0.8 s from `start_s`. Every second one is faint."""
    rate = 16_000
    sound = np.random.default_rng(0).normal(0, 0.002, int((start_s + 11.5) * rate))
    for call in range(14):
        start, loudness = int((start_s + 0.8 * call) * rate), (0.3, 0.1)[call % 2]
        sound[start : start + 1600] += loudness * np.hanning(1600) * np.sin(np.arange(1600) * (pitch + call / 50))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate)


class Screen:
    """Keeps what a dashboard sends, as a browser's tab would. Pass an earlier one's `memory` for a reload."""

    def __init__(self, board, *, memory=None, **fields):
        self.board, self.slots, self.last, self.memory = board, {}, {}, dict(memory or {"seen": []})
        self.fields = {"colour": "label", "dimensions": "2", "filter": "", "reviewer": "ann"} | fields
        board.send = self.receive
        self.do("start")

    def receive(self, message, buffers):
        self.slots |= message.get("slots", {})
        self.last |= message | ({"file": buffers[0]} if buffers else {})
        shown = re.findall(r'data-seen="([^"]+)"', "".join(message.get("slots", {}).values()))
        self.memory |= message.get("remember", {}) | {"seen": self.memory["seen"] + shown}

    def do(self, action, /, **request):
        self.board.answer(self.fields | request | {"do": action, "memory": dict(self.memory)})

    def buttons(self, slot, action):
        """Give what each button or form for an action would send."""
        elements = BeautifulSoup(self.slots[slot], "html.parser").select(f"[data-do={action}]")
        return [{name[5:]: value for name, value in one.attrs.items() if name.startswith("data-")} for one in elements]

    def press(self, slot, action, **which):
        (button,) = (one for one in self.buttons(slot, action) if which.items() <= one.items())
        self.do(action, **button)

    def label(self, calls, label):
        """Label some calls in the explorer, and agree to replace what they had."""
        self.do("label", calls=",".join(map(str, calls)), new_label=label)
        if self.buttons("questions", "answer"):
            self.press("questions", "answer", replace="")

    def decide(self, call, choice, **request):
        self.do("decide", call=call, choice=choice, stamp=self.board.page.study.reviews.stamps[call], **request)

    @property
    def drawn(self):
        return sorted(call for trace in self.last["traces"] for call in trace.get("customdata", []))

    @property
    def call(self):
        return int(re.search(r'data-call="(\d+)"', self.slots["case"])[1])

    def table(self):
        return pd.read_csv(io.BytesIO(self.last["file"]), dtype=str, keep_default_na=False)
