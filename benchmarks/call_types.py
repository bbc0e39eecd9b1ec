"""The figures of docs/types.md. Name the parts to run: groups, gaps, labels, noise, classify, adapted, speed."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import repertoires
import soundfile
from common import PAPER_CALLS, real_data
from sklearn.metrics import adjusted_rand_score
from sklearn.semi_supervised import LabelSpreading

from callmap.analysis import classifier, grouping, spreading
from callmap.analysis.types import find_types
from callmap.input.examples import synthetic_truth
from callmap.representation.store import restored
from callmap.study.catalogue import hash_order
from helpers import Study, evaluation, hybrids
from helpers.headline import across


@cache
def known_sets(scratch: Path) -> dict[str, tuple[Study, np.ndarray]]:
    zebra = Study(real_data() / "zebra_finch/single_calls.csv", out=scratch / "zebra")
    pair = Study(real_data() / "bengalese_finch/calls.csv", out=scratch / "pair")
    return {
        "zebra finch": (zebra, zebra.labels),
        "finch pair": (pair, pair.labels),
        "synthetic": (Study("synthetic", out=scratch / "synthetic"), synthetic_truth()["true_label"].to_numpy(object)),
    }


def simulated(scratch: Path, recipe: repertoires.Recipe, n_calls: int, seed: int) -> Study:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    return Study(repertoires.write(recipe, folder / "audio", n_calls=n_calls, seed=seed), out=folder / "study")


def all_sets(scratch: Path, seed: int) -> Iterator[tuple[str, tuple[Study, np.ndarray]]]:
    yield from known_sets(scratch).items()
    for number, (name, (recipe, n_calls)) in enumerate(repertoires.FIELD_LIKE.items()):
        study = simulated(scratch, recipe, n_calls, seed + number)
        yield name, (study, study.labels)


def show(rows: Any, digits: int = 1) -> None:
    print(pd.DataFrame(rows).T.round(digits).to_string(), flush=True)


def plain_louvain(points: np.ndarray) -> np.ndarray:
    chosen = grouping.choices(grouping.nearest_among(points, np.arange(len(points)), grouping.NEIGHBOURS)[1])
    return grouping.louvain(chosen.maximum(chosen.T))


def groups(scratch: Path, options: argparse.Namespace) -> None:
    """Give the adjusted Rand index of Louvain's method alone, of ours, and of ours with each step left out."""
    steps = {"without_offsets": lambda points, *_: points, "RARE": range(6, 6), "JOIN": np.inf}
    rows = {}
    for name, (study, truth) in all_sets(scratch, options.seed):
        points, order, ours = study.coordinates, hash_order(study), study.types
        found = {"Louvain": plain_louvain(points[order])[order.argsort()], "ours": ours.assignments}
        for step, stand_in in steps.items():
            with patch.object(grouping, step, stand_in):
                found[f"no {step}"] = find_types(points, study.units, order=order).assignments
        rows[name] = {how: adjusted_rand_score(truth, codes) for how, codes in found.items()}
        rows[name] |= {"labels": len(set(truth)), "groups": ours.count, "parted": ours.parted}
    show(rows, 2)


def gaps(scratch: Path, options: argparse.Namespace) -> None:
    """Give `parted` for each draw of each repertoire whose structure is known."""
    tables = ("CONTINUA", "FRESH_CONTINUA", "ONE_TYPE", "SEPARATED", "FRESH_SEPARATED")
    recipes = {name: recipe for table in tables for name, recipe in getattr(repertoires, table).items()}
    for number, (name, recipe) in enumerate(recipes.items()):
        if not options.only or name in options.only:
            sizes = enumerate(np.resize(options.calls, options.draws))
            studies = (simulated(scratch, recipe, n, options.seed + 100 * number + draw) for draw, n in sizes)
            print(f"{name}: {[study.types.parted for study in studies]}", flush=True)


def balanced(truth: np.ndarray, predicted: Any, tested: np.ndarray) -> float:
    """Give the mean over types of the percentage of the `tested` calls that is right. No label counts as wrong."""
    return 100 * pd.Series(np.asarray(predicted == truth)[tested]).groupby(truth[tested]).mean().mean()


def labelling_trial(graph: spreading.CallGraph, points: np.ndarray, truth: np.ndarray, seed: int) -> dict[str, float]:
    def predict(given: np.ndarray) -> spreading.Predictions:
        return spreading.spread(graph, np.where(given, truth, ""))

    shuffled = pd.Series(truth).sample(frac=1, random_state=seed)
    five = (shuffled.groupby(shuffled).cumcount() < 5).sort_index().to_numpy()
    forty = np.isin(np.arange(len(truth)), shuffled.index[:40])
    unseen = truth == shuffled.value_counts().index[seed % min(7, shuffled.nunique())]
    found, partial = predict(five), predict(five & ~unseen)
    codes, names = pd.factorize(truth)
    library = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=1000).fit(points, np.where(five, codes, -1))
    return {
        "ours": balanced(truth, found.labels, ~five),
        "LabelSpreading": balanced(truth, names[library.transduction_], ~five),
        "% above 0.9": 100 * len(found.above(0.9)) / (~five).sum(),
        "% of those right": 100 * (found.labels == truth)[found.above(0.9)].mean(),
        "type left out: % no label": 100 * (partial.labels[unseen] == "").mean(),
        "% above 0.9, so wrong": 100 * (partial.confidence[unseen] >= 0.9).mean(),
        "40 at random": balanced(truth, predict(forty).labels, ~forty),
    }


