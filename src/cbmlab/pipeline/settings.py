"""Sharing a run's KEY=VALUE options out among its methods and annotators."""

from collections.abc import Mapping
from typing import Any

from cbmlab.errors import unknown_name
from cbmlab.options import Options


def share_out(
    options: Mapping[str, Any], owners: Mapping[str, type[Options]]
) -> dict[str, dict[str, Any]]:
    """A bare `lam` goes to all that have it; `lf-cbm.lam` goes to that method, and wins."""
    shared: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key in sorted(options, key=lambda key: "." in key):
        named, _, setting = key.rpartition(".")
        if named and named not in owners:
            raise unknown_name("method or annotator of this run", named, owners)
        takers = (
            [named] if named else [o for o, kind in owners.items() if setting in kind.model_fields]
        )
        if not takers:
            known = sorted({field for kind in owners.values() for field in kind.model_fields})
            raise unknown_name("option", setting, known)
        for owner in takers:
            shared[owner][setting] = options[key]
    for owner, kind in owners.items():
        kind.parse(shared[owner], owner)
    return shared
