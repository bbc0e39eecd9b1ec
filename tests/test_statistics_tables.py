"""`callmap export --to tables`, read back as a user would."""

import numpy as np
import pandas as pd
import pytest

from callmap.presentation.cli import main
from callmap.study.statistics_tables import statistics_tables
from helpers import Study


def test_the_files_agree_with_each_other_and_keep_a_models_labels_apart(clips, tmp_path, capsys):
    source = pd.read_csv(clips).assign(peak_hz="mine")
    source.loc[:2, "label"] = None
    source.to_csv(clips, index=False)
    study = Study(clips, out=tmp_path / "study")
    kind = study.labels[5]
    study.reviews.accept([0, 1], [kind, kind])
    study.review([3], not_a_call=True)
    study.save()
    command = ["export", str(study.folder), "--to", "tables", "--out", str(tmp_path / "R")]
    assert main(command) == 0

    features, summary = (pd.read_csv(tmp_path / f"R/{name}.csv") for name in ("features", "type_summary"))
    calls, types = (pd.read_csv(tmp_path / f"R/{name}_distances.csv", index_col=0) for name in ("call", "type"))
    assert features["id"].tolist() == study.calls["id"].tolist() and (features["peak_hz_source"] == "mine").all()
    assert list(calls.index) == list(calls.columns) == features["id"].drop(3).tolist()
    assert calls.iat[0, 1] == pytest.approx(study.space.distances([0], [1]).item(), rel=1e-4)

    human = features[features["labelled_by"] == "source"]
    row, by_model = (summary.set_index(["label", "labelled_by"]).loc[kind, by] for by in ("source or person", "model"))
    own = human[human["label"] == kind]
    assert (row["n_calls"], by_model["n_calls"]) == (len(own), 2)
    assert [row["peak_hz_mean"], row["peak_hz_sd"]] == pytest.approx([own["peak_hz"].mean(), own["peak_hz"].std()])
    for name, others in human.groupby("label"):
        block = calls.loc[own["id"], others["id"]].to_numpy()
        assert types.at[kind, name] == pytest.approx(block[block > 0].mean(), rel=1e-4)

    (tmp_path / "R/features.csv").write_text("my work")
    assert main(command) == 1 and "will not be overwritten" in capsys.readouterr().err


def test_a_large_study_is_sampled_and_an_unlabelled_one_uses_found_types(clips):
    pd.read_csv(clips).drop(columns="label").to_csv(clips, index=False)
    study = Study(clips, n_types=2)
    tables = statistics_tables(study, max_calls=12)
    features, summary = tables["features"], tables["type_summary"]
    assert tables["call_distances"]["id"].tolist() == features.loc[features["in_call_distances"], "id"].tolist()
    assert 6 <= len(tables["call_distances"]) <= 12
    found = study.types.assignments
    assert summary["n_calls"].tolist() == np.bincount(found[found >= 0]).tolist()
    assert summary.columns[0] == "found_type" and (summary["labelled_by"] == "model").all()
