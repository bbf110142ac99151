import shutil
import subprocess

import pytest

from cbmlab.report.tables import Cell, Table, as_latex, as_markdown

AWKWARD = ["[a]&b_c%", r"\input{x}$#^~", "*é|ż<b>ą猫α"]
TABLE = Table("5 ± 1%", ["Data", "F1 ↑"], [[Cell(n), Cell(n, 2)] for n in AWKWARD], 1)


def test_latex_compiles_whatever_the_names(tmp_path):
    assert r"\textbackslash{}input\{x\}" in as_latex(TABLE)
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    (tmp_path / "t.tex").write_text(as_latex(TABLE), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_markdown_shows_names_as_text():
    from markdown_it import MarkdownIt

    cells = MarkdownIt("js-default").parse(as_markdown(TABLE))
    shown = ["".join(part.content for part in cell.children) for cell in cells if cell.children]
    assert shown[2:8:2] == AWKWARD
