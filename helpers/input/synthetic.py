"""A source-filter synthesiser that turns the recipe in data/synthetic.toml into a meerkat-like repertoire."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from helpers import files

VOICE_RATE_HZ = 24_000
FORMANT_Q = 5.0
VIBRATO_HZ = (11.0, 19.0)
JITTER_HZ, SHIMMER_HZ = 300.0, 90.0


def _wobble(time: np.ndarray, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a random curve, about one unit in size, that changes course `rate_hz` times a second."""
    knots = rng.standard_normal(int(time[-1] * rate_hz) + 2)
    return np.interp(time * rate_hz, np.arange(len(knots)), knots)


def _source(traits: dict[str, float], duration_s: float, rng: np.random.Generator) -> np.ndarray:
    """Make the sound of the larynx: equal harmonics and breath, under the call's envelope."""
    time = np.arange(int(duration_s * VOICE_RATE_HZ)) / VOICE_RATE_HZ
    progress = time / duration_s
    side = 2 * progress - 1
    contour = np.where(side < 0, np.log(traits["f0_start"]), np.log(traits["f0_end"])) * side**2
    contour += traits["vibrato"] * np.sin(2 * np.pi * (rng.uniform(*VIBRATO_HZ) * time + rng.random()))
    contour += traits["jitter"] * _wobble(time, JITTER_HZ, rng)
    f0_hz = traits["f0_hz"] * np.exp(contour)

    # Dirichlet's closed form sums every harmonic below the Nyquist frequency at once.
    harmonics = int(VOICE_RATE_HZ / 2 / f0_hz.max())
    half_phase = np.pi * (np.cumsum(f0_hz) / VOICE_RATE_HZ % 1) + 1e-9
    tone = (np.sin((2 * harmonics + 1) * half_phase) / np.sin(half_phase) - 1) / np.sqrt(2 * harmonics)
    breath = traits["breath"] * rng.standard_normal(len(time))

    envelope = np.sin(np.pi * progress ** traits["swell"]) ** 0.7
    pulse_phase = traits["pulse_hz"] * time + 0.08 * _wobble(time, traits["pulse_hz"], rng) + rng.uniform(-0.4, -0.1)
    pulses = traits["pulsing"] * np.cos(2 * np.pi * pulse_phase)
    return (tone + breath) * envelope * np.exp(pulses + traits["shimmer"] * _wobble(time, SHIMMER_HZ, rng))


def _vocal_tract(hz: np.ndarray, traits: dict[str, float]) -> np.ndarray:
    """Compute the complex gain of three resonances side by side, with the source's roll-off."""
    ratios = hz / np.array([[traits[f"formant{number}_hz"]] for number in (1, 2, 3)])
    resonances = 1j * ratios / (FORMANT_Q * (1 - ratios**2) + 1j * ratios)
    return (resonances[0] - 0.7 * resonances[1] + 0.4 * resonances[2]) / (1 + 1j * hz / traits["rolloff_hz"])


def _with_power(spectrum: np.ndarray, db: float) -> np.ndarray:
    return spectrum * (10 ** (db / 20) / np.sqrt(np.vdot(spectrum, spectrum).real))


