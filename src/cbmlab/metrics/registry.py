"""The metrics that an audit can be asked for. A new one is a module and a line here."""

import functools
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cbmlab.errors import InputError, unknown_name
from cbmlab.metrics.base import Metric
from cbmlab.metrics.published import (
    cas_score,
    ctl_icl,
    dci_score,
    ece,
    leak_score,
    matching,
    nis_score,
    ois_eq3,
    ois_score,
)
from cbmlab.plugins import NO_PLUGINS, Plugins

REGISTERED = (
    leak_score.METRIC,
    dci_score.METRIC,
    ois_score.METRIC,
    ois_eq3.METRIC,
    nis_score.METRIC,
    ctl_icl.CTL,
    ctl_icl.ICL,
    cas_score.METRIC,
    ece.METRIC,
    matching.METRIC,
)
_BUILT_IN = {metric.key: metric for metric in REGISTERED}
DEFAULT = ("leak", "dis", "ois")
ALWAYS = ("f1_y", "auc_c", "ap_c", "within_class_auc")  # cheap, so never left out
# As cheap; but a user's own metric of one of these names takes its place.
UNLESS_REPLACED = ("named_f1", "accuracy_y", "f1_c")
# What an audit offers a metric, besides scores and truth.
_ARGUMENTS = (
    *("labels", "predictions", "probabilities", "head", "classes", "embeddings"),
    *("names", "subjects", "scale", "seed"),
)
_OTHER_NAMES = {"dci": "dis", "calibration": "ece", "calibration_error": "ece"}


def choose_metrics(requested: Any, plugins: Plugins = NO_PLUGINS) -> list[Metric]:
    """From names, `Metric`s and callables, or a mapping of column names to those."""
    if requested is None:
        requested = DEFAULT
    if isinstance(requested, str) or not isinstance(requested, Iterable):
        requested = [requested]
    if isinstance(requested, Mapping):
        chosen = [
            _renamed(metric, str(key))
            for key, item in requested.items()
            for metric in _resolved(item, plugins)
        ]
    else:
        chosen = [metric for item in requested for metric in _resolved(item, plugins)]
    by_key: dict[str, Metric] = {}
    for metric in chosen:
        if by_key.setdefault(metric.key, metric) != metric or metric.key in ALWAYS:
            raise InputError(
                f"Two metrics would share the column '{metric.key}'. Pass a mapping that gives "
                "each a name of its own."
            )
        arguments_of(metric)  # a wrong signature is refused before any training
    return list(by_key.values())


def arguments_of(metric: Metric) -> list[str]:
    """The names that it takes, after scores and truth."""
    offered = _ARGUMENTS if metric.rows == "test" else (*_ARGUMENTS, "train")
    signature = inspect.signature(metric.compute)
    configured = getattr(metric.compute, "keywords", {})
    wanted = [name for name in offered if name in signature.parameters and name not in configured]
    try:
        signature.bind("scores", "truth", **dict.fromkeys(wanted))
    except TypeError as error:
        raise InputError(
            f"The metric '{metric.key}' must take scores and truth, then any of "
            f"{', '.join(offered)} under those names: {error}."
        ) from error
    return wanted


def is_built_in(metric: Metric) -> bool:
    function = getattr(metric.compute, "func", metric.compute)
    return any(function is getattr(own.compute, "func", own.compute) for own in REGISTERED)


def known_metrics(plugins: Plugins, wanted: str | None = None) -> dict[str, Metric]:
    return plugins.add_to(_BUILT_IN, lambda m: m.key if isinstance(m, Metric) else None, wanted)


def check_affordable(metrics: Iterable[Metric], truth: np.ndarray | None) -> None:
    count = 0 if truth is None else int((~np.isnan(truth)).any(axis=0).sum())
    if over := [m for m in metrics if m.most_concepts and count > m.most_concepts]:
        limits = ", ".join(f"{metric.key} takes {metric.most_concepts:,}" for metric in over)
        raise InputError(
            f"{count:,} concepts have true labels, but at most {limits}. Leave those metrics out "
            "(metrics=['auc_c'], or --metric auc_c), or audit a sample of the concepts."
        )


def _resolved(item: Any, plugins: Plugins) -> list[Metric]:
    if isinstance(item, Metric):
        return [item]
    if isinstance(item, str):
        name = _OTHER_NAMES.get(item.lower(), item.lower())
        if name == "default":
            return [_BUILT_IN[key] for key in DEFAULT]
        if name in (*ALWAYS, *UNLESS_REPLACED):
            return []
        wanted = name if name in _BUILT_IN else item
        known = known_metrics(plugins, wanted)
        if wanted not in known:
            raise unknown_name("metric", item, ["default", *known])
        return [known[wanted]]
    if not callable(item):
        raise InputError(f"A metric is a name, a Metric or a callable, not {item!r}.")
    function = item.func if isinstance(item, functools.partial) else item
    for metric in REGISTERED:
        if metric.compute is function:
            return [replace(metric, compute=item)]
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return [Metric(name, item, takes_vectors=True)]


def _renamed(metric: Metric, key: str) -> Metric:
    return metric if key == metric.key else replace(metric, key=key, label=key)
