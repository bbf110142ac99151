"""Running many calls on an executor, only a few of them submitted at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")
_MOST_FEEDERS = 8


def in_window(
    submit: Callable[[Item], Future[Value]], items: Iterable[Item], size: int
) -> Generator[tuple[Item, Future[Value]], None, None]:
    """Each item with its finished future. Closing this cancels those that still wait.

    An item is submitted only once another was handed on. Of futures that end together, those that
    succeeded come first, so that a failure loses none of their results.
    """
    waiting = iter(items)
    running: dict[Future[Value], Item] = {}
    try:
        while True:
            for item in islice(waiting, size - len(running)):
                running[submit(item)] = item
            if not running:
                return
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda f: f.cancelled() or f.exception() is not None):
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()


def ahead(function: Callable[[Item], Value], items: Iterable[Item]) -> Generator[Value, None, None]:
    """`map`, by threads that work while the caller does, and never get far in front."""
    threads = min(core_count(), _MOST_FEEDERS)
    waiting = iter(items)
    pool = ThreadPoolExecutor(threads)
    try:
        running = deque(pool.submit(function, item) for item in islice(waiting, 2 * threads))
        while running:
            value = running.popleft().result()
            running.extend(pool.submit(function, item) for item in islice(waiting, 1))
            yield value
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
