"""Reading audio: formats, channels, spans, and every kind of bad file."""

import av
import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap.input import decoding
from callmap.input.audio import Clips, measure_calls, read_span
from callmap.input.sound_files import Recording
from helpers import Study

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


@pytest.mark.parametrize("channels", [1, 3])
def test_a_plain_wav_gives_the_samples_of_libsndfile(tmp_path, channels):
    sf.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, (999, channels)), RATE, "PCM_16")
    truth = sf.read(tmp_path / "a.wav", dtype="float32", always_2d=True)[0]
    with Recording(tmp_path / "a.wav") as recording:
        assert (recording.rate, recording.frames, recording.cut_short) == (RATE, 999, False)
        for start, stop in ((0, 999), (17, 400), (900, 2000), (999, 1200)):
            np.testing.assert_array_equal(recording.read(start, stop), truth[start:stop], strict=True)


def encode(path, codec, samples=TONE, rate=RATE, bit_rate=32000, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), format="fltp", layout="mono")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def whole(path):
    with Recording(path) as recording:
        return np.concatenate(list(recording.blocks(5000)))[:, 0], recording.cut_short


def test_spans_of_a_low_bitrate_mp3_are_exact_in_any_order_and_decoded_once(tmp_path, monkeypatch):
    encode(tmp_path / "a.mp3", "libmp3lame", np.tile(TONE, 3), 44100)
    truth, decodings, decode = sf.read(tmp_path / "a.mp3")[0], [], decoding._decode
    monkeypatch.setattr(decoding, "_decode", lambda *arguments: decodings.append(decode(*arguments)))
    calls = pd.DataFrame({"filename": "a.mp3", "onset_s": [1.5, 0.2, 1.0], "offset_s": [1.6, 0.3, 1.1], "channel": 1})
    for (samples, _), onset_s in zip(Clips(calls, tmp_path, 1), calls["onset_s"], strict=True):
        np.testing.assert_allclose(samples, truth[round(onset_s * 44100) :][:4410], atol=1e-4)
    assert len(decodings) == 1


def test_a_tag_in_an_old_encoding_does_not_stop_a_file(tmp_path):
    path = tmp_path / "tagged.mp3"
    encode(path, "libmp3lame", id3v2_version="0")
    plain = whole(path)[0]
    path.write_bytes(path.read_bytes() + b"TAG" + "Mésange à Genève".encode("latin-1").ljust(125, b"\0"))
    np.testing.assert_array_equal(whole(path)[0], plain)


@pytest.mark.parametrize("seed", [294, 299, 551])  # clips that FFmpeg, left to guess, takes for another format
def test_a_very_short_mp3_is_read(tmp_path, seed):
    sf.write(tmp_path / "a.mp3", np.random.default_rng(seed).normal(0, 0.1, (2500, 2)), 44100)
    assert len(whole(tmp_path / "a.mp3")[0]) == 2500


def test_an_mp3_with_no_length_header_is_read_to_its_end(tmp_path):
    encode(tmp_path / "loud.mp3", "libmp3lame", bit_rate=128000, write_xing="0", id3v2_version="0")
    encode(tmp_path / "lean.mp3", "libmp3lame", bit_rate=16000, write_xing="0", id3v2_version="0")
    (tmp_path / "a.mp3").write_bytes((tmp_path / "loud.mp3").read_bytes() + (tmp_path / "lean.mp3").read_bytes())
    samples, cut_short = whole(tmp_path / "a.mp3")
    assert 4 <= len(samples) / RATE < 4.3 and not cut_short


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.opus", "libopus")])
def test_phone_recordings_keep_their_rate_length_and_timing(tmp_path, name, codec):
    burst = TONE * (np.abs(np.arange(len(TONE)) - 12000) < 800)
    encode(tmp_path / name, codec, burst)
    samples, cut_short = whole(tmp_path / name)
    assert len(samples) == len(TONE) and not cut_short
    assert np.average(np.arange(len(samples)), weights=samples**2) == pytest.approx(12000, abs=30)


@pytest.mark.parametrize("size", [0, 20000, 2 * len(TONE) + 44, 0xFFFFFFFF])
def test_a_wav_is_whole_whatever_size_its_recorder_wrote(tmp_path, size):
    sf.write(tmp_path / "a.wav", TONE, RATE)
    content = (tmp_path / "a.wav").read_bytes()
    riff, data = (number.to_bytes(4, "little") for number in (min(size + 36, 0xFFFFFFFF), size))
    (tmp_path / "b.wav").write_bytes(b"RIFF" + riff + content[8:40] + data + content[44:])
    right, wrong = measure(tmp_path, "a.wav", "b.wav")
    assert wrong == right


