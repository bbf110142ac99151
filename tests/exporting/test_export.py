"""Whole exports: their files, their script, and what is refused."""

import csv
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import cbmlab
from cbmlab import InputError
from cbmlab.errors import MissingExtraError
from cbmlab.exporting import api, predict
from cbmlab.exporting.card import model_card
from cbmlab.models.heads.linear import LinearHead
from tests.exported import assert_prints, findings, run_script

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
ROOT = Path(__file__).parents[2]
FILES = ["model-card.md", "model.onnx", "predict.py", "test-vectors.npz"]
ODD_CLASSES = ("=1+1", 'a "b", c\nd', "é | <b>x</b>")
ODD_CONCEPT = "![x](y) `z` | {{ 1 }} '''"


@pytest.fixture(scope="module")
def module_cache(cache_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CBMLAB_CACHE", str(cache_folder))
        yield


@pytest.fixture(scope="module")
def tuned(roaming, tiny_dinov2, tmp_path_factory, module_cache):
    """A run's model, which crops at marks; and its export."""
    folder = tmp_path_factory.mktemp("tuned")
    options = {"steps": 4, "lr": 1e-3}
    quick = {"locality": False, "metrics": [], "images": False}
    audit = cbmlab.run(roaming, "tuned-cbm", folder, backbone=tiny_dinov2, options=options, **quick)
    out = cbmlab.export(folder / "tuned-cbm/model", folder / "out")
    return cbmlab.load_model(folder / "tuned-cbm/model"), out, audit


@pytest.fixture(scope="module")
def graded(tmp_path_factory, module_cache):
    """A model of features, with odd names; and its export."""
    folder = tmp_path_factory.mktemp("graded")
    model = cbmlab.train(findings(folder), "probe-cbm")
    concepts = [replace(c, name=ODD_CONCEPT) if c.name == "halo" else c for c in model.vocabulary]
    model = replace(
        model,
        vocabulary=cbmlab.Vocabulary(tuple(concepts)),
        _target=replace(model._target, classes=ODD_CLASSES),
    )
    return model, cbmlab.export(model, folder / "out")


@pytest.fixture
def traced_already(graded, monkeypatch):
    monkeypatch.setattr(api, "as_onnx", lambda *_: (graded[1] / "model.onnx").read_bytes())


@pytest.mark.parametrize("settings", [{}, {"Head": "RED", "wing: blue": "no"}])
def test_the_script_predicts_as_cbmlab_does_without_it(tuned, roaming, settings):
    model, out, _ = tuned
    files = [image.path for image in roaming.images[:12]]
    assert_prints(out, files, settings, model.predict_table(files, settings))


def test_real_weights_on_real_images(real_data, tmp_path, command):
    data = cbmlab.load_dataset(real_data / "wbcatt/dataset.csv", limit=30)
    model = cbmlab.train(data, "local-cbm", steps=4)
    model.save(tmp_path / "model")
    status, printed, _ = command("export", tmp_path / "model", "--out", tmp_path / "out")
    assert (status, "model-card.md" in printed) == (0, True)
    files = [image.path for image in data.take(data.split == "test").images[:3]]
    settings = {"cell_size": "big"}
    in_float32 = replace(model, _compute=replace(model._compute, precision="float32"))
    assert_prints(tmp_path / "out", files, settings, in_float32.predict_table(files, settings))


def test_it_holds_nothing_of_the_training_images_or_of_this_computer(tuned, roaming):
    model, out, _ = tuned
    assert sorted(path.name for path in out.glob("[!.]*")) == FILES
    content = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    features = model._forward(roaming).features
    private = [
        *(text.encode() for text in (*roaming.ids, *roaming.inputs.digests())),
        *(str(path).encode() for path in (out.parents[1], ROOT, Path(np.__file__).parents[1])),
        *(fingerprint.tobytes() for fingerprint in model._cbm.outliers.train),
        *(row[:4].astype(kind).tobytes() for row in features for kind in ("f4", "f8")),
    ]
    assert not [found for found in private if found in content]
    assert model._cbm.outliers.mean[:4].tobytes() in content  # so the search can find an array
    graph = onnx.load(out / "model.onnx")
    onnx.checker.check_model(graph)
    assert {node.domain for node in graph.graph.node} == {""}


def test_the_card_has_the_verdicts_figures_and_limits(tuned, graded):
    model, out, audit = tuned
    card = (out / "model-card.md").read_text("utf-8")
    for name, verdict in audit.concepts["verdict"].items():
        assert any(f"| {name} |" in row and f"| {verdict} |" in row for row in card.splitlines())
    assert f"| AUC(C) | {audit.summary.loc['tuned-cbm', 'auc_c']:.2f} |" in card
    assert f"class-only {audit.summary.loc['class-only', 'auc_c']:.2f} |" in card
    assert "- **black-box**: A linear probe" in card
    assert "unchecked" not in card
    assert "Its concepts are unchecked" in (graded[1] / "model-card.md").read_text("utf-8")
    failed = replace(model, verdicts=dict.fromkeys(model.vocabulary.names, "unseen"))
    assert "4 concepts failed the audit" in model_card(failed, 0.0)


def test_names_stay_text(graded):
    model, out = graded
    card = (out / "model-card.md").read_text("utf-8")
    tokens = MarkdownIt("commonmark").enable("table").parse(card)
    texts = [part.content for t in tokens for part in t.children or () if part.type == "text"]
    assert ODD_CONCEPT in texts
    assert any(ODD_CLASSES[2] in text for text in texts)
    assert (out / "predict.py").read_text("utf-8") == Path(predict.__file__).read_text("utf-8")

    settings = {"size": 25, "spikes": 4, "shape": "very  long", ODD_CONCEPT: "yes"}
    expected = model.predict_table(np.load(out.parent / "x.npy"), settings)
    assert_prints(out, [out.parent / "x.npy"], settings, expected.replace("=1+1", "'=1+1"))
    printed = run_script(out, out.parent / "x.npy", "--set", "size=40").stdout
    assert "'=1+1" in {row["prediction"] for row in csv.DictReader(io.StringIO(printed))}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "needs --set"),
        ({"size": "big"}, "to a number"),
        ({"size": "inf"}, "to a number"),
        ({"size": "9", "spikes": "6"}, "a grade from 1 to 5"),
        ({"size": "9", "shape": "square"}, "to one of"),
        ({"size": "9", "shape: oval": "0.5"}, "0 .absent. or 1"),
        ({"size": "9", "shape: oval": "1", "shape: round": "1"}, "Only one"),
        ({"size": "9", "shap": "1"}, "Unknown concept"),
    ],
)
def test_the_script_refuses_the_corrections_that_cbmlab_does(graded, settings, reason):
    model, out = graded
    with pytest.raises(InputError):
        model.predict(np.zeros((1, 5)), settings)
    with pytest.raises(ValueError, match=reason):
        predict.Model(out / "model.onnx").corrections([f"{k}={v}" for k, v in settings.items()])


