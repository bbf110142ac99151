"""Arguments and printed commands as they are on Windows, simulated."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from cbmlab import console
from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.cli import app, patterns


@pytest.fixture(autouse=True)
def windows(monkeypatch, tmp_path):
    monkeypatch.setattr(console, "IS_WINDOWS", True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"results\cbm\model", r"results\cbm\model"),
        (r"C:\My Data\a.csv", r'"C:\My Data\a.csv"'),
        ("My Data\\", '"My Data\\\\"'),
        ("R&D|x", '"R&D|x"'),
        ("attr_*.csv", '"attr_*.csv"'),
        ("Crohn's", '"Crohn\'s"'),
        ('body={"a": "b&c"}', '"body={""a"": ""b&c""}"'),
        ("", '""'),
    ],
)
def test_a_word_of_a_command_stays_one_word(word, typed):
    assert console.command_line(["cbmlab", word]) == f"cbmlab {typed}"


def test_the_commands_of_reports_are_quoted_for_the_system(monkeypatch):
    remedies = Remedies(scores="my scores.csv")
    assert remedies.audit("", "", "b") == 'cbmlab audit "my scores.csv" --out audit-b'
    monkeypatch.setattr(console, "IS_WINDOWS", False)
    assert remedies.audit("", "", "b") == "cbmlab audit 'my scores.csv' --out audit-b"


def test_typer_is_given_the_arguments_so_that_it_expands_none(monkeypatch, tmp_path):
    (tmp_path / "attr_train.csv").touch()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, "home")
    monkeypatch.setattr(sys, "argv", ["cbmlab", "check", "attr_*.csv", "$HOME", "~/out"])
    given = []
    monkeypatch.setattr(app, "app", lambda arguments, **_: given.extend(arguments))
    app.main()
    assert given == ["check", "attr_*.csv", "$HOME", "home/out"]


def test_a_list_of_images_may_be_a_pattern_and_a_pattern_of_tables_stays_whole(tmp_path):
    for name in ("b.png", "a.png", "[a].png", "x_1.csv", "x_2.csv"):
        (tmp_path / name).touch()
    got = patterns.expanded(["?.png", "[a].png", "x_*.csv", "*.jpg"], but=patterns.TABLES)
    assert got == ["a.png", "b.png", "[a].png", "x_*.csv", "*.jpg"]


def test_the_tables_of_an_audit_may_be_a_pattern(command):
    truth = np.arange(40) % 2
    table = pd.DataFrame({"label": truth, "score:a": truth + 0.5, "true:a": truth})
    table.to_csv("run_first.csv", index=False)
    shutil.copy("run_first.csv", "run_second.csv")
    status, out, _ = command("audit", "run_*.csv", "--metric", "auc_c", "--out", "audit")
    assert status == 0
    assert "run_first" in out
    assert "run_second" in out
