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
        "cbm": "48ddf7c467e9f85e",
        "cbm-joint": "dfdb89f478c3edbd",
        "naive": "ed11dd86868a12f8",
        "labo": "cb75e228da174c6d",
        "lf-cbm": "e94c336f013218fa",
        "vlg-cbm": "c61311652477f5c4",
        "ph-cbm": "81db711482c65f85",
        "dn-cbm": "bf691ed76ede6aab",
        "given": "88b39a4a3467071d",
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
