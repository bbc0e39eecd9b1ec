"""Synthetic repertoires whose structure is known, as audio files: continua, noise and separated types."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import istft, lfilter, stft
from scipy.special import expit

RATE_HZ = 16_000
PLAIN = {
    "pitch_hz": 700.0,
    "duration_s": 0.2,
    "sweep_octaves": 0.0,
    "arch_octaves": 0.0,
    "formant_hz": 1500.0,
    "harmonics": 6,
    "pulsing": 0.0,
    "breath": 0.0,
    "hiss": 0.01,
}

Recipe = Callable[[np.random.Generator, int], dict]


def sound(traits: dict, rng: np.random.Generator) -> np.ndarray:
    """Make one harmonic call."""
    time = np.arange(int(traits["duration_s"] * RATE_HZ)) / RATE_HZ
    side = 2 * time / traits["duration_s"] - 1
    pitch = traits["pitch_hz"] * 2 ** (traits["sweep_octaves"] * side / 2 - traits["arch_octaves"] * side**2)
    numbers = np.arange(1, traits["harmonics"] + 1)[:, None]
    gains = (numbers * pitch < 0.48 * RATE_HZ) / (1 + np.log2(numbers * pitch / traits["formant_hz"]) ** 2)
    tone = (gains * np.sin(2 * np.pi * numbers * np.cumsum(pitch) / RATE_HZ)).sum(axis=0)
    voice = (1 - traits["breath"]) * tone / tone.std() + traits["breath"] * rng.standard_normal(len(time))
    envelope = np.sqrt(np.hanning(len(time))) * (1 + traits["pulsing"] * np.sin(2 * np.pi * 30 * time))
    samples = voice * envelope + traits["hiss"] * rng.standard_normal(len(time))
    return 0.5 * samples / np.abs(samples).max()


def formant_sound(traits: dict, rng: np.random.Generator) -> np.ndarray:
    """Make one call whose pitch, three formants, breathiness and level follow the five knots of its `course`."""
    time = np.linspace(0, 4, int(traits["duration_s"] * RATE_HZ))
    pitch, *formants, breath, level = (np.interp(time, range(5), knots) for knots in traits["course"])
    pulses = np.diff(np.floor(np.cumsum(2**pitch) / RATE_HZ), prepend=0)
    share = expit(breath)
    source = (1 - share) * pulses / pulses.std() + share * rng.standard_normal(len(time))
    hertz, _, spectra = stft(source, RATE_HZ, nperseg=256)
    centres = np.array(formants)[:, np.linspace(0, len(time) - 1, spectra.shape[1]).astype(int)]
    gains = (1 / (1 + ((hertz[:, None, None] - 2**centres) / (60 + 2**centres / 20)) ** 2)).sum(axis=1)
    channel = 10 ** (np.interp(hertz, np.linspace(0, RATE_HZ / 2, 8), traits["channel_db"]) / 20)
    call = istft(spectra * gains * channel[:, None])[1][: len(time)] * np.hanning(len(time)) ** 0.3 * 2**level
    samples = call / call.std() + traits["hiss"] * rng.standard_normal(len(time))
    return 0.5 * samples / np.abs(samples).max()


def noise(kind: str, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Make one clip that is no call: a "hiss", "rumble", "click" or "beep"."""
    time = np.arange(int(rate_hz * rng.uniform(0.08, 0.3))) / rate_hz
    hiss = rng.standard_normal(len(time))
    samples = {
        "hiss": hiss,
        "rumble": lfilter([1], [1, -0.97], hiss),
        "click": hiss * (np.exp(-np.abs(time - time[-1] / 3) / 0.006) + 0.003),
        "beep": np.sin(2 * np.pi * rng.uniform(1000, 6000) * time) * np.hanning(len(time)) + 0.005 * hiss,
    }[kind]
    return 0.3 * samples / np.abs(samples).max()


def write(recipe: Recipe, folder: Path, *, n_calls: int, seed: int) -> Path:
    """Write a repertoire's clips into `folder`, and return the path of its table."""
    rng = np.random.default_rng(seed)
    plan = pd.DataFrame(PLAIN | recipe(rng, n_calls), index=range(n_calls))
    plan["filename"] = [f"{number:05d}.wav" for number in plan.index]
    folder.mkdir(parents=True, exist_ok=True)
    for traits in plan.to_dict("records"):
        samples = formant_sound(traits, rng) if "course" in traits else sound(traits, rng)
        soundfile.write(folder / traits["filename"], samples, RATE_HZ, subtype="PCM_16")
    plan.filter(["filename", "label", "individual", "recording"]).to_csv(folder / "calls.csv", index=False)
    return folder / "calls.csv"


def _ring(rng: np.random.Generator, n: int) -> dict:
    angle = rng.uniform(0, 2 * np.pi, n)
    return {"pitch_hz": 700 * 2 ** (0.3 * np.cos(angle)), "sweep_octaves": 0.5 * np.sin(angle)}


