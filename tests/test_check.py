import numpy as np
import pandas as pd
import pytest

from helpers.input.check import check_data
from helpers.presentation import plots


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
    pairs = calls.reset_index().merge(calls.reset_index(), on=["filename", "channel"])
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
