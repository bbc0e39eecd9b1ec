from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated_callers import simulate, traits_of

from callmap.analysis.comparison import compare_groups
from callmap.analysis.traits import repeatability
from callmap.study.variables import read_variable
from helpers import CallmapError, Settings


def effects(groups, callers, *, snr_db=None, amounts=None, **traits):
    snr_db = np.random.default_rng(9).normal(size=len(groups)) if snr_db is None else snr_db
    table = pd.DataFrame({**traits, "snr_db": snr_db})
    points = table.fillna(0).to_numpy()
    found = compare_groups(points, groups, {"callers": callers}, amounts=amounts, traits=table, permutations=199)
    return found.effects.set_index("trait")


@pytest.mark.parametrize("design", ["nested", "mixed", "bouts", "temperature"])
def test_a_change_of_pitch_is_found_in_pitch_alone_and_its_interval_covers_it(design):
    rng = np.random.default_rng(0)
    tables = pd.concat([traits_of(simulate(design, rng, effect=4), 39, seed) for seed in range(25)], keys=range(25))
    pitch, others = tables.xs("pitch", level=1), tables.drop("pitch", level=1)
    assert (pitch["p_adjusted"] <= 0.05).sum() >= 23 and ((pitch["low"] < 4) & (pitch["high"] > 4)).sum() >= 21
    assert (others["p_adjusted"].groupby(level=0).min() <= 0.05).sum() <= 4


def test_balanced_designs_give_the_intervals_of_t_tests():
    rng, callers = np.random.default_rng(0), np.repeat(np.arange(10), 8)
    pitch, halves = rng.normal(size=80) + rng.normal(size=10)[callers], np.tile(np.repeat([0, 1], 4), 10)
    means = pitch.reshape(10, 2, 4).mean(axis=2)
    paired, apart = stats.ttest_rel(means[:, 1], means[:, 0]), stats.ttest_ind(means[5:].mean(1), means[:5].mean(1))
    for groups, test in ((halves, paired), (callers // 5, apart)):
        found = effects(groups, callers, pitch=pitch).loc["pitch", ["low", "high"]]
        assert found.tolist() == pytest.approx(test.confidence_interval())


def test_effects_and_repeatability_agree_with_a_mixed_model():
    from statsmodels.formula.api import mixedlm

    rng = np.random.default_rng(0)
    callers = np.repeat(np.arange(24), rng.integers(8, 30, 24))
    mass = rng.uniform(20, 40, 24)[callers]
    pitch = 3000 - 30 * mass + rng.normal(0, 100, 24)[callers] + rng.normal(0, 80, len(callers))
    calls = pd.DataFrame({"pitch": pitch, "mass": mass})
    model, row = mixedlm("pitch ~ mass", calls, groups=callers).fit(), effects(mass, callers, amounts=mass, pitch=pitch)
    assert row.at["pitch", "effect"] == pytest.approx(model.params["mass"], rel=0.02)
    assert row.loc["pitch", ["low", "high"]].tolist() == pytest.approx(model.conf_int().loc["mass"].tolist(), rel=0.15)
    empty = mixedlm("pitch ~ 1", calls, groups=callers).fit()
    between = empty.cov_re.iat[0, 0]
    found = repeatability(calls[["pitch"]], callers, np.arange(len(callers)))[0, 0]
    assert found == pytest.approx(between / (between + empty.scale), abs=0.03)


def test_a_days_sound_is_not_credited_to_the_voice():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    traits = pd.DataFrame({"pitch": rng.normal(size=200)[days] + rng.normal(0, 0.3, 2000)})
    assert (
        repeatability(traits, days // 2, days)[0, 0]
        < 0.15
        < 0.4
        < repeatability(traits, days // 2, days.argsort())[0, 0]
    )


def test_each_of_several_groups_is_set_against_the_rest():
    rng, callers, groups = np.random.default_rng(0), np.repeat(np.arange(8), 30), np.tile(list("abc"), 80)
    found = effects(groups, callers, pitch=10 * (groups == "b") + rng.normal(0, 0.1, 240) + callers)
    assert found["group"].tolist() == list("abc") and found["effect"].tolist() == pytest.approx([-5, 10, -5], abs=0.1)


def test_traits_that_follow_the_noise_or_are_often_missing_are_told_apart():
    rng, callers, groups = np.random.default_rng(0), np.repeat(np.arange(10), 20), np.tile([0, 1], 100)
    snr_db, noise = 20 + 6 * groups + rng.normal(0, 4, 200), rng.normal(size=(3, 200))
    pitch = np.where(rng.random(200) < 0.4, np.nan, 3 * groups + noise[0])
    traits = {"pitch": pitch, "entropy": noise[1] - snr_db, "duration": noise[2], "fixed": 0.1, "unknown": np.nan}
    found = effects(groups, callers, snr_db=snr_db, **traits)
    assert found.index[found["follows_snr"]].tolist() == ["entropy"]
    assert found.at["pitch", "effect"] == pytest.approx(3, abs=0.5) and found.at["pitch", "measured"] < 0.7
    assert found.loc[["fixed", "unknown"], "p"].tolist() == [1, 1] and np.isnan(found.at["unknown", "effect"])


def read(column, cells, **options):
    study = SimpleNamespace(calls=pd.DataFrame({column: cells.split("|")}), settings=Settings())
    return read_variable(study, column, **options)


@pytest.mark.parametrize(
    "cells",
    [
        "2024-05-01|2024-05-13 06:31|2024/9/2",
        "1/5/2024|13/05/2024|02.09.2024",
        "5/1/24|5/13/24 6:31 PM|9/2/24",
        "1 May 2024|13-May-24|2nd Sept 2024",
        "May 1, 2024|May 13, 2024|September 2, 2024",
        "20240501|20240513|20240902",
        "240501|240513|240902",
    ],
)
def test_dates_are_read_as_people_type_them(cells):
    found = read("date", cells)
    assert found.kind == "date" and found.values.tolist() == ["2024-05-01", "2024-05-13", "2024-09-02"]
    assert np.diff(found.amounts).tolist() == [12, 112]


@pytest.mark.parametrize(
    "cells", ["01/05/2024|02/05/2024|03/06/2024", "13/05/2024|05/14/2024|1/1/2024", "980|1,250|1,300"]
)
def test_ambiguous_values_are_refused_by_name(cells):
    with pytest.raises(CallmapError, match=r"'when'.*'(01/05/2024|05/14/2024|1,250)'.* ambiguous"):
        read("when", cells)


@pytest.mark.parametrize(
    ("column", "cells", "amounts"),
    [
        ("mass", "30|32|44", [30, 32, 44]),
        ("mass", "30,5 g|32 g|?|4g", [30.5, 32, np.nan, 4]),
        ("age", "1|2|3", [1, 2, 3]),
        ("pen", "1|2|3", None),
        ("site", "10|25|31", None),
        ("song", "1a|2b|3c", None),
    ],
)
def test_numbers_are_measurements_unless_they_look_like_names(column, cells, amounts):
    found = read(column, cells)
    np.testing.assert_equal(found.amounts, amounts)
    assert found.unread == ("?",) * ("?" in cells)
