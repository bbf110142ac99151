"""Write docs/reference.md from the docstrings and the options: python -m docs.make_reference"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cbmlab
from cbmlab.cli.options import option_tables
from cbmlab.plugins import NO_PLUGINS
from cbmlab.report.tables import as_markdown

PAGE = Path(__file__).with_name("reference.md")
SURFACE = Path(__file__).parents[1] / "tests/public_surface.txt"
OPENING = """# Reference

Generated from the docstrings by `python -m docs.make_reference`. The tests run every example, with
`cbmlab`, `np` (NumPy) and `Path` imported. [Options](#options) are at the end.
"""


def public_objects() -> dict[str, Any]:
    return {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (cbmlab, cbmlab.metrics)
        for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name))
        if name != "metrics"
    }


def public_members(kind: type) -> list[str]:
    """Those that are promised, less those that it inherits."""
    listed = re.findall(rf"(?m)^{kind.__name__}\.(\w+)$", SURFACE.read_text())
    own = {*vars(kind), *inspect.get_annotations(kind)}
    return [name for name in listed if name in own]


def page() -> str:
    parts = [OPENING]
    for title, item in public_objects().items():
        parts.append(f"## {title}\n")
        if inspect.isfunction(item):
            parts.append(f"`{item.__name__}{signature(item)}`\n")
        parts += sections(item.__doc__)
        for name in public_members(item) if inspect.isclass(item) else ():
            member = vars(item).get(name)
            if inspect.isfunction(member) or isinstance(member, property):
                called = signature(member) if callable(member) else ""
                parts.append(f"- `.{name}{called}`: {' '.join(str(member.__doc__).split())}")
        parts.append("")
    parts.append("## Options\n\n`cbmlab options NAME` prints each of these.\n")
    for owner, table in option_tables(NO_PLUGINS).items():
        parts += [f"### {owner}\n", as_markdown(table)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(parts)).rstrip() + "\n"


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain))


def sections(docstring: str) -> Iterator[str]:
    summary, *rest = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.cleandoc(docstring))
    yield f"{summary.strip()}\n"
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        if heading == "Examples":
            yield f"```pycon\n{body.strip()}\n```\n"
        elif heading in ("Returns", "Raises"):
            yield f"**{heading}** {' '.join(body.split()).replace(' : ', ' ')}.\n"
        else:
            entries = re.split(r"\n(?=\S)", body.strip())
            pairs = (" ".join(entry.split()).split(" : ", 1) for entry in entries)
            yield "\n".join(f"- `{name}`: {meaning}" for name, meaning in pairs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
