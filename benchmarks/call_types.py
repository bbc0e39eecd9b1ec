"""The figures of docs/types.md. Name the parts to run: real, labels, noise, structure, speed."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import repertoires
import soundfile
from common import real_data
from sklearn.metrics import adjusted_rand_score

from callmap.analysis import spreading, types
from callmap.input.examples import synthetic_truth
from helpers import Study, evaluation
from helpers.spaces import Space


def known_sets(scratch: Path) -> dict[str, tuple[Study, np.ndarray]]:
    zebra = Study(real_data() / "zebra_finch/single_calls.csv", out=scratch / "zebra")
    pair = Study(real_data() / "bengalese_finch/calls.csv", out=scratch / "pair")
    return {
        "zebra finch": (zebra, zebra.labels),
        "finch pair": (pair, pair.labels),
        "synthetic": (Study("synthetic", out=scratch / "synthetic"), synthetic_truth()["true_label"].to_numpy(object)),
    }


def hash_order(study: Study) -> np.ndarray:
    return study.calls.sort_values("samples_hash").index.to_numpy()


def real(scratch: Path, options: argparse.Namespace) -> None:
    for name, (study, truth) in known_sets(scratch).items():
        print(
            f"{name}: HDBSCAN ARI {adjusted_rand_score(truth, study.clusters.assignments):.2f} ({study.clusters.count})"
        )
        for how, callers in (("known", study.callers), ("hidden", None)):
            found = types.find_types(study.space, callers, order=hash_order(study))
            parts = []
            for seed in range(options.draws):
                rows = np.random.default_rng(seed).permutation(len(truth))[: int(0.8 * len(truth))]
                part = types.find_types(study.space, callers, order=rows)
                parts.append(adjusted_rand_score(truth[rows], part.assignments[rows]))
            whole = adjusted_rand_score(truth, found.assignments)
            print(f"  callers {how}: {found}, ARI {whole:.2f}; on 80% of calls {min(parts):.2f} to {max(parts):.2f}")
        for distance in ("outline", "adapted"):
            space, shuffled = study.vary(distance=distance).space, np.random.default_rng(0).permutation(truth)
            scores = [f"S {evaluation.neighbour_scores(space, labels).S:.1f}" for labels in (truth, shuffled)]
            across = found_across(space, truth, study.callers) if name != "finch pair" else ""
            print(f"  {distance}: {scores[0]}{across}; random labels {scores[1]}")


def found_across(space: Space, labels: np.ndarray, callers: np.ndarray) -> str:
    return f", across callers {evaluation.neighbour_scores(space, labels, groups=callers).S:.1f}"


def balanced(truth: np.ndarray, predicted: np.ndarray, given: np.ndarray) -> float:
    """Give the mean over types of the percentage of the other calls that is right. No label counts as wrong."""
    return 100 * pd.Series((predicted == truth)[~given]).groupby(truth[~given]).mean().mean()


def labelling_trial(graph: spreading.CallGraph, truth: np.ndarray, seed: int) -> dict[str, float]:
    def predict(given: np.ndarray) -> spreading.Predictions:
        return spreading.spread(graph, np.where(given, truth, ""))

    shuffled = pd.Series(truth).sample(frac=1, random_state=seed)
    five = (shuffled.groupby(shuffled).cumcount() < 5).sort_index().to_numpy()
    forty = np.isin(np.arange(len(truth)), shuffled.index[:40])
    unseen = truth == shuffled.value_counts().index[seed % 7]
    found, partial = predict(five), predict(five & ~unseen)
    return {
        "balanced accuracy": balanced(truth, found.labels, five),
        "% above 0.9": 100 * len(found.above(0.9)) / (~five).sum(),
        "% of those right": 100 * (found.labels == truth)[found.above(0.9)].mean(),
        "a type left unlabelled: % with no label": 100 * (partial.labels[unseen] == "").mean(),
        "a type left unlabelled: % above 0.9": 100 * (partial.confidence[unseen] >= 0.9).mean(),
        "mean confidence less accuracy": 100 * np.nanmean(found.confidence - (found.labels == truth)),
        "balanced accuracy from 40 random calls": balanced(truth, predict(forty).labels, forty),
    }


def labels(scratch: Path, options: argparse.Namespace) -> None:
    for name, (study, truth) in known_sets(scratch).items():
        graph = spreading.call_graph(study.space, study.callers, order=hash_order(study), types=study.types)
        trials = pd.DataFrame([labelling_trial(graph, truth, seed) for seed in range(options.draws)])
        print(name, trials.agg(["mean", "min"]).T.round(1).to_string(), sep="\n")
        asked = np.zeros(len(truth), bool)
        for _ in range(40):
            asked[spreading.spread(graph, np.where(asked, truth, "")).order[0]] = True
        predicted = spreading.spread(graph, np.where(asked, truth, "")).labels
        print(f"from the 40 calls that it asks about: {balanced(truth, predicted, asked):.1f}")


def noise(scratch: Path, options: argparse.Namespace) -> None:
    """Add 30 clips of each of four kinds of noise to the zebra finches, and count those that get a label."""
    rng, source = np.random.default_rng(0), real_data() / "zebra_finch/single_calls.csv"
    calls = pd.read_csv(source, usecols=["filename", "label", "individual"])
    calls["filename"] = calls["filename"].map({path.name: path for path in source.parent.rglob("*.flac")})
    kinds = np.repeat(["hiss", "rumble", "click", "beep"], 30)
    added = pd.DataFrame({"filename": [scratch / f"{kind}{number}.wav" for number, kind in enumerate(kinds)]})
    for kind, path in zip(kinds, added["filename"], strict=True):
        soundfile.write(path, repertoires.noise(kind, 44_100, rng), 44_100)
    added["individual"] = rng.choice(calls["individual"], len(added))
    pd.concat([calls, added]).to_csv(scratch / "noisy.csv", index=False)
    study = Study(scratch / "noisy.csv", out=scratch / "noisy")
    graph = spreading.call_graph(study.space, study.callers, order=hash_order(study), types=study.types)
    shuffled = pd.Series(study.labels).sample(frac=1, random_state=0)
    five = shuffled.where(shuffled.groupby(shuffled).cumcount() < 5, "").sort_index()
    for name, given in (("five labels a type", five), ("all calls labelled", study.labels)):
        labelled = spreading.spread(graph, given).labels[-len(kinds) :] != ""
        print(name, pd.Series(labelled).groupby(kinds).sum().to_dict())


def structure(scratch: Path, options: argparse.Namespace) -> None:
    for table in ("FRESH_SEPARATED", "FRESH_CONTINUA", "SEPARATED", "CONTINUA"):
        print(table)
        for number, (name, recipe) in enumerate(getattr(repertoires, table).items()):
            if options.only and name not in options.only:
                continue
            verdicts: Counter[str] = Counter()
            for draw in range(options.draws):
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    n_calls, seed = options.calls[draw % len(options.calls)], options.seed + 100 * number + draw
                    source = repertoires.write(recipe, Path(folder, "audio"), n_calls=n_calls, seed=seed)
                    study = Study(source, out=Path(folder, "study"))
                    found = study.types
                doubt = "" if found.sure else " (cannot tell)"
                verdicts[f"{found.count} ({found.low} to {found.high}) {found.structure}{doubt} of {n_calls}"] += 1
            print(f"  {name}: {dict(verdicts.most_common())}", flush=True)


def speed(scratch: Path, options: argparse.Namespace) -> None:
    study = Study("synthetic", out=scratch / "large", synthetic_calls=options.large)
    steps = {"map": lambda: study.embedding(3), "types": lambda: study.types, "predictions": lambda: study.predictions}
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, labels, noise, structure, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--calls", type=int, nargs="+", default=[300, 600], help="sizes of the simulated repertoires")
    parser.add_argument("--only", nargs="+", help="names of the simulated repertoires to try")
    parser.add_argument("--large", type=int, default=64_280, help="the number of calls for `speed`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name](Path(scratch), options)
