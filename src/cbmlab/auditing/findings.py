"""`Finding`: what a check found, as a code and values. Its wording comes later."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from numbers import Real
from typing import Any

from cbmlab.metrics.stored_types import Value


class Severity(IntEnum):
    NOTE = 0  # nothing is wrong
    CAUTION = 1  # the data limits what the figures can show
    PROBLEM = 2  # a fault of the model
    ALERT = 3  # a fault that the means hide, so it goes on the report's first screen


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    concepts: tuple[str, ...]  # empty if it is about the whole model, or the data
    values: Mapping[str, Value]  # whatever JSON can hold, with NaN in place of None

    def number(self, name: str) -> float:
        value = self.values[name]
        assert isinstance(value, Real)
        return float(value)


def _finding(
    severity: Severity, code: str, concepts: Iterable[str] = (), /, **values: Any
) -> Finding:
    return Finding(code, severity, tuple(concepts), values)


note = partial(_finding, Severity.NOTE)
caution = partial(_finding, Severity.CAUTION)
problem = partial(_finding, Severity.PROBLEM)
alert = partial(_finding, Severity.ALERT)
