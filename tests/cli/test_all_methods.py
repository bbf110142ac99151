import json

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.models.methods import METHODS
from cbmlab.readers.scores.audit_files import read_score_table
from tests import tiny_models
from tests.training_data import BRIEFLY


def test_every_method_in_one_run(command, squares, tiny_clip, tiny_dinov2, tmp_path, open_page):
    names = ["colour", "bright", "round", "tall"]
    (tmp_path / "concepts.txt").write_text("\n".join(names))
    options = {
        f"{method}.{key}": value for method in METHODS for key, value in BRIEFLY[method].items()
    }
    options |= {"naive.annotator": "similarity", "ph-cbm.residual": "true"}
    options |= {f"{name}.backbone": tiny_dinov2 for name in ("tuned-cbm", "local-cbm", "local-vlm")}
    options |= {"local-vlm.annotator": "similarity"}  # the squares have no marks
    options |= {"detector.model": tiny_models.save_owl(tmp_path / "owl", 1)}
    flags = [f"--method={method}" for method in METHODS]
    flags += [f"--option={key}={value}" for key, value in options.items()]
    flags += ["--concepts", tmp_path / "concepts.txt", "--model", tiny_clip]
    status, _, err = command("run", squares, *flags, "--out", out := tmp_path / "out")
    assert status == 0, err

    summary = json.loads((out / "summary.json").read_text())
    rows = {row["name"]: row for row in summary["rows"] if row["kind"] == "model"}
    assert list(rows) == list(METHODS)
    assert rows["labo"]["nec"] == 6
    assert 0.9 < rows["lf-cbm"]["anec_5"] <= 1
    assert rows["dn-cbm"]["auc_c"] > 0.9
    cautions = " ".join(summary["cautions"])
    assert "ph-cbm: Part of the input reaches the label" in cautions
    assert "dropped 'round', 'tall'" in cautions
    assert "concepts that all share" in cautions

    data = cbmlab.load_dataset(squares)
    for method in METHODS:
        saved = read_score_table(out / method / "scores.csv")
        model = cbmlab.load_model(out / method / "model")
        np.testing.assert_allclose(model.concepts(data), saved.scores, atol=1e-9)
        assert model.predict(data).tolist() == saved.predictions.tolist()

    curves = pd.read_csv(out / "interventions.csv").set_index("model").loc["cbm-independent"]
    assert curves[curves["share"] == 1]["accuracy"].tolist() == [1, 1, 1]
    page = open_page(out / "report.html")
    assert page.locator("#published-table tbody tr").count() >= len(METHODS)
    assert page.get_by_alt_text("Intervention curves").is_visible()
    page.get_by_text("cbm: top weights", exact=False).first.click()
    assert "colour: red" in page.locator(".weights .for").nth(0).locator("..").inner_text()

    assert command("audit", out / "dn-cbm/scores.csv", "--out", tmp_path / "again")[0] == 0
    again = json.loads((tmp_path / "again/summary.json").read_text())["rows"][0]
    assert again["auc_c"] == pytest.approx(rows["dn-cbm"]["auc_c"])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("vlg-cbm.crop_probabilty=0", "Did you mean 'crop_probability'"),
        ("vlg-cbm.annotator=eyes", "'similarity', 'detector', 'chat'"),
        ("model=x", "Say whose model"),
        ("detector.model={clip}", "needs OWL-ViT"),
    ],
)
def test_mistakes_stop_a_run_before_any_work(
    command, squares, tiny_clip, tmp_path, option, message, tasks
):
    flags = ["--method=cbm", "--method=vlg-cbm", "--option", option.format(clip=tiny_clip)]
    status, _, err = command(
        "run", squares, *flags, "--model", tiny_clip, "--out", tmp_path / "out"
    )
    assert (status, message in err, tasks) == (2, True, [])
