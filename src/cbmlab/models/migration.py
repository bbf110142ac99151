"""The parts of a model of formats 1 to 6, in the shape that format 7 gives them.

Format 2 added a plugin's network; 3 the calibration, the outlier detector and the threshold; 4 a
readout of patches; 5 a readout of parts; and 6 the window, the features' names and the file hashes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Tensors = dict[str, np.ndarray]


def earlier_parts(saved: Mapping[str, Any], tensors: Tensors) -> dict[str, Any]:
    """Each tensor that it uses leaves `tensors`."""
    residual = _taken("residual", tensors)
    parts = {
        "featuriser": _featuriser(saved, tensors),
        **(_network(saved, tensors) if "network" in saved else _layers(saved, tensors)),
        "side_channel": {"kind": "linear", **residual} if residual else None,
        "intervention_values": tensors.pop("levels"),
    }
    if saved["format"] >= 3:
        parts["is_monotone"] = saved["monotone"]
        parts["calibration"] = _taken("presence", tensors)
        parts["outliers"] = _taken("familiarity", tensors)
        parts["threshold"] = saved["threshold"]
    return parts


def _featuriser(saved: Mapping[str, Any], tensors: Tensors) -> dict[str, Any]:
    is_early = saved["format"] < 6
    if "width" in saved["backbone"]:
        return {"kind": "features", "columns": None if is_early else saved["feature_columns"]}
    return {
        "kind": "images",
        "reading": {"white": saved.get("white")} if is_early else saved["window"],
        "file_hashes": {} if is_early else saved["backbone_files"],
        "tuned": _taken("backbone", tensors),
        "readout": _readout(saved, tensors),
    }


def _readout(saved: Mapping[str, Any], tensors: Tensors) -> dict[str, Any] | None:
    name = "parts" if "parts" in saved else "readout"
    if name not in saved:
        return None
    arrays = _taken(name, tensors)
    locator = saved[name]["locator"] and saved[name]["locator"] | _taken("locator", tensors)
    queries = arrays.pop("queries")
    pooling = {"layers": saved[name]["layers"], "locator": locator, "queries": queries}
    if name == "readout":
        return {"kind": "sites", "pooling": pooling, **arrays}
    return {
        "kind": "parts",
        "pooling": pooling,
        "concept_regions": saved[name]["regions"],
        **arrays,
    }


def _layers(saved: Mapping[str, Any], tensors: Tensors) -> dict[str, Any]:
    extractor = saved["extractor"]
    table = tensors.pop("class_term.table", None)
    class_term = {"classifier": _taken("class_term", tensors), "table": table}
    concept_layer = {
        "kind": "layers",
        "layers": [_taken(f"extractor.{i}", tensors) for i in range(extractor["layers"])],
        "unit_inputs": extractor["unit_inputs"],
        "activation": extractor["ending"],
        "class_term": None if table is None else class_term,
        "exclusive_groups": tensors.pop("rivals", None),
    }
    return {"concept_layer": concept_layer, "head": {"kind": "linear", **_taken("head", tensors)}}


def _network(saved: Mapping[str, Any], tensors: Tensors) -> dict[str, Any]:
    network = dict(saved["network"])
    head = {"kind": "network", "temperature": network.pop("temperature", 1.0)}
    concept_layer = {"kind": "network", "weights": _taken("network", tensors), **network}
    return {"concept_layer": concept_layer, "head": head}


def _taken(owner: str, tensors: Tensors) -> Tensors:
    """The tensors `<owner>.<name>`, by name."""
    keys = [key for key in tensors if key.startswith(f"{owner}.")]
    return {key.removeprefix(f"{owner}."): tensors.pop(key) for key in keys}
