import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from scipy import signal

from callmap.input import detection, segmentation
from callmap.input.segmentation import segment
from callmap.input.sources import read_source
from callmap.presentation import plots
from callmap.settings import Settings
from helpers import Study
from helpers.errors import CallmapError


def planted(rate=16000, seconds=20, call_s=0.1, pitch_hz=2000, every_s=0.73):
    """Sweeps 12 dB above a noise floor that itself rises by 30 dB, so the first calls are below the last noise."""
    sound = np.random.default_rng(0).normal(size=int(rate * seconds))
    time = np.arange(int(call_s * rate)) / rate
    call = 5.6 * signal.chirp(time, pitch_hz, call_s, 0.7 * pitch_hz) * signal.windows.tukey(len(time), 0.1)
    onsets = np.arange(every_s / 2, seconds - call_s - 0.1, every_s)
    for start in (onsets * rate).astype(int):
        sound[start : start + len(call)] += call
    return sound * np.geomspace(0.002, 0.06, len(sound)), onsets


@pytest.mark.parametrize(
    ("rate", "seconds", "call_s", "pitch_hz", "every_s", "within_s"),
    [(250_000, 20, 0.004, 60_000, 0.1, 0.001), (32000, 40, 0.05, 5000, 0.07, 0.005), (48000, 70, 2, 200, 4.9, 0.05)],
    ids=["bat", "songbird", "mammal"],
)
def test_defaults_find_planted_calls_over_drifting_noise(tmp_path, rate, seconds, call_s, pitch_hz, every_s, within_s):
    sound, onsets = planted(rate, seconds, call_s, pitch_hz, every_s)
    sf.write(tmp_path / "a.wav", sound, rate)
    found = segment(tmp_path / "a.wav")
    np.testing.assert_allclose(found[["onset_s", "offset_s"]], np.c_[onsets, onsets + call_s], atol=within_s)


