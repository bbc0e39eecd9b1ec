import librosa
import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import pairwise_distances

from callmap.input.synthetic import write_repertoire
from helpers.errors import CallmapError


def read(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_repertoire(tmp_path_factory.mktemp("synthetic")).parent


@pytest.fixture(scope="module")
def calls(folder):
    table = read(folder / "calls.csv")
    table["samples"], table["rate"] = zip(*(soundfile.read(folder / "audio" / f) for f in table.filename), strict=True)
    return table


@pytest.fixture(scope="module")
def distances(calls):
    """The paper's padded distance, computed plainly."""
    rows = []
    banks = {rate: librosa.filters.mel(sr=rate, n_fft=int(0.03 * rate), n_mels=40, fmax=4000) for rate in (8000, 48000)}
    for samples, rate in zip(calls.samples, calls.rate, strict=True):
        power = np.abs(librosa.stft(samples, n_fft=int(0.03 * rate), hop_length=int(0.00375 * rate))) ** 2
        db = librosa.power_to_db(banks[rate] @ power, ref=np.max).T.ravel()
        rows.append((db - db.mean()) / db.std())
    longest = max(map(len, rows))
    return pairwise_distances(np.array([np.pad(row, (0, longest - len(row))) for row in rows], dtype=np.float32))


def score(distances, labels, groups):
    allowed = (groups[:, None] != groups) & (labels != "")
    nearest = np.argsort(np.where(allowed, distances, np.inf), axis=1)[:, :5]
    same = pd.Series((labels[nearest] == labels[:, None]).mean(axis=1))
    return 100 * same.groupby(labels).mean().drop("", errors="ignore").mean()


def test_it_is_hard_enough_to_teach_with_and_callers_have_voices(calls, distances):
    labels = calls.label.to_numpy(str)
    within = score(distances, labels, np.arange(len(calls)))
    assert 60 < within < 90
    assert score(distances, labels, calls.individual.to_numpy(str)) < within - 5


def test_the_sample_rate_shows_in_neither_type_nor_sound(calls, distances):
    assert set(calls.rate) == {8000, 48000}
    assert (calls.rate == 8000).groupby(calls.label).mean().between(0.35, 0.65).all()
    assert score(distances, calls.rate.to_numpy(str), np.arange(len(calls))) < 55


def test_clips_are_distinct_unclipped_and_of_meerkat_length(calls):
    seconds = calls.samples.map(len) / calls.rate
    assert len({samples.tobytes() for samples in calls.samples}) == 1500
    assert seconds.between(0.05, 0.5).all()
    assert 0.14 < seconds.mean() < 0.18
    assert all(0.01 < np.abs(samples).max() < 0.9 for samples in calls.samples)


def test_the_truth_records_what_was_planted(folder, calls):
    truth = read(folder / "truth.csv")
    assert list(read(folder / "calls.csv")) == ["filename", "label", "individual", "sex", "group", "context"]
    assert truth[["filename", "label"]].equals(calls[["filename", "label"]])
    assert truth.unlabelled.equals(truth.label == "")
    assert truth.wrong.equals((truth.label != truth.true_label) & ~truth.unlabelled)
    assert (truth.wrong.sum(), truth.unlabelled.sum()) == (30, 60)
    assert (truth.true_label.nunique(), calls.individual.nunique()) == (7, 12)
    assert set(truth.true_label[truth.blend > 0]) == {"close", "lead", "social", "aggression"}


def test_hybrids_are_apart_and_lie_between_their_parents(folder, calls):
    hybrids = read(folder / "hybrids.csv")
    assert hybrids.label.equals(hybrids.parent_1 + "+" + hybrids.parent_2)
    seconds = pd.Series([soundfile.info(folder / name).duration for name in hybrids.filename])
    typical = (calls.samples.map(len) / calls.rate).groupby(calls.label).median()
    assert typical["short"] < seconds[hybrids.label == "close+short"].median() < typical["close"]
    assert typical["alarm"] < seconds[hybrids.label == "alarm+move"].median() < typical["move"]
    assert len(list((folder / "audio").iterdir())) == len(calls)


def test_the_seed_decides_every_byte(tmp_path):
    def contents(name, seed):
        made = write_repertoire(tmp_path / name, n_calls=10, seed=seed).parent
        return [path.read_bytes() for path in sorted([*made.glob("*.csv"), *made.rglob("*.wav")])]

    assert contents("a", 1) == contents("b", 1) != contents("c", 2)


def test_a_persons_table_is_not_overwritten(tmp_path):
    (tmp_path / "calls.csv").write_text("mine")
    with pytest.raises(CallmapError, match="will not be overwritten"):
        write_repertoire(tmp_path, n_calls=10)
    assert [path.name for path in tmp_path.iterdir()] == ["calls.csv"]


def test_every_caller_has_both_contexts_and_excited_calls_are_longer(calls):
    seconds = (calls.samples.map(len) / calls.rate).groupby([calls.individual, calls.context]).median().unstack()
    assert (seconds["excited"] > seconds["calm"]).sum() >= 10
    assert (calls.context == "calm").groupby(calls.individual).mean().between(0.3, 0.7).all()
