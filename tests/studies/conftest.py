import pytest

QUICK = """
[options]
similarity.model = '{clip}'
lr = 0.02
{more}

[[datasets]]
path = "squares/data.csv"
"""


@pytest.fixture
def write_study(squares, tiny_clip, tmp_path):
    """A study of the squares, from its top lines and any more options."""

    def write(top, more=""):
        (tmp_path / "study.toml").write_text(top + QUICK.format(clip=tiny_clip, more=more))
        return tmp_path / "study.toml"

    return write
