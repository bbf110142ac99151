"""The table of every report, also as Markdown, LaTeX and plain text. A name stays text in each."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[*"},  # either would be read as a part of the \\ before it
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\N{EN DASH}": "--",
    "\N{MINUS SIGN}": "$-$",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
    "\N{DOWNWARDS ARROW}": r"$\downarrow$",
}
# What pdfLaTeX's default fonts have, beyond ASCII.
_LATEX_LETTERS, _LATEX_ACCENTS = "ßæÆøØœŒłŁ", "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


@dataclass(frozen=True)
class Cell:
    text: str
    rank: int | None = None  # 1 is bold, and 2 underlined
    interval: str = ""  # a page shows it underneath
    note: str = ""  # a page shows it on hovering


@dataclass(frozen=True)
class Table:
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    names: int  # how many columns hold names; the rest hold figures
    references: int = 0  # how many of the last rows are there only to be read against
    readings: Mapping[str, str] = field(default_factory=dict)  # what each heading means


def figure(value: float, spread: float = math.nan, digits: int = 2) -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:.{digits}f}" + ("" if math.isnan(spread) else f" ± {spread:.2f}")


def as_text(table: Table) -> str:
    lines = [table.headings, *([entry.text for entry in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_markdown(table: Table) -> str:
    rule = ["---"] * table.names + ["--:"] * (len(table.headings) - table.names)
    heading, *body = _cells(table, _markdown, {1: "**{}**", 2: "<ins>{}</ins>"})
    lines = (f"| {' | '.join(cells)} |" for cells in (heading, rule, *body))
    return "\n".join([*lines, "", _markdown(table.caption), ""])


def as_latex(table: Table) -> str:
    """A whole document that needs no package. Its `table` can be copied into a paper as it is."""
    heading, *body = _cells(table, _latex, {1: r"\textbf{{{}}}", 2: r"\underline{{{}}}"})
    lines = [r"\hline", " & ".join(heading) + r" \\"]
    for number, cells in enumerate(body):
        if number == 0 or cells[0] != body[number - 1][0]:
            lines.append(r"\hline")
        lines.append(" & ".join(cells) + r" \\")
    columns = "l" * table.names + "r" * (len(table.headings) - table.names)
    opening = [
        r"\documentclass{article}",
        r"\begin{document}",
        r"\begin{table}",
        r"\centering\small",
    ]
    opening += [rf"\caption{{{_latex(table.caption)}}}", rf"\begin{{tabular}}{{{columns}}}"]
    closing = [r"\hline", r"\end{tabular}", r"\end{table}", r"\end{document}", ""]
    return "\n".join(opening + lines + closing)


def _cells(
    table: Table, escape: Callable[[str], str], marks: dict[int | None, str]
) -> list[list[str]]:
    body = [[marks.get(e.rank, "{}").format(escape(e.text)) for e in row] for row in table.rows]
    return [list(map(escape, table.headings)), *body]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    def spelt(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        is_latin = base.isascii() and len(accents) <= 1 and set(accents) <= set(_LATEX_ACCENTS)
        if (is_latin and ord(character) < 0x180) or character in _LATEX_LETTERS:
            return character
        return f"(U+{ord(character):04X})"

    return "".join(_LATEX.get(c) or spelt(c) for c in " ".join(text.split()))
