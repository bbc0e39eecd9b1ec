import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap.input.check import check_data
from callmap.presentation import plots
from callmap.study import check as listening
from helpers import Study


@pytest.fixture
def calls():
    """Three labels, evenly spread over four callers and their recordings, with nothing amiss."""
    n = np.arange(120)
    columns = {"filename": [f"{i % 4}.wav" for i in n], "onset_s": n * 1.0, "offset_s": n + 0.2, "duration_s": 0.2}
    columns |= {"label": [["$a_b", "_x", "<b>"][i % 3] for i in n], "individual": [f"bird{i % 4}" for i in n]}
    return pd.DataFrame(columns).assign(channel=1, sample_rate_hz=8000, clipped=0.0, samples_hash=n.astype(str))


def test_clean_data_has_no_warning_and_the_counts_add_up(calls):
    check = check_data(calls)
    assert check.warnings == []
    assert check.flagged.empty
    assert check.labels.loc["_x"].tolist() == [40, 4, 4, 0.2]
    assert (check.by_caller == 10).all(axis=None)


@pytest.mark.parametrize(
    ("rows", "column", "value", "message"),
    [
        (slice(0, None, 3), "individual", "bird0", "One animal gives 90% or more of the calls of '$a_b'."),
        (slice(0, None, 3), "sample_rate_hz", 48000, "One sample rate has 90% or more of the calls of '$a_b'"),
        (slice(0, None, 3), "filename", "own.wav", "One recording holds every call of '$a_b'."),
        (slice(None), "individual", "bird0", "Only one caller"),
        ([0], "individual", "Bird0", "'Bird0', 'bird0'"),
        ([0, 1], "samples_hash", "same", "'$a_b' in '0.wav' and '_x' in '1.wav'"),
        ([0, 1, 2], "clipped", 0.05, "did not make: 3 calls"),
        ([0, 1], "duration_s", 5.0, "times longer or shorter"),
        (slice(3, None), "sample_rate_hz", 48000, "3 files ('0.wav', '1.wav' and 1 more) narrows everyone's band"),
        ([0, 1], "label", "rare", "too few for a steady score: 'rare'."),
    ],
)
def test_planted_faults_are_warned_of(calls, rows, column, value, message):
    calls.loc[rows, column] = value
    assert any(message in warning for warning in check_data(calls).warnings)


def test_a_stray_sample_rate_is_no_confound(calls):
    calls.loc[0, "sample_rate_hz"] = 48000
    assert check_data(calls).warnings == []


def test_overlaps_equal_brute_force(calls):
    rng = np.random.default_rng(0)
    calls["onset_s"], calls["channel"] = rng.integers(0, 100, len(calls)), rng.integers(1, 3, len(calls))
    calls["offset_s"] = calls["onset_s"] + rng.integers(1, 9, len(calls))
    calls["low_hz"] = rng.choice([1000, 2000, 5000, np.nan], len(calls))
    calls["high_hz"] = calls["low_hz"] + 1500
    pairs = calls.reset_index().merge(calls.reset_index(), on=["filename", "channel"])
    pairs = pairs.query("~(low_hz_x >= high_hz_y or low_hz_y >= high_hz_x)")
    expected = pairs.query("index_x != index_y and onset_s_x < offset_s_y and onset_s_y < offset_s_x")["index_x"]
    assert set(check_data(calls).flagged.query("reason == 'overlap'").index) == set(expected)


@pytest.mark.parametrize(("blank", "panels"), [({}, 3), ({"label": "", "individual": ""}, 2)])
def test_the_plot_shows_every_label_as_typed(calls, blank, panels):
    check = check_data(calls.assign(**blank))
    figure = plots.data_check(check)
    assert figure.png()
    assert check.warnings == []
    assert len(figure.axes) == panels
    shown = {tick.get_text() for tick in figure.axes[0].get_yticklabels()}
    assert shown == ({"(no label)"} if blank else {"$a_b", "_x", "<b>"})


def test_low_rates_are_no_fault_if_the_band_ends_below_them(calls):
    calls.loc[3:, "sample_rate_hz"] = 48000
    assert check_data(calls, fmax_hz=3000).warnings == []


def tones(folder, pitches, *, rate=16000):
    """Write eight renditions, alike but for their noise, of each (caller, label, pitch)."""
    rng, rows = np.random.default_rng(0), []
    time = np.arange(rate // 10) / rate
    for caller, label, hz in pitches * 8:
        rows.append((f"{len(rows)}.wav", label, caller))
        sound = 0.4 * np.sin(2 * np.pi * hz * time) * np.hanning(len(time)) + rng.normal(0, 0.003, len(time))
        sf.write(folder / rows[-1][0], sound, rate)
    pd.DataFrame(rows, columns=["filename", "label", "individual"]).to_csv(folder / "calls.csv", index=False)
    return folder / "calls.csv"


SHARED = [("ann", "a", 1000), ("ann", "b", 3000), ("bob", "a", 1040), ("bob", "b", 3100)]


def test_copies_at_another_gain_are_flagged_and_renditions_of_a_tone_are_not(tmp_path):
    table = tones(tmp_path, SHARED)
    for original, copy, gain in ((0, 4, 0.1), (1, 9, -1.7)):
        sf.write(tmp_path / f"{copy}.wav", gain * sf.read(tmp_path / f"{original}.wav")[0], 16000)
    found = listening.check(Study(table, out=tmp_path / "study"))
    assert list(found.flagged.query("reason == 'copy'").index) == [0, 1, 4, 9]
    assert "different gain" in str(found)
    assert "scope_labels" not in str(found)


@pytest.mark.parametrize("pitches", [(3100, 1040), (5000, 7000)], ids=["swapped", "unrelated"])
def test_labels_that_callers_use_differently_are_flagged_until_scoped(tmp_path, pitches):
    table = tones(tmp_path, [*SHARED[:2], ("bob", "a", pitches[0]), ("bob", "b", pitches[1])])
    study = Study(table, out=tmp_path / "study")
    assert "different sounds: 'a', 'b'" in str(listening.check(study))
    assert "scope_labels" not in str(listening.check(study.vary(scope_labels=True)))


def test_a_file_left_out_for_its_rate_is_named(tmp_path):
    table = tones(tmp_path, SHARED)
    sf.write(tmp_path / "0.wav", sf.read(tmp_path / "0.wav")[0][::4], 4000)
    assert "1 file ('0.wav') would narrow" in str(listening.check(Study(table, out=tmp_path / "study", fmax_hz=4000)))


def test_real_birds_letters_are_private_and_real_call_types_are_not(real_data, tmp_path):
    songs = Study(real_data / "bengalese_finch/calls.csv", label_column="syllable", out=tmp_path / "songs")
    assert "scope_labels" in str(listening.check(songs))
    calls = Study(real_data / "zebra_finch/single_calls.csv", out=tmp_path / "calls")
    assert "scope_labels" not in str(listening.check(calls))
