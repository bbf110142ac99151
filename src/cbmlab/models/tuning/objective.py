"""The loss of a site's concepts: a softmax for each exclusive group or lone concept."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cbmlab.data.vocabulary import is_exhaustive
from cbmlab.encoders.transfers import send
from cbmlab.solvers.platt import open_answers, soft_answers

if TYPE_CHECKING:
    from torch import Tensor

# The share of the class's log odds that is added to each logit, in training only. The network then
# gains less by recognising the class, and more by telling its images apart.
_CLASS_SHARE = 0.5
_PRIOR_ROWS = 2  # with which a class's rates start from everyone's
_NEVER = -1e4


class Objective:
    """Over n rows. A choice's answers are its members, and then "none of these"."""

    def __init__(
        self,
        labels: np.ndarray,
        choices: Sequence[Sequence[int]],
        classes: np.ndarray,
        amounts: Collection[int] = (),
    ) -> None:
        """`labels` is (n, k), and NaN in the rows that don't teach. `choices` list its columns,
        and `amounts` those that are grades or numbers.
        """
        n, k = labels.shape
        width = 1 + max(map(len, choices))
        self.may_be_none = [not is_exhaustive(labels[:, own], least_rows=0) for own in choices]
        # For each choice and answer, a column of the logits. After the k come 0, and "never".
        self._slots = np.full((len(choices), width), k + 1)
        self._is_open = np.zeros((n, len(choices), width), dtype=bool)
        self._is_soft = np.zeros((n, len(choices)), dtype=bool)
        self._shares = np.zeros((n, len(choices), width))
        for choice, members in enumerate(choices):
            places = list(range(len(members)))
            self._slots[choice, places] = members
            if self.may_be_none[choice]:
                self._slots[choice, -1] = k
                places.append(-1)
            is_open = open_answers(labels[:, members], self.may_be_none[choice])
            self._is_open[:, choice, places] = is_open
            soft = soft_answers(labels[:, members], self.may_be_none[choice])
            self._is_soft[:, choice], self._shares[:, choice, places] = soft

        answers = self._is_open & (self._is_open.sum(axis=2, keepdims=True) == 1)
        answers = np.where(self._is_soft[..., None], self._shares, answers)
        rates = _rates(answers, prior=0.5 * (self._slots <= k) + 1e-9)
        of_classes = [
            _rates(answers[classes == c], _PRIOR_ROWS * rates) for c in range(classes.max() + 1)
        ]
        self._offsets = _CLASS_SHARE * np.log(np.array(of_classes) / rates)
        # An amount varies within every class, so recognising the class gains little anyway.
        self._offsets[:, [members[0] in amounts for members in choices]] = 0
        self._classes = classes
        log_rates = np.log(rates / np.where(self.may_be_none, rates[:, -1], 1)[:, None])
        self.bias = np.zeros(k)  # the logits of an image of which nothing is known
        self.bias[self._slots[self._slots < k]] = log_rates[self._slots < k]

    def __call__(self, logits: "Tensor", rows: np.ndarray) -> "Tensor":
        """Summed. A row's likelihood is that of all the answers that its labels leave open."""
        import torch

        sent = partial(send, device=logits.device)
        fixed = sent(np.array([0, _NEVER])).expand(len(rows), 2)
        of_all = torch.cat([logits, fixed], dim=1)[:, sent(self._slots)]
        of_all = of_all + sent(self._offsets[self._classes[rows]])
        of_open = of_all.masked_fill(sent(~self._is_open[rows]), _NEVER)
        of_shares = (of_all * sent(self._shares[rows])).sum(dim=2)
        is_soft = sent(self._is_soft[rows])
        return (of_all.logsumexp(dim=2) - of_shares.where(is_soft, of_open.logsumexp(dim=2))).sum()


def _rates(answers: np.ndarray, prior: np.ndarray) -> np.ndarray:
    counts = answers.sum(axis=0) + prior
    return counts / counts.sum(axis=1, keepdims=True)
