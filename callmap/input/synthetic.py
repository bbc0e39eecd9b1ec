"""A source-filter synthesiser that turns the recipe in data/synthetic.toml into a meerkat-like repertoire."""

import itertools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from callmap import files

VOICE_RATE_HZ = 24_000
FORMANT_Q = 5.0
VIBRATO_HZ = (11.0, 19.0)
JITTER_HZ, SHIMMER_HZ = 300.0, 90.0


def read_recipe() -> dict[str, Any]:
    """Read data/synthetic.toml."""
    return tomllib.loads((files.bundled("data") / "synthetic.toml").read_text(encoding="utf-8"))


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


def _typical_traits(recipe: dict[str, Any], seed: int) -> np.ndarray:
    """Give the logarithm of each trait in a typical call, shape (callers, types, traits)."""
    spread = pd.DataFrame(recipe["spread"]).T
    by_type = np.log(pd.DataFrame(recipe["types"]).loc[spread.index].T.to_numpy())
    n_callers = len(recipe["callers"]["names"])
    # The voices have their own stream, so they are the same animals in every example and at any number of calls.
    rng = np.random.default_rng([seed, 0])
    voices = rng.standard_normal((n_callers, 1, len(spread))) * spread["voice"].to_numpy()
    accents = rng.standard_normal((n_callers, *by_type.shape)) * spread["accent"].to_numpy()
    return by_type + voices + accents


def _traits(centre: np.ndarray, scores: np.ndarray, recipe: dict[str, Any]) -> dict[str, float]:
    """Name the traits of a call that lies `scores` standard deviations from a typical one."""
    spreads = np.array([spread["call"] for spread in recipe["spread"].values()])
    return dict(zip(recipe["spread"], np.exp(centre + spreads * scores).tolist(), strict=True))


