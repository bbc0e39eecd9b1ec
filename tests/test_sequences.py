import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from matplotlib.collections import PolyCollection
from scipy import stats

from callmap.analysis.answers import answers
from callmap.analysis.bouts import choose_gap, find_bouts
from callmap.analysis.markov import Chain
from callmap.input.examples import synthetic_chain
from callmap.presentation import plots
from callmap.presentation.cli import main
from callmap.presentation.phrases import listen_in_order
from callmap.presentation.plots import diagram
from callmap.study.sequences import sequences
from callmap.study.timeline import bouts, span_audio
from helpers import Study
from helpers.errors import NotDefinedError


def chain_of(*texts, **options):
    """A bout for each text, with a letter for each call; ? has no label."""
    rows = [(letter.strip("?"), bout) for bout, text in enumerate(texts) for letter in text]
    events = pd.DataFrame(rows, columns=["label", "bout"])
    return Chain(events.assign(call=events.index, onset_s=events.index, offset_s=events.index + 0.5), **options)


def simulate(steps, rng, *, n_bouts=150):
    """Draw bouts from `steps`, whose last axis is the next type and whose others are the earlier ones."""
    order, texts = steps.ndim - 1, []
    for _ in range(n_bouts):
        codes = list(rng.integers(3, size=order))
        for draw in rng.random(rng.integers(5, 25)):
            codes.append(int(np.searchsorted(steps[tuple(codes[len(codes) - order :])].cumsum(), draw)))
        texts.append("".join("abc"[code] for code in codes[order:]))
    return texts


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_a_planted_chains_order_is_recovered(order):
    rng = np.random.default_rng(order)
    steps = rng.dirichlet([0.7] * 3, size=(3,) * order)
    chain = chain_of(*simulate(steps, rng), shuffles=99)
    assert chain.order.best == order
    assert (chain.order.p <= 0.01) == (order > 0)
    if order == 1:
        np.testing.assert_allclose(chain.probabilities, steps, atol=0.06)
        expected = np.linalg.matrix_power(steps, 50)[0] @ stats.entropy(steps, base=2, axis=1)
        assert chain.order.entropy["bits"][1] == pytest.approx(expected, abs=0.05)


def test_an_order_that_pairs_cannot_show_is_found():
    steps = np.eye(3)[np.add.outer(range(3), range(3)) % 3] * 0.7 + 0.1
    order = chain_of(*simulate(steps, np.random.default_rng(0), n_bouts=40), shuffles=99).order
    assert (order.best, order.p <= 0.02) == (2, True)


def test_shuffled_calls_show_order_at_the_stated_rate_though_bouts_differ_in_their_types():
    rng, false = np.random.default_rng(0), []
    for seed in range(100):
        texts = ["".join(rng.choice(list("abcd?"), 12, p=rng.dirichlet([1] * 5))) for _ in range(12)]
        order = chain_of(*texts, shuffles=19, seed=seed).order
        false.append((order.p <= 0.0501, order.common["p"].min() <= 0.0501))
    assert (np.sum(false, axis=0) <= stats.binom.ppf(0.99, 100, 0.05)).all()


def test_the_correction_removes_most_of_the_small_sample_bias():
    rng = np.random.default_rng(0)
    found = [chain_of("".join(rng.choice(list("abcd"), 60)), shuffles=1).order.entropy["bits"][1] for _ in range(30)]
    assert np.mean(found) == pytest.approx(2, abs=0.06)  # uncorrected: 1.83


def test_starts_ends_runs_and_phrases_by_hand():
    chain = chain_of("aab?bbc", "xabcd", "abcdd", "?abcd")
    assert chain.types.loc["a"].tolist() == [5, 2, 0]
    assert chain.steps.loc["d"].tolist() == [0, 0, 0, 0.25, 0, 0.75]
    assert chain.runs.query("label in ['a', 'b']").to_numpy().tolist() == [["a", 1, 2], ["a", 2, 1], ["b", 1, 3]]
    assert chain.phrases().to_numpy().tolist() == [[tuple("abcd"), 3, [12, 13, 14, 15]]]


