"""Doing once the work that models and reference rows have in common, such as the truth's probes."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.solvers.fingerprints import row_fingerprints

_WORTH_CONDENSING = 10**5  # numbers. Hashing fewer is quicker than loading the kernel
Value = TypeVar("Value")
_results: ContextVar[dict[tuple[object, str], Any] | None] = ContextVar("results", default=None)


@contextmanager
def shared_work() -> Iterator[None]:
    """Within this block, `reused` functions remember their results. Blocks may nest."""
    outer = _results.get()
    token = _results.set({} if outer is None else outer)
    try:
        yield
    finally:
        _results.reset(token)


def reused(function: Callable[..., Value]) -> Callable[..., Value]:
    """For functions of arrays and, by keyword, a `probe`. Results are looked up by content."""

    @functools.wraps(function)
    def remembering(*arrays: Any, probe: Any = None) -> Value:
        results = _results.get()
        if results is None:
            return function(*arrays, probe=probe)
        key = ((function, probe), content_hash(*map(_condensed, arrays)))
        if key not in results:
            results[key] = function(*arrays, probe=probe)
        return results[key]

    return remembering


def _condensed(array: Any) -> Any:
    if getattr(array, "dtype", None) != np.float64 or array.size < _WORTH_CONDENSING:
        return array
    return np.append(np.array(array.shape, np.uint64), row_fingerprints(array))
