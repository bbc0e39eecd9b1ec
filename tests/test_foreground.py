"""Only the call counts: planted backgrounds, margins, offsets and boxes must not decide a call's neighbours."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from scipy import signal

from callmap.representation.calls import backgrounds_of
from helpers import Study, distances
from helpers.evaluation import neighbour_scores
from helpers.spaces import as_space
from helpers.spectrograms import band_centres, choose_settings, foreground, spectrogram

RATE = 16_000
SETTINGS = {"window_s": 0.02, "hop_s": 0.004, "fmin_hz": 200, "fmax_hz": 7000}


def call(rng, hz=1000, harmonics=3):
    """One type of call, of power 1, that varies in pitch, length and timbre."""
    time = np.arange(round(rng.uniform(0.1, 0.2) * RATE)) / RATE
    cycles = hz * rng.uniform(0.85, 1.15) * time + rng.uniform(50, 250) * time**2 / time[-1]
    sound = sum(np.sin(2 * np.pi * n * cycles) / n ** rng.uniform(0.8, 1.5) for n in range(1, harmonics + 1))
    sound *= signal.windows.tukey(len(time), 0.2)
    return sound / sound.std()


def in_noise(sound, rng, *, margin_s=0.0, level=0.1, band=(300, 7000)):
    sound = np.pad(sound, round(margin_s * RATE))
    hiss = signal.sosfilt(signal.butter(1, band, "bandpass", fs=RATE, output="sos"), rng.normal(size=len(sound)))
    return sound + level * hiss / hiss.std()


def study_of(folder, sounds, rows, **settings):
    """`rows` has the table's columns; its `file` is a place in `sounds`."""
    for number, sound in enumerate(sounds):
        sf.write(folder / f"{number}.wav", sound / 50, RATE, "FLOAT")
    table = pd.DataFrame(rows)
    table["filename"] = [f"{number}.wav" for number in table.pop("file")]
    table.to_csv(folder / "calls.csv", index=False)
    return Study(folder / "calls.csv", out=folder / "study", **settings)


TREATMENTS = {
    "background": lambda x, rng, half: in_noise(x, rng, margin_s=0.1, band=[(300, 1500), (3000, 6000)][half]),
    "background, tightly cut": lambda x, rng, half: in_noise(x, rng, level=0.1 * half + 0.003),
    "margins": lambda x, rng, half: in_noise(x, rng, margin_s=[0.005, 0.1][half]),
    "silence": lambda x, rng, half: np.pad(in_noise(x, rng), 1600 * half),
    "offset": lambda x, rng, half: in_noise(x, rng, level=0.01) + 10 * half,
}


@pytest.mark.parametrize(("name", "distance"), [*((name, "outline") for name in TREATMENTS), ("offset", "pad")])
def test_one_type_does_not_split_by_how_it_was_recorded(tmp_path, name, distance):
    rng, halves = np.random.default_rng(0), np.arange(100) % 2
    sounds = [TREATMENTS[name](call(rng), rng, half) for half in halves]
    study = study_of(tmp_path, sounds, {"file": range(100), "label": halves}, distance=distance)
    assert neighbour_scores(study.space, study.labels).S < 65
    if distance == "outline":
        assert neighbour_scores(as_space(distances.outline(study.spectrograms)), study.labels).S < 65


@pytest.mark.parametrize("margin_s", [0.1, 1.5])
def test_the_window_follows_the_calls_and_not_the_clips(margin_s):
    def window_s(margin_s):
        rng = np.random.default_rng(0)
        sample = [(in_noise(call(rng), rng, margin_s=margin_s), RATE) for _ in range(15)]
        return choose_settings(sample)["window_s"]

    assert window_s(margin_s) == pytest.approx(window_s(0), rel=0.1)


def test_neighbouring_syllables_are_not_background():
    rng = np.random.default_rng(0)
    syllable = in_noise(call(rng), rng, level=0.01)
    song = np.concatenate([in_noise(call(rng), rng, margin_s=0.008, level=0.01) for _ in range(2)])
    alone, sung = (foreground(syllable, RATE, context=around, **SETTINGS) for around in [(), (song, song)])
    assert sung.shape == alone.shape and np.abs(sung - alone).mean() < 0.3


def test_a_drone_louder_than_the_call_is_removed():
    rng = np.random.default_rng(0)
    sound = in_noise(call(rng), rng, margin_s=0.2, level=0.01)
    droning = sound + 3 * np.sin(2 * np.pi * 5500 * np.arange(len(sound)) / RATE)
    clean, found = (
        foreground(x[2400:-2400], RATE, context=(x[:2400], x[-2400:]), **SETTINGS) for x in (sound, droning)
    )
    assert len(found) == pytest.approx(len(clean), abs=1)
    assert found[:, band_centres(**SETTINGS) > 5000].max() < -20