@pytest.mark.parametrize(
    ("hills", "low_s", "high_s"),
    [
        ({0.08: 900, 5: 100}, 0.25, 1.8),
        ({0.012: 600, 0.08: 380, 3: 20}, 0.25, 1.2),
        ({0.1: 400, 4: 550, 3000: 50}, 0.3, 1.4),
        ({0.1: 1000}, 0.3, 1),
        ({0.012: 600, 0.08: 400}, 0.3, 1),
        ({0.02: 900, 0.13: 100}, 0.3, 1),
        ({0.02: 700, 0.13: 100, 5: 200}, 0.3, 2),
    ],
    ids=[
        "bouts",
        "song with two rhythms",
        "mostly single calls",
        "no bouts",
        "one song",
        "phrases",
        "songs of phrases",
    ],
)
def test_the_gap_lies_between_bouts(hills, low_s, high_s):
    gaps_s = np.repeat(list(hills), list(hills.values())) * np.random.default_rng(0).lognormal(0, 0.3, 1000)
    assert low_s < choose_gap(gaps_s)[0] < high_s


@pytest.mark.parametrize(("period_s", "delay_s"), [(8, 0.3), (0.7, 0.1), (8, None)], ids=["answers", "duet", "none"])
def test_an_answering_caller_is_told_from_an_independent_one(period_s, delay_s):
    rng = np.random.default_rng(0)
    first, other = (period_s * rng.uniform(0.6, 1.4, (2, 120))).cumsum(axis=1)
    onsets = np.r_[first, first + 0.1 + delay_s if delay_s else other]
    calls = pd.DataFrame({"onset_s": onsets, "offset_s": onsets + 0.1, "individual": np.repeat(["ann", "bob"], 120)})
    calls = calls.assign(filename="a", channel=1, label="x", call=calls.index)
    found = answers(find_bouts(calls, calls[:0], n_calls=240).events, within_s=1).query("p <= 0.05")
    if delay_s:
        assert found.query("caller == 'ann'")["delay_s"].tolist() == [pytest.approx(delay_s)]
    assert found.empty == (delay_s is None)
    assert period_s < 1 or "bob" not in set(found["caller"])


def study_of(folder, rows, **settings):
    """A study of (onset, offset, label, caller, channel) rows in one recording, beside a bout that is always alike."""
    sf.write(folder / "a.wav", np.random.default_rng(0).normal(0, 0.1, (8000 * 12, 2)), 8000)
    padding = [(8 + 0.2 * n, 8.1 + 0.2 * n, "z", "pad", 1) for n in range(12)]
    table = pd.DataFrame([*rows, *padding], columns=["onset_s", "offset_s", "label", "individual", "channel"])
    table.assign(filename="a.wav").to_csv(folder / "calls.csv", index=False)
    return Study(folder / "calls.csv", out=folder / "study", **{"bout_gap_s": 0.5} | settings)


def pairs_of(study, **options):
    table = sequences(study, **options).transitions.query("individual not in ['pad', '(all)']")
    return " ".join(sorted((table["from_label"] + table["to_label"]).repeat(table["count"])))


A, B, D = (1, 1.1, "a", "ann", 1), (1.2, 1.3, "b", "ann", 1), (1.6, 1.7, "d", "ann", 1)


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ([(1.4, 1.5, "c", "ann", 1)], "ab bc cd"),
        ([(1.4, 1.5, "", "ann", 1)], "ab"),
        ([(1.4, 1.35, "c", "ann", 1)], "ab"),
        ([(1.4, 99, "c", "", 1)], "ab"),
        ([(1.4, 1.5, "filtered", "ann", 1)], "ab"),
        ([(1.4, 1.5, "filtered", "bob", 1)], "ab bd"),
        ([(1.4, 1.5, "c", "ann", 1), (1.4, 1.5, "e", "ann", 1)], "ab"),
        ([(1.4, 1.5, "c", "ann", 1), (1.4, 1.5, "c", "ann", 1)], "ab bc cd"),
        ([(1.4, 1.5, "c", "ann", 1), (1.41, 1.49, "c", "ann", 1)], "ab bc cd"),
        ([(1.28, 1.5, "c", "ann", 1)], "ab bc cd"),
        ([(1.4, 1.5, "c", "bob", 1)], "ab bd"),
        ([(1.4, 1.5, "c", "ann", 2)], "ab bd"),
    ],
    ids=lambda value: str(value),
)
def test_what_lies_between_two_calls(tmp_path, middle, expected):
    assert pairs_of(study_of(tmp_path, [D, *middle, A, B], keep_rows="label != filtered")) == expected


