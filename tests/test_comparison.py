import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.spatial.distance import pdist
from scipy.stats import f_oneway
from simulated_callers import DESIGNS, p_of, simulate

from callmap.analysis import differences, discriminant
from callmap.analysis.comparison import compare_groups
from callmap.analysis.repertoires import compare_repertoires
from callmap.presentation.cli import main
from callmap.presentation.comparison import file_stem
from callmap.representation.coordinates import principal_coordinates
from callmap.study.comparison import compare
from helpers import CallmapError, Study, plots
from helpers.shuffling import find_design
from helpers.spaces import VectorSpace


@pytest.mark.parametrize("design", [name for name in DESIGNS if name not in ("date", "bouts")])  # like two others
def test_null_data_are_rarely_significant_and_planted_effects_are_found(design):
    rng = np.random.default_rng(0)
    null = np.array([p_of(simulate(design, rng), 39) for _ in range(60)])
    assert (null <= 0.05).sum() <= 7  # 3 expected
    assert 0.4 < null.mean() < 0.62
    assert np.median([p_of(simulate(design, rng, effect=4), 99) for _ in range(3)]) <= 0.05


def test_ignoring_callers_finds_differences_that_are_not_there():
    calls = simulate("nested", np.random.default_rng(0))
    assert compare_groups(calls.points, calls.groups, {}, permutations=99).p == 0.01


def test_few_arrangements_are_all_tried_once():
    callers = np.repeat(np.arange(7), 3)
    design = find_design((callers < 3).astype(int), [callers])
    tried = np.vstack(list(design.arrangements(999)))
    assert sorted(tuple(np.flatnonzero(one)) for one in tried) == list(combinations(range(7), 3))


def test_a_mixture_keeps_whole_callers_and_recordings_together():
    callers, recordings = np.repeat(np.arange(4), 8), np.repeat(np.arange(16), 2)
    groups = np.where(callers < 2, callers, recordings % 2)
    design = find_design(groups, [callers, recordings])
    shuffled = np.vstack(list(design.arrangements(999)))[:, design.blocks]
    assert len(np.unique(shuffled, axis=0)) == len(shuffled) == 2 * 6 * 6
    assert (shuffled[:, ::2] == shuffled[:, 1::2]).all()
    assert set(shuffled[:, :8].sum(axis=1)) == {0, 8}
    assert set(shuffled[:, 16:24].sum(axis=1)) == {4}


@pytest.mark.parametrize(("n_callers", "n_groups", "smallest"), [(2, 2, 1), (9, 9, 1), (4, 2, 1 / 3), (6, 2, 0.1)])
def test_a_design_that_cannot_answer_says_so(n_callers, n_groups, smallest):
    callers = np.repeat(np.arange(n_callers), 30)
    groups = callers % n_groups
    points = np.random.default_rng(0).normal(size=(len(callers), 4)) + 20 * groups[:, None]
    found = compare_groups(points, groups.astype(str), {"callers": callers})
    assert found.p == found.smallest_p == pytest.approx(smallest)
    assert not found.test.can_answer
    assert (found.accuracy is None) == (n_callers == n_groups)


def test_callers_that_each_change_in_their_own_way_are_told_from_a_shared_change():
    calls = simulate("own shifts", np.random.default_rng(1))
    found = compare_groups(calls.points, calls.groups.astype(str), {"callers": calls.callers}, permutations=99)
    assert found.own_p < 0.05 < found.p


def test_callers_that_share_a_few_recordings_are_not_replicates():
    rng = np.random.default_rng(0)
    callers, recordings = np.repeat(np.arange(12), 16), np.tile(np.arange(4), 48)
    points = rng.normal(size=(192, 5)) + 3 * rng.normal(size=(4, 5))[recordings]
    found = compare_groups(points, (recordings % 2).astype(str), {"callers": callers, "recordings": recordings})
    assert not found.test.can_answer


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_principal_coordinates_keep_distances(metric):
    points = np.random.default_rng(0).normal(size=(40, 6))
    found = principal_coordinates(VectorSpace(points, metric))
    expected = pdist(points) if metric == "euclidean" else np.sqrt(pdist(points, "cosine"))
    assert pdist(found) == pytest.approx(expected, abs=1e-3)


