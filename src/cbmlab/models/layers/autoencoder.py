"""DN-CBM's sparse autoencoder, which finds directions in the features without any labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from cbmlab.console import progress
from cbmlab.encoders.encoder import unit_rows
from cbmlab.errors import InputError
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import TrainingData
from cbmlab.models.training.adamw import AdamW
from cbmlab.models.training.loop import as_array, batches
from cbmlab.options import Options
from cbmlab.solvers.linear import Linear

if TYPE_CHECKING:
    from torch import Tensor

_EXPANSION, _ROWS_PER_UNIT = 8, 4
_REDRAW_EVERY, _REDRAW_UNTIL, _REDRAWN_GAIN = 10, 0.75, 0.2
_LEAST_STEPS = 2000


class AutoencoderOptions(Options):
    units: int | None = Field(
        default=None, ge=1, description="By default 8 for each feature, or one for 4 train rows."
    )
    sparsity: float = Field(
        default=0.02, ge=0, description="The cost of the units' summed activations."
    )
    lr: float = Field(default=2e-3, gt=0, description="The learning rate.")
    batch_size: int = Field(default=256, ge=1, description="Rows in each step.")
    epochs: int | None = Field(
        default=None, ge=1, description="By default 200, or as many as make 2,000 steps."
    )


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Of the units that fire on some train row."""

    extractor: Extractor  # to activations whose standard deviation is 1
    directions: np.ndarray  # (units, width), of length 1


def fit_dictionary(data: TrainingData, options: AutoencoderOptions) -> Dictionary:
    mean, spread = data.centre_and_size()
    spread *= np.sqrt(len(mean))
    n = int(data.train.sum())
    rng = np.random.default_rng(data.seed)
    units = options.units or max(2, min(_EXPANSION * len(mean), n // _ROWS_PER_UNIT))
    epochs = options.epochs or max(200, _LEAST_STEPS // -(-n // options.batch_size))
    inputs = data.tensor((data.features - mean) / spread)
    model = _Autoencoder(data, unit_rows(rng.normal(size=(units, len(mean)))), options)
    with progress("Learning the dictionary", epochs, passing=True) as advance:
        for epoch in range(1, epochs + 1):
            for rows in batches(data, options.batch_size, rng):
                model.step(inputs[rows])
            if epoch % _REDRAW_EVERY == 0 and epoch <= _REDRAW_UNTIL * epochs:
                model.redraw_dead(inputs[next(batches(data, 8192, rng))], rng)
            advance(1)

    weight, bias, directions, offset = map(as_array, model.parameters)
    layer = Linear(weight, bias - weight @ offset).after_standardising(mean, spread)
    sizes = Extractor((layer,), activation="relu")(data.features[data.train]).std(axis=0)
    if not (live := sizes > 1e-9).any():
        raise InputError(f"No unit of the autoencoder fires. Lower sparsity={options.sparsity:g}.")
    layer = Linear(layer.weight[live] / sizes[live, None], layer.bias[live] / sizes[live])
    return Dictionary(Extractor((layer,), activation="relu"), directions[live])


class _Autoencoder:
    def __init__(
        self, data: TrainingData, directions: np.ndarray, options: AutoencoderOptions
    ) -> None:
        import torch

        start = directions, np.zeros(len(directions)), directions, np.zeros(directions.shape[1])
        self.parameters = [data.parameter(values) for values in start]
        self.weight, self.bias, self.directions, self.offset = self.parameters
        self.sparsity = options.sparsity
        self.optimiser = AdamW(self.parameters, options.lr, weight_decay=0)
        self.fired = torch.zeros_like(self.bias, dtype=torch.bool)

    def step(self, inputs: "Tensor") -> None:
        codes, errors = self._forward(inputs)
        self.fired |= (codes > 0).any(dim=0)
        self.optimiser.descend((errors + self.sparsity * codes.sum(dim=1)).mean())
        self.directions.data /= self.directions.data.norm(dim=1, keepdim=True)

    def redraw_dead(self, inputs: "Tensor", rng: np.random.Generator) -> None:
        """Point the units that never fired at inputs that are rebuilt badly."""
        from torch.nn.functional import normalize

        dead: Any = ~self.fired
        if dead.any() and self.fired.any():
            odds = as_array(self._forward(inputs)[1]) ** 2 + 1e-30
            drawn = rng.choice(len(odds), int(dead.sum()), p=odds / odds.sum()).tolist()
            directions = normalize(inputs[drawn] - self.offset.data)
            gain = _REDRAWN_GAIN * self.weight.data[self.fired].norm(dim=1).mean()
            self.directions.data[dead], self.weight.data[dead] = directions, gain * directions
            self.bias.data[dead] = 0
            for parameter in (self.weight, self.bias, self.directions):
                for moment in self.optimiser.moments[parameter]:
                    moment[dead] = 0
        self.fired[:] = False

    def _forward(self, inputs: "Tensor") -> tuple["Tensor", "Tensor"]:
        """The codes, and each row's squared error."""
        centred = inputs - self.offset
        codes = (centred @ self.weight.T + self.bias).relu()
        return codes, (codes @ self.directions - centred).square().sum(dim=1)