def test_junk_is_passed_over_a_subset_breaks_the_chain_and_a_models_labels_are_marked(tmp_path):
    study = study_of(tmp_path, [A, B, (1.4, 1.5, "", "ann", 1), D])
    study.reviews.accept([2], ["c"])
    result = sequences(study)
    assert result.transitions.query("individual == 'ann'")["by_model"].tolist() == [0, 1, 1]
    assert "A model gave 1 of the labels" in str(result)
    assert pairs_of(study.subset(study.calls.index != 2)) == "ab"
    study.review([2], not_a_call=True)
    assert pairs_of(study) == "ab bd"
    assert bouts(study).rows(0).tolist() == [0, 1, 3]


def test_times_are_real_under_time_expansion(tmp_path):
    study = study_of(tmp_path, [A, B, D], time_expansion=10, bout_gap_s=0.02)
    assert pairs_of(study) == "ab"
    assert sequences(study).chain("ann").gaps["median_s"].tolist() == [pytest.approx(0.01)]
    samples, rate = span_audio(study, [0, 1])
    assert len(samples) / rate == pytest.approx(0.03)


def test_clips_have_no_sequences(clips, tmp_path):
    study = Study(clips, out=tmp_path / "study")
    assert set(bouts(study).numbers) == {-1}
    with pytest.raises(NotDefinedError, match="not possible"):
        sequences(study)


def test_the_synthetic_bouts_give_back_their_recipe(tmp_path):
    study = Study("synthetic_bouts", out=tmp_path)
    result, planted = sequences(study, shuffles=99), synthetic_chain()
    steps = result.chain().steps.rename(index={"(start)": "start"}, columns={"(end)": "end"})
    np.testing.assert_allclose(steps.loc[planted.index, planted.columns], planted, atol=0.09)
    assert result.chain().order.best == 1
    answered = result.answers.query("p <= 0.05")
    assert answered[["caller", "answerer"]].to_numpy().tolist() == [["F01", "M01"], ["M02", "F02"]]
    np.testing.assert_allclose(answered["delay_s"], 0.25, atol=0.04)
    assert listen_in_order(study, result.chain().phrases(2)["calls"]).data.count("<audio") == 2
    bars = plots.bout(study, result.bouts.rows(0)).axes[0].findobj(PolyCollection)
    assert len(bars) == len(result.bouts.rows(0))


def test_the_command_writes_its_files_and_keeps_labels_as_text(tmp_path):
    labels = ["=a", '<b>"$x_\\', "(end)x"]
    study = study_of(tmp_path, [(0.2 * n, 0.2 * n + 0.1, labels[n % 3], "ann", 1) for n in range(30)])
    study.save(only_map=True)
    main(["sequences", str(study.folder), "--set", "bout_gap_s=0.3"])
    table = pd.read_csv(study.folder / "transitions.csv")
    assert list(table) == ["individual", "from_label", "to_label", "count", "probability"]
    assert table.query('to_label == "\'=a"')["count"].tolist() == [9]
    assert json.loads((study.folder / "sequences.json").read_bytes())["bout_gap_s"] == 0.3
    page = (study.folder / "sequences.html").read_text(encoding="utf-8")
    assert "<audio" in page
    assert labels[1] not in page


@pytest.mark.parametrize("column", ["label", "syllable"])
def test_bengalese_finch_transitions_equal_a_direct_count(real_data, tmp_path, column):
    path, expected = real_data / "bengalese_finch/calls.csv", Counter()
    for _, song in pd.read_csv(path).sort_values("onset_s").groupby("filename"):
        for one, other in pairwise(song.to_dict("records")):
            if other["onset_s"] - one["offset_s"] <= 0.2:
                expected[one["individual"], one[column], other[column]] += 1
    found = sequences(Study(path, out=tmp_path, label_column=column), bout_gap_s=0.2).transitions
    assert found.set_index(["individual", "from_label", "to_label"])["count"].to_dict() == expected


