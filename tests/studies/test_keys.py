"""Users' finished jobs are found by these keys, which are the first release's."""

import cbmlab
from cbmlab.studies.config import read_study_file
from cbmlab.studies.jobs import StudyContext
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
    context = StudyContext(tmp_path, None, [], "f1_y", [])
    schedule = make_schedule(read_study_file(tmp_path / "study.toml"), loaded, context, False)
    assert {job.method: job.key for job in schedule.jobs} == {
        "cbm": "68276a84418f4a50",
        "cbm-joint": "325fb8d01d2c6ab8",
        "naive": "b2b1f5dc1759b416",
        "labo": "112a925bfa0d5045",
        "lf-cbm": "3c57aebe19fe3eb9",
        "vlg-cbm": "0202364a4581cc23",
        "ph-cbm": "7dfba967571af933",
        "dn-cbm": "f287e0f02bb4f1df",
        "given": "4e979cdc4c353727",
    }
