"""The table of every report, also as Markdown, LaTeX and plain text. A name stays text in each."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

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
    "\N{DAGGER}": r"\dag{}",
    "\N{EN DASH}": "--",
    "\N{MINUS SIGN}": "$-$",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
    "\N{DOWNWARDS ARROW}": r"$\downarrow$",
}
_LATEX_WIDTH = 70  # characters, in the text of an article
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


def ranged(value: float, low: float, high: float, rank: int | None = None) -> Cell:
    interval = "" if math.isnan(value + low + high) else f"{low:.2f}\N{EN DASH}{high:.2f}"
    return Cell(figure(value), rank, interval)


def as_text(table: Table, width: float = math.inf) -> str:
    """A table that is wider than `width` is broken into several."""
    parts = []
    for part in _within(table, width, lambda cell: len(cell.text)):
        lines = [part.headings, *([entry.text for entry in row] for row in part.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        parts.append("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
    return "\n\n".join(parts)


def _within(table: Table, width: float, width_of: Callable[[Cell], int]) -> Iterator[Table]:
    """Each part has the names, and as many columns of figures as fit beside them."""
    columns = zip(map(Cell, table.headings), *table.rows, strict=True)
    widths = [2 + max(map(width_of, column)) for column in columns]
    names = list(range(table.names))
    parts = [names.copy()]
    for column in range(table.names, len(widths)):
        if parts[-1] != names and sum(widths[j] for j in (*parts[-1], column)) - 2 > width:
            parts.append(names.copy())
        parts[-1].append(column)
    for own in parts:
        rows = [[row[j] for j in own] for row in table.rows]
        yield replace(table, headings=[table.headings[j] for j in own], rows=rows)


def as_markdown(table: Table) -> str:
    rule = ["---"] * table.names + ["--:"] * (len(table.headings) - table.names)
    heading, *body = _cells(table, escape_markdown, {1: "**{}**", 2: "<ins>{}</ins>"})
    lines = (f"| {' | '.join(cells)} |" for cells in (heading, rule, *body))
    return "\n".join([*lines, "", escape_markdown(table.caption), ""])


def as_latex(table: Table) -> str:
    """It needs no package, and compiles both by itself and as a paper's `\\input`."""
    parts = _within(table, _LATEX_WIDTH, lambda cell: max(len(cell.text), len(cell.interval)))
    lines = [
        r"% Compile this file by itself, or \input it in a paper.",
        r"\def\cbmlabopen{\documentclass{article}\begin{document}\def\cbmlabclose{\end{document}}}",
        r"\expandafter\ifx\csname @nodocument\endcsname\relax",
        r"\let\cbmlabopen\relax\let\cbmlabclose\relax\fi",
        r"\cbmlabopen",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex(table.caption)}}}",
        *(line for part in parts for line in _tabular(part)),
        r"\end{table}",
        r"\cbmlabclose",
    ]
    return "\n".join(lines) + "\n"


def _tabular(table: Table) -> Iterator[str]:
    heading, *body = _cells(table, _latex, {1: r"\textbf{{{}}}", 2: r"\underline{{{}}}"})
    columns = "l" * table.names + "r" * (len(table.headings) - table.names)
    yield rf"\par\medskip\begin{{tabular}}{{{columns}}}"
    yield r"\hline"
    yield " & ".join(heading) + r" \\"
    for number, (cells, row) in enumerate(zip(body, table.rows, strict=True)):
        opens_group = table.names > 1 and cells[0] != body[number - 1][0]
        if opens_group or number in (0, len(body) - table.references):
            yield r"\hline"
        yield " & ".join(cells) + r" \\"
        if any(cell.interval for cell in row):
            under = (c.interval and rf"{{\scriptsize {_latex(c.interval)}}}" for c in row)
            yield " & ".join(under) + r" \\"
    yield r"\hline"
    yield r"\end{tabular}"


def _cells(
    table: Table, escape: Callable[[str], str], marks: dict[int | None, str]
) -> list[list[str]]:
    body = [[marks.get(e.rank, "{}").format(escape(e.text)) for e in row] for row in table.rows]
    return [list(map(escape, table.headings)), *body]


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    def spelt(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        is_latin = base.isascii() and len(accents) <= 1 and set(accents) <= set(_LATEX_ACCENTS)
        if (is_latin and ord(character) < 0x180) or character in _LATEX_LETTERS:
            return character
        return f"(U+{ord(character):04X})"

    return "".join(_LATEX.get(c) or spelt(c) for c in " ".join(text.split()))
