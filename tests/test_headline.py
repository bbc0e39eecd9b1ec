import numpy as np
import pandas as pd

from helpers import Study, evaluation
from helpers.headline import across, headline


def test_labels_that_follow_the_recording_score_at_chance_across_recordings():
    rng, recordings = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    points, labels = rng.normal(size=(40, 6))[recordings] + rng.normal(0, 0.05, (320, 6)), recordings % 2
    assert headline(points, labels).S == 100
    found = headline(points, labels, {"callers": None, "recordings": recordings})
    assert (found.across, found.units) == ("recordings", 40) and found.low < found.chance < found.high


def test_it_says_when_it_rests_on_few_labels():
    labels, recordings = np.repeat(list("aabbcdef"), 6), np.repeat([0, 1, 0, 1, 2, 2, 3, 3], 6)
    found = headline(np.random.default_rng(0).normal(size=(48, 3)), labels, {"recordings": recordings})
    assert found.few_labels and "only 2 of the 6 labels" in found.sentence and found.calls == 24


def test_copies_are_not_each_others_neighbours():
    rng, copies = np.random.default_rng(0), np.repeat(np.arange(100), 6)
    found = headline(rng.normal(size=(100, 4))[copies], copies % 2, {"copies": copies})
    assert 35 < found.S < 65 and "copies aside" in found.sentence


def test_a_unit_that_shares_no_label_is_passed_over_and_named():
    units = {"callers": np.repeat([0, 1], 24), "days": np.arange(48) // 16, "recordings": np.arange(48) // 4}
    labels = 2 * units["callers"] + np.arange(48) % 2
    assert across(units, labels)[0] == "recordings" and across(units)[0] == "callers"
    assert "shared between callers" in headline(labels[:, None] * 1.0, labels, units).sentence


def test_a_table_of_clips_is_scored_across_its_recordings(clips, tmp_path):
    table = pd.read_csv(clips).drop(columns="individual").assign(recording=np.arange(36) // 6)
    table.assign(date=[f"2024-05-0{1 + row // 18} 06:{row:02}" for row in range(36)]).to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    assert {noun: len(set(values)) for noun, values in study.units.items()} == {"days": 2, "recordings": 6}
    expected = evaluation.neighbour_scores(study.space, study.labels, groups=table["recording"]).S
    assert study.groups[0] == study.headline.across == "recordings"
    assert expected == study.scores["headline"]["S"] == study.scores["original"]["S_across"]
    assert study.scores["headline"]["sentence"] == study.headline.sentence