def _write_audio(
    folder: Path, plan: pd.DataFrame, recipe: dict[str, Any], seed: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Write a clip for each row of `plan`: filename, individual, and a `blend` from type `first` towards `second`.

    Returns how far each trait of each call lies from its caller's typical one, in standard deviations.
    """
    types, callers = list(recipe["types"]), recipe["callers"]["names"]
    typical = _typical_traits(recipe, seed)
    scores = []
    for filename, caller, first, second, blend in plan[["filename", "individual", "first", "second", "blend"]].values:
        own = typical[callers.index(caller)]
        centre = (1 - blend) * own[types.index(first)] + blend * own[types.index(second)]
        scores.append(rng.standard_normal(len(centre)))
        rate = recipe["sample_rates_hz"][rng.integers(len(recipe["sample_rates_hz"]))]
        samples = _record(_traits(centre, scores[-1], recipe), rate, recipe, rng)
        soundfile.write(folder / filename, samples, rate, subtype="PCM_16")
    return pd.DataFrame(scores, columns=list(recipe["spread"]))


def _contexts(scores: pd.DataFrame, context: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Draw each call's context from its sound, so that the two are related and yet no sample depends on the context."""
    weights = pd.Series(context["log_odds"])
    log_odds = scores[weights.index] @ weights
    return np.where(rng.logistic(size=len(scores)) < log_odds, context["names"][1], context["names"][0])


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
    scores = _write_audio(folder / "audio", plan, recipe, seed, rng)
    table = plan[["filename"]].assign(label=labels)
    truth = table.assign(true_label=true, wrong=fate == "wrong", unlabelled=fate == "unlabelled", blend=plan["blend"])
    files.write_ours(folder / "truth.csv", files.csv_bytes(truth.round(3)))
    table = table.assign(individual=plan["individual"]).join(callers[["sex", "group"]], on="individual")
    table["context"] = _contexts(scores, recipe["context"], rng)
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

    - `calls.csv` (filename, label, individual, sex, group, context) and the 16-bit clips in `audio/`;
    - `truth.csv`, row for row with it: filename, label, true_label, wrong, unlabelled, and `blend`, how far
      (0 to 0.5) a call of a graded type lies towards its partner;
    - `hybrids.csv` (filename, label such as "close+short", parent_1, parent_2, individual) and the clips in `hybrids/`.
    """
    folder = Path(folder)
    recipe = read_recipe()
    for table in ("calls.csv", "truth.csv", "hybrids.csv"):
        files.check_replaceable(folder / table)
    _write_calls(folder, n_calls, recipe, seed)
    _write_hybrids(folder, recipe, seed)
    return folder / "calls.csv"


def _voice(traits: dict[str, float], rate: int, rng: np.random.Generator) -> np.ndarray:
    """Make one call with no background, at `rate`, with a mean square of 1."""
    buffer_s = 0.032 * (int(traits["duration_s"] / 0.032) + 2)
    spectrum = np.fft.rfft(_source(traits, traits["duration_s"], rng), round(buffer_s * VOICE_RATE_HZ))
    spectrum *= _vocal_tract(np.arange(len(spectrum)) / buffer_s, traits)
    samples = np.fft.irfft(spectrum, round(buffer_s * rate))[: round(traits["duration_s"] * rate)]
    return samples / samples.std()


def _chain(steps: dict[str, dict[str, float]], rng: np.random.Generator) -> Iterator[str]:
    """Yield the types of one bout."""
    state = "start"
    while True:
        state = str(rng.choice(list(steps[state]), p=list(steps[state].values())))
        if state == "end":
            return
        yield state


def _turns(callers: list[str], bouts: dict[str, Any], rng: np.random.Generator) -> Iterator[tuple[str, str, float]]:
    """Yield the caller, the type and the silence before each call of one recording. The second caller only answers."""
    for _ in range(bouts["per_recording"]):
        turns = [(callers[0], bouts["pause_s"])]
        if len(callers) > 1 and rng.random() < bouts["answered_share"]:
            turns.append((callers[1], bouts["answer_s"]))
        for caller, gap_s in turns:
            for label in _chain(bouts["steps"], rng):
                yield caller, label, gap_s * rng.lognormal(sigma=bouts["gap_spread"])
                gap_s = bouts["gap_after_s"][label]


def write_bouts(folder: str | Path, *, n_calls: int = 1500, seed: int = 0) -> Path:
    """Synthesise recordings of bouts into `folder`/audio, and return the path of the table of their calls.

    The table has filename, onset_s, offset_s, label and individual.
    """
    folder, recipe = Path(folder), read_recipe()
    files.check_replaceable(folder / "calls.csv")
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    bouts, typical = recipe["bouts"], _typical_traits(recipe, seed)
    rate = bouts["sample_rate_hz"]
    rng = np.random.default_rng([seed, 3])
    rows: list[tuple[str, float, float, str, str]] = []
    for number, callers in enumerate(itertools.cycle(bouts["recordings"]), 1):
        filename = f"synthetic_bouts_{number:03d}.wav"
        pieces, end = [], 0
        for caller, label, gap_s in itertools.islice(_turns(callers, bouts, rng), n_calls - len(rows)):
            centre = typical[recipe["callers"]["names"].index(caller), list(recipe["types"]).index(label)]
            voice = _voice(_traits(centre, rng.standard_normal(len(centre)), recipe), rate, rng)
            pieces += [np.zeros(round(gap_s * rate)), voice * 10 ** (rng.uniform(*bouts["snr_db"]) / 20)]
            end += len(pieces[-2]) + len(voice)
            rows.append((filename, (end - len(voice)) / rate, end / rate, label, caller))
        sound = np.concatenate([*pieces, np.zeros(rate)])
        sound += rng.standard_normal(len(sound))
        soundfile.write(folder / "audio" / filename, 0.7 * sound / np.abs(sound).max(), rate, subtype="PCM_16")
        if len(rows) == n_calls:
            break
    table = pd.DataFrame(rows, columns=["filename", "onset_s", "offset_s", "label", "individual"])
    table.loc[rng.random(n_calls) < bouts["unlabelled_share"], "label"] = ""
    files.write_ours(folder / "calls.csv", files.csv_bytes(table))
    return folder / "calls.csv"
