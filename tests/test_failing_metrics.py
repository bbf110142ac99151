"""A user's metric that fails costs only its own column."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.errors import CbmlabWarning
from tests.simulated import simulate

TYPO = "failed with IndexError: index 99 is out of bounds"


def typo(scores, truth):
    return scores[:, 99].mean()


@pytest.fixture
def study_file(tmp_path, squares, tiny_clip):
    lines = ['methods = ["cbm"]', 'metrics = ["flaky"]', 'datasets = [{path = "squares/data.csv"}]']
    lines.append(f'options = {{"similarity.model" = {json.dumps(tiny_clip)}, epochs = 1}}')
    (tmp_path / "study.toml").write_text("\n".join(lines))
    return tmp_path / "study.toml"


@pytest.mark.parametrize(
    ("compute", "reason"),
    [
        (typo, TYPO),
        (lambda scores, truth: None, "it returned NoneType, not a number"),
        (lambda scores, truth: scores.mean(axis=0), r"the shape \(2,\), not one number"),
        (lambda scores, truth: np.complex64(1j), "it returned complex, not a number"),
        (lambda scores, truth: cbmlab.Result("high"), "it returned str, not a number"),
        (lambda scores, truth: cbmlab.Result(1, details=None), "failed with AttributeError"),
        (lambda scores, truth: sys.exit("No licence"), "failed with SystemExit: No licence"),
    ],
)
def test_it_is_undefined_with_the_reason(compute, reason):
    with pytest.warns(CbmlabWarning, match=f"The metric mine is undefined.*{reason}"):
        result = cbmlab.audit(*simulate(100, 2).arrays, metrics={"mine": compute})
    assert result.summary["mine"].isna().all()
    assert result.summary.at["model", "auc_c"] > 0.7


def test_a_run_saves_its_models(squares, tiny_clip, tmp_path):
    options = {"epochs": 1}
    with pytest.warns(CbmlabWarning, match=TYPO):
        cbmlab.run(
            squares, "cbm", tmp_path, model=tiny_clip, options=options, metrics=typo, folds=2
        )
    assert cbmlab.load_model(tmp_path / "cbm/model").classes == ("cool", "warm")
    assert TYPO in (tmp_path / "report.html").read_text()


def test_a_wrong_signature_is_refused_before_the_data_is_read(tmp_path):
    with pytest.raises(cbmlab.InputError, match="must take scores and truth"):
        cbmlab.run("absent.csv", "cbm", tmp_path, metrics=lambda scores: 0)


def test_a_study_keeps_its_other_figures_and_tries_again(study_file, tmp_path):
    out = tmp_path / "out"
    flaky = cbmlab.Metric("flaky", lambda scores, truth: float((tmp_path / "needed").read_text()))
    first = cbmlab.study(study_file, out, plugins=flaky)
    assert (first.failures.empty, first.results["flaky"].isna().all()) == (True, True)
    assert "failed with FileNotFoundError" in (out / "report.html").read_text()
    (tmp_path / "needed").write_text("0.25")
    cbmlab.study(study_file, out, plugins=flaky)
    assert pd.read_csv(out / "results.csv")["flaky"].tolist() == [0.25]

    for pattern in ("jobs/*/audit-*.json", "jobs/*/training.json"):
        (record,) = out.glob(pattern)
        record.write_text('{"format": 1, "row": 3}')
        with pytest.raises(cbmlab.InputError, match=f"{record.name} is damaged.*Delete it"):
            cbmlab.study(study_file, out, plugins=flaky)
        record.unlink()
    assert cbmlab.study(study_file, out, plugins=flaky).results["flaky"].tolist() == [0.25]
