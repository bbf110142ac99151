import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/audit_pytorch_cbm.py"


def test_the_pytorch_example_finds_the_leak_of_joint_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(EXAMPLE))["result"]
    assert len(EXAMPLE.read_text().splitlines()) < 30
    assert result.summary.at["model", "leak"] > 0.3 > 0.1 > result.summary.at["leak-free", "leak"]
    assert "leaky" in set(result.concepts["verdict"])
    assert (tmp_path / "pytorch-audit/report.html").exists()
