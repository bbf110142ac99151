"""The bounds of a first screen."""

import re


def check_fits_one_screen(text, most_words):
    """Tables, whose columns stand apart, don't count. A path that cannot be broken may be long."""
    blocks = [block for block in text.split("\n\n") if not re.search(r"\S  +\S", block)]
    assert 20 < len(" ".join(blocks).split()) <= most_words, text
    assert all(len(line) <= 80 or "/" in line for line in text.splitlines()), text
