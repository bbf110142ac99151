"""Copies of this process that share out one function's calls, as a `DataLoader`'s workers do."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any

_function: Callable[[Any], Any]  # in a worker
Wait = Callable[[], Any]


def can_fork() -> bool:
    """Only Linux's libraries bear it. Another pool's worker or thread has its share already."""
    is_main = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and is_main and multiprocessing.parent_process() is None


@contextmanager
def forked(
    function: Callable[[Any], Any], workers: int, window: int
) -> Iterator[Callable[[Any], Wait]]:
    """Yields a way to start a call. Wait for each in turn, with at most `window` under way.

    A value comes back through a file in memory: a pipe is too slow for pixels, and containers
    have little shared memory.
    """
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, _become_worker, (function,))
    with ExitStack() as stack:
        files = [os.memfd_create("cbmlab") for _ in range(window)]
        for file in files:
            stack.callback(os.close, file)
        stack.callback(pool.shutdown, cancel_futures=True)
        free = cycle(files)

        def start(argument: Any) -> Wait:
            file = next(free)
            future = pool.submit(_call, argument, file)
            return lambda: _value(future, file)

        try:
            yield start
        except BrokenProcessPool as error:
            raise OSError(
                "A process that read images was killed, as for want of memory."
            ) from error


def _become_worker(function: Callable[[Any], Any]) -> None:
    from threadpoolctl import threadpool_limits

    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threadpool_limits(1, user_api="blas")
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    signal.raise_signal(signal.SIGKILL)


def _call(argument: Any, file: int) -> None:
    value = _function(argument)
    with open(file, "wb", closefd=False) as slot:
        slot.seek(0)
        pickle.dump(value, slot, protocol=5)


def _value(future: Future[None], file: int) -> Any:
    future.result()
    with open(file, "rb", closefd=False) as slot:
        slot.seek(0)
        return pickle.load(slot)