def test_nothing_is_found_in_noise_or_silence(tmp_path):
    white = np.random.default_rng(1).normal(size=16000 * 60) * 0.02
    sounds = {"white": white, "silence": white * 0, "brief": white[:20], "empty": white[:0]}
    sounds["step"] = white * np.repeat([0, 1, 0.05, 5], len(white) // 4)
    sounds["wind"] = signal.sosfilt(signal.butter(4, 150, fs=16000, output="sos"), white) * 30 + white / 50
    sounds["hum"] = white / 10 + 0.3 * np.sin(np.arange(len(white)) * 2 * np.pi * 50 / 16000) + 0.2
    for name, sound in sounds.items():
        sf.write(tmp_path / f"{name}.wav", sound, 16000)
    found = segment(tmp_path)
    assert found.empty
    assert found.attrs["skipped"] == {}


def scene(path, *calls, rate=32000, seconds=3, taper=0.1):
    """Write calls, each (onset, offset, first pitch, last pitch, harmonics), over hiss, and search for them."""
    sound = np.random.default_rng(0).normal(size=rate * seconds)
    for onset_s, offset_s, first_hz, last_hz, harmonics in calls:
        time = np.arange(int((offset_s - onset_s) * rate)) / rate
        for n in range(1, harmonics + 1):
            harmonic = 30 / n**2 * signal.chirp(time, n * first_hz, time[-1], n * last_hz)
            sound[int(onset_s * rate) :][: len(time)] += harmonic * signal.windows.tukey(len(time), taper)
    sf.write(path, sound / 200, rate)
    return segment(path)


def test_sounds_in_different_bands_get_their_own_boxes(tmp_path):
    calls = [(0.5, 1.2, 1500, 1200, 2), (0.9, 1.5, 7000, 6000, 1), (1.3, 2.5, 2000, 2000, 1), (1.9, 2, 8000, 8000, 1)]
    found = scene(tmp_path / "a.wav", *calls)
    np.testing.assert_allclose(found[["onset_s", "offset_s"]], np.array(calls)[:, :2], atol=0.015)
    assert (np.array([1200, 6000, 2000, 8000]) - found["low_hz"]).between(0, 1300).all()
    assert (found["high_hz"] - [3000, 7000, 2000, 8000]).between(0, 1300).all()


@pytest.mark.parametrize("taper", [0, 1])
def test_harmonics_and_jumps_in_pitch_stay_in_one_box(tmp_path, taper):
    stacks = [(0.3, 0.9, 3000, 2200, 4), (1.2, 1.7, 2500, 2500, 4)]
    found = scene(tmp_path / "a.wav", *stacks, (2, 2.2, 3000, 3000, 1), (2.2, 2.4, 9000, 9000, 1), taper=taper)[:3]
    assert (found["low_hz"] < [2200, 2500, 3000]).all()
    assert (found["high_hz"] > [11500, 10000, 3000 if taper else 9000]).all()


@pytest.mark.parametrize(
    ("rate", "call_s", "first_hz", "last_hz", "whine_hz"),
    [(16000, 0.15, 1500, 6000, 3700), (250_000, 0.06, 75000, 50000, 62500), (48000, 0.1, 4000, 12000, 8000)],
)
def test_a_sweep_stays_whole_across_a_whine_and_apart_from_the_next(
    tmp_path, rate, call_s, first_hz, last_hz, whine_hz
):
    time = np.arange(int(call_s * rate)) / rate
    sweep = signal.chirp(time, first_hz, call_s, last_hz) * signal.windows.tukey(len(time), 0.1)
    sound = np.pad(np.tile(np.pad(sweep, (0, len(sweep) // 3)), 8), rate // 2)
    sound += 0.7 * np.sin(2 * np.pi * whine_hz * np.arange(len(sound)) / rate)
    sf.write(tmp_path / "a.wav", np.random.default_rng(0).normal(sound, 0.03) / 10, rate)
    onsets = 0.5 + np.arange(8) * call_s * 4 / 3
    found = segment(tmp_path / "a.wav")
    np.testing.assert_allclose(found[["onset_s", "offset_s"]], np.c_[onsets, onsets + call_s], atol=0.01)
    assert found["low_hz"].max() < whine_hz < found["high_hz"].min()


def test_zeros_between_triggers_are_not_the_noise_but_a_call_between_zeros_is_a_call(tmp_path):
    rate, rng = 48000, np.random.default_rng(0)
    tone = 0.2 * np.sin(np.arange(rate // 2) * 2 * np.pi * 3000 / rate)
    pieces = []
    for seconds, has_call in ((0.35, True), (1, False), (3, True), (7, True)):
        trigger = rng.normal(0, 0.003, int(seconds * rate))
        trigger[4800:9600] += has_call * tone[:4800]
        pieces += [np.zeros(2 * rate), trigger]
    sf.write(tmp_path / "a.wav", np.concatenate([*pieces, np.zeros(rate), tone, np.zeros(rate)]), rate)
    expected = [[2.1, 2.2], [7.45, 7.55], [12.45, 12.55], [20.35, 20.85]]
    np.testing.assert_allclose(segment(tmp_path / "a.wav")[["onset_s", "offset_s"]], expected, atol=0.01)


@pytest.mark.parametrize("case", ["audiomoth_triggered", "flac_length_doubled_segment", "mp3_vbr_no_header"])
def test_recorders_files_give_their_calls(real_data, case):
    found = segment(real_data / "field_cases" / case / "input")
    onsets = np.arange(3.5 if "moth" in case else 0.5, 6.1, 0.5)
    np.testing.assert_allclose(found[["onset_s", "offset_s"]], np.c_[onsets, onsets + 0.2], atol=0.04)


def test_channels_are_never_averaged(tmp_path):
    sound, onsets = planted()
    sf.write(tmp_path / "opposed.wav", np.c_[sound, -sound], 16000)
    sf.write(tmp_path / "right.wav", np.c_[np.random.default_rng(2).normal(size=len(sound)) / 9, sound], 16000)
    counts = segment(tmp_path).groupby(["filename", "channel"]).size().to_dict()
    assert counts == {("opposed.wav", 1): len(onsets), ("right.wav", 2): len(onsets)}
    assert segment(tmp_path / "right.wav", channel=1).empty


def test_options_narrow_the_search(tmp_path):
    sound, onsets = planted()
    sf.write(path := tmp_path / "a.wav", sound, 16000)
    assert len(segment(path, fmin_hz="1000", fmax_hz=3000)) == len(onsets)
    assert len(segment(path, min_gap_s=1)) == 1
    for options in ({"fmin_hz": 4000}, {"threshold_db": 60}, {"min_duration_s": 0.2}):
        assert segment(path, **options).empty
    for name, value in {"threshold": 3, "threshold_db": "loud", "fmin_hz": 9000, "channel": 2}.items():
        with pytest.raises(CallmapError, match=name):
            segment(path, **{name: value})


def test_the_joins_between_stretches_do_not_show(tmp_path, monkeypatch):
    sf.write(path := tmp_path / "a.wav", planted(seconds=70, call_s=0.6)[0], 16000)
    streamed = segment(path)
    monkeypatch.setattr(detection, "STRETCH_TILES", 10_000)
    monkeypatch.setattr(detection, "BLOCK_SAMPLES", 10**7)
    assert len(streamed) > 50
    pd.testing.assert_frame_equal(streamed, segment(path))


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for seconds in (200, 800):
        sf.write(path := tmp_path / "a.wav", planted(8000, seconds)[0], 8000)
        tracemalloc.start()
        segment(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("out", ["calls.csv", "field/calls.csv", "results/deep/calls.csv"])
def test_the_table_finds_its_audio_from_anywhere_and_bad_files_are_reported(tmp_path, out):
    (tmp_path / "field/day1").mkdir(parents=True)
    sound, onsets = planted(seconds=12)
    sf.write(path := tmp_path / "field/day1/=a.wav", sound, 16000)
    sf.write(tmp_path / "field/nan.wav", sound * np.nan, 16000, subtype="FLOAT")
    (tmp_path / "field/broken.wav").write_text("not audio")
    assert list(segment(tmp_path / "field", out=tmp_path / out).attrs["skipped"]) == ["broken.wav", "nan.wav"]
    source = read_source(tmp_path / out, Settings())
    assert [(source.audio_folder / name).resolve() for name in source.rows["filename"]] == [path] * len(onsets)
    skipped = Study(tmp_path / out, out=tmp_path / "study").skipped
    assert [name.rpartition("/")[2] for name in skipped["filename"]] == ["broken.wav", "nan.wav"]
    (tmp_path / out).write_text("labelled by me")
    with pytest.raises(CallmapError, match="edited"):
        segment(tmp_path / "field", out=tmp_path / out)


def test_how_calls_were_found_survives_editing_and_repeats_the_search(tmp_path):
    sf.write(path := tmp_path / "a.wav", planted(44100, seconds=6)[0], 44100)
    found = segment(path, threshold_db=14)
    edited = pd.concat([found[:1:-1].assign(label="x"), pd.DataFrame([{"filename": "a.wav", "onset_s": 0}])])
    edited.to_csv(tmp_path / "renamed.csv", sep=";", index=False)
    rows = read_source(tmp_path / "renamed.csv", Settings()).rows
    (record,) = segmentation.how_found(rows)
    pd.testing.assert_frame_equal(segment(path, **dict(part.split("=") for part in record.split()[3:])), found)
    assert re.match(r"Of the . calls, . were .*threshold_db=14, .*min_gap_s=0.005", segmentation.describe_finding(rows))
    assert segmentation.describe_finding(rows.drop(columns="found_by")) == ""


def test_searching_again_keeps_the_earlier_table_and_other_recordings_are_refused(tmp_path):
    for year in ("2023", "2024"):
        (tmp_path / year).mkdir()
        sf.write(tmp_path / year / "a.wav", planted(seconds=4)[0], 16000)
    segment(tmp_path / "2023", out=(out := tmp_path / "calls.csv"))
    first = out.read_bytes()
    with pytest.raises(CallmapError, match="other recordings"):
        segment(tmp_path / "2024", out=out)
    segment(tmp_path / "2023", out=out, threshold_db=60)
    assert [path.read_bytes() for path in tmp_path.glob(".calls-*.csv")] == [first] != [out.read_bytes()]


def test_the_plot_shows_what_segment_finds(tmp_path):
    sf.write(path := tmp_path / "$a_b$.wav", planted(seconds=45)[0], 16000)
    expected = segment(path).query("offset_s > 28 and onset_s < 33")
    figure = plots.segmentation(path, start_s=28)
    boxes = [box.get_bbox().extents * (1, 1000, 1, 1000) for box in figure.axes[0].patches]
    np.testing.assert_allclose(boxes, expected[["onset_s", "low_hz", "offset_s", "high_hz"]])
    assert figure.png()
    with pytest.raises(CallmapError, match="start_s=99"):
        plots.segmentation(path, start_s=99)


def test_real_bengalese_finch_onsets_are_found_within_10_ms(real_data):
    truth = pd.read_csv(real_data / "bengalese_finch/calls.csv")
    found = segment(real_data / "bengalese_finch/audio")
    pairs = truth.reset_index().merge(found.reset_index(), on="filename").query("abs(onset_s_x - onset_s_y) <= 0.01")
    hits = min(pairs["index_x"].nunique(), pairs["index_y"].nunique())
    print(f"F1 {2 * hits / (len(truth) + len(found)):.3f}: {hits} of {len(truth)} syllables, in {len(found)} found")
    assert 2 * hits / (len(truth) + len(found)) >= 0.925


def test_decisions_outlast_searching_again_and_the_study_says_how_calls_were_found(tmp_path):
    sf.write(path := tmp_path / "a.wav", planted(seconds=12)[0], 16000)
    segment(path, out=tmp_path / "calls.csv")
    Study(tmp_path / "calls.csv", out=tmp_path / "study").review([3, 7], "buzz")
    segment(path, out=tmp_path / "calls.csv", threshold_db=15, fmin_hz=800)
    study = Study(tmp_path / "calls.csv", out=tmp_path / "study")
    assert np.flatnonzero(study.labels == "buzz").tolist() == [3, 7]
    assert b"threshold_db=15" in study.results(only_map=True)["settings.toml"]()
