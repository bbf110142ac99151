"""A plugin's torch module as a model's concept layer and head, called on arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self, cast

import numpy as np

from cbmlab.data.score_tables import scale_of
from cbmlab.errors import InputError, errors_about
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.parts import UNSAVED, ConceptLayer, LabelHead, ModuleMaker
from cbmlab.options import Options

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class NetworkConcepts(ConceptLayer):
    """The module's `concepts`. It holds all of the module's weights, the head's too."""

    kind = "network"

    width: int  # of the features
    options: Mapping[str, Any]
    weights: Mapping[str, np.ndarray]
    module: Any = field(default=None, metadata=UNSAVED)  # in evaluation mode

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return _called(self.module, "concepts", features)

    def restored(self, make_module: ModuleMaker) -> Self:
        import torch

        module = make_module(self.width, self.options)
        try:
            module.load_state_dict({k: torch.tensor(v) for k, v in self.weights.items()})
        except RuntimeError as error:
            raise InputError(
                f"The saved weights don't fit the network {type(module).__name__}. Use the "
                f"plugin's code as it was in training, and an unedited model.json. {error}"
            ) from error
        return replace(self, module=module.eval())


@dataclass(frozen=True, eq=False)
class NetworkHead(LabelHead):
    """The same module's `classify`."""

    kind = "network"
    reads_features = True

    temperature: float = 1.0  # divides the module's logits
    module: Any = field(default=None, metadata=UNSAVED)

    def logits(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return _called(self.module, "classify", features, scores) / self.temperature

    def divided_by(self, divisor: float) -> Self:
        return replace(self, temperature=self.temperature * divisor)

    def embeddings(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
        import torch

        own = getattr(self.module, "embeddings", None)
        is_method = own is not None and not isinstance(own, torch.nn.Module | torch.Tensor)
        return _called(self.module, "embeddings", features, scores) if is_method else None

    def restored(self, concept_layer: ConceptLayer) -> Self:
        return replace(self, module=cast(NetworkConcepts, concept_layer).module)


def fit_network(method: Method, options: Options, data: TrainingData) -> FittedCBM:
    import torch

    with torch.random.fork_rng():
        torch.manual_seed(data.seed)
        module = _checked_module(method.fit(data, options), method, data)
    weights = {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}
    width = data.features.shape[1]
    concepts = NetworkConcepts(width, options.model_dump(mode="json"), weights, module)
    return FittedCBM(data, concepts, NetworkHead(module=module), method.scale)


def _checked_module(module: Any, method: Method, data: TrainingData) -> Any:
    """What a plugin's `fit` returned, ready for use; refused now if it would fail later."""
    if not all(hasattr(module, name) for name in ("concepts", "classify", "state_dict")):
        raise InputError(
            f"The fit of '{method.name}' returned {type(module).__name__}. It must return a torch "
            "module with the methods concepts(features) and classify(features, scores)."
        )
    module = module.float().to(data.device).eval()
    n, k = data.concepts.shape
    scores = _called(module, "concepts", data.features)
    _check_output(scores, (n, k), f"concepts() of '{method.name}'")
    with errors_about(f"'{method.name}'", "Give its Method the right scale=."):
        scale_of(scores, method.scale)
    logits = _called(module, "classify", data.features, scores)
    _check_output(logits, (n, len(data.class_names)), f"classify() of '{method.name}'")
    return module


def _called(module: Any, method: str, *arrays: np.ndarray) -> np.ndarray:
    """On the module's own device, a batch of rows at a time."""
    import torch

    device = next((tensor.device for tensor in chain(module.parameters(), module.buffers())), "cpu")
    batches = (torch.tensor(array, dtype=torch.float32).split(_ROWS_AT_ONCE) for array in arrays)
    with torch.no_grad():
        outputs = [
            getattr(module, method)(*(values.to(device) for values in batch)).cpu()
            for batch in zip(*batches, strict=True)
        ]
    return torch.cat(outputs).numpy().astype(np.float64)


def _check_output(output: np.ndarray, shape: tuple[int, int], what: str) -> None:
    if output.shape != shape:
        raise InputError(f"{what} gives the shape {output.shape}, where {shape} is needed.")
    if not np.isfinite(output).all():
        raise InputError(f"{what} gives values that aren't numbers. Did its training diverge?")