def test_a_flac_whose_header_doubles_its_length_is_whole(tmp_path):
    sf.write(tmp_path / "a.flac", TONE, RATE)
    content = (tmp_path / "a.flac").read_bytes()
    (tmp_path / "b.flac").write_bytes(content[:22] + (2 * len(TONE)).to_bytes(4, "big") + content[26:])
    right, wrong = measure(tmp_path, "a.flac", "b.flac")
    assert wrong == right


@pytest.mark.parametrize("kind", ["ogg", "flac"])
def test_damage_inside_a_file_does_not_shift_later_calls(tmp_path, kind):
    sf.write(tmp_path / f"a.{kind}", np.tile(TONE, 8), RATE)
    content = bytearray((tmp_path / f"a.{kind}").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 50] = bytes(50)
    (tmp_path / f"b.{kind}").write_bytes(content)
    onsets = np.arange(0, 15.5, 0.5)
    found = measure(tmp_path, *[(f"b.{kind}", onset, onset + 0.5, 0) for onset in onsets])
    assert {call.problem.partition(":")[0] for call in found} == {"", "damaged file"} and not found[-1].problem
    for onset in onsets[[not call.problem for call in found]]:
        right, read = (read_span(tmp_path / f"{name}.{kind}", onset, onset + 0.5)[0] for name in "ab")
        np.testing.assert_allclose(read, right, atol=1e-4)


def test_a_playlist_is_not_followed(tmp_path):
    sf.write(tmp_path / "a.wav", TONE, RATE)
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.wav\n")
    assert measure(tmp_path, "list.m4a")[0].problem.startswith("unreadable")


def test_guano_expansion_is_per_file_and_a_cut_is_reported(tmp_path):
    for name in ("slowed.wav", "cut.wav"):
        sf.write(tmp_path / name, TONE, RATE)
    tags = b"GUANO|Version: 1.0\r\nTE: 10\r\n"
    with (tmp_path / "slowed.wav").open("ab") as file:
        file.write(b"guan" + len(tags).to_bytes(4, "little") + tags)
    (tmp_path / "cut.wav").write_bytes((tmp_path / "cut.wav").read_bytes()[:50000])
    rows = [(name, i / 5, i / 5 + 0.1) for name in ("slowed.wav", "cut.wav") for i in range(6)]
    pd.DataFrame(rows, columns=["filename", "onset_s", "offset_s"]).to_csv(tmp_path / "t.csv", index=False)
    study = Study(tmp_path / "t.csv", out=tmp_path / "study")
    np.testing.assert_allclose(study.calls["duration_s"], [0.01] * 6 + [0.1] * 6)
    assert (study.audio(0)[1], study.audio(6)[1]) == (10 * RATE, RATE)
    assert "time expansion of 10" in " ".join(study.notes) and "'cut.wav'" in study.notes[-1]
    assert set(study.vary(time_expansion=10).calls["sample_rate_hz"]) == {10 * RATE}


@pytest.mark.parametrize("span", [(0.5, 0.7), None])
@pytest.mark.parametrize("noise", ["hum", "buzz", "hiss"])
def test_the_call_beats_a_louder_background_on_another_channel(tmp_path, noise, span):
    rng, time = np.random.default_rng(0), np.arange(RATE) / RATE
    background = {
        "hum": np.sin(2 * np.pi * 50 * time),
        "buzz": sum(np.sin(2 * np.pi * 60 * n * time) / n for n in range(1, 8)),
        "hiss": rng.normal(size=RATE),
    }[noise]
    call = 0.05 * np.sin(2 * np.pi * 2000 * time) * ((time >= 0.5) & (time < 0.7))
    stereo = np.column_stack([0.3 * background, call]) + rng.normal(0, 0.001, (RATE, 2))
    sf.write(tmp_path / "a.wav", stereo if span else stereo[8000:11200], RATE, "FLOAT")
    assert measure(tmp_path, ("a.wav", *span, 0) if span else "a.wav")[0].channel == 2


def test_two_animals_on_their_own_microphones_each_get_theirs(tmp_path):
    stereo = np.random.default_rng(0).normal(0, 0.002, (len(TONE), 2))
    stereo[4000:6000, 0] += TONE[:2000]
    stereo[20000:22000, 1] += 0.3 * TONE[:2000]
    sf.write(tmp_path / "a.wav", stereo, RATE)
    assert [call.channel for call in measure(tmp_path, ("a.wav", 0.25, 0.375, 0), ("a.wav", 1.25, 1.375, 0))] == [1, 2]