def labels(scratch: Path, options: argparse.Namespace) -> None:
    rows = {}
    for name, (study, truth) in known_sets(scratch).items():
        points = study.coordinates
        graph = spreading.call_graph(points, study.units, order=hash_order(study), types=study.types)
        rows[name] = pd.DataFrame([labelling_trial(graph, points, truth, seed) for seed in range(options.draws)]).mean()
        asked = np.zeros(len(truth), bool)
        for _ in range(40):
            asked[spreading.spread(graph, np.where(asked, truth, "")).order[0]] = True
        rows[name]["40 as asked"] = balanced(truth, spreading.spread(graph, np.where(asked, truth, "")).labels, ~asked)
    show(rows)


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
    graph = spreading.call_graph(study.coordinates, study.units, order=hash_order(study), types=study.types)
    shuffled = pd.Series(study.labels).sample(frac=1, random_state=0)
    five = shuffled.where(shuffled.groupby(shuffled).cumcount() < 5, "").sort_index()
    for name, given in (("five labels a type", five), ("all calls labelled", study.labels)):
        labelled = spreading.spread(graph, given).labels[-len(kinds) :] != ""
        print(name, pd.Series(labelled).groupby(kinds).sum().to_dict())


def classifying_trial(study: Study, truth: np.ndarray, seed: int) -> dict[str, float]:
    """Set a quarter of the callers or recordings aside as new, and compare what they get with the rest's estimate."""
    space, points, units, order = study.space, study.coordinates, study.units, hash_order(study)
    owners = pd.factorize(across(units, truth)[1])[0]
    is_new = np.random.default_rng(seed).permutation(owners.max() + 1)[owners] % 4 == 0
    known, new = order[~is_new[order]], np.flatnonzero(is_new)
    score = restored(classifier.ClassifierScore, classifier.held_out(space, points, truth, known, units))
    tested = ~np.isin(truth[new], score.untested)

    def predict(rows: np.ndarray) -> np.ndarray:
        return classifier.fit(space, points, truth, rows, units).predict(space, new, points[new])[0]

    votes = hybrids.classify(space.neighbours(5, rows=new, among=known), truth)["predicted_label"]
    unseen = pd.Series(truth[new]).value_counts().index[:7]
    return {
        "vote": balanced(truth[new], votes, tested),
        "classifier": balanced(truth[new], predict(known), tested),
        "its estimate": 100 * score.balanced_accuracy,
        "type left out: % no label": 100
        * np.mean([(predict(known[truth[known] != name])[truth[new] == name] == "").mean() for name in unseen]),
    }


def classify(scratch: Path, options: argparse.Namespace) -> None:
    trials = {
        name: pd.DataFrame([classifying_trial(study, truth, seed) for seed in range(options.draws)])
        for name, (study, truth) in known_sets(scratch).items()
    }
    error = {name: (table["classifier"] - table["its estimate"]).abs().mean() for name, table in trials.items()}
    show({name: {**table.mean(), "its mean error": error[name]} for name, table in trials.items()})


def adapted(scratch: Path, options: argparse.Namespace) -> None:
    for name, (study, truth) in known_sets(scratch).items():
        spaces = {distance: study.vary(distance=distance).space for distance in ("outline", "adapted")}
        units = across(study.units, truth)[1]
        print(name, {how: evaluation.neighbour_scores(space, truth, groups=units).S for how, space in spaces.items()})


def speed(scratch: Path, options: argparse.Namespace) -> None:
    """Give each step's processor time, as a share of the map's."""
    study = Study("synthetic", out=scratch / "large", synthetic_calls=options.large)
    _ = study.space
    times = [time.process_time()]
    study.embedding(3)
    times.append(time.process_time())
    for step in ("coordinates", "types", "predictions", "classifier_score"):
        getattr(study, step)
        times.append(time.process_time())
        print(f"{step}: {times[-1] - times[-2]:.1f} s, {(times[-1] - times[-2]) / (times[1] - times[0]):.2f} maps")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (groups, gaps, labels, noise, classify, adapted, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--draws", type=int, default=6)
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--calls", type=int, nargs="+", default=[300, 600], help="sizes of the simulated repertoires")
    parser.add_argument("--only", nargs="+", help="names of the simulated repertoires to try")
    parser.add_argument("--large", type=int, default=PAPER_CALLS, help="the number of calls for `speed`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name](Path(scratch), options)