@pytest.fixture
def duets(tmp_path):
    """Twelve recordings of a low and a high call at the same moment, the low one ten times the louder."""
    rng, sounds, rows = np.random.default_rng(0), [], []
    for number in range(12):
        low, high = (np.resize(np.pad(call(rng, hz, 1), (0, 1600)), 3200) for hz in (1000, 4500))
        sounds.append(in_noise(10 * low + high, rng, margin_s=0.3, level=0.05))
        rows += [(number, 0.3, 0.5, "low", 500, 2000), (number, 0.3, 0.5, "high", 3500, 6000)]
    columns = ["file", "onset_s", "offset_s", "label", "low_hz", "high_hz"]
    return study_of(tmp_path, sounds, pd.DataFrame(rows, columns=columns))


def test_calls_at_one_moment_are_compared_and_measured_within_their_boxes(duets):
    for distance in ("outline", "pad", "features"):
        assert neighbour_scores(duets.vary(distance=distance).space, duets.labels).S > 95
    for name in ("peak_hz", "f0_mean_hz", "lowest_hz", "highest_hz", "dominant_mean_hz"):
        assert duets.features[name].between(duets.calls["low_hz"], duets.calls["high_hz"]).all()


def test_a_call_does_not_depend_on_the_others_listed(duets):
    rows = np.arange(1, 24, 2)
    np.testing.assert_allclose(
        duets.subset(rows).space.distances(range(12), range(12)), duets.space.distances(rows, rows), atol=1e-3
    )


@pytest.mark.parametrize("distance", ["outline", "pad", "features"])
def test_the_edges_of_a_box_are_not_a_feature(tmp_path, distance):
    rng, halves = np.random.default_rng(0), np.arange(80) % 2
    sounds = [in_noise(call(rng), rng, margin_s=0.25) for _ in halves]
    rows = {"file": range(80), "label": halves, "onset_s": 0.25, "offset_s": [len(x) / RATE - 0.25 for x in sounds]}
    rows |= {"low_hz": np.where(halves, 700, 200), "high_hz": np.where(halves, 5000, 7000)}
    study = study_of(tmp_path, sounds, rows, distance=distance)
    assert neighbour_scores(study.space, study.labels).S < 65


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box_hz", [None, (0, 0), (1000, 1000), (np.nan, 900), (3000, 500), (9000, 9500)])
@pytest.mark.parametrize("samples", [np.zeros(900), np.ones(1), np.eye(1, 900, 400)[0], np.sin(np.arange(9) * 0.4)])
def test_odd_clips_and_boxes_still_give_a_picture(samples, box_hz):
    for draw in (spectrogram, foreground):
        picture = draw(samples, RATE, box_hz=box_hz, context=(np.zeros(2000), samples), **SETTINGS)
        assert len(picture) and np.isfinite(picture).all()


def test_the_papers_recipe_knows_no_boxes(duets):
    low, high, *_ = duets.vary(preset="paper").spectrograms
    assert (low == high).all()


@pytest.mark.parametrize("annotated", [False, True], ids=["in the clip", "beside it"])
def test_the_background_tells_the_place_and_not_the_call(tmp_path, annotated):
    rng, places, kinds = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) // 30
    bands = [(300, 1500), (3000, 6000)]
    sounds = [
        in_noise(call(rng, [700, 2000][kind]), rng, margin_s=0.15, band=bands[place], level=0.02)
        for place, kind in zip(places, kinds, strict=True)
    ]
    rows = {"onset_s": 0.15, "offset_s": [len(x) / RATE - 0.15 for x in sounds]} if annotated else {}
    study = study_of(tmp_path, sounds, {"file": range(60)} | rows)
    found = backgrounds_of(study.clips, study.settings)
    by_place, by_kind = (np.abs(found[by == 0].mean(axis=0) - found[by == 1].mean(axis=0)) for by in (places, kinds))
    assert by_kind.max() < 1.5 and by_place.max() > 10


def test_a_tightly_cut_clip_has_no_background(tmp_path):
    rng = np.random.default_rng(0)
    study = study_of(tmp_path, [np.pad(in_noise(call(rng), rng), 3000) for _ in range(10)], {"file": range(10)})
    assert np.isnan(backgrounds_of(study.clips, study.settings)).all()