def test_effect_size_and_accuracy_match_the_planted_ones():
    rng = np.random.default_rng(0)
    callers, groups = np.repeat(np.arange(10), 400), np.tile([0, 1], 2000)
    points = rng.normal(size=(4000, 3)) + np.c_[2 * groups, 5 * rng.normal(size=(10, 2))[callers]]
    found = compare_groups(points, groups.astype(str), {"callers": callers}, permutations=99)
    assert found.effect_size == pytest.approx(1 / 4, abs=0.02)  # a variance of 1 between groups, and 3 within
    assert found.accuracy == pytest.approx(0.841, abs=0.02)  # the normal distribution at 1
    assert (found.chance, found.confusion.sum(axis=1).tolist()) == (pytest.approx(0.5), pytest.approx([1, 1]))


def test_a_left_out_caller_is_never_learnt_from():
    rng = np.random.default_rng(0)
    callers = np.repeat(np.arange(60), 10)
    points = 0.1 * rng.normal(size=(600, 80)) + rng.normal(size=(60, 80))[callers]
    assert discriminant.classify_left_out(points, (callers % 2).astype(str), callers).accuracy < 0.65


def test_beechers_statistic_matches_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    callers = np.repeat(np.arange(200), 10)
    points = rng.normal(size=(2000, 2)) + rng.normal(size=(200, 2))[callers] * [3**0.5, 0]
    ratios = f_oneway(*points.reshape(200, 10, 2)).statistic
    assert discriminant.beecher(points, callers) == pytest.approx(np.log2(np.sqrt((ratios + 9) / 10)).sum())
    assert discriminant.beecher(points, callers) == pytest.approx(1, abs=0.1)  # the spread is doubled on one axis


