"""`cbmlab options`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from cbmlab.cli import flags
from cbmlab.errors import unknown_name

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from cbmlab.plugins import Plugins
    from cbmlab.report.tables import Table


def options(
    name: Annotated[
        str | None, Argument(help="A method, an annotator, 'repair' or 'vocab'.")
    ] = None,
    plugins: flags.Plugins = None,
) -> None:
    """List what --option can set for a method or an annotator; without a name, list those."""
    from cbmlab.plugins import load_plugins
    from cbmlab.report.tables import as_text

    tables = option_tables(load_plugins(plugins))
    if name is None:
        print("\n".join(["Name one of these to see its options:", *tables]))
    elif name in tables:
        print(as_text(tables[name]))
    else:
        raise unknown_name("method or annotator", name, tables)


def option_tables(plugins: "Plugins") -> dict[str, "Table"]:
    from cbmlab.annotators.api import known_annotators
    from cbmlab.models.methods import known_methods
    from cbmlab.pipeline.spec import option_owners
    from cbmlab.repairing.retraining import REPAIR
    from cbmlab.report.tables import Cell, Table
    from cbmlab.vocab.api import ProposalOptions

    methods = known_methods(plugins) | {REPAIR.name: REPAIR}
    owners: dict[str, Any] = {
        **option_owners(methods, known_annotators(plugins)),
        "vocab": (ProposalOptions,),
    }
    tables = {}
    for owner, kinds in owners.items():
        rows = [
            [Cell(name), Cell(_default(field)), Cell(field.description or "")]
            for kind in kinds
            for name, field in kind.model_fields.items()
        ]
        tables[owner] = Table("", ["Option", "Default", "Meaning"], rows, names=3)
    return tables


def _default(field: "FieldInfo") -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) else str(value)
