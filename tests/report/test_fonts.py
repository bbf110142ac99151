"""Names in scripts that matplotlib's own font lacks."""

import shutil
import subprocess
import warnings

import pytest
from PIL import Image

from cbmlab.errors import CbmlabWarning
from cbmlab.report.canvas import Drawing, house_style, new_figure, room_for, short
from cbmlab.report.explanation import Line, Slide
from cbmlab.report.slide_drawing import draw_slide


def slide(name):
    about = Slide(name, (name, "b"), {name: 0.9, "b": 0.1}, [Line(name, 1.0)], False, [])
    return draw_slide(about, Image.new("RGB", (8, 8)))


def bars(name):
    with house_style():
        figure, axes = new_figure(2, 1, left=1, bottom=0.5, right=0.1)
        axes.barh([name], [1])
    return Drawing("bars", figure)


@pytest.mark.parametrize(
    ("draw", "kind", "language", "name"),
    [(slide, "png", "zh-cn", "恶性"), (bars, "pdf", "ja", "ねこ"), (bars, "png", "ko", "고양이")],
)
def test_an_installed_font_draws_them(draw, kind, language, name, monkeypatch):
    listed = ["fc-list", f":lang={language}"]
    if not (shutil.which("fc-list") and subprocess.check_output(listed)):
        pytest.skip(f"fc-list finds no font for {language}")
    drawing = draw(name)
    monkeypatch.setattr(warnings, "filterwarnings", lambda *_, **__: None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        drawing.as_bytes(kind)
    # Older matplotlib warns of pyparsing's old names, and of unprintable glyphs that it probes.
    said = [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)]
    probes = tuple(f"Glyph {code} " for code in (*range(32), 127, 65534))
    assert not [text for text in said if "deprecated" not in text and not text.startswith(probes)]


def test_a_character_that_no_font_has_is_named(monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    with pytest.warns(CbmlabWarning, match="No installed font has '鸟'"):
        bars("鸟").as_bytes("png")


def test_wide_characters_get_twice_the_room():
    assert room_for(["恶性"]) == room_for(["abcd"])
    assert (short("一二三四五六七八", 12), short("abcdefghijklmnop", 12)) == (
        "一二…六七八",
        "abcde…klmnop",
    )
