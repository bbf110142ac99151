"""Sharing a run's KEY=VALUE options out among its methods and annotators."""

from collections.abc import Collection, Mapping
from typing import Any

from cbmlab.errors import InputError, unknown_name


def share_out(
    options: Mapping[str, Any], owners: Mapping[str, Collection[str]]
) -> dict[str, dict[str, Any]]:
    """A bare `lam` goes to all that have it; `lf-cbm.lam` goes to that method, and wins."""
    shared: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key in sorted(options, key=lambda key: "." in key):
        named, _, setting = key.rpartition(".")
        if key == "model":
            raise InputError(
                "Say whose model that is: similarity.model, detector.model or chat.model."
            )
        if named and named not in owners:
            raise unknown_name("method or annotator of this run", named, owners)
        offered = {named: owners[named]} if named else owners
        if not (takers := [owner for owner, fields in offered.items() if setting in fields]):
            known = sorted({field for fields in offered.values() for field in fields})
            raise unknown_name(f"{named} option".strip(), setting, known)
        for owner in takers:
            shared[owner][setting] = options[key]
    return shared