@pytest.mark.parametrize(
    "wrong",
    [{"size": np.nan}, {"spikes": 6}, {"shape: oval": 0.5}, {"shape: oval": 1, "shape: round": 1}],
)
def test_the_graph_answers_those_with_nan(graded, wrong):
    model, out = graded
    exported = predict.Model(out / "model.onnx")

    def outputs(settings):
        corrections = pd.Series(settings, model.vocabulary.names, float).to_numpy()
        found = exported(np.zeros(5, np.float32), corrections)
        return np.hstack([found["prediction"], found["probabilities"], found["concepts"]])

    assert np.isfinite(outputs({"size": 9})).all()
    assert np.isnan(outputs({"size": 9} | wrong)).all()


def test_the_script_checks_itself_and_names_a_bad_file(graded, tmp_path):
    out = shutil.copytree(graded[1], tmp_path / "out")
    assert run_script(out, "--check").stdout.startswith("Passed")
    vectors = dict(np.load(out / "test-vectors.npz"))
    vectors["probabilities"][-1] += 0.002
    np.savez(out / "test-vectors.npz", **vectors)
    assert run_script(out, "--check").returncode == 1
    np.save(tmp_path / "narrow.npy", np.zeros((2, 4)))
    done = run_script(out, tmp_path / "narrow.npy", "--set", "size=9")
    assert (done.returncode, done.stdout) == (2, "")
    assert "narrow.npy: each row must hold 5" in done.stderr


def test_a_graph_that_differs_from_its_model_is_not_written(graded, traced_already, tmp_path):
    model, _ = graded
    head = model._cbm.head
    other = replace(model._cbm, head=replace(head, bias=head.bias + np.array([0.05, 0, 0])))
    with pytest.raises(InputError, match="'probabilities' would differ"):
        cbmlab.export(replace(model, _cbm=other), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_no_users_file_is_lost(graded, traced_already, tmp_path):
    (tmp_path / "predict.py").write_text("mine")
    with pytest.raises(InputError, match="predict.py is not from cbmlab"):
        cbmlab.export(graded[0], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["predict.py"]

    out = shutil.copytree(graded[1], tmp_path / "out")
    (out / "model-card.md").write_text("with my notes")
    cbmlab.export(graded[0], out)
    assert (out / "model-card.previous-1.md").read_text() == "with my notes"
    assert {path.name for path in out.glob("[!.]*")} == {*FILES, "model-card.previous-1.md"}


def test_what_cannot_be_exported_is_refused_with_the_reason(graded, colours, tiny_clip, tmp_path):
    class OwnHead(LinearHead):
        pass

    model, _ = graded
    own = replace(model, _cbm=replace(model._cbm, head=OwnHead(**vars(model._cbm.head))))
    plugin = str(ROOT / "examples/plugin.py")
    network = cbmlab.train(colours, "cem", backbone=tiny_clip, plugins=plugin, epochs=1)
    plain = cbmlab.train(colours, "probe-cbm", backbone=tiny_clip)
    reasons = {
        "OwnHead has no form in ONNX": own,
        "a plugin's own network": network,
        "from an earlier cbmlab": ROOT / "tests/stored/models-5/parts/model",
        "crops, pads or filters": replace(plain, backbone={**plain.backbone, "uncropped": False}),
    }
    for reason, refused in reasons.items():
        with pytest.raises(InputError, match=f"cannot be exported: .*{reason}"):
            cbmlab.export(refused, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_without_the_extra_it_says_what_to_install(graded, monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None if "onnx" in name else name)
    with pytest.raises(MissingExtraError, match=r"\.\[onnx\]"):
        cbmlab.export(graded[0], tmp_path)
