"""Putting a finding's values into its sentence."""

import math
from collections.abc import Callable, Mapping
from string import Formatter
from types import SimpleNamespace
from typing import Any

from cbmlab.auditing.findings import Finding
from cbmlab.errors import counted, joined, listing

Values = SimpleNamespace  # a finding's values and its `concepts`, as attributes
# A template for `str.format`, with the further formats below; or a function, where words vary.
Sentence = str | Callable[[Values], str]


class _Formatter(Formatter):
    """Adds {n:counted row}, {names:listing}, {names:listing 10}, {names:joined}, {x:under 0.6},
    and {x:estimate} for a value with the ends of its interval.
    """

    def format_field(self, value: Any, format_spec: str) -> str:
        name, _, argument = format_spec.partition(" ")
        match name:
            case "counted":
                return counted(value, argument)
            case "listing":
                return listing(value, int(argument)) if argument else listing(value)
            case "joined":
                return joined(value)
            case "estimate":
                return with_interval(*value)
            case "under":
                return _under(value, float(argument))
        return format(value, format_spec)


def fill(sentence: Sentence, values: Values) -> str:
    if callable(sentence):
        return sentence(values)
    return _Formatter().vformat(sentence, (), vars(values))


def phrase(finding: Finding, sentences: Mapping[str, Sentence], **context: Any) -> str:
    values = Values(**{**context, **finding.values}, concepts=finding.concepts)
    return fill(sentences[finding.code], values)


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.2f}" + ("" if math.isnan(low + high) else f" ({low:.2f} to {high:.2f})")


def signed(value: float, low: float, high: float) -> str:
    interval = "" if math.isnan(low) else f" ({low:+z.2f} to {high:+z.2f})"
    digits = 3 if 0 < abs(value) < 0.01 else 2  # or 0.76 and 0.77 could differ by "0.00"
    return f"{value:+z.{digits}f}{interval}"


def verb(count: int, plural: str) -> str:
    return f"{plural}s" if count == 1 else plural


def _under(value: float, bar: float) -> str:
    """With enough digits that a figure under the bar never reads as the bar."""
    if value < bar <= round(value, 2):
        return f"{math.floor(1000 * value) / 1000:.3f}"
    return f"{value:.2f}"
