"""Speed, recovery, mixture warnings and held-out error of the latent-shape model. See docs/latent-shapes.md.

python benchmarks/shapes.py [speed] [convergence] [recovery] [mixtures] [held-out]

Real recordings are read from the folder that CALLMAP_TEST_DATA names.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.study.shapes import latent_shapes
from helpers import Study, shapes
from helpers.shapes.warping import FLOOR_DB

Calls = list[np.ndarray]
SOURCES = {"zebra finch": "zebra_finch/single_calls.csv", "Bengalese finch": "bengalese_finch/calls.csv"}


def quick(calls: Calls) -> shapes.ShapeFit:
    return shapes.fit_shape(calls, iterations=0, resamples=0)


def speed() -> bool:
    shapes.fit_shape(shapes.simulate(6).calls, iterations=20)  # compiles
    seconds = []
    for count in (100, 1000):
        calls = shapes.simulate(count, bands=40, frames=(20, 100), knots=86).calls
        wall, cpu = time.perf_counter(), time.process_time()
        fit = shapes.fit_shape(calls)
        seconds.append(time.perf_counter() - wall)
        print(f"{count} calls: {seconds[-1]:.1f} s ({time.process_time() - cpu:.1f} s CPU), converged: {fit.converged}")
    print(f"Targets: under 7 s for 100 calls; ratio {seconds[1] / seconds[0]:.1f}, at most 10")
    return seconds[0] < 7 and seconds[1] <= 10 * seconds[0]


def recovery() -> bool:
    rows = []
    for seed in range(10):
        truth = shapes.simulate(30, seed=seed)
        fit = shapes.fit_shape(truth.calls, iterations=300, resamples=0, knots=64)
        error = (fit.field - truth.field)[10:54]  # the knots of the core
        misses = fit.estimates - np.column_stack([truth.warps, truth.offsets, truth.noise])
        rows.append(
            {
                "shape error": np.sqrt(np.mean(error**2)),
                "warp error": np.sqrt(np.mean(misses[:, :2] ** 2)),
                "shape coverage": np.mean(abs(error) < 1.645 * fit.field_sd[10:54]),
                "coverage of warps, offsets, noise": np.mean(abs(misses) < 1.645 * fit.estimates_sd),
            }
        )
    table = pd.DataFrame(rows)
    print(table.agg(["min", "mean", "max"]).round(4).to_string())
    return table["shape coverage"].between(0.85, 0.95).all() and table["warp error"].max() < 0.005


def real_types() -> Iterator[tuple[str, dict[str, Calls]]]:
    """Yield each species with a random 80 calls of every type that has 75 or more."""
    if not os.environ.get("CALLMAP_TEST_DATA"):
        print("Set CALLMAP_TEST_DATA for the figures on real calls.")
        return
    for species, source in SOURCES.items():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            study, types = Study(Path(os.environ["CALLMAP_TEST_DATA"]) / source, out=Path(folder) / "study"), {}
            for label in np.unique(study.labels):
                rows = np.random.default_rng(0).permutation(np.flatnonzero(study.labels == label))
                if len(rows) >= 75:
                    types[str(label)] = [shapes.floored(study.spectrograms[i]) for i in rows[:80]]
        yield species, types


def convergence() -> bool:
    if not os.environ.get("CALLMAP_TEST_DATA"):
        return True
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        source = Path(os.environ["CALLMAP_TEST_DATA"]) / SOURCES["zebra finch"]
        fits = latent_shapes(Study(source, out=Path(folder) / "study"), resamples=0).fits
    print({label: fit.iterations for label, fit in fits.items()})
    return all(fit.converged for fit in fits.values())


def mixtures() -> bool:
    def report(name: str, sets: list[Calls]) -> float:
        flagged = sum(quick(calls).subgroup.any() for calls in sets)
        print(f"{name}: {flagged} of {len(sets)} flagged as a mixture")
        return flagged / len(sets)

    def simulated(count: int, seed: int) -> Calls:
        return shapes.simulate(count, bands=16, seed=seed).calls

    false = report("simulated, one type", [simulated(15 + seed, seed) for seed in range(60)])
    true = report("simulated, 40 + 10 calls", [simulated(40, seed) + simulated(10, 99 + seed) for seed in range(30)])
    for species, types in real_types():
        pairs = list(combinations(types.values(), 2))
        pairs = [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))[:21]]
        report(f"{species}, one label", [calls[:50] for calls in types.values()])
        report(f"{species}, 25 + 25 calls", [a[:25] + b[:25] for a, b in pairs])
        report(f"{species}, 40 + 10 calls", [a[:40] + b[:10] for a, b in pairs])
    return false <= 0.05 and true >= 0.9


def held_out_errors(train: Calls, test: Calls, fit: shapes.ShapeFit) -> dict[str, float]:
    """Give each test call a level (and a warp) from alternate blocks of four bands, and score it on the others."""
    given = np.arange(train[0].shape[1]) // 4 % 2 == 0
    longest = max(map(len, train + test))
    padded = np.mean([np.pad(c, ((0, longest - len(c)), (0, 0)), constant_values=-FLOOR_DB) for c in train], axis=0)
    stretched = np.mean([shapes.view(call, (0, 1), 64) for call in train], axis=0)
    # Its first and last frames are repeated, so that the stretched average has the same room to align as the model.
    extended = np.pad(stretched, ((14, 14), (0, 0)), mode="edge")

    def aligned(field: np.ndarray) -> Calls:
        warps = shapes.align(field[:, given], [call[:, given] for call in test]).warps
        return [shapes.view(field, warp, len(call)) for warp, call in zip(warps, test, strict=True)]

    predictions = {
        "padded": [padded[: len(call)] for call in test],
        "stretched": [shapes.view(stretched, (0, 1), len(call)) for call in test],
        "stretched, aligned": aligned(extended),
        "model, unaligned": [shapes.view(fit.field, n_frames=len(call)) for call in test],
        "quick": aligned(quick(train).field),
        "model": aligned(fit.field),
    }
    errors = {}
    for name, predicted in predictions.items():
        misses = [call - guess for call, guess in zip(test, predicted, strict=True)]
        errors[name] = np.sqrt(np.mean([np.mean((miss[:, ~given] - miss[:, given].mean()) ** 2) for miss in misses]))
    return errors


def held_out() -> bool:
    rows, rng = {}, np.random.default_rng(0)
    for species, types in real_types():
        if species == "Bengalese finch":  # the first two syllables of each bird, and the very first cut carelessly
            firsts = pd.Series(list(types)).groupby(lambda i, names=(*types,): names[i].partition(":")[0]).head(2)
            types = {label: types[label] for label in firsts}
            cuts = [(call, *(rng.uniform(0, 0.15, 2) * len(call)).astype(int)) for call in types[firsts[0]]]
            types[f"{firsts[0]}, 0-15% cut off each end"] = [call[a : len(call) - b] for call, a, b in cuts]
        for label, calls in types.items():
            halves = calls[::2], calls[1::2]
            one, two = (shapes.fit_shape(half, iterations=200) for half in halves)
            row = held_out_errors(*halves, one)
            gap = one.shape - two.shape
            for name, width in (("posterior", lambda f: 1.645 * f.field_sd), ("bootstrap", lambda f: f.margin)):
                allowed = np.hypot(shapes.view(width(one)), shapes.view(width(two)))
                row[f"{name} coverage"] = np.mean(abs(gap - gap.mean()) < allowed)
            rows[f"{species} {label}"] = row
    print(pd.DataFrame(rows).T.round(2).to_string() if rows else "")
    return True


if __name__ == "__main__":
    parts = {
        "speed": speed,
        "convergence": convergence,
        "recovery": recovery,
        "mixtures": mixtures,
        "held-out": held_out,
    }
    missed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    sys.exit(f"Targets missed: {', '.join(missed)}" if missed else 0)
