"""Studies that earlier releases saved open whole. tests/stored_* are never made again."""

import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap import files
from callmap.presentation.cli import main
from helpers import Study
from helpers.errors import CallmapError


def stored(name, tmp_path):
    return shutil.copytree(Path(__file__).with_name(name), tmp_path / "stored")


def test_a_study_stored_in_format_1_opens_whole(tmp_path):
    folder = stored("stored_study", tmp_path) / "study"
    study, saved = Study.open(folder), pd.read_csv(folder / "calls.csv")
    assert study.calls["id"].tolist() == saved["id"].tolist()
    np.testing.assert_allclose(study.embedding(2), saved[["umap2d_1", "umap2d_2"]], rtol=1e-6)
    assert study.labels[:5].tolist() == ["=grünt", "=grünt", "up", "down", "up"]
    assert study.reviews.decisions[:5].tolist() == ["relabel", "relabel", "keep", "unsure", ""]
    assert study.reviews.unapplied.empty


def test_a_format_1_study_is_migrated_by_a_run(tmp_path):
    folder = stored("stored_study", tmp_path) / "study"
    labels, decisions = Study.open(folder).labels, (folder / "reviews.csv").read_bytes()
    assert main(["run", str(folder), "--only", "map"]) == 0
    saved = tomllib.loads((folder / "settings.toml").read_text())
    assert saved["format_version"] == 2 and saved["record"]["given"] == []
    np.testing.assert_array_equal(Study.open(folder).labels, labels)
    assert (folder / "reviews.csv").read_bytes() == decisions and labels[0] == "=grünt"


@pytest.mark.parametrize("lost", ["nothing", "the source's order", "every order"])
def test_a_format_1_study_on_mp3_and_ogg_keeps_every_decision(tmp_path, lost):
    home = stored("stored_mp3_study", tmp_path)
    saved, decisions = pd.read_csv(home / "study/calls.csv"), (home / "study/reviews.csv").read_bytes()
    if lost != "nothing":
        saved = saved.sort_values("onset_s")
        saved[["filename", "onset_s", "offset_s"]].assign(label=saved["original_label"]).to_csv(
            home / "sweeps.csv", index=False
        )
    if lost == "every order":
        (home / "study/calls.csv").unlink()
    for _ in range(2):
        reviews = Study(home / "sweeps.csv", out=home / "study").reviews
        assert reviews.labels.tolist() == saved["label"].tolist() and reviews.unapplied.empty
    reviews.decide([0, 1], "01")
    assert reviews.labels[0] == "01" and reviews.path.read_bytes().startswith(decisions)


def test_format_1_decisions_do_not_land_on_another_mp3_of_the_same_name(tmp_path):
    home = stored("stored_mp3_study", tmp_path)
    samples, rate = sf.read(home / "synthetic.mp3")
    sf.write(home / "synthetic.mp3", samples[::-1], rate)
    reviews = Study(home / "study").reviews
    assert set(reviews.unapplied["filename"]) == {"synthetic.mp3"} and "synthetic.mp3" not in set(
        reviews.applied["filename"]
    )


@pytest.mark.parametrize("name", ["stored_study", "stored_mp3_study", "stored_format_2_study"])
@pytest.mark.parametrize("saved", [True, False])
def test_a_read_only_study_opens(tmp_path, read_only, name, saved):
    folder = stored(name, tmp_path) / "study"
    expected = Study.open(stored(name, tmp_path / "writable") / "study").labels
    if not saved:  # it was only ever used in lessons
        for result in ("settings.toml", "calls.csv", "skipped.csv"):
            (folder / result).unlink()
    read_only(folder)
    before = sorted(folder.rglob("*"))
    assert Study.open(folder).labels.tolist() == expected.tolist() and sorted(folder.rglob("*")) == before


def test_a_study_of_release_0_2_opens_runs_and_keeps_every_decision(tmp_path):
    folder = stored("stored_format_2_study", tmp_path) / "study"
    then, decisions = pd.read_csv(folder / "calls.csv", keep_default_na=False), (folder / "reviews.csv").read_bytes()
    for _ in ("as it was saved", "after a run"):
        study = Study.open(folder)
        assert study.labels.tolist() == then["label"].str.lstrip("'").str.normalize("NFC").tolist()
        assert study.calls[["id", "labelled_by"]].equals(then[["id", "labelled_by"]]) and study.reviews.unapplied.empty
        assert (
            study.reviews.not_a_call.tolist() == then["not_a_call"].tolist() and study.reviews.decisions[3] == "unsure"
        )
        assert set(study.recipe.given) == {"colours", "individual_column", "k"}
        assert study.settings.colours == {"p\xe9pie": "teal"} and set(study.callers) == {"zo\xe9", "bob"}
        assert main(["run", str(folder), "--only", "map"]) == 0
    assert (folder / "reviews.csv").read_bytes() == decisions


