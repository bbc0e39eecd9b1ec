"""Spectrograms against librosa, and the derived settings against planted calls."""

import librosa
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from callmap.representation.calls import resolve_spectrograms
from helpers import CallmapError, Settings
from helpers.background import call_alone
from helpers.distances import outline
from helpers.spectrograms import band_centres, choose_settings, spectrogram

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=.*is too large")


def sweep(rate, seconds, low, high, rng, noise=0.01):
    time = np.arange(int(rate * seconds)) / rate
    call = signal.chirp(time, low, seconds, high) * signal.windows.tukey(len(time), 0.3)
    return (call + rng.normal(0, noise, len(time))).astype(np.float32)


def resolved(clips, boxes=None, **settings):
    rows = [(f"{i}.wav", len(samples) / rate, rate) for i, (samples, rate) in enumerate(clips)]
    calls = pd.DataFrame(rows, columns=["filename", "duration_s", "sample_rate_hz"])
    boxes_hz = None if boxes is None else np.broadcast_to(boxes, (len(clips), 2))
    return resolve_spectrograms(Settings.of(**settings), calls, clips, boxes_hz=boxes_hz)


def repertoire(rate, seconds, low, high, n=30, seed=0):
    rng = np.random.default_rng(seed)
    return [(sweep(rate, seconds * rng.uniform(0.7, 1.3), low, high, rng), rate) for _ in range(n)]


@pytest.mark.parametrize("seconds", [0.004, 0.2, 3.1])
@pytest.mark.parametrize(
    ("rate", "fmin", "fmax"), [(8000, 0, 4000), (44100, 300, 9000), (48000, 0, 4000), (500_000, 2e4, 25e4)]
)
def test_spectrogram_equals_librosa(rate, fmin, fmax, seconds):
    samples = sweep(rate, seconds, fmax / 5, fmax / 2, np.random.default_rng(0))
    band = {"fmin_hz": fmin, "fmax_hz": fmax}
    power = librosa.feature.melspectrogram(
        y=samples, sr=rate, n_fft=int(0.03 * rate), hop_length=int(0.00375 * rate), n_mels=40, fmin=fmin, fmax=fmax
    )
    np.testing.assert_allclose(
        spectrogram(samples, rate, remove_offset=False, **band).T, librosa.power_to_db(power, ref=np.max), atol=0.01
    )
    np.testing.assert_allclose(band_centres(**band), librosa.mel_frequencies(42, fmin=fmin, fmax=fmax)[1:-1])


def test_linear_scale_and_bandpass_put_tones_where_they_belong():
    time = np.arange(8000) / 16000
    tones = np.sin(2 * np.pi * 1000 * time) + 0.5 * np.sin(2 * np.pi * 5000 * time)
    settings = {"scale": "linear", "fmax_hz": 8000, "n_bands": 39}
    assert band_centres(**settings)[spectrogram(tones, 16000, **settings)[50].argmax()] == 1000
    filtered = spectrogram(tones, 16000, bandpass_hz=[3000, 7000], **settings)[50]
    assert band_centres(**settings)[filtered.argmax()] == 5000
    assert filtered[4] < -60


@pytest.mark.parametrize(
    ("rate", "seconds", "low", "high"),
    [
        (500_000, 0.004, 6e4, 12e4),
        (250_000, 0.03, 2e4, 7e4),
        (8000, 2, 400, 900),
        (44100, 0.1, 3000, 3200),
        (1000, 3, 15, 40),
    ],
)
def test_derived_settings_fit_the_species(rate, seconds, low, high):
    settings = resolved(repertoire(rate, seconds, low, high))
    assert low / 4 < settings.fmin_hz < low * 1.1 and high * 0.95 < settings.fmax_hz < high * 2
    assert 15 < seconds / settings.hop_s < 250 and settings.n_bands >= 20
    bank = librosa.filters.mel(
        sr=rate,
        n_fft=int(settings.window_s * rate),
        n_mels=settings.n_bands,
        fmin=settings.fmin_hz,
        fmax=settings.fmax_hz,
    )
    assert bank.max(axis=1).min() > 0


@pytest.mark.parametrize(("order", "loudness"), [(1, 1), (2, 1), (2, 10), (4, 30)])
@pytest.mark.parametrize(
    ("rate", "seconds", "low", "high"), [(44100, 0.15, 2000, 6000), (200_000, 0.03, 2e4, 5e4), (16000, 1.5, 600, 2500)]
)
def test_wind_does_not_set_the_band(rate, seconds, low, high, loudness, order):
    clean, rng = repertoire(rate, seconds, low, high), np.random.default_rng(1)
    wind = signal.sosfilt(signal.butter(order, 60, fs=rate, output="sos"), rng.normal(size=rate * 4))
    starts = rng.integers(rate, 2 * rate, len(clean))
    windy = [(x + loudness * wind[s : s + len(x)] / wind.std(), rate) for (x, _), s in zip(clean, starts, strict=True)]
    settings = resolved(windy)
    assert 150 < settings.fmin_hz <= low and high < settings.fmax_hz < 1.6 * high


def gusts(count, rate, rng):
    wind = signal.sosfilt(signal.butter(2, 60, fs=rate, output="sos"), rng.normal(size=count + rate))[rate:]
    strengths = rng.normal(0, 0.8, 8)
    return wind / wind.std() * np.exp(np.interp(np.arange(count) / rate * 1.5, range(8), strengths))


