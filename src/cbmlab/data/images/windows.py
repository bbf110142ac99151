"""`Window`: the values of a deep image that are shown as black and as white."""

import math
from typing import Any, NamedTuple

import numpy as np

from cbmlab.errors import InputError

_PERCENTILES = (0.5, 99.5)
_FAR = 8  # times the other values' range, from which one value is padding or means "no data"
_FINEST_ROUNDING = 300  # parts of the window's width


class Window(NamedTuple):
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.12g},{self.high:.12g}"

    def levels(self, values: np.ndarray) -> np.ndarray:
        """From 0 to 255. NaN is black."""
        shares = (values.clip(self.low, self.high) - self.low) / (self.high - self.low)
        return np.rint(255 * np.nan_to_num(shares)).astype(np.uint8)


def parse_window(given: Any) -> Window:
    """From two numbers, or from their text as LOW,HIGH."""
    try:
        window = Window(*map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        window = Window(math.nan, math.nan)
    if not 0 < window.high - window.low < math.inf:
        raise InputError(
            f"The window must be two numbers, LOW,HIGH, with the lower first, not {given!r}."
        )
    return window


def robust_window(values: np.ndarray) -> Window:
    """From percentiles, rounded outwards so that a few more images seldom change it."""
    values = values[np.isfinite(values)]
    if not values.size:
        return Window(0.0, 1.0)
    if values.min() == values.max():
        return _usual_range(float(values[0]))
    values = _without_padding(values)
    low, high = np.percentile(values, _PERCENTILES, method="nearest").tolist()
    if low == high:  # all that there is to see lies in a few pixels
        low = float(values.min())
        high = float(values.max())
    digits = -math.ceil(math.log10((high - low) / _FINEST_ROUNDING))
    step = 10.0**-digits
    return Window(
        round(math.floor(low / step) * step, digits), round(math.ceil(high / step) * step, digits)
    )


def _without_padding(values: np.ndarray) -> np.ndarray:
    for end in (values.min(), values.max()):
        others = values[values != end]
        if 0 < _FAR * np.ptp(others) < np.abs(others - end).min():
            values = others
    return values


def _usual_range(value: float) -> Window:
    """Of an image that has one value throughout."""
    tops = (top for top in (1, 2**8 - 1, 2**12 - 1, 2**16 - 1) if value <= top)
    return Window(min(value, 0.0), float(next(tops, value)))
