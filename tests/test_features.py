import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal

from callmap.presentation import plots
from helpers import Study
from helpers.errors import CallmapError
from helpers.features import MAP_COLUMNS, acoustic_features, f0_range, measure, pitch

RATE = 16_000
RANGES = {"band_hz": (100, 4000), "f0_range_hz": (150, 2000)}


def stack(start_hz, end_hz=None, *, harmonics=(1,), seconds=0.2, rate=RATE):
    """Equal harmonics of a pitch that glides linearly."""
    time = np.arange(round(seconds * rate)) / rate
    cycles = start_hz * time + ((end_hz or start_hz) - start_hz) * time**2 / (2 * seconds)
    return sum(np.sin(2 * np.pi * harmonic * cycles) for harmonic in harmonics)


def noise(seconds, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * RATE))


def features_of(clips, band_hz=(100, 4000), rate=RATE):
    return acoustic_features([(clip, rate) for clip in clips], band_hz=band_hz)


def test_duration_leaves_out_the_silence_round_a_call():
    found = measure(np.pad(stack(700), 1600), RATE, **RANGES)
    assert found["duration_99_s"] == pytest.approx(0.99 * 0.2, abs=0.001)


def test_spectral_moments_of_two_tones():
    # Powers of 4 and 1: the mean is 1,400 Hz and the standard deviation 800 Hz.
    found = measure(2 * stack(1000) + stack(3000), RATE, **RANGES)
    assert [found["peak_hz"], found["centroid_hz"], found["bandwidth_hz"]] == pytest.approx(
        [1000, 1400, 800], rel=0.005
    )


def test_spectral_moments_of_white_noise():
    found = measure(noise(5), RATE, **RANGES)
    assert [found["centroid_hz"], found["bandwidth_hz"]] == pytest.approx([2050, 3900 / np.sqrt(12)], rel=0.02)
    assert found["periodicity"] < 0.4


@pytest.mark.parametrize("harmonics", [(1,), (1, 2, 3, 4), (2, 3, 4)], ids=["tone", "stack", "no fundamental"])
def test_pitch_of_a_glide_in_noise(harmonics):
    found = measure(stack(500, 900, harmonics=harmonics) + 0.2 * noise(0.2), RATE, **RANGES)
    # The first and last tenths are centred 5% of the way in.
    assert [found[f"f0_{part}_hz"] for part in ("start", "mid", "end", "mean")] == pytest.approx(
        [520, 700, 880, 700], rel=0.02
    )
    assert found["f0_change_hz"] == pytest.approx(360, abs=20)


@pytest.mark.parametrize("level", [0.3, 0.7])
def test_noise_does_not_halve_a_whistles_pitch(level):
    rng, ranges = np.random.default_rng(0), {"band_hz": (2300, 9900), "f0_range_hz": (600, 9900)}
    for hz in np.linspace(3000, 8000, 21):
        whistle = stack(0.93 * hz, 1.07 * hz, rate=44_100) * np.hanning(8820) ** 0.5 + rng.normal(0, level, 8820)
        assert np.median(pitch(whistle, 44_100, **ranges).f0_hz) == pytest.approx(hz, rel=0.05)


def test_cepstral_peak_falls_as_noise_covers_the_harmonics():
    voice = stack(400, harmonics=range(1, 10))
    clear, hoarse, hiss = (measure(voice + level * noise(0.2), RATE, **RANGES)["cpp_db"] for level in (0.1, 3, 100))
    assert clear > hoarse + 2 > hiss + 4


def test_snr_uses_the_quieter_side_and_else_the_quietest_part_of_the_clip():
    call, quiet = stack(700), 0.1 * stack(1500, seconds=0.1)
    found = measure(call, RATE, context=(5 * quiet, quiet), **RANGES)
    assert (found["snr_db"], found["noise_from"]) == (pytest.approx(20, abs=0.2), "surroundings")
    found = measure(np.concatenate([quiet[:400], call]), RATE, context=(quiet[:10], quiet[:0]), **RANGES)
    assert (found["snr_db"], found["noise_from"]) == (pytest.approx(20, abs=0.5), "clip")
    found = measure(call, RATE, context=(quiet[:200], quiet[:0]), **RANGES)
    assert (found["snr_db"], found["noise_from"]) == (pytest.approx(20, abs=0.5), "clip")


def test_a_neighbouring_syllable_is_not_taken_for_noise():
    gap, syllable = 0.01 * stack(1500, seconds=0.04), stack(900, seconds=0.06)
    context = (np.concatenate([syllable, gap]), np.concatenate([gap, syllable]))
    assert measure(stack(700), RATE, context=context, **RANGES)["snr_db"] == pytest.approx(40, abs=1)


def test_rate_loudness_and_sound_outside_the_band_leave_no_trace():
    def call(rate):
        return stack(500, 700, harmonics=(1, 2, 3, 4), rate=rate) * np.hanning(round(0.2 * rate))

    outside = (stack(30, rate=48_000) + stack(9000, rate=48_000)) * np.hanning(9600) + 1
    low, high = measure(call(8000), 8000, **RANGES), measure(0.001 * (call(48_000) + outside), 48_000, **RANGES)
    assert [high[name] for name in MAP_COLUMNS] == pytest.approx([low[name] for name in MAP_COLUMNS], rel=0.01)


@pytest.mark.filterwarnings("error")
def test_odd_clips_still_give_numbers():
    clips = [np.zeros(800), np.ones(800), np.ones(1), noise(0.0005), np.eye(1, 800, 400)[0], noise(12), stack(3990)]
    table = features_of(clips)
    assert np.isfinite(table.drop(columns="noise_from").to_numpy()).all()


@pytest.mark.parametrize("scale", [0.1, 1, 30], ids=["rumbles", "calls", "ultrasound"])
def test_the_pitch_range_follows_the_species(scale):
    pitches = np.array([300, 450, 600, 900])
    clips = [stack(hz, harmonics=(1, 2, 3)) for hz in pitches]
    table = features_of(clips, (100 * scale, 4000 * scale), RATE * scale)
    assert table.f0_mean_hz.to_numpy() == pytest.approx(pitches * scale, rel=0.01)


def test_a_rumble_is_measured_finely_beside_calls_a_hundred_times_higher():
    rumble = stack(14, harmonics=(1, 2, 3, 3, 4), seconds=3) * np.hanning(3 * RATE)
    table = features_of([rumble, rumble, stack(600, harmonics=range(1, 10), seconds=3)], band_hz=None)
    assert [*table.peak_hz[:1], *table.f0_mean_hz[1:]] == pytest.approx([42, 14, 600], rel=0.02)


def test_hum_is_not_measured_even_in_a_band_from_zero():
    clips = [stack(800) + 3 * stack(50)]
    table = features_of(clips, (0, 4000))
    assert [table.peak_hz[0], table.centroid_hz[0], table.f0_mean_hz[0]] == pytest.approx([800] * 3, rel=0.02)


def test_a_chosen_pitch_range_is_kept_and_an_impossible_one_named():
    sounds, options = [(stack(500), RATE)], {"band_hz": (100, 4000), "window_s": 0.03}
    assert f0_range(sounds, f0_min_hz=400, **options) == (400, 1000)
    with pytest.raises(CallmapError, match="f0_min_hz=5000"):
        f0_range(sounds, f0_min_hz=5000, **options)


def test_real_bats_sweep_down_along_their_spectrograms_ridge(real_data):
    calls = pd.read_csv(real_data / "bat" / "calls.csv")
    clips = [soundfile.read(real_data / "bat" / "audio" / name)[0] for name in calls.filename]
    table = features_of(clips, (12e3, 90e3), 200_000)
    assert (table.f0_change_hz < -2000).mean() > 0.85
    # In these calls the fundamental is the loudest harmonic, so the contour must follow the spectrogram's ridge.
    errors = []
    for clip in clips:
        contour = pitch(clip, 200_000, band_hz=(12e3, 90e3), f0_range_hz=(10e3, 60e3))
        hz, times, power = signal.spectrogram(clip, 200_000, "hann", 256, 192, 2048)
        ridge = hz[hz > 12e3][power[hz > 12e3].argmax(axis=0)]
        errors.append(np.median(np.abs(contour.f0_hz / np.interp(contour.times_s, times, ridge) - 1)))
    assert sorted(errors)[-2] < 0.04  # one call has a subharmonic for half its length


def test_plots_show_the_measured_pitch_and_labels_as_typed(tmp_path):
    labels = ["$a_b", "_x"] * 6
    for number in range(12):
        call = stack(500 + 300 * (number % 2), harmonics=(1, 2, 3)) + 0.05 * noise(0.2, number)
        soundfile.write(tmp_path / f"{number}.wav", call / 4, RATE)
    pd.DataFrame({"filename": [f"{n}.wav" for n in range(12)], "label": labels}).to_csv(tmp_path / "t.csv", index=False)
    study = Study(tmp_path / "t.csv", out=tmp_path / "study")

    contours = plots.pitch(study, [0, 1])
    assert [np.median(ax.lines[0].get_ydata()) for ax in contours.axes] == pytest.approx([0.5, 0.8], rel=0.01)
    by_type = plots.acoustic_features(study)
    assert [text.get_text() for text in by_type.axes[0].get_yticklabels()] == labels[:2]
    boxes = by_type.axes[MAP_COLUMNS.index("f0_mean_hz")].patches
    assert [box.get_path().vertices[0, 0] for box in boxes] == pytest.approx([500, 800], rel=0.01)
    maps = plots.sample_maps(study, [1, 3], {"map": np.eye(2)})
    assert [text.get_text() for text in maps.axes[0].get_legend().get_texts()] == ["_x"]
    assert all(figure.png(dpi=20) for figure in (contours, by_type, maps))


def test_raven_measures_of_a_flat_band_and_of_a_tone():
    hiss = signal.sosfilt(signal.butter(20, (1000, 3000), "bandpass", fs=RATE, output="sos"), noise(5))
    found, tone = measure(hiss, RATE, **RANGES), measure(stack(700), RATE, **RANGES)
    quantiles = [found[f"freq_{name}_hz"] for name in ("q05", "q25", "median", "q75", "q95")]
    assert quantiles == pytest.approx([1100, 1500, 2000, 2500, 2900], rel=0.02)
    assert [found["lowest_hz"], found["highest_hz"]] == pytest.approx([1000, 3000], rel=0.08)
    assert [found["spectral_skewness"], found["spectral_kurtosis"]] == pytest.approx([0, 1.8], abs=0.05)
    assert found["spectral_entropy"] == pytest.approx(1 + np.log(2000 / 3900) / np.log(128), abs=0.02)
    assert [found["time_median_s"], found["duration_90_s"]] == pytest.approx([2.475, 4.455], abs=0.05)
    assert tone["spectral_entropy"] < 0.25 and tone["spectral_flatness"] < 0.05 and tone["time_entropy"] > 0.99


def test_the_dominant_frequency_follows_the_loudest_harmonic():
    found = measure(0.3 * stack(500, 900) + stack(1000, 1800), RATE, **RANGES)
    assert [found[f"dominant_{part}_hz"] for part in ("start", "mean", "end")] == pytest.approx(
        [1040, 1400, 1760], rel=0.03
    )
    assert found["f0_mean_hz"] == pytest.approx(700, rel=0.02)


@pytest.mark.parametrize("swelling", [2, 3])
def test_a_harmonic_that_swells_does_not_become_the_pitch(swelling):
    swell = 12 * np.clip(np.linspace(-2, 2, 3200), 0, 1)
    call = stack(500, 560, harmonics=(1, 2, 3, 4)) + swell * stack(500, 560, harmonics=(swelling,)) + 0.3 * noise(0.2)
    assert pitch(call, RATE, **RANGES).f0_hz == pytest.approx(530, rel=0.07)


@pytest.mark.parametrize("second_hz", [900, 1200])
def test_a_real_leap_in_pitch_is_kept(second_hz):
    notes = [stack(hz, harmonics=(1, 2), seconds=0.15) for hz in (600, second_hz)]
    found = measure(np.concatenate(notes) + 0.05 * noise(0.3), RATE, **RANGES)
    assert [found["f0_start_hz"], found["f0_end_hz"]] == pytest.approx([600, second_hz], rel=0.02)


def test_digital_silence_is_not_taken_for_the_background():
    call = np.pad(stack(700), 800) + 0.03 * noise(0.3)
    padded = measure(np.pad(call, 1600), RATE, context=(np.zeros(1600), np.zeros(1600)), **RANGES)
    assert padded == measure(call, RATE, **RANGES)
