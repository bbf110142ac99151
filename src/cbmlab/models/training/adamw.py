"""torch's AdamW without its `Optimizer` class, which takes seconds to import a compiler."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class AdamW:
    def __init__(self, parameters: Sequence["Tensor"], rate: float, weight_decay: float) -> None:
        import torch

        self.rate = rate
        self._weight_decay = weight_decay
        self.moments = {own: (torch.zeros_like(own), torch.zeros_like(own)) for own in parameters}
        self._steps = {own: torch.zeros(()) for own in parameters}

    def descend(self, loss: "Tensor") -> None:
        import torch
        from torch.optim.adamw import adamw

        for parameter in self.moments:
            parameter.grad = None
        loss.backward()
        gradients = {own: own.grad for own in self.moments if own.grad is not None}
        with torch.no_grad():
            adamw(
                list(gradients),
                list(gradients.values()),
                exp_avgs=[self.moments[own][0] for own in gradients],
                exp_avg_sqs=[self.moments[own][1] for own in gradients],
                max_exp_avg_sqs=[],
                state_steps=[self._steps[own] for own in gradients],
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )
