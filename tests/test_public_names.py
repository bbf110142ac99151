"""What the manual shows keeps working: a line goes from the list only with an upgrade step."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import typer

import cbmlab
from cbmlab.annotators.api import ANNOTATORS
from cbmlab.cli.app import app
from cbmlab.metrics.registry import REGISTERED
from cbmlab.models.methods import METHODS
from cbmlab.pipeline.spec import option_names, option_owners

PINNED = Path(__file__).with_name("public_surface.txt")
# Of these types, only the listed members are promised.
PARTLY = {
    "Annotations": "boxes ids label_aware provenance save scale scores vocabulary",
    "Concept": "group name prompts region",
    "Dataset": (
        "classes copies describe ids images inputs labels meta regions split subjects take truth "
        "vocabulary"
    ),
    "InputError": "",
    "Method": "fit name network options scale supervision",
    "Metric": "better compute key label reading rows",
    "Options": "",
    "Regions": "marked masks names",
    "SparseHead": "decision_function fit predict predict_proba",
    "TrainingData": "class_names classes concepts device features seed tensor train vocabulary",
    "Vocabulary": "groups names",
}


def arguments(title, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" * (argument.kind == argument.POSITIONAL_OR_KEYWORD)
        if argument.name != "self":
            yield f"{title}({argument.replace(annotation=argument.empty)}){position}"


def surface():
    for package in (cbmlab, cbmlab.metrics):
        for name in package.__all__:
            yield f"{package.__name__}.{name}"
            if inspect.isfunction(value := getattr(package, name)) or name == "SparseHead":
                yield from arguments(f"{package.__name__}.{name}", value)
    for kind in filter(inspect.isclass, (getattr(cbmlab, name) for name in cbmlab.__all__)):
        members = {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}
        for name in sorted(members & set(PARTLY.get(kind.__name__, " ".join(members)).split())):
            if not name.startswith("_"):
                yield f"{kind.__name__}.{name}"
                if inspect.isfunction(value := getattr(kind, name, None)):
                    yield from arguments(f"{kind.__name__}.{name}", value)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"cbmlab {name} {flag}" for option in command.params for flag in option.opts)
    for owner, kinds in option_owners(METHODS, ANNOTATORS).items():
        yield from (f"option {owner}.{name}" for name in sorted(option_names(kinds)))
    yield from (f"metric {metric.key}" for metric in REGISTERED)


def test_the_public_surface_is_the_one_that_is_pinned():
    pinned = PINNED.read_text().splitlines()
    present = set(surface())
    # An argument that was required may gain a default.
    also_served = {re.sub(r"=.*\) at", ") at", line) for line in present}
    assert not set(pinned) - present - also_served, "these were released, and are gone"
    assert not present - set(pinned), "these are new: add them to public_surface.txt"


def test_it_holds_only_what_the_manual_shows():
    root = PINNED.parents[1]
    pages = [root / "README.md", *root.glob("docs/*.md")]
    text = " ".join(page.read_text("utf-8") for page in pages)
    words = set(re.findall(r"[\w-]+", text.replace("\\", "")))
    lines = PINNED.read_text().splitlines()
    names = (re.findall(r"[\w-]+", re.split(r"=|\) at", line)[0])[-1] for line in lines)
    assert not {name for name in names if {name, name[2:].replace("-", "_")}.isdisjoint(words)}


def test_no_module_shadows_a_function():
    for package in (cbmlab, cbmlab.metrics):
        names = (name for name in package.__all__ if name != "metrics")
        assert all(callable(getattr(package, name)) for name in names)
    assert issubclass(cbmlab.InputError, ValueError)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cbmlab", "repair", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "matplotlib", "sklearn", "torch"}