def test_repertoires_count_each_caller_once():
    calls = [(f"{sex}{i}", sex, name) for sex, own in ("Fc", "Ma") for i in range(6) for name in "aabb" + own * 4]
    calls += [("M0", "M", "b")] * 792
    callers, sexes, types = np.array(calls).T
    found = compare_repertoires(types, sexes, callers)
    assert found.use.at["a", "M"] == pytest.approx((5 * 6 / 8 + 6 / 800) / 6)
    assert (found.shared, found.private, found.users.at["c", "F"]) == (["a", "b"], {"c": "F"}, 6)
    assert found.test.p < 0.05 and found.p_by_type["c"] < 0.05 < found.p_by_type["b"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Tones of 8 callers on 4 days. Each has its own pitch, and is higher when alarmed."""
    folder, rng, rows = tmp_path_factory.mktemp("tones"), np.random.default_rng(0), []
    for i in range(128):
        caller, alarmed, long = i % 8, i // 8 % 2, i // 16 % 2
        hz = (900 + 90 * caller) * (1 + 0.4 * alarmed)
        samples = np.sin(2 * np.pi * hz * np.arange(700 + 500 * long) / 8000) + rng.normal(0, 0.05, 700 + 500 * long)
        soundfile.write(folder / f"{i}.wav", samples / 2, 8000)
        bird = "unknown" if i == 0 else f"b{caller}"
        rows.append((f"{i}.wav", "ab"[long], bird, i // 32, ["calm", "alarm"][alarmed], "FMMF"[caller % 4], 9.5 + i))
    names = ["filename", "label", "bird", "date", "mood: a/b", "sex", "mass"]
    pd.DataFrame(rows, columns=names).to_csv(folder / "calls.csv", index=False)
    return folder / "calls.csv"


@pytest.fixture(scope="module")
def study(table, tmp_path_factory):
    return Study(table, out=tmp_path_factory.mktemp("compared") / "study")


def test_the_design_is_seen_from_the_data(study):
    mood, sex, voices = (compare(study, by) for by in ("mood: a/b", "sex", "bird"))
    assert (mood.design, sex.design) == ("crossed", "nested")
    assert mood.p < 0.05 < sex.p
    assert "Left out: 1 call from unknown callers." in sex.notes
    assert voices.left_out == "days" and voices.accuracy > 2 * voices.chance and voices.beecher_bits > 1


def test_options(study):
    assert compare(study, "sex", call_type="b").groups["calls"].sum() == 64
    assert compare(study, "mood: a/b", within_types=True).effect_size > compare(study, "mood: a/b").effect_size
    assert len(compare(study, "mass", bins=3).groups) == 3
    by_day = compare(study, "sex", control="date")
    assert by_day.p > 0.05 and by_day.left_out == "callers"


def test_without_callers_or_recordings_it_says_that_calls_are_not_independent(table, tmp_path):
    pd.read_csv(table).drop(columns=["bird", "date"]).to_csv(tmp_path / "calls.csv", index=False)
    found = compare(Study(tmp_path / "calls.csv", audio=table.parent, out=tmp_path / "study"), "sex")
    assert found.design == "uncontrolled"
    assert "not independent" in str(found)


@pytest.mark.parametrize(
    ("by", "options", "reason"),
    [
        ("colour", {}, "Choose from: .*'sex'"),
        ("found_type", {}, "circular"),
        ("channel", {}, "needs two groups"),
        ("sex", {"control": "sex"}, "cannot be both"),
        ("sex", {"call_type": "z"}, "The types: 'a', 'b'"),
    ],
)
def test_what_cannot_be_compared_is_refused(study, by, options, reason):
    with pytest.raises(CallmapError, match=reason):
        compare(study, by, **options)


def test_the_command_writes_its_record_and_figure_inside_the_study(study, capsys):
    study.save(only_map=True)
    assert main(["compare", str(study.folder), "--by", "mood: a/b"]) == 0
    record = json.loads((study.folder / f"{file_stem('mood: a/b')}.json").read_bytes())
    assert record["design"] == "crossed" and record["p"] == compare(study, "mood: a/b").p
    assert record["sentence"] in capsys.readouterr().out
    assert len(list(study.folder.glob("compare-*.png"))) == 2
    traits = pd.read_csv(study.folder / f"{file_stem('mood: a/b')}-traits.csv", index_col="trait")
    pitch = traits.loc["f0_mean_hz"]
    assert pitch["contrast"] == "calm vs alarm" and pitch["low"] < -0.4 * (900 + 90 * 3.5) < pitch["high"]
    assert pitch["p_adjusted"] < 0.05 < traits.at["duration_99_s", "p_adjusted"]
    assert f"ean pitch was {-pitch['effect']:.0f} Hz lower for mood: a/b “calm” than for “alarm”" in record["sentence"]
    assert [draw().caption != "" for draw in plots.comparison.figures(study).values()] == [True, True]
    assert file_stem("sex") == "compare-sex" and file_stem("a/b") != file_stem("a_b")


def test_unlabelled_calls_are_compared_by_their_found_types(table, tmp_path):
    study = Study(table, out=tmp_path / "study", label_column="none", n_types=2)
    found = compare(study, "sex")
    assert list(found.repertoires.use.index) == ["0", "1"]
    assert "groups that were found from the sound" in found.sentence and "types were shared" not in found.sentence


def test_callers_are_never_compared_in_a_space_that_hides_them(study):
    adapted, plain = (compare(one, "individual") for one in (study.vary(distance="adapted"), study))
    assert (adapted.accuracy, adapted.beecher_bits) == (plain.accuracy, plain.beecher_bits)


def test_groups_whose_backgrounds_differ_are_told_so_in_the_sentence(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for i in range(60):
        site, samples = i % 2, rng.normal(0, 0.01, 4000)
        samples += 0.05 * site * np.sin(2.3 * np.arange(4000))  # one site's machine
        samples[1600:2400] += np.sin(rng.uniform(0.7, 0.8) * np.arange(800)) / 2
        soundfile.write(tmp_path / f"{i}.wav", samples, 8000)
        rows.append((f"{i}.wav", 0.2, 0.3, f"b{i % 10}", ["north", "south"][site], ["north", "North"][site]))
    table = pd.DataFrame(rows, columns=["filename", "onset_s", "offset_s", "individual", "site", "typed"])
    table.to_csv(tmp_path / "calls.csv", index=False)
    study = Study(tmp_path / "calls.csv", out=tmp_path / "study", fmin_hz=0, fmax_hz=4000, n_types=1)
    assert "background alone also differed" in compare(study, "site").sentence
    assert "differ only by case" in str(compare(study, "typed"))


def test_within_types_the_types_own_means_play_no_part():
    rng = np.random.default_rng(0)
    calls = simulate("types", rng)
    cells = differences.Cells(find_design(calls.groups, [calls.callers], types=calls.types), calls.types)
    moved = calls.points + 50 * rng.normal(size=(2, 8))[calls.types]
    one, other = (differences.permutation_test(each, cells) for each in (calls.points, moved))
    assert one.statistics == pytest.approx(other.statistics)


def test_a_group_that_no_shuffle_reaches_is_not_claimed_to_differ():
    groups, callers = np.repeat(["mon", "tue", "fri"], 20), np.repeat([0, 0, 1], 20)
    points = np.random.default_rng(0).normal(size=(60, 3)) + 5 * (groups == "tue")[:, None]
    found = compare_groups(points, groups, {"callers": callers}, permutations=99)
    assert (found.p, found.groups["calls"].to_dict(), set(groups[~found.tested])) == (
        0.01,
        {"mon": 20, "tue": 20},
        {"fri"},
    )


def test_a_result_from_one_animal_says_so(study):
    found = compare(study.subset(study.callers == "b1"), "mood: a/b", control="date")
    assert "holds for that animal only" in str(found)


def test_what_a_design_cannot_show_is_said(study):
    assert "cannot answer" in compare(study.subset(np.isin(study.callers, ["b0", "b1", "b2", "b3"])), "sex").sentence
    assert "for these callers only" in compare(study.subset(np.isin(study.callers, ["b1", "b2"])), "mood: a/b").sentence


def test_days_bouts_and_copies_are_kept_together(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for day in range(4):
        samples = rng.normal(0, 0.01, 80_000)
        for start in [*range(4000, 12_000, 2000), *range(50_000, 58_000, 2000)]:
            samples[start : start + 800] += np.sin(rng.uniform(0.7, 0.9) * np.arange(800)) / 2
            rows.append((f"{day}.wav", start / 8000, start / 8000 + 0.1, day // 2, "ab"[day % 2], "ab"[start > 20_000]))
        soundfile.write(tmp_path / f"{day}.wav", samples, 8000)
    soundfile.write(tmp_path / "copy.wav", samples, 8000, subtype="PCM_16")
    rows += [("copy.wav", *row[1:]) for row in rows[-8:]]
    columns = ["filename", "onset_s", "offset_s", "day", "by_file", "by_bout"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "calls.csv", index=False)
    study = Study(tmp_path / "calls.csv", out=tmp_path / "study", n_types=1)
    assert list(study.units) == ["days", "recordings", "bouts", "copies"]
    by_file, by_bout = (compare(study, by) for by in columns[-2:])
    assert by_file.shuffled == "whole recordings within each of 2 days" and len(by_file.test.statistics) == 4
    assert by_bout.shuffled == "whole bouts within each of 2 days" and by_bout.groups["calls"].sum() == 32


def test_a_measurement_gives_slopes_and_numbers_can_be_names(table, tmp_path):
    calls = pd.read_csv(table)
    calls = calls[calls["mood: a/b"] == "calm"].assign(mass=lambda calls: 50 - 3 * (calls.index % 8))
    calls.assign(site=calls.index % 4 + 1).to_csv(tmp_path / "calls.csv", index=False)
    study = Study(tmp_path / "calls.csv", audio=table.parent, out=tmp_path / "study")
    mass = compare(study, "mass")
    assert mass.p < 0.05 and "peak frequency fell by" in mass.sentence.lower() and "read as a measurement" in str(mass)
    assert mass.traits.set_index("trait").at["f0_mean_hz", "effect"] == pytest.approx(-30, abs=1)
    assert "read as names of groups" in str(compare(study, "site"))
    assert compare(study, "site", read_as="measurement").per and not compare(study, "mass", read_as="groups").per
    voices = compare(study, "individual").traits.set_index("trait")["repeatability"]
    assert voices["duration_99_s"] < 0.1 and voices["f0_mean_hz"] > 0.95