@pytest.mark.parametrize(("spells", "spell_s", "each"), [(3, 120, 30), (40, 6, 3)])
def test_callers_that_are_only_active_in_the_same_spells_do_not_answer_each_other(spells, spell_s, each):
    rng, claimed, count = np.random.default_rng(0), 0, 2 * spells * each
    for _ in range(10):
        onsets = np.repeat(spell_s * rng.uniform(3, 6, spells).cumsum(), 2 * each) + rng.uniform(0, spell_s, count)
        calls = pd.DataFrame({"onset_s": onsets, "offset_s": onsets + 0.1, "individual": ["ann", "bob"] * (count // 2)})
        calls = calls.assign(filename="a", channel=1, label="x", call=calls.index)
        claimed += answers(find_bouts(calls, calls[:0], n_calls=count).events, within_s=1, shifts=39)["p"].min() <= 0.05
    assert claimed <= 2


def test_a_drift_in_the_types_shares_is_no_order():
    rng = np.random.default_rng(0)
    texts = ["".join(np.where(rng.random(400) < np.linspace(0.1, 0.9, 400), "a", "b")) for _ in range(20)]
    assert sum(chain_of(text, shuffles=39).order.best > 0 for text in texts) <= 3


def test_a_loose_order_among_many_types_is_not_smoothed_away():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(300) < 0.25, 1, rng.integers(20, size=300)).cumsum() % 20
    order = chain_of(*np.reshape([chr(97 + code) for code in codes], (20, 15)), shuffles=99).order
    assert order.best == 1 and order.prediction["bits"][1] < order.prediction["bits"][0]


def test_every_result_of_a_tiny_chain_is_given_or_explained():
    rng = np.random.default_rng(0)
    for _ in range(60):
        texts = ["ab" + "".join(rng.choice(list("abc?"), rng.integers(8))) for _ in range(rng.integers(1, 4))]
        chain = chain_of(*texts, shuffles=19)
        assert chain.counts.sum(axis=None) == chain.gaps["count"].sum() == chain.n_pairs
        assert chain.runs["count"].sum() <= len(chain.events)
        for phrase, count, _ in chain.phrases().to_numpy():
            assert count == sum(text.startswith("".join(phrase), n) for text in texts for n in range(len(text)))


def test_labels_spelt_like_a_bouts_ends_stay_apart_from_them(tmp_path):
    study = study_of(tmp_path, [(0.2 * n, 0.2 * n + 0.1, ["(start)", "(end)"][n % 2], "ann", 1) for n in range(8)])
    result = sequences(study)
    assert result.chain("ann").steps.to_dict("split") == {
        "index": ["((start))", "(end)", "(start)"],
        "columns": ["(end)", "(start)", "((end))"],
        "data": [[0, 1, 0], [0, 0.75, 0.25], [1, 0, 0]],
    }
    assert len(plots.transition_diagram(study, result, "ann").axes[0].images) == 2


def test_the_diagram_keeps_each_types_likeliest_step_and_names_those_it_drops():
    chain = chain_of(*["abcd"] * 30, "acbd", "axd")
    arrows = diagram._arrows(chain)
    assert ("x", "d") in arrows and ("a", "c") not in arrows
    assert "a → c (3.1%)" in diagram._left_out(chain, arrows)


def test_clips_with_a_recording_and_a_start_time_are_sequences(clips, tmp_path):
    table = pd.read_csv(clips).assign(individual="ann", recording=np.repeat(["tape1", "tape2"], 18))
    table["start_s"] = np.tile(100 + 0.3 * np.arange(18) + 9 * (np.arange(18) // 9), 2)
    table.loc[4, "start_s"] = np.nan
    pd.concat([table[:18], table[18:].sample(frac=1, random_state=0)]).to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    result = sequences(study, shuffles=19)
    assert result.chain().counts.stack()[lambda count: count > 0].index.tolist() == [
        ("down", "flat"),
        ("flat", "up"),
        ("up", "down"),
    ]
    assert result.bouts.table()["onset_s"].round(1).tolist() == [100, 111.7] * 2
    samples, rate = span_audio(study, result.bouts.rows(study.calls["filename"].str.endswith("20.wav").argmax()))
    assert len(samples) / rate == pytest.approx(2.52, abs=0.02) and not samples[round(0.2 * rate)]


def test_a_call_that_callmap_took_from_another_channel_stays_in_its_callers_chain(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.001, (8000 * 4, 2))
    for n in range(12):
        samples[2000 * n + 2000 :][:800, int(n == 4)] += 0.5 * np.sin(np.arange(800))
    sf.write(tmp_path / "a.wav", samples, 8000)
    onsets = 0.25 * np.arange(1, 13)
    table = pd.DataFrame({"onset_s": onsets, "offset_s": onsets + 0.1, "label": list("abc" * 4)})
    table.assign(filename="a.wav", individual="ann").to_csv(tmp_path / "calls.csv", index=False)
    study = Study(tmp_path / "calls.csv", out=tmp_path / "study", bout_gap_s=1)
    assert study.calls["channel"].tolist().count(2) == 1
    assert set(pairs_of(study).split()) == {"ab", "bc", "ca"}