def _star(rng: np.random.Generator, n: int) -> dict:
    reach = rng.random((n, 1)) * np.eye(3)[rng.integers(3, size=n)]
    return {"pitch_hz": 600 * 2 ** reach[:, 0], "sweep_octaves": reach[:, 1], "pulsing": reach[:, 2]}


def _triangle(rng: np.random.Generator, n: int) -> dict:
    shares = rng.dirichlet(np.ones(3), n)
    return {"arch_octaves": 0.7 * shares[:, 0], "formant_hz": 900 * 4 ** shares[:, 1], "breath": 0.3 * shares[:, 2]}


def _morph(rng: np.random.Generator, n: int) -> dict:
    way = rng.random(n)
    return {"pitch_hz": 500 + 700 * way, "duration_s": 0.3 - 0.2 * way, "sweep_octaves": way - 0.5, "pulsing": way / 2}


def _voiced_sheet(rng: np.random.Generator, n: int) -> dict:
    caller = rng.integers(6, size=n)
    return {
        "pitch_hz": rng.uniform(500, 1000, n),
        "sweep_octaves": rng.uniform(-0.5, 0.5, n),
        "formant_hz": np.geomspace(1000, 2500, 6)[caller],
        "individual": caller,
    }


def separated(n_types: int, *, n_callers: int = 1, voice: float = 0.0, shared: bool = True) -> Recipe:
    """Draw types at different corners of a box of traits, in uneven numbers. `voice` sets how far callers differ."""

    def recipe(rng: np.random.Generator, n: int) -> dict:
        corners = (rng.permutation(32)[:n_types, None] >> np.arange(5)) % 2
        kind = rng.choice(n_types, n, p=rng.dirichlet(np.full(n_types, 8)))
        caller = rng.integers(n_callers, size=n) if shared else kind % n_callers
        voices = voice * rng.standard_normal((n_callers, 6))
        accents = voice / 2 * rng.standard_normal((n_callers, n_types, 6))
        place = np.pad(corners, ((0, 0), (0, 1)))[kind] + voices[caller] + accents[caller, kind]
        place += 0.06 * rng.standard_normal((n, 6))
        return {
            "pitch_hz": 500 * 2 ** place[:, 0],
            "duration_s": 0.1 * 2.5 ** place[:, 1],
            "sweep_octaves": place[:, 2] - 0.5,
            "arch_octaves": 0.6 * place[:, 3],
            "pulsing": 0.9 * place[:, 4].clip(0, 1),
            "formant_hz": 1500 * 8 ** place[:, 5],
            "hiss": 10 ** rng.uniform(-2, -1.3, n),
            "label": kind,
            "individual": caller if n_callers > 1 else "",
        }

    return recipe


