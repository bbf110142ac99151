"""Fonts for the scripts that matplotlib's own lacks, such as Chinese."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_USUAL = "DejaVu Sans"


def use_installed_fonts(figure: Figure) -> str:
    """Give each text the fonts that it needs. Returns the characters that no font has."""
    for axes in figure.axes:  # their ticks have no text until they are asked for it
        axes.get_xticklabels()
        axes.get_yticklabels()
    texts = figure.findobj(Text)
    characters = {c for text in texts for c in text.get_text() if c.isprintable()}
    usual = font_manager.get_font(font_manager.findfont(_USUAL))
    families, missing = _families_for(frozenset(characters - _drawn_by(usual, characters)))
    if families:
        for text in texts:
            text.set_fontfamily([_USUAL, *families, "sans-serif"])
    return missing


@cache
def _families_for(characters: frozenset[str]) -> tuple[list[str], str]:
    """As few as will do, so that a word is in one style."""
    if not characters:
        return [], ""
    missing = set(characters)
    coverage = {path: _drawn_by(font, missing) for path, font in _installed()}
    for path in filter(coverage.get, coverage):
        font_manager.fontManager.addfont(path)  # its own list may be older than the font
    families = []
    while found := {path: drawn & missing for path, drawn in coverage.items() if drawn & missing}:
        best = max(found, key=lambda path: len(found[path]))
        families.append(FT2Font(best).family_name)
        missing -= found[best]
    return families, "".join(sorted(missing))


def _installed() -> Iterator[tuple[str, FT2Font]]:
    """Sans-serif ones first."""
    paths = font_manager.findSystemFonts()
    for path in sorted(paths, key=lambda path: ("sans" not in Path(path).name.lower(), path)):
        with suppress(OSError, RuntimeError):
            font = FT2Font(path)
            font_manager.ttfFontProperty(font)  # raises for those that it cannot scale
            if "lastresort" not in font.postscript_name.lower():  # a box for every character
                yield path, font


def _drawn_by(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}
