import pytest

from cbmlab import InputError
from cbmlab.studies.config import read_study_file

DATA = '\n[[datasets]]\npath = "shapes"\n'


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "s.toml").write_text(text, encoding)
        return read_study_file(tmp_path / "s.toml")

    return run


def test_the_more_particular_setting_wins_and_fixes_a_grid(read, tmp_path):
    study = read(
        """
        methods = ["cbm", {name = "sparse", method = "cbm", lam = 0.5}, "vlg-cbm"]
        options = {lr = 0.1, cbm.hidden = 8, chat.extra_body = {a = 1}}
        grid = {lam = [0.1, 0.2], detector.boxes = [1, 2]}
        [[datasets]]
        path = "shapes"
        [[datasets]]
        path = 'cells\\dataset.csv'
        options = {lr = 0.3, cbm.lam = 0.9, vlg-cbm.annotations = "mine.csv"}
        """,
        "utf-8-sig",
    )
    shapes, cells = (data.methods for data in study.datasets)
    assert [str(point) for point in shapes["cbm"]] == ["lam=0.1", "lam=0.2"]
    assert str(shapes["vlg-cbm"][3]) == "lam=0.2, detector.boxes=2"
    (sparse,), (cbm,) = shapes["sparse"], cells["cbm"]
    assert [getattr(sparse.spec.options, key) for key in ("lam", "lr", "hidden")] == [0.5, 0.1, 0]
    assert [getattr(cbm.spec.options, key) for key in ("lam", "lr", "hidden")] == [0.9, 0.3, 8]
    assert [point.spec.annotations for point in cells["vlg-cbm"]] == [
        str(tmp_path / "mine.csv")
    ] * 2
    assert study.datasets[1].name == "cells"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sedes = [0]\nmethods = ["cbm"]' + DATA, "s.toml: Unknown study option 'sedes'.*'seeds'"),
        ('methods = ["cbm"]' + DATA + DATA + "limt = 3", r"\]\] number 2: .*Did you mean 'limit'"),
        ('methods = ["cbm", "lf_cbm"]' + DATA, "methods, number 2: .*Did you mean 'lf-cbm'"),
        ('methods = [{name = "cbm", lamm = 1}]' + DATA, "number 1: .*Did you mean 'lam'"),
        ('methods = ["cbm"]' + DATA + "options.cbm.lamm = 1", "number 1: options: .*mean 'lam'"),
        ('methods = ["cbm"]\ngrid.lam = [1, -1]' + DATA, "grid: .*lam=-1 is wrong"),
        ('methods = ["cbm"]\ngrid.lam = 1' + DATA, "needs a list of values"),
        ('methods = ["cbm"]\ngrid.lam = [1]\noptions.lam = 2' + DATA, "also fixed"),
        ('methods = ["cbm"]\noptions.chat.timout = 1' + DATA, "Did you mean 'timeout'"),
        ('methods = ["cbm"]\nselect = "f1"' + DATA, "Did you mean 'f1_y'"),
        ('methods = ["cbm", "cbm"]' + DATA, "'cbm' appears twice"),
        ('methods = ["cbm"]' + DATA + DATA, "'shapes' appears twice"),
        ('seeds = [1, 1]\nmethods = ["cbm"]' + DATA, "seed '1' appears twice"),
        ('methods = [{name = "../up", method = "cbm"}]' + DATA, "could be a folder's"),
        ('methods = [{name = "random", method = "cbm"}]' + DATA, "name of a reference row"),
        ('methods = [{name = "a", scores = "{sed}.csv"}]' + DATA, "Did you mean 'seed'"),
        ("methods = [3]" + DATA, "methods, number 1"),
        ('methods = ["cbm"]', "needs 'datasets'"),
        ('methods = ["cbm"]\n[[datasets]]\npath = "C:\\Users"', "not TOML.*single quotes"),
        ("format = 2", "Upgrade cbmlab"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