def test_clips_that_an_upper_folder_labelled_keep_their_labels(clips, tmp_path):
    for number, clip in enumerate(sorted(clips.with_name("audio").iterdir())):
        (tmp_path / f"clips/type{number % 2}/bird{number % 3}").mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, tmp_path / f"clips/type{number % 2}/bird{number % 3}")
    study = Study(tmp_path / "clips", out=tmp_path / "study", label_folder=1)
    study.review([0], "mine")
    path = study.folder / ".callmap-unsaved.toml"  # as 0.2.0 wrote it, which needed no setting for this
    text = path.read_text().replace("label_folder = 1", "").replace('"label_folder",', "")
    path.write_text(re.sub("readers = .*", "", text))
    assert Study(tmp_path / "clips", out=study.folder).labels.tolist() == study.labels.tolist()


# Studies of 0.2.0 whose sources today's readers take differently, and the settings that each needs.
READINGS = {
    "plain": {},
    "constant": {"label_column": "type"},
    "numbered": {"label_column": "syllable"},
    "unlabelled": {"label_column": "none"},
    "ambiguous": {"label_column": "none"},
    "times": {"onset_column": "none"},
    "json": {"onset_column": "none"},
    "regions": {"onset_column": "none", "label_folder": 1},
    "raven": None,
    "versions": None,
}


def assert_as_saved(study, then):
    columns = ["id", "samples_hash", "label", "original_label"]
    assert study.calls[columns].to_numpy().tolist() == then[columns].map(files.unescape).to_numpy().tolist()
    assert study.reviews.not_a_call[1] and study.reviews.unapplied.empty


@pytest.mark.parametrize("name", READINGS)
def test_a_study_keeps_the_calls_and_labels_that_an_earlier_release_read(tmp_path, name):
    folder = stored("stored_readings", tmp_path) / "saved" / name
    then, skipped = pd.read_csv(folder / "calls.csv", dtype=str, na_filter=False), pd.read_csv(folder / "skipped.csv")
    for _ in ("as it was saved", "after a run"):
        study = Study.open(folder)
        assert_as_saved(study, then)
        assert study.skipped["reason"].tolist() == skipped["reason"].tolist()
        needed = READINGS[name]
        assert study.recipe.given == ({"listed_calls": str(folder / "listed_calls.csv")} if needed is None else needed)
        assert_as_saved(Study(settings_file=folder / "settings.toml", out=folder), then)
        Study(study.source, out=folder).save(only_map=True)


@pytest.mark.parametrize("name", ["constant", "regions"])
def test_decisions_alone_show_how_an_earlier_release_read_the_source(tmp_path, name):
    folder = stored("stored_readings", tmp_path) / "saved" / name
    then = pd.read_csv(folder / "calls.csv", dtype=str, na_filter=False)
    for result in ("settings.toml", "calls.csv", "skipped.csv"):
        (folder / result).unlink()
    assert_as_saved(Study.open(folder), then)


def test_a_read_only_study_whose_source_is_now_refused_opens(tmp_path, read_only):
    folder = stored("stored_readings", tmp_path) / "saved/versions"
    read_only(folder)
    assert_as_saved(Study.open(folder), pd.read_csv(folder / "calls.csv", dtype=str, na_filter=False))


def test_edits_and_new_settings_still_count_in_a_study_of_an_earlier_release(tmp_path):
    home = stored("stored_readings", tmp_path)
    for name, column in (("plain", "label"), ("unlabelled", "label"), ("constant", "type")):
        path = home / f"data/tables/{name}.csv"
        table = pd.read_csv(path)
        labels = ["x", "y"] * 5 if name != "constant" else ["call"] * 9 + ["x"]
        table.assign(before=table.get("label", ""), **{column: labels}).to_csv(path, index=False)
        assert Study(home / "saved" / name).source_labels.tolist() == labels
    assert set(Study(home / "saved/ambiguous", label_column="cluster").source_labels) == {"x", "y"}
    for afresh in ({"fresh": True}, {"name_pattern": "{individual}"}):
        with pytest.raises(CallmapError, match="Keep one of them"):
            _ = Study(home / "saved/versions", **afresh).calls
