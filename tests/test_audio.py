"""Reading audio: formats, channels, spans, and every kind of bad file."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from helpers.input.audio import Clips, measure_calls

RATE = 16000
TONE = (0.5 * np.sin(np.arange(2 * RATE) * 0.3) + np.random.default_rng(0).normal(0, 0.02, 2 * RATE)).astype("f4")


def measure(folder, *rows, **options):
    rows = [(row, np.nan, np.nan, 0) if isinstance(row, str) else row for row in rows]
    return measure_calls(pd.DataFrame(rows, columns=["filename", "onset_s", "offset_s", "channel"]), folder, **options)


@pytest.mark.parametrize("kind", ["wav", "flac", "aiff", "ogg", "mp3", "w64", "rf64", "au"])
def test_whole_files_are_read_and_truncated_ones_are_named(tmp_path, kind):
    sf.write(tmp_path / f"whole.{kind}", TONE, RATE)
    content = (tmp_path / f"whole.{kind}").read_bytes()
    (tmp_path / f"cut.{kind}").write_bytes(content[: len(content) * 3 // 4])
    whole, cut = measure(tmp_path, f"whole.{kind}", f"cut.{kind}")
    assert (whole.problem, whole.n_samples, whole.rate_hz) == ("", len(TONE), RATE)
    assert "truncated" in cut.problem or "damaged" in cut.problem


def test_real_recorders_files_are_read(real_data):
    paths = sorted((real_data / "formats/audio").iterdir())
    problems = {
        p.name: m.problem for p, m in zip(paths, measure(paths[0].parent, *(p.name for p in paths)), strict=True)
    }
    assert problems.pop("empty_2c.wav").startswith("empty")
    for name, problem in problems.items():
        assert problem == "" or (problem.startswith("silent") and not np.ptp(sf.read(paths[0].with_name(name))[0]))


def test_bad_audio_gets_its_reason(tmp_path):
    sf.write(tmp_path / "good.wav", TONE, RATE)
    sf.write(tmp_path / "silent.wav", np.zeros(500), RATE)
    sf.write(tmp_path / "nan.wav", np.append(TONE, np.nan), RATE, "FLOAT")
    sf.write(tmp_path / "slow.wav", TONE, 500)
    sf.write(tmp_path / "long.wav", np.tile(TONE, 2), 1000)
    (tmp_path / "nothing.wav").touch()
    (tmp_path / "text.wav").write_text("not audio")
    expected = {
        "absent.wav": "missing",
        "nothing.wav": "empty",
        "text.wav": "unreadable",
        "silent.wav": "silent",
        "nan.wav": "non-finite",
        "slow.wav": "sample rate",
        "long.wav": "longer than",
        ("good.wav", 1.5, 2.5, 0): "span outside",
        ("good.wav", -0.1, 0.5, 0): "span outside",
        ("good.wav", 0.5, 0.4, 0): "empty span",
        ("good.wav", 0.1, 0.2, 2): "no channel 2",
    }
    for found, start in zip(measure(tmp_path, *expected), expected.values(), strict=True):
        assert found.problem.startswith(start)


def test_the_loudest_channel_over_a_recordings_calls_is_taken_never_the_mean(tmp_path):
    stereo = np.column_stack([TONE, -TONE])
    stereo[:8000, 1] *= 0.9  # the first call is a little louder on channel 1, the second much louder on channel 2
    stereo[8000:16000, 0] *= 0.1
    stereo[16000:, 1] = 0  # no call here, so it must not count
    sf.write(tmp_path / "a.wav", stereo, RATE, "FLOAT")
    rows = [("a.wav", 0.0, 0.5, 0), ("a.wav", 0.5, 1.0, 0), ("a.wav", 0.6, 0.7, 1)]
    assert [found.channel for found in measure(tmp_path, *rows)] == [2, 2, 1]
    assert [found.channel for found in measure(tmp_path, *rows, each_alone=True)] == [1, 2, 1]


@pytest.mark.parametrize("subtype", ["FLOAT", "GSM610"])
def test_a_span_is_cut_from_the_right_place(tmp_path, subtype):
    sf.write(tmp_path / "a.wav", TONE, RATE, subtype)
    whole = sf.read(tmp_path / "a.wav", frames=len(TONE), dtype="float32")[0]
    clips = Clips(pd.DataFrame({"filename": ["a.wav"], "onset_s": 0.25, "offset_s": 0.5, "channel": 1}), tmp_path, 10)
    samples, rate = clips[0]
    np.testing.assert_array_equal(samples, whole[4000:8000])
    assert rate == 10 * RATE
    wider, _, start, stop = clips.with_margin(0, 0.01)
    assert (start, stop, len(wider)) == (1600, 5600, 7200)