def _record(traits: dict[str, float], rate: int, recipe: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Make one clip: the voice with its margins, hiss and perhaps wind, as 16-bit samples at `rate`."""
    recording = recipe["recording"]
    before_s, after_s = rng.uniform(*recording["margin_s"]), rng.uniform(*recording["margin_s"])
    clip_s = np.clip(before_s + traits["duration_s"] + after_s, *recipe["duration_limits_s"])
    source = _source(traits, clip_s - before_s - after_s, rng)

    # Filtering, mixing and resampling all happen on one spectrum. A multiple of 32 ms transforms quickly at any rate.
    buffer_s = 0.032 * (int(clip_s / 0.032) + 2)
    delayed = np.concatenate([np.zeros(int(before_s * VOICE_RATE_HZ)), source])
    voice = np.fft.rfft(delayed, round(buffer_s * VOICE_RATE_HZ))
    hz = np.arange(round(buffer_s * max(rate, VOICE_RATE_HZ)) // 2 + 1) / buffer_s
    voice *= _vocal_tract(hz[: len(voice)], traits)

    white = rng.standard_normal(2 * len(hz)).view(complex)
    hiss = white / np.sqrt(1 + (hz / rng.uniform(400, 1500)) ** 2)
    # Set within the voice's band, so that the hiss there is the same at every sample rate.
    spectrum = hiss * (10 ** (-rng.uniform(*recording["snr_db"]) / 20) / np.linalg.norm(hiss[: len(voice)]))
    spectrum[: len(voice)] += _with_power(voice, 0)
    if rng.random() < recording["windy_share"]:
        spectrum += _with_power(
            white / (1 + (hz / recording["wind_below_hz"]) ** 4), rng.uniform(*recording["wind_db"])
        )
    spectrum[0] = 0

    samples = np.fft.irfft(spectrum, round(buffer_s * rate))[: round(clip_s * rate)]
    peak = 32767 * 10 ** (rng.uniform(*recording["peak_db"]) / 20)
    return np.round(samples * (peak / np.abs(samples).max())).astype(np.int16)


def _write_audio(folder: Path, plan: pd.DataFrame, recipe: dict[str, Any], seed: int, rng: np.random.Generator) -> None:
    """Write a clip for each row of `plan`: filename, individual, and a `blend` from type `first` towards `second`."""
    traits, types, callers = list(recipe["spread"]), list(recipe["types"]), recipe["callers"]["names"]
    spread = pd.DataFrame(recipe["spread"]).T
    # The voices have their own stream, so they are the same animals in the hybrids and at any number of calls.
    voices = np.random.default_rng([seed, 0])
    typical = (
        np.log([[recipe["types"][name][trait] for trait in traits] for name in types])
        + voices.standard_normal((len(callers), 1, len(traits))) * spread["voice"].to_numpy()
        + voices.standard_normal((len(callers), len(types), len(traits))) * spread["accent"].to_numpy()
    )
    call_spread = spread["call"].to_numpy()
    for filename, caller, first, second, blend in plan[["filename", "individual", "first", "second", "blend"]].values:
        own = typical[callers.index(caller)]
        centre = (1 - blend) * own[types.index(first)] + blend * own[types.index(second)]
        values = np.exp(centre + call_spread * rng.standard_normal(len(traits)))
        rate = recipe["sample_rates_hz"][rng.integers(len(recipe["sample_rates_hz"]))]
        samples = _record(dict(zip(traits, values.tolist(), strict=True)), rate, recipe, rng)
        soundfile.write(folder / filename, samples, rate, subtype="PCM_16")


def _deal(names: list[str], shares: list[float], n: int, rng: np.random.Generator) -> np.ndarray:
    """Deal out `n` names in the given proportions, shuffled."""
    edges = np.cumsum(shares) / np.sum(shares)
    return rng.permutation(np.array(names, dtype=object)[np.searchsorted(edges, (np.arange(n) + 0.5) / n)])


def _write_calls(folder: Path, n_calls: int, recipe: dict[str, Any], seed: int) -> None:
    rng = np.random.default_rng([seed, 1])
    types, callers = list(recipe["types"]), pd.DataFrame(recipe["callers"]).set_index("names")
    partner = {one: other for pair in recipe["graded"]["pairs"] for one, other in (pair, pair[::-1])}
    true = _deal(types, [recipe["types"][name]["share"] for name in types], n_calls, rng)
    plan = pd.DataFrame(
        {
            "filename": [f"synthetic_{number:05d}.wav" for number in range(1, n_calls + 1)],
            "individual": _deal(list(callers.index), list(callers["share"]), n_calls, rng),
            "first": true,
            "second": [partner.get(name, name) for name in true],
            "blend": 0.5 * rng.random(n_calls) ** 2 * np.isin(true, list(partner)),
        }
    )
    shares = [recipe["wrong_share"], recipe["unlabelled_share"]]
    fate = _deal(["wrong", "unlabelled", "right"], [*shares, 1 - sum(shares)], n_calls, rng)
    labels = np.where(fate == "unlabelled", "", true)
    labels[fate == "wrong"] = [
        rng.choice([other for other in types if other != name]) for name in true[fate == "wrong"]
    ]

    (folder / "audio").mkdir(parents=True, exist_ok=True)
    _write_audio(folder / "audio", plan, recipe, seed, rng)
    table = plan[["filename"]].assign(label=labels)
    truth = table.assign(true_label=true, wrong=fate == "wrong", unlabelled=fate == "unlabelled", blend=plan["blend"])
    files.write_ours(folder / "truth.csv", files.csv_bytes(truth.round(3)))
    table = table.assign(individual=plan["individual"]).join(callers[["sex", "group"]], on="individual")
    files.write_ours(folder / "calls.csv", files.csv_bytes(table))


def _write_hybrids(folder: Path, recipe: dict[str, Any], seed: int) -> None:
    rng = np.random.default_rng([seed, 2])
    hybrids, callers = recipe["hybrids"], recipe["callers"]
    plan = pd.DataFrame(np.repeat(hybrids["pairs"], hybrids["calls_per_pair"], axis=0), columns=["first", "second"])
    plan["filename"] = [f"hybrids/synthetic_hybrid_{number:03d}.wav" for number in plan.index + 1]
    plan["label"] = plan["first"] + "+" + plan["second"]
    plan["individual"] = _deal(callers["names"], callers["share"], len(plan), rng)
    plan["blend"] = [rng.uniform(*hybrids["blend"]) for _ in plan.index]

    (folder / "hybrids").mkdir(exist_ok=True)
    _write_audio(folder, plan, recipe, seed, rng)
    table = plan.rename(columns={"first": "parent_1", "second": "parent_2"})
    columns = ["filename", "label", "parent_1", "parent_2", "individual"]
    files.write_ours(folder / "hybrids.csv", files.csv_bytes(table[columns]))


def write_repertoire(folder: str | Path, *, n_calls: int = 1500, seed: int = 0) -> Path:
    """Synthesise a repertoire into `folder`, and return the path of its call table.

    The folder gets:

    - `calls.csv` (filename, label, individual, sex, group) and the 16-bit clips in `audio/`;
    - `truth.csv`, row for row with it: filename, label, true_label, wrong, unlabelled, and `blend`, how far
      (0 to 0.5) a call of a graded type lies towards its partner;
    - `hybrids.csv` (filename, label such as "close+short", parent_1, parent_2, individual) and the clips in `hybrids/`.
    """
    folder = Path(folder)
    recipe = tomllib.loads((files.bundled("data") / "synthetic.toml").read_text(encoding="utf-8"))
    for table in ("calls.csv", "truth.csv", "hybrids.csv"):
        files.check_replaceable(folder / table)
    _write_calls(folder, n_calls, recipe, seed)
    _write_hybrids(folder, recipe, seed)
    return folder / "calls.csv"
