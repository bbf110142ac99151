"""The public surface only grows: a line of public_surface.txt is never changed or removed."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import typer

import cbmlab
from cbmlab.annotators.api import ANNOTATORS
from cbmlab.auditing.agreement import Agreement
from cbmlab.auditing.result import Audit
from cbmlab.cli.app import app
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.metrics.dci_score import DCI
from cbmlab.metrics.leak_score import Leak
from cbmlab.metrics.ois_score import Impurity
from cbmlab.metrics.registry import REGISTERED
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.explanations import Explanation
from cbmlab.models.methods import METHODS
from cbmlab.pipeline.spec import option_owners
from cbmlab.repairing.api import Repair
from cbmlab.studies.api import Study
from cbmlab.vocab.api import Proposal

RETURNED = (
    Agreement,
    Audit,
    ConceptModel,
    DCI,
    Explanation,
    Impurity,
    Leak,
    Proposal,
    Repair,
    Study,
)
# Of the value types, only these members are promised.
VALUES = {
    Annotations: "boxes ids label_aware provenance save scale scores vocabulary",
    Concept: "group name prompts",
    Dataset: "classes describe ids images labels meta split subjects take truth vocabulary",
    Vocabulary: "groups names",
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
    for kind in (*RETURNED, *VALUES, cbmlab.Annotator):
        members = {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}
        for name in sorted(members & set(VALUES[kind].split()) if kind in VALUES else members):
            if not name.startswith("_"):
                yield f"{kind.__name__}.{name}"
                if inspect.isfunction(value := getattr(kind, name, None)):
                    yield from arguments(f"{kind.__name__}.{name}", value)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"cbmlab {name} {flag}" for option in command.params for flag in option.opts)
    owners = option_owners({name: name for name in METHODS})
    assert set(owners) == {*METHODS, *ANNOTATORS}
    yield from (f"option {owner}.{name}" for owner in owners for name in sorted(owners[owner]))
    yield from (f"metric {metric.key}" for metric in REGISTERED)


def test_the_public_surface_is_the_one_that_is_pinned():
    pinned = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    present = set(surface())
    # An argument that was required may gain a default.
    also_served = {re.sub(r"=.*\) at", ") at", line) for line in present}
    assert not set(pinned) - present - also_served, "these were released, and are gone"
    assert not present - set(pinned), "these are new: add them to public_surface.txt"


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