def elephant(kind, rng, rate=16_000):
    """A synthetic rumble whose third harmonic, near 48 Hz, is the loudest, or a trumpet; both loosely cut."""
    seconds, hz, shares = {"rumble": (2, 16, [0.2, 0.5, 1, 0.5, 0.2, 0.1]), "trumpet": (1, 600, np.ones(8))}[kind]
    time = np.linspace(0, 1, int(rng.uniform(0.8, 1.2) * seconds * rate))
    phase = 2 * np.pi * np.cumsum(hz * rng.uniform(0.9, 1.1) * (1 + 0.1 * np.sin(np.pi * time))) / rate
    call = sum(share * np.sin(n * phase) for n, share in enumerate(shares, 1)) * signal.windows.tukey(len(time), 0.6)
    call = np.pad(call / call.std(), rng.integers(rate // 4, rate, 2))
    return (call + rng.normal(0, 0.02, len(call))).astype(np.float32)


@pytest.mark.parametrize(
    ("rumbles", "wind", "insects"), [(10, 0, 0), (10, 0.3, 0), (4, 0.3, 0), (10, 0, 0.1), (0, 0.3, 0), (0, 3, 0)]
)
def test_low_calls_stay_in_the_band_and_gusts_do_not(rumbles, wind, insects):
    rng = np.random.default_rng(0)
    clips = [elephant("rumble" if n < rumbles else "trumpet", rng) for n in range(20)]
    clips = [x + wind * gusts(len(x), 16_000, rng) + insects * np.sin(2.0 * np.arange(len(x))) for x in clips]
    chosen = choose_settings([(x, 16_000) for x in clips], window_s=0.1)
    assert chosen["fmin_hz"] < 32 if rumbles else 150 < chosen["fmin_hz"] < 600
    assert chosen["fmax_hz"] > 4800


def test_a_rare_type_stays_inside_the_band():
    settings = resolved(repertoire(44100, 0.1, 1500, 3000, n=95) + repertoire(44100, 0.1, 9000, 11000, n=5))
    assert settings.fmax_hz > 11000


def test_a_stray_low_rate_does_not_lower_the_band_but_a_common_one_does():
    high, low = repertoire(48000, 0.1, 2500, 9000), repertoire(8000, 0.1, 1000, 3000)
    assert resolved(high + low[:1]).fmax_hz > 8500
    assert resolved(high + low).fmax_hz == 4000
    assert resolved(high + low[:1], preset="paper").fmax_hz == 4000


def test_annotated_bounds_inform_the_band():
    settings = resolved(repertoire(48000, 0.1, 1000, 15000), (4000.0, 8000.0))
    assert (settings.fmin_hz, settings.fmax_hz) == (3600, 8800)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"window_s": 30}, "window_s=30"),
        ({"hop_s": 1e-6}, "hop_s=1e-06"),
        ({"fmax_hz": 9000}, "fmax_hz=9000"),
        ({"fmin_hz": 3000, "fmax_hz": 2000}, "fmin_hz=3000"),
        ({"window_s": 0.002, "n_bands": 100}, "n_bands=100"),
        ({"bandpass_hz": "3000,300"}, "bandpass_hz"),
        ({"hop_s": "quick"}, "hop_s='quick'"),
        ({"windows_s": 1}, "Did you mean window_s"),
    ],
)
def test_an_impossible_setting_is_named(settings, named):
    with pytest.raises(CallmapError, match=named):
        resolved(repertoire(8000, 0.1, 500, 2000), **settings)


def test_the_outline_forgives_loose_cutting_and_counts_duration_as_asked():
    rng = np.random.default_rng(0)

    def described(samples, weight=0.5):
        return outline([spectrogram(samples, 16000)], duration_weight=weight)

    rising, falling, slow = (sweep(16000, *shape, rng) for shape in [(0.2, 1e3, 4e3), (0.2, 4e3, 1e3), (0.4, 1e3, 4e3)])
    loose = np.concatenate([rng.normal(0, 0.01, 3000), rising, rng.normal(0, 0.01, 1000)])
    assert len(call_alone(spectrogram(loose, 16000))) * 0.00375 == pytest.approx(0.2, abs=0.02)
    assert (
        np.linalg.norm(described(loose) - described(rising))
        < np.linalg.norm(described(falling) - described(rising)) / 3
    )
    with_it, without = (((described(slow, w) - described(rising, w)) ** 2).sum() for w in (2, 0))
    assert with_it - without == pytest.approx(2 * np.log(2) ** 2, rel=0.15)


def test_arrays_that_would_mislead_are_named():
    sound = np.sin(np.arange(800))
    with pytest.raises(CallmapError, match="take one"):
        spectrogram(np.column_stack([sound, sound]), 8000)
    with pytest.warns(UserWarning, match="bands are empty"):
        spectrogram(sound, 8000, fmax_hz=8000)
    short, long = spectrogram(sound[:400], 8000), spectrogram(sound, 8000)
    with pytest.raises(CallmapError, match="Spectrogram 1 has the shape"):
        outline([short.T, long.T])
    with pytest.raises(CallmapError, match="row 1 "):
        outline([short, long * np.nan])
    np.testing.assert_allclose(spectrogram((sound * 30_000).astype(np.int16), 8000), long, atol=1)
