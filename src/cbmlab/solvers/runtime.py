"""How kernels are compiled and run.

Kernels are serial and release the GIL, and plain threads run them side by side. Unlike numba's
own parallel loops, that is safe after a fork and under concurrent callers. No result depends on
the number of threads: work is divided by the problem, unless its sums are of integers.
"""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that kernels call, so that it can be capped)
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from cbmlab.futures import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")
_most_threads: ContextVar[int | None] = ContextVar("most_threads", default=None)
_interrupted: ContextVar[np.ndarray] = ContextVar("interrupted")
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # lets sums vectorise; NaN still works
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, keeping the machine code wherever a folder can be written.

    It may call the `kernel_part`s of any module in this folder, but no other module's kernels.
    """
    compiled = numba.njit(**_OPTIONS, nogil=True)(function)
    with suppress(RuntimeError):  # a read-only install and no writable home
        vars(compiled)["_cache"] = _OptionalCache(function)  # as `cache=True` sets numba's own
    return compiled


def kernel_part(function: Callable[..., Any]) -> Callable[..., Any]:
    """For kernels to call, never Python. It cannot allocate or return an array.

    In return it compiles sooner, and does not count references to the arrays that it slices.
    """
    options = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
    return register_jitable(**options)(function)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Beginning on a cache line, so that a kernel's vectors don't straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


class _OptionalCache(FunctionCache):
    """numba's own stops the program at a damaged file or a full disk. This one only saves time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload((signature, _digest_of_parts()), context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):  # it reads the index too, which a full disk leaves damaged
            super().save_overload((signature, _digest_of_parts()), code)


@cache
def _digest_of_parts() -> str:
    """For the cache's keys, since numba watches only the kernel's own file."""
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    with_parts = (own for own in sources if b"@kernel_part" in own or b"@intrinsic" in own)
    return hashlib.sha256(b"".join(with_parts)).hexdigest()


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """For the kernels and for BLAS."""
    token = _most_threads.set(count)
    try:
        with _blas().limit(limits=count):
            yield
    finally:
        _most_threads.reset(token)


def thread_count(unless_set: int | None = None) -> int:
    """As the caller or the environment allows; else `unless_set`, or one for each core."""
    if most := _most_threads.get():
        return most
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(variable, "")).isdecimal() and int(value) > 0:
            return int(value)
    if unless_set:
        return unless_set
    return core_count()


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, in order, with BLAS held to one thread in each."""
    flag = np.zeros(1, dtype=bool)
    pool = ThreadPoolExecutor(thread_count(), initializer=_interrupted.set, initargs=(flag,))
    with _blas().limit(limits=1):
        try:
            yield from pool.map(function, items)
        finally:
            flag[0] = True  # after Ctrl-C, so that nobody waits for results that nobody wants
            pool.shutdown(wait=False, cancel_futures=True)


def interrupt_flag() -> np.ndarray:
    """For a long kernel under `in_threads`: once `flag[0]` is true, it may return anything."""
    return _interrupted.get(np.zeros(1, dtype=bool))


def check_interrupt() -> None:
    if interrupt_flag()[0]:
        raise CancelledError


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
