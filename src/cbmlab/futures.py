"""Running many calls on an executor, only a few of them submitted at a time."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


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
