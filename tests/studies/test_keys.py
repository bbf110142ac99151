"""Users' finished jobs are found by these keys, so they change only with `TRAINING_VERSION`."""

from dataclasses import dataclass

import cbmlab
from cbmlab.encoders.hardware import as_compute
from cbmlab.models.heads.linear import SparseHeadOptions
from cbmlab.studies.config import read_study_file
from cbmlab.studies.jobs import StudyContext
from cbmlab.studies.keys import _options_identity
from cbmlab.studies.schedule import make_schedule

STUDY = """
methods = [
  "cbm", "cbm-joint", "naive", "labo", "lf-cbm", "vlg-cbm", "ph-cbm",
  {name = "dn-cbm", words = "words.txt"},
  {name = "given", method = "lf-cbm", annotations = "given.csv", bottleneck = "hard"},
]
datasets = [{path = "data.csv"}]

[options]
similarity.model = "nobody/clip"
similarity.templates = "a {concept}"
detector.model = "nobody/owl"
detector.label_aware = true
chat.model = "m"
chat.base_url = "http://localhost:1/v1"
chat.timeout = 3
"""


def test_they_have_not_changed(tmp_path):
    rows = range(40)
    for row in rows:
        (tmp_path / f"{row}.pgm").write_bytes(b"P5 1 1 255 " + bytes([row]))
    lines = [f"{row}.pgm,{'ab'[row % 2]},{row % 3 // 2}" for row in rows]
    (tmp_path / "data.csv").write_text("\n".join(["image,label,round", *lines]))
    scores = [f"{row}.pgm,{row}" for row in rows]
    (tmp_path / "given.csv").write_text("\n".join(["image,score:round", *scores]))
    (tmp_path / "words.txt").write_text("round")
    (tmp_path / "study.toml").write_text(STUDY)
    loaded = {tmp_path.name: cbmlab.load_dataset(tmp_path / "data.csv")}
    context = StudyContext(tmp_path, as_compute(), [], "f1_y", [])
    schedule = make_schedule(read_study_file(tmp_path / "study.toml"), loaded, context, False)
    assert {job.method: job.key for job in schedule.jobs} == {
        "cbm": "f07056da7bb5fefa",
        "cbm-joint": "923984ce1750ed43",
        "naive": "d4454adf9cf2cfed",
        "labo": "ff4a30ff3a9a0a05",
        "lf-cbm": "959d9dbf2d79c7c1",
        "vlg-cbm": "7ddb0f5e26492278",
        "ph-cbm": "214b9453822aa0a6",
        "dn-cbm": "bf3a78fd1eda80ba",
        "given": "d04115958ccd486e",
    }


def test_a_new_field_or_option_changes_no_identity():
    @dataclass(frozen=True)
    class Graded(cbmlab.Concept):
        grades: int = 2

    class More(SparseHeadOptions):
        more: bool = False

    plain, graded = (cbmlab.Vocabulary((kind("red"),)) for kind in (cbmlab.Concept, Graded))
    assert plain.identity() == graded.identity()
    assert plain.identity() != cbmlab.Vocabulary((cbmlab.Concept("red", ("crimson",)),)).identity()
    assert _options_identity(More(lam=0.1), True) == _options_identity(
        SparseHeadOptions(lam=0.1), True
    )
    assert _options_identity(More(more=True), True) != _options_identity(More(), True)
