"""A plugin's torch module as a model's parts: called on arrays, and stored as plain tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbmlab.data.score_tables import scale_of
from cbmlab.errors import InputError, errors_about
from cbmlab.models.method import Method, TrainingData
from cbmlab.models.parts import Terms
from cbmlab.options import Options

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Network:
    module: Any  # on the CPU, in evaluation mode
    width: int  # of the features
    options: Options
    intervention_values: np.ndarray  # (2, k): the scores that stand for absent and for present
    tuned: Mapping[str, np.ndarray] = field(default_factory=dict)  # the backbone's changed weights
    temperature: float = 1.0  # divides the module's logits

    weights = None
    side_channel = None
    reads_features = True

    def scores(self, features: np.ndarray) -> np.ndarray:
        return _called(self.module.concepts, features)

    def logits(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return _called(self.module.classify, features, scores) / self.temperature

    def at_temperature(self, temperature: float) -> "Network":
        return replace(self, temperature=self.temperature * temperature)

    def embeddings(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
        import torch

        own = getattr(self.module, "embeddings", None)
        is_method = own is not None and not isinstance(own, torch.nn.Module | torch.Tensor)
        return _called(own, features, scores) if is_method else None

    def terms(self, features: np.ndarray, scores: np.ndarray, label: int) -> Terms:
        """A concept contributes what the logit would lose without it. The residual is the rest."""
        absent, present = self.intervention_values
        each = np.eye(len(scores), dtype=bool)
        variants = [scores, absent, np.where(each, absent, scores), np.where(each, present, scores)]
        table = np.vstack(variants)
        logits = self.logits(np.tile(features, (len(table), 1)), table)[:, label]
        (actual, bias), without, with_it = np.split(logits, [2, 2 + len(scores)])
        contributions = actual - without
        weights = (with_it - without) / (present - absent).clip(min=1e-12)
        return Terms(weights, contributions, bias, actual - bias - contributions.sum())

    def as_tensors(self) -> dict[str, np.ndarray]:
        tensors = {f"network.{k}": v.numpy() for k, v in self.module.state_dict().items()}
        tensors |= {f"backbone.{name}": values for name, values in self.tuned.items()}
        tensors["levels"] = self.intervention_values
        return {name: np.array(values, order="C") for name, values in tensors.items()}

    def as_json(self) -> dict[str, Any]:
        described = {"width": self.width, "options": self.options.model_dump(mode="json")}
        return {"network": described | {"temperature": self.temperature}}


def checked_module(module: Any, method: Method, data: TrainingData) -> Any:
    """What a plugin's `fit` returned, ready for use; refused now if it would fail later."""
    if not all(hasattr(module, name) for name in ("concepts", "classify", "state_dict")):
        raise InputError(
            f"The fit of '{method.name}' returned {type(module).__name__}. It must return a torch "
            "module with the methods concepts(features) and classify(features, scores)."
        )
    module = module.cpu().float().eval()
    n, k = data.concepts.shape
    scores = _called(module.concepts, data.features)
    _check_output(scores, (n, k), f"concepts() of '{method.name}'")
    with errors_about(f"'{method.name}'", "Give its Method the right scale=."):
        scale_of(scores, method.scale)
    logits = _called(module.classify, data.features, scores)
    _check_output(logits, (n, len(data.class_names)), f"classify() of '{method.name}'")
    return module


def load_network(
    method: Method,
    saved: Mapping[str, Any],
    tensors: Mapping[str, np.ndarray],
    sizes: tuple[int, int],
) -> Network:
    """`sizes` are the numbers of concepts and of classes."""
    import torch

    def part(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    if method.network is None:
        raise InputError(f"The model is a network, and the method '{method.name}' makes none.")
    options = method.options.parse(saved["options"], method.name)
    module = method.network(saved["width"], *sizes, options)
    try:
        module.load_state_dict({k: torch.tensor(v) for k, v in part("network.").items()})
    except RuntimeError as error:
        raise InputError(
            f"The saved weights don't fit the network of '{method.name}'. Use the plugin's code "
            f"as it was in training, and an unedited model.json. {error}"
        ) from error
    network = Network(module.eval(), saved["width"], options, tensors["levels"], part("backbone."))
    return network.at_temperature(saved.get("temperature", 1.0))


def _called(function: Any, *arrays: np.ndarray) -> np.ndarray:
    import torch

    batches = (torch.tensor(array, dtype=torch.float32).split(_ROWS_AT_ONCE) for array in arrays)
    with torch.no_grad():
        return torch.cat(list(map(function, *batches))).numpy().astype(np.float64)


def _check_output(output: np.ndarray, shape: tuple[int, int], what: str) -> None:
    if output.shape != shape:
        raise InputError(f"{what} gives the shape {output.shape}, where {shape} is needed.")
    if not np.isfinite(output).all():
        raise InputError(f"{what} gives values that aren't numbers. Did its training diverge?")
