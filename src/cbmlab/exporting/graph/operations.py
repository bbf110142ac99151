"""Small operations in float64, written with the operators that ONNX Runtime has for it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.solvers.linear import Linear

if TYPE_CHECKING:
    from torch import Tensor

_NEVER = -1e30  # a logit that adds nothing to a softmax


def constant(values: Any) -> "Tensor":
    """Also for a number that must be exact: the exporter rounds a bare one to float32."""
    import torch

    return torch.tensor(np.array(values, dtype=np.float64))


def positions(values: Any) -> "Tensor":
    import torch

    return torch.tensor(np.array(values, dtype=np.int64))


def where(mask: np.ndarray, chosen: "Tensor", other: "Tensor") -> "Tensor":
    import torch

    return torch.where(torch.tensor(mask), chosen, other)


def linear(layer: Linear, inputs: "Tensor") -> "Tensor":
    return times(layer.weight, inputs) + constant(layer.bias)


def times(matrix: np.ndarray, vector: "Tensor") -> "Tensor":
    return (constant(matrix) @ vector[:, None])[:, 0]


def sigmoid(logits: "Tensor") -> "Tensor":
    """The runtime's own gives 0 for small chances, whose ratios a group still needs."""
    return 1 / (1 + (-logits).exp())


def log_sigmoid(logits: "Tensor") -> "Tensor":
    return logits.clamp(max=0) - (1 + (-logits.abs()).exp()).log()


def log_odds_within(logits: "Tensor", choices: np.ndarray, may_be_none: np.ndarray) -> "Tensor":
    """As `solvers.platt.log_odds_within`: each logit against its rivals in the same choice."""
    import torch

    k = len(choices)
    none = k
    padding = k + 1
    rivals = np.full((k, np.bincount(choices).max()), padding)
    for column, choice in enumerate(choices):
        others = np.setdiff1d(np.flatnonzero(choices == choice), column)
        rivals[column, : len(others)] = others
        if may_be_none[choice]:
            rivals[column, -1] = none
    padded = torch.cat([logits, constant([0, _NEVER])])
    return logits - padded[positions(rivals)].logsumexp(dim=1)
