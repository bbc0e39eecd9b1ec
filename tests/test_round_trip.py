"""Our own tables and annotations, read again: junk and authors are kept, and an edit is a person's."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap import files
from callmap.input.export import export_annotations
from callmap.presentation.cli import main
from helpers import CallmapError, Study

AUTHORS = ["", "", "person", *["source"] * 7, "person", "person", *["model"] * 6, "", ""]


def record(folder, name, seed):
    """Write 20 synthetic calls of two types, and give their table."""
    rng, folder = np.random.default_rng(seed), Path(folder)
    folder.mkdir(exist_ok=True)
    samples, onsets = rng.normal(0, 0.003, 52000), 0.2 + 0.3 * np.arange(20) + rng.uniform(0, 0.05, 20)
    for number, onset in enumerate(onsets):
        start = round(onset * 8000)
        samples[start : start + 800] += 0.4 * np.sin(np.arange(800) * (0.7 + number % 2) * rng.uniform(0.97, 1.03))
    sf.write(folder / name, samples, 8000)
    return pd.DataFrame({"filename": name, "onset_s": onsets, "offset_s": onsets + 0.1, "label": ["01", "high"] * 10})


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = record("data", "a.wav", 0)
    table.assign(label=table["label"].where(table.index < 10)).to_csv("data/t.csv", index=False)
    study = Study("data/t.csv", out="study")
    study.review([0, 1], not_a_call=True)
    study.review([2, 10, 11], "mine")
    study.reviews.accept(range(12, 18), ["01", "high"] * 3)
    return study


def text_table(content, separator=","):
    Path("written").write_bytes(content)
    return pd.read_csv("written", sep=separator, dtype=str, keep_default_na=False)


def again(table, separator=",", **settings):
    table.to_csv("edited.txt", sep=separator, index=False)
    return Study("edited.txt", audio="data", out="second", fresh=True, **settings)


def authors(study):
    return study.calls["labelled_by"].tolist()


@pytest.mark.parametrize("settings", [{}, {"label_column": "label"}])
def test_calls_csv_gives_the_same_study(study, settings):
    second = again(text_table(files.csv_bytes(study.table(only_map=True))), **settings)
    assert authors(second) == AUTHORS
    for name in ("labels", "source_labels", "human_labels"):
        assert getattr(second, name).tolist() == getattr(study, name).tolist()
    assert np.flatnonzero(second.reviews.not_a_call).tolist() == [0, 1]
    second.reviews.accept(range(20), ["new"] * 20)
    assert np.flatnonzero(second.labels == "new").tolist() == list(range(12, 20))


def test_edits_in_a_spreadsheet_are_a_persons_and_its_own_changes_are_not(study):
    table = text_table(files.csv_bytes(study.table(only_map=True))).replace({"01": "1", "True": "TRUE"})
    table.loc[[0, 3, 12, 19], "label"] = "typed"
    table.loc[4, "not_a_call"] = "TRUE"
    table.loc[13, "offset_s"] = str(float(table.at[13, "offset_s"]) + 0.01)
    second, expected = again(table, ";"), np.array(AUTHORS, object)
    expected[[0, 3, 12, 13, 19]], expected[4] = "person", ""
    assert authors(second) == expected.tolist() and np.flatnonzero(second.reviews.not_a_call).tolist() == [1, 4]
    assert second.source_labels[3] == "high"
    rounded = table.astype({"onset_s": float, "offset_s": float}).round(2)
    assert authors(again(rounded))[14:18] == ["model"] * 4


def test_a_models_column_chosen_as_the_labels_stays_a_models(study):
    table = text_table(files.csv_bytes(study.table(only_map=True).assign(predicted_label="guess")))
    assert set(again(table, label_column="predicted_label").human_labels) == {""}


def test_a_users_own_labelled_by_column_is_only_a_column(study):
    second = again(pd.read_csv("data/t.csv", dtype=str).assign(labelled_by="Ann"))
    assert set(second.calls["source_labelled_by"]) == {"Ann"} and authors(second)[0] == "source"


def test_corrections_in_raven(study):
    (path,) = export_annotations(study.table(only_map=True), "raven")
    assert authors(Study("raven", audio="data", out="whole", label_column="Annotation")) == AUTHORS[2:]
    table = text_table(path.read_bytes(), "\t")
    for name in ("Begin Time (s)", "End Time (s)"):
        table[name] = table[name].astype(float).round(4)
    table.loc[10, "Annotation"], table.loc[11, "Annotation"] = "high", "not a call"
    table.loc[12, "End Time (s)"] += 0.005
    table.loc[13, "High Freq (Hz)"] = "3000.0"
    table.loc[18] = ["19", "Spectrogram 1", "1", 6.2, 6.3, "500", "900", "drawn", "", "", ""]
    second = again(table, "\t", recording="a.wav")
    assert authors(second)[10:] == ["person", "", "person", "person", "model", "model", "", "", "person"]
    assert np.flatnonzero(second.reviews.not_a_call).tolist() == [11]


@pytest.mark.parametrize("kind", ["raven", "audacity"])
def test_corrected_predictions_join_the_study(study, kind):
    new = record("season", "b.wav", 1)[:6].assign(channel=1, duration_s=0.1, sample_rate_hz=8000, individual="")
    (path,) = export_annotations(new.assign(labelled_by="model", confidence=0.97), "checked", kind=kind)
    lines = path.read_text().splitlines()
    assert "0.97" in lines[-1]
    lines[-1] = lines[-1].replace("high", "other")
    if kind == "audacity":  # which keeps six decimals, and where a label may be typed afresh
        cells = [line.split("\t") for line in lines]
        lines = [f"{float(onset):.6f}\t{float(offset):.6f}\t{text}" for onset, offset, text in cells]
        lines[-2] = lines[-2].partition(" (")[0]
    path.write_text("\n".join(lines))
    with pytest.raises(CallmapError, match="more_audio"):
        _ = Study("study", more_calls="checked").calls
    shutil.copy(path, "season")
    assert main(["run", "study", "--set", "more_calls=season", "--only", "map"]) == 0
    grown = Study.open("study")
    assert authors(grown) == [*AUTHORS, *["model"] * 4, "model" if kind == "raven" else "person", "person"]
    assert grown.labels[-2:].tolist() == ["01", "other"] and len(grown.audio(25)[0]) == 800
    assert set(grown.source_labels[20:]) == {""}


def test_the_table_of_project_comes_back_as_a_models(study):
    record("season", "b.wav", 1).drop(columns="label").to_csv("season/new.csv", index=False)
    table = text_table(files.csv_bytes(study.project("season/new.csv").calls))
    table.loc[0, "predicted_label"], table.loc[1, "label"] = "edited", "typed"
    table.to_csv("season/checked.csv", index=False)
    second = Study("season/checked.csv", out="second")
    assert second.human_labels[:2].tolist() == ["edited", "typed"] and set(second.human_labels[2:]) == {""}
    assert second.by_model.sum() == (table["predicted_label"][2:] != "").sum() > 0


def test_a_second_batch_does_not_push_the_first_out(clips, tmp_path):
    (tmp_path / "more").mkdir()
    for batch in ("first", "second"):
        pd.read_csv(clips)[:3].to_csv(tmp_path / "more" / f"{batch}.csv", index=False)
    options = {"out": tmp_path / "study", "more_audio": clips.parent}
    Study(clips, more_calls=tmp_path / "more/first.csv", **options).save(only_map=True)
    with pytest.raises(CallmapError, match=r"first\.csv, and its corrections would leave"):
        Study(clips, more_calls=tmp_path / "more/second.csv", **options)
