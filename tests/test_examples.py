import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import cbmlab

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def test_the_pytorch_example_finds_the_leak_of_joint_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(EXAMPLES / "audit_pytorch_cbm.py"))["result"]
    assert len((EXAMPLES / "audit_pytorch_cbm.py").read_text().splitlines()) < 30
    assert result.summary.at["model", "leak"] > 0.3 > 0.1 > result.summary.at["leak-free", "leak"]
    assert "leaky" in set(result.concepts["verdict"])
    assert (tmp_path / "pytorch-audit/report.html").exists()


def test_the_pyc_example_audits_what_the_real_heads_read(tmp_path, monkeypatch):
    pytest.importorskip("torch_concepts")
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path(str(EXAMPLES / "audit_pyc.py"))
    summary = made["result"].summary
    for name in ("CBM", "CEM"):
        own = made[name.lower()](query=["class"], input=made["x"]).logits["class"].tensor
        accuracy = (own.argmax(dim=1) == made["labels"])[1000:].double().mean()
        assert summary.at[name, "accuracy_y"] == pytest.approx(float(accuracy))
    assert summary.at["CEM", "named_f1"] < summary.at["CEM", "f1_y"] - 0.3
    assert list(made["of_cbm"].concepts.index) == made["names"]


def test_pycs_tensors_are_matched_by_name():
    pyc, torch = pytest.importorskip("torch_concepts"), pytest.importorskip("torch")
    from torch_concepts.tensor import AnnotatedTensor

    rng = np.random.default_rng(0)
    big, colour = rng.integers(2, size=200), rng.integers(3, size=200)
    exact = torch.tensor(np.column_stack([big, np.eye(3)[colour]]))
    scores = AnnotatedTensor(exact, pyc.Annotations(labels=["big", "colour"], cardinalities=[1, 3]))
    backwards = pyc.Annotations(labels=["colour", "big"], cardinalities=[3, 1])
    for truth in (
        AnnotatedTensor(exact[:, [1, 2, 3, 0]], backwards),
        AnnotatedTensor(torch.tensor(np.column_stack([colour, big])), backwards.to_concept_space()),
    ):
        concepts = cbmlab.audit(scores, truth, big, metrics=[]).concepts
        assert concepts["auc"].to_dict() == dict.fromkeys(
            ["big", "colour: 0", "colour: 1", "colour: 2"], 1
        )


def test_the_locality_example_finds_that_its_network_looks_in_the_right_place(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(EXAMPLES / "locality_pytorch.py"))["result"]
    assert len((EXAMPLES / "locality_pytorch.py").read_text().splitlines()) < 30
    assert result.summary["low"] > 2
    assert (tmp_path / "pytorch-locality/report.html").exists()


def test_the_text_example_keeps_only_the_aspects_that_the_reviews_mention(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    verdicts = runpy.run_path(str(EXAMPLES / "text_features.py"))["result"].concepts["verdict"]
    assert set(verdicts[verdicts == "keep"].index.get_level_values(-1)) == {
        "good food",
        "good service",
        "quiet",
    }


def test_the_notebook_runs_in_a_kernel_and_shows_a_report(tmp_path, tiny_clip):
    notebook = nbformat.read(EXAMPLES / "first_report.ipynb", as_version=4)
    assert notebook.cells.pop(1).source.startswith("%pip install")
    for cell in notebook.cells:
        cell.source = cell.source.replace('("shapes")', '("shapes", limit=60)')
        cell.source = cell.source.replace("locality=False", f"locality=False, model={tiny_clip!r}")
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out["data"] for c in notebook.cells for out in c.get("outputs", ()) if "data" in out]
    assert any("labo" in output.get("text/html", "") for output in shown)
    assert "image/png" in shown[-1]
    assert (tmp_path / "results/report.html").exists()
