import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.repairing import tuning

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture
def repair(roaming, tiny_clip, tiny_dinov2, tmp_path, monkeypatch):
    """Every learning row has the wing's label, and only eight in nine the head's."""
    monkeypatch.setattr(tuning, "LEAST_LABELS", 56)

    def run(count, out, **options):
        table = pd.read_csv(roaming.source).query("split != 'test'")
        table[:count].to_csv(answers := tmp_path / f"{out}.csv", index=False)
        given = {"model": tiny_clip, "backbone": tiny_dinov2, "labels": answers, "images": False}
        options = {"steps": 60, "lr": 2e-3} | options
        cbmlab.repair(roaming, 0, tmp_path / out, options=options, **given)
        return cbmlab.load_model(tmp_path / out / "repaired/model")

    return run


def test_it_tunes_for_the_concepts_that_have_enough_labels(repair, roaming, capsys):
    repair(30, "few")
    frozen = repair(60, "frozen", tune=False)
    assert "Tuning" not in capsys.readouterr().err
    tuned = repair(60, "tuned")
    assert "Tuning takes" in capsys.readouterr().err

    test = roaming.take(roaming.split == "test")
    before, after = (model.concepts(test) for model in (frozen, tuned))
    np.testing.assert_allclose(after["head: red"], before["head: red"], atol=1e-6)
    assert not np.allclose(after["wing: red"], before["wing: red"], atol=1e-3)
    assert ((after["wing: red"] > 0.5) == test.truth_for(["wing: red"])[:, 0]).all()
    assert (tuned.predict(test, {"wing: blue": 1}) == "a").all()
