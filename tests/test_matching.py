"""A decision follows its call through changes to the table and the files, and never lands on another."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap.presentation.commands.labels import decisions
from helpers import Study

RATE, COUNT = 16000, 14
NAMES = [f"mine {chr(97 + i)}" for i in range(COUNT)]


def record(path, seed=0, gain=1.0):
    sf.write(path, gain * np.random.default_rng(seed).normal(0, 0.1, 5 * RATE), RATE)


class Field:
    """One recording whose calls have each been given their own label."""

    def __init__(self, folder, kind="wav", length_s=0.2):
        self.folder, self.recording = folder, folder / f"a.{kind}"
        record(self.recording)
        onsets = 0.1234 + 0.3 * np.arange(COUNT)
        columns = {"filename": self.recording.name, "onset_s": onsets, "offset_s": onsets + length_s}
        self.table = pd.DataFrame(columns | {"label": "Whine"})
        reviews = self.reviews(self.table)
        for call, name in enumerate(NAMES):
            reviews.decide([call], name)

    def reviews(self, table):
        table.to_csv(self.folder / "t.csv", index=False)
        return Study(self.folder / "t.csv", out=self.folder / "study").reviews

    def moved(self, early_s, late_s):
        return self.table.assign(onset_s=self.table["onset_s"] + early_s, offset_s=self.table["offset_s"] + late_s)


@pytest.mark.parametrize("kind", ["wav", "mp3", "ogg"])
def test_decisions_survive_sorting_thinning_nudging_renaming_and_a_change_of_case(tmp_path, kind):
    field = Field(tmp_path, kind)
    assert field.reviews(field.table[::-1]).labels.tolist() == NAMES[::-1]
    thinned = field.reviews(field.table[2:])
    assert thinned.labels.tolist() == NAMES[2:] and set(thinned.unapplied["reason"]) == {"no call matches"}
    for table in (field.table.round(2), field.moved(-0.03, 0.03), field.moved(0.06, -0.06).assign(label="whine")):
        reviews = field.reviews(table)
        assert reviews.labels.tolist() == NAMES and reviews.unapplied.empty
    field.recording.rename(tmp_path / f"b.{kind}")
    assert field.reviews(field.moved(0.003, 0.003).assign(filename=f"b.{kind}")).labels.tolist() == NAMES


def test_the_briefest_calls_survive_a_nudge(tmp_path):
    field = Field(tmp_path, length_s=0.004)
    assert field.reviews(field.moved(0.003, 0.003)).labels.tolist() == NAMES


@pytest.mark.parametrize("kind", ["wav", "mp3"])
def test_no_decision_lands_on_another_recording_of_the_same_name(tmp_path, kind):
    field = Field(tmp_path, kind)
    record(field.recording, seed=1)
    for table in (field.table, field.table.round(2)):
        reviews = field.reviews(table)
        assert set(reviews.labels) == {"Whine"} and set(reviews.unapplied["reason"]) == {"the call's audio has changed"}


def test_split_and_merged_calls_are_not_guessed_at(tmp_path):
    field = Field(tmp_path)
    table = field.table.copy()
    table.loc[COUNT] = ["a.wav", 0.25, table.at[0, "offset_s"], "Whine"]
    table.loc[0, "offset_s"] = 0.245
    table.loc[1, "offset_s"] = table.at[2, "onset_s"] + 0.03
    reviews = field.reviews(table.drop(2))
    assert reviews.labels.tolist() == ["Whine", "Whine", *NAMES[3:], "Whine"]
    assert reviews.unapplied["reason"].str.extract("(several|merged)")[0].tolist() == ["several", "merged", "merged"]
    assert reviews.attach() == ""


def test_after_a_change_of_gain_decisions_are_attached_or_dropped_in_one_step(tmp_path):
    field = Field(tmp_path)
    record(field.recording, gain=0.5)
    reviews = field.reviews(field.table[1:])
    reviews.decide([0], "newer")
    assert reviews.unapplied["call"].tolist() == [-1, *range(1, COUNT - 1)]
    attached = reviews.attach()
    reviews = field.reviews(field.table[1:])
    assert reviews.labels.tolist() == ["newer", *NAMES[2:]] and len(reviews.unapplied) == 1
    reviews.drop()
    assert reviews.unapplied.empty
    reviews.undo(attached)
    assert set(reviews.labels) == {"newer", "Whine"} and len(reviews.unapplied) == COUNT - 2


def test_two_bands_at_one_time_keep_their_own_decisions(tmp_path):
    field = Field(tmp_path)
    field.reviews(field.table).path.unlink()
    low, high = (field.table.assign(low_hz=hz, high_hz=hz + 2000) for hz in (500, 4000))
    field.reviews(pd.concat([low, high])).decide([0], "low")
    nudged = pd.concat([high, low]).round(2)
    assert np.flatnonzero(field.reviews(nudged).labels == "low").tolist() == [COUNT]
    assert "low" not in field.reviews(high).labels


def test_a_nudged_call_is_not_mistaken_for_an_exact_copy_of_it(tmp_path):
    field = Field(tmp_path)
    field.reviews(field.table).path.unlink()
    sf.write(field.recording, np.tile(np.random.default_rng(0).normal(0, 0.1, 4800), 16), RATE)
    field.reviews(field.table).decide([3], "mine")
    table = field.moved(0.002, 0)
    table.loc[5] = field.table.loc[5]
    assert np.flatnonzero(field.reviews(table).labels == "mine").tolist() == [3]


def test_the_command_lists_attaches_and_drops(tmp_path, caplog):
    field = Field(tmp_path)
    Study(tmp_path / "t.csv", out=tmp_path / "study").recipe.note_unsaved()
    record(field.recording, gain=0.5)
    field.table[1:].to_csv(tmp_path / "t.csv", index=False)
    with caplog.at_level("INFO", "callmap"):
        decisions(tmp_path / "study")
        assert "13 decisions, because the call's audio has changed" in caplog.text and "'mine b'" in caplog.text
        decisions(tmp_path / "study", attach=True, drop=True)
    reviews = field.reviews(field.table[1:])
    assert reviews.labels.tolist() == NAMES[1:] and reviews.unapplied.empty


@pytest.mark.parametrize("gone", ["deleted", "deleted and nudged", "filtered", "format 1"])
def test_a_decision_never_passes_to_a_call_that_overlapped_its_own(tmp_path, gone):
    field = Field(tmp_path)
    reviews = field.reviews(pd.concat([field.table, field.moved(0.015, 0.015)[:1]]))
    reviews.decide([COUNT], "the other bird")
    if gone in ("filtered", "format 1"):
        rows = pd.read_csv(reviews.path, dtype=str).drop(columns="overlaps")
        rows[1 if gone == "filtered" else 0 :].to_csv(reviews.path, index=False)
    if gone == "filtered":
        reviews = Study(tmp_path / "t.csv", out=tmp_path / "study").subset(range(COUNT)).reviews
    else:
        reviews = field.reviews(field.moved(0.002, 0.002) if "nudged" in gone else field.table)
    assert "the other bird" not in reviews.labels and reviews.labels[1:].tolist() == NAMES[1:]
    assert reviews.unapplied["call"].tolist() == [-1]


def test_junk_does_not_spread_to_a_call_found_inside_it(tmp_path):
    field = Field(tmp_path)
    field.reviews(field.table).decide([0], not_a_call=True)
    assert not field.reviews(field.moved(0.06, -0.06)).not_a_call.any()


def test_a_waiting_label_outlasts_a_later_unsure(tmp_path):
    field = Field(tmp_path)
    record(field.recording, gain=0.5)
    reviews = field.reviews(field.table)
    reviews.decide([0], unsure=True)
    reviews.attach()
    assert reviews.labels.tolist() == NAMES