def _with_continuum(continuum: Recipe) -> Recipe:
    """Draw seven separated types, and an eighth of higher pitch, with a fifth of the calls, that is a `continuum`."""

    def recipe(rng: np.random.Generator, n: int) -> dict:
        types = pd.DataFrame(PLAIN | separated(7)(rng, n - n // 5))
        graded = pd.DataFrame(PLAIN | continuum(rng, n // 5) | {"label": 7, "individual": ""})
        graded["pitch_hz"] *= 3
        return pd.concat([types, graded]).to_dict("list")

    return recipe


def spoken(
    shares: Sequence[float],
    n_callers: int = 1,
    *,
    spread: float = 0.35,
    voice: float = 1.0,
    steady: bool = False,
    kinds_of_voice: int = 1,
    evenness: float = np.inf,
    column: str = "individual",
) -> Recipe:
    """Draw types that differ in the course of their formants, as words do, and make up these `shares` of the calls.

    Calls scatter by `spread`, where types do by 1. Callers differ by `voice` in size, pitch, accent and microphone.
    `steady` types hardly change within a call, as vowels do. At a low `evenness`, each caller favours a few types.
    """
    usual = np.array([7.3, 9.0, 10.6, 11.5, -2.0, 0.0])[:, None]
    steps = np.array([0.1, 0.35, 0.35, 0.15, 1.5, 1.0])[:, None]

    def recipe(rng: np.random.Generator, n: int) -> dict:
        def courses(*shape: int) -> np.ndarray:
            moving = 0.25 if steady else 0.8
            course = (1 - moving**2) ** 0.5 * rng.normal(size=(*shape, 6, 1)) + moving * rng.normal(size=(*shape, 6, 5))
            return course * steps * np.array([1, 1, 1, 1, *[0.2 if steady else 1] * 2])[:, None]

        n_types, caller = len(shares), np.arange(n) % n_callers
        use = np.tile(shares, (n_callers, 1)) * (
            rng.gamma(evenness, size=(n_callers, n_types)) if evenness < np.inf else 1
        )
        kind = (use.cumsum(axis=1)[caller] < (rng.random(n) * use.sum(axis=1)[caller])[:, None]).sum(axis=1)
        size = 0.07 * voice * rng.normal(size=n_callers) + 0.2 * (np.arange(n_callers) % kinds_of_voice)
        course = (
            usual
            + courses(n_types)[kind]
            + spread * courses(n)
            + 0.25 * voice * courses(n_callers, n_types)[caller, kind]
        )
        course[:, 1:4] += size[caller, None, None]
        course[:, 0] += (2.5 * size + 0.15 * voice * rng.normal(size=n_callers))[caller, None]
        length = (
            rng.normal(size=n_types)[kind]
            + voice * rng.normal(size=n_callers)[caller] / 2
            + 2 * spread * rng.normal(size=n)
        )
        return {
            "course": list(course),
            "duration_s": 0.25 * 1.15**length,
            "channel_db": list(4 * voice * rng.normal(size=(n_callers, 8))[caller]),
            "hiss": 10 ** (-1.7 + 0.25 * voice * rng.normal(size=n_callers)[caller] + spread / 2 * rng.normal(size=n)),
            "label": kind,
            column: caller if n_callers > 1 else "",
        }

    return recipe


CONTINUA: dict[str, Recipe] = {
    "pitch": lambda rng, n: {"pitch_hz": rng.uniform(500, 1000, n)},
    "pitch and duration": lambda rng, n: {
        "pitch_hz": rng.uniform(500, 1000, n),
        "duration_s": rng.uniform(0.2, 0.3, n),
    },
    "pure tones": lambda rng, n: {"pitch_hz": rng.uniform(1000, 4000, n), "harmonics": 1},
    "duration": lambda rng, n: {"duration_s": rng.uniform(0.05, 0.4, n)},
    "bell-shaped": lambda rng, n: {"pitch_hz": rng.normal(700, 70, n), "sweep_octaves": rng.normal(0, 0.2, n)},
    "ring": _ring,
    "white noise": lambda rng, n: {"breath": 1.0, "duration_s": rng.uniform(0.1, 0.3, n)},
}
FRESH_CONTINUA: dict[str, Recipe] = {
    "sweep": lambda rng, n: {"sweep_octaves": rng.uniform(-1, 1, n)},
    "tone to noise": lambda rng, n: {"breath": rng.random(n)},
    "skewed pitch": lambda rng, n: {"pitch_hz": 400 + rng.exponential(200, n), "hiss": 0.1},
    "four traits together": _morph,
    "three arms": _star,
    "triangle": _triangle,
    "pitch and sweep, six voices": _voiced_sheet,
    "noise of one length": lambda rng, n: {"breath": 1.0},
}
SEPARATED: dict[str, Recipe] = {
    "3 types": separated(3),
    "8 types": separated(8),
    "6 types, 5 voices": separated(6, n_callers=5, voice=0.12),
    "12 types, 3 callers who share none": separated(12, n_callers=3, voice=0.12, shared=False),
    "20 types": separated(20),
    "8 types, one a range of pitch": _with_continuum(CONTINUA["pitch"]),
}
FRESH_SEPARATED: dict[str, Recipe] = {
    "2 types": separated(2),
    "5 types": separated(5),
    "14 types": separated(14),
    "4 types, 8 voices": separated(4, n_callers=8, voice=0.1),
    "8 types, 2 callers who share none": separated(8, n_callers=2, voice=0.1, shared=False),
    "8 types, one a range of sweep": _with_continuum(FRESH_CONTINUA["sweep"]),
}
ONE_TYPE: dict[str, Recipe] = {
    "one type, 3 voices": spoken([1], 3, spread=0.15, voice=1.5),
    "one type, 8 voices": spoken([1], 8, spread=0.15, voice=1.5),
    "one type, 2 kinds of voice": spoken([1], 20, spread=0.15, voice=0.3, kinds_of_voice=2),
}
# With their usual number of calls. Few of these types are parted by gaps.
FIELD_LIKE: dict[str, tuple[Recipe, int]] = {
    "12 close types, 3 kinds of voice": (
        spoken([1] * 12, 100, spread=0.3, voice=0.8, steady=True, kinds_of_voice=3),
        1200,
    ),
    "10 types, 20 callers": (spoken([1] * 10, 20, spread=0.5, voice=1.8, kinds_of_voice=2), 1200),
    "10 types, 6 callers": (spoken([1] * 10, 6, spread=0.45, voice=2.5), 1200),
    "13 graded types, 10 recordings": (
        spoken(1 / np.arange(2, 15), 10, spread=0.75, evenness=1, column="recording"),
        900,
    ),
    "12 types, most rare, one singer": (spoken(1 / np.arange(1, 13) ** 1.5, spread=0.15), 460),
    "2 broad types": (spoken([2, 1], spread=0.9), 1500),
    "3 broad types, few calls": (spoken([1] * 3, spread=1.0), 300),
}
