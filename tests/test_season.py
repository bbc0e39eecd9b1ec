"""From long recordings to annotations, and back into the study."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from scipy import signal

from callmap.presentation.cli import main
from callmap.study import projection
from helpers import CallmapError, Study, segment

RATE = 16000
SWEEPS = {"up": (1000, 3000), "down": (3000, 1000), "flat": (2000, 2000)}
ONSETS = 0.5 + 0.6 * np.arange(15)
LABELS = [*SWEEPS] * 5


def record(path, seed):
    rng = np.random.default_rng(seed)
    sound = rng.normal(0, 0.003, 10 * RATE)
    for onset_s, label in zip(ONSETS, LABELS, strict=True):
        time, scale = np.arange(int(rng.uniform(0.1, 0.12) * RATE)) / RATE, rng.uniform(0.97, 1.03)
        sweep = signal.chirp(time, SWEEPS[label][0] * scale, time[-1], SWEEPS[label][1] * scale)
        sound[int(onset_s * RATE) :][: len(time)] += 0.2 * sweep * signal.windows.tukey(len(time), 0.1)
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, sound, RATE)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["known/a", "known/b", "known/c", "new/may/ann_1", "new/june/bob_2"]):
        record(tmp_path / f"{name}.wav", seed)
    (tmp_path / "new/broken.wav").write_text("not audio")
    segment("known", threshold_db=14).assign(label=LABELS * 3).to_csv("known/calls.csv", index=False)
    return Study("known", out="study")


def test_calls_are_found_as_the_studys_were_and_no_batch_sways_them(study, monkeypatch):
    found = study.project("new", name_pattern="{individual}_*")
    np.testing.assert_allclose(found.calls["onset_s"], np.tile(ONSETS, 2), atol=0.01)
    assert (found.calls["predicted_label"] == LABELS * 2).mean() > 0.9
    assert (set(found.calls["label"]), set(found.calls["individual"])) == ({""}, {"ann", "bob"})
    assert found.calls["found_by"].str.contains("threshold_db=14").all()
    assert found.skipped["filename"].tolist() == ["broken.wav"]
    assert len(found.spectrograms) == 30
    monkeypatch.setattr(projection, "BATCH_CALLS", 7)
    pd.testing.assert_frame_equal(study.project("new", name_pattern="{individual}_*").calls, found.calls)
    nothing = study.project("new/may/ann_1.wav", threshold_db=90)
    assert (len(nothing.calls), nothing.save("none.csv", to="raven")) == (0, [])


def test_clips_are_not_searched_unless_asked(study, tmp_path):
    (tmp_path / "clips").mkdir()
    sf.write("clips/a.wav", sf.read("known/a.wav", stop=int(1.5 * RATE))[0], RATE)
    assert len(study.project("clips").calls) == 1
    assert len(study.project("clips", threshold_db=12).calls) == 2
    assert len(study.project("new", long_clips=True).calls) == 2
    with pytest.raises(CallmapError, match="fmax_hz cannot be changed"):
        study.project("clips", fmax_hz=4000)


def test_one_box_among_the_studys_calls_does_not_change_how_new_ones_are_measured(study):
    calls = pd.read_csv("known/calls.csv")
    calls.loc[1:, ["low_hz", "high_hz"]] = np.nan
    calls.to_csv("known/calls.csv", index=False)
    mostly_unboxed = Study("known", out="study")
    assert "high_hz" in mostly_unboxed.calls and "high_hz" not in mostly_unboxed.project("new").calls


def test_corrections_in_raven_come_back_as_a_persons(study):
    study.save(only_map=True)
    assert main(["project", "study", "new", "--out", "season/calls.csv", "--to", "raven"]) == 0
    assert pd.read_csv("season/calls.skipped.csv")["filename"].tolist() == ["broken.wav"]
    table = pd.read_csv(path := "season/may/ann_1.Table.1.selections.txt", sep="\t")
    assert table["Confidence"].between(0.5, 1).mean() > 0.9
    table.loc[0, "Annotation"] = "rise"
    table.loc[1, "End Time (s)"] += 0.02
    added = table.iloc[[2], :8].assign(**{"Selection": 16, "Begin Time (s)": 9.5, "End Time (s)": 9.6})
    table = pd.concat([table.drop(index=3), added])
    views = pd.concat([table.assign(View="Waveform 1"), table]).sort_values("Selection", kind="stable")
    views.to_csv(path, sep="\t", index=False, float_format="%.4f", lineterminator="\r\n")

    grown = Study("study", more_calls="season", more_audio="new")
    new = grown.calls[45:].sort_values(["filename", "onset_s"], ascending=[False, True])
    assert new.loc[new["labelled_by"] == "person", "label"].tolist() == ["rise", "down", "flat"]
    assert (len(new), set(new["labelled_by"][2:14]) - {""}) == (30, {"model"})
    assert (grown.human_labels != "").sum() == 48
    grown.save(only_map=True)
    assert "share_rise" in Study.open("study").project("new").calls
    assert main(["project", "study", "new", "--out", "season/calls.csv", "--to", "raven"]) != 0
    assert "rise" in set(pd.read_csv(path, sep="\t")["Annotation"])
    table[1:].to_csv(path, sep="\t", index=False)
    with pytest.raises(CallmapError, match="or of more_calls were added, changed or lost"):
        Study.open("study")
