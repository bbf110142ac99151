"""Running many calls on an executor, only a few of them submitted at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from itertools import islice
from typing import TypeVar

from cbmlab.forks import Wait, can_fork, forked

Item = TypeVar("Item")
Value = TypeVar("Value")
_MOST_THREADS = 8
_MOST_PROCESSES = 32
_CHUNK = 32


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


def ahead(
    function: Callable[[Item], Value], items: Iterable[Item], may_fork: bool = False
) -> Generator[Value, None, None]:
    """`map`, by workers that work while the caller does, and never get far in front.

    They are threads, which share the interpreter's lock, unless it `may_fork`. Items and values
    are then pickled, and whatever else the function changes is lost.
    """
    forks = may_fork and core_count() > 1 and can_fork()
    workers = min(core_count(), _MOST_PROCESSES if forks else _MOST_THREADS)
    window = 2 * workers
    waiting = iter(items)
    with forked(function, workers, window) if forks else _threads(function, workers) as start:
        running = deque(map(start, islice(waiting, window)))
        while running:
            value = running.popleft()()
            running.extend(map(start, islice(waiting, 1)))
            yield value


def ahead_in_chunks(
    function: Callable[[Item], Value], items: Sequence[Item], may_fork: bool = False
) -> Generator[Value, None, None]:
    """As `ahead`, for calls too quick to hand out one by one. The items are never pickled."""
    size = max(1, min(_CHUNK, len(items) // (4 * core_count())))

    def of_chunk(start: int) -> list[Value]:
        return [function(item) for item in items[start : start + size]]

    with closing(ahead(of_chunk, range(0, len(items), size), may_fork)) as chunks:
        for chunk in chunks:
            yield from chunk


def one_behind(items: Iterable[Item]) -> Iterator[Item]:
    """Each item, once the next has been made: a device works on that in the meantime."""
    held: list[Item] = []
    for item in items:
        yield from held
        held = [item]
    yield from held


@contextmanager
def _threads(function: Callable[[Item], Value], count: int) -> Iterator[Callable[[Item], Wait]]:
    pool = ThreadPoolExecutor(count)
    try:
        yield lambda item: pool.submit(function, item).result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
