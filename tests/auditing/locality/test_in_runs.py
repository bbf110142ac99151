"""The locality test of cbmlab's own models: by its command, in `run` and in studies."""

import json

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.auditing.locality.edits import Hidden, Swapped
from cbmlab.auditing.verdicts import FAILED
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.models import probing
from cbmlab.pipeline import learning as fitting
from tests.marked_pictures import write_spots

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
QUICK = {"epochs": 3}


@pytest.fixture
def spots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_spots(tmp_path / "spots", 48, one_class=True, test_every=3)


@pytest.fixture
def encoded(monkeypatch):
    """The edits that reach a backbone."""
    edits = []
    feed = ImageEncoder.feed

    def counting(self, images):
        edits.extend(image for image in images if isinstance(image, Hidden | Swapped))
        return feed(self, images)

    monkeypatch.setattr(ImageEncoder, "feed", counting)
    return edits


def test_a_run_reports_what_the_command_finds_and_they_share_their_passes(
    spots, tiny_clip, encoded, command, open_page, tmp_path
):
    audit = cbmlab.run(spots, ["cbm", "labo"], "out", model=tiny_clip, options=QUICK, metrics=[])
    assert len(encoded) == 16 * 6  # three regions, hidden and swapped, once for both models

    arguments = "locality", "out/cbm/model", "spots/data.csv", "--regions", "spots/regions.csv"
    assert command(*arguments, "--concepts", "spots/concepts.csv", "--out", "alone")[0] == 0
    assert len(encoded) == 16 * 6
    alone = pd.read_csv("alone/concepts.csv", index_col="concept")
    overall = json.loads((tmp_path / "alone/summary.json").read_text())
    row = json.loads((tmp_path / "out/summary.json").read_text())["rows"][0]
    assert audit.summary.loc["cbm", "locality"] == row["locality"] == overall["locality"]
    assert row["intervals"]["locality"] == [overall["low"], overall["high"]]
    concepts = audit.concepts[audit.concepts["model"] == "cbm"]
    np.testing.assert_allclose(concepts["locality"], alone["locality"], rtol=1e-4)

    # The three concepts are one and the same, so no model can tell their spots apart.
    failing = list(concepts.index[concepts["locality_verdict"] == "not local"])
    assert failing
    page = open_page(tmp_path / "out/report.html")
    assert set(concepts.loc[failing, "verdict"]) <= set(FAILED)
    assert "not local" in set(concepts["verdict"])
    saved = cbmlab.load_model(tmp_path / "out/cbm/model")
    explained = saved.explain("spots/images/000.png").concepts.loc[concepts.index]
    assert explained[["verdict", "reason"]].equals(concepts[["verdict", "reason"]])
    rows = page.locator("#concepts tr[data-model=cbm] .verdict")
    assert [text.split(" ", 1)[1] for text in rows.all_inner_texts()] == list(concepts["verdict"])
    assert page.get_by_alt_text("Hidden regions against concepts").count() == 2
    assert page.locator("#locality .edits img").first.is_visible()

    # With no concepts in DATA, the model says which regions there are.
    pd.read_csv("spots/data.csv")[["image", "label", "split"]].to_csv("spots/data.csv", index=False)
    with (tmp_path / "spots/regions.csv").open("a") as marks:
        marks.write("images/000.png,wng,5,5\n")
    status, _, err = command(*arguments, "--out", "alone")
    assert (status, "row 146" in err, "Did you mean 'wing'" in err) == (2, True, True)


def test_a_run_can_do_without_the_test_or_its_pictures(spots, tiny_clip, encoded, tmp_path):
    options = {"model": tiny_clip, "options": QUICK, "metrics": []}
    off = cbmlab.run(spots, "cbm", "out", locality=False, **options)
    assert ("locality" in off.summary, "locality" in off.concepts, encoded) == (False, False, [])
    cbmlab.run(spots, "cbm", "out", images=False, locality_budget=30, **options)
    assert len(encoded) == 4 * 6
    page = (tmp_path / "out/report.html").read_text()
    private = (tmp_path / "out/report.private.js").read_text()
    assert ("Hidden regions against" in page, "image/jpeg" in private) == (True, False)


def test_under_folds_no_model_is_tested_on_an_image_or_a_donor_that_it_saw(
    spots, tiny_clip, monkeypatch
):
    learned_from = {}
    tested_on = {}
    learn = fitting.learn
    answer = probing.scores_and_probabilities

    def learning(*arguments):
        learned = learn(*arguments)
        rows = np.flatnonzero(learned.data.split != "test")
        learned_from[learned.model] = {learned.data.images[row].digest() for row in rows}
        return learned

    def answering(model, images):
        sources = [getattr(image, "image", image) for image in images]
        sources += [image.donor for image in images if isinstance(image, Swapped)]
        tested_on[model] = {image.digest() for image in sources}
        return answer(model, images)

    monkeypatch.setattr(fitting, "learn", learning)
    monkeypatch.setattr(probing, "scores_and_probabilities", answering)
    audit = cbmlab.run(spots, "cbm", "out", folds=2, model=tiny_clip, options=QUICK, metrics=[])
    assert audit.summary.loc["cbm", "locality"] > 0
    assert len(tested_on) == 2
    assert len(set().union(*tested_on.values())) == len(spots)
    for model, images in tested_on.items():
        assert not images & learned_from[model]


def test_a_study_repeats_only_the_test_when_marks_change(spots, tiny_clip, tmp_path):
    def study(top="", **options):
        (tmp_path / "study.toml").write_text(
            f'{top}\nmethods = ["cbm"]\nmetrics = []\n'
            f"options = {{backbone = '{tiny_clip}', epochs = 3}}\n"
            '[[datasets]]\npath = "spots/data.csv"\n'
            'concepts = "spots/concepts.csv"\nregions = "spots/regions.csv"'
        )
        return cbmlab.study("study.toml", "out", **options)

    first = study().results.loc[0]
    (job,) = (tmp_path / "out/jobs").iterdir()
    direct = cbmlab.locality(cbmlab.load_model(job / "model", backbone=tiny_clip), spots)
    assert first["locality"] == pytest.approx(direct.value)
    assert "Locality" in (tmp_path / "out/tables/results.md").read_text()
    assert "wing hidden" in (tmp_path / "out/datasets/spots/report.private.js").read_text()
    assert study(dry_run=True).jobs["status"].tolist() == ["done"]

    written = {path: path.stat().st_mtime_ns for path in job.glob("*.json")}
    marks = pd.read_csv("spots/regions.csv")
    marks.assign(y=marks["y"] + 8).to_csv("spots/regions.csv", index=False)
    assert study(dry_run=True).jobs["status"].tolist() == ["to do"]
    assert study("locality = false", dry_run=True).jobs["status"].tolist() == ["done"]
    assert study().results.loc[0, "locality"] != first["locality"]
    assert written == {path: path.stat().st_mtime_ns for path in written}
