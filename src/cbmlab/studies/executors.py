"""Where a study's tasks run: here, in local processes, on Dask, or on the caller's executor."""

import importlib.util
import multiprocessing
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cbmlab.console import say
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError, MissingExtraError, check_whole_number
from cbmlab.futures import in_window
from cbmlab.plugins import packed
from cbmlab.solvers.runtime import at_most_threads, thread_count

_IN_FLIGHT = 256


@dataclass(frozen=True)
class Task:
    title: str
    work: Callable[[], None]  # picklable
    result: Path | None = None  # which it writes


@dataclass(frozen=True)
class Workers:
    executor: Executor | None  # None is this process, one task at a time
    compute: Compute

    def run(self, stage: str, tasks: Sequence[Task]) -> list[str | None]:
        """Why each task failed, or None. One that fails stops no other."""
        errors: list[str | None] = [None] * len(tasks)
        for count, (index, error) in enumerate(self._finished(tasks), start=1):
            task = tasks[index]
            if error is None and task.result is not None and not task.result.exists():
                error = f"A worker wrote {task.result}, which isn't here. Workers must share --out."
            errors[index] = error
            outcome = f" failed: {error}" if error else ""
            say(f"{stage} {count}/{len(tasks)}: {task.title}{outcome}")
        return errors

    def _finished(self, tasks: Sequence[Task]) -> Iterator[tuple[int, str | None]]:
        if self.executor is None:
            yield from enumerate(_attempt(task.work, self.compute.threads) for task in tasks)
            return
        finished = in_window(
            lambda index: self._submit(tasks[index]), range(len(tasks)), _IN_FLIGHT
        )
        with closing(finished):
            for index, future in finished:
                fault = "It was cancelled." if future.cancelled() else future.exception()
                yield index, future.result() if fault is None else f"Its worker was lost: {fault}"

    def _submit(self, task: Task) -> Future[str | None]:
        assert self.executor is not None
        unsent: Future[str | None] = Future()
        try:
            work = partial(_unpack, packed(task.work))
            return self.executor.submit(_attempt, work, self.compute.threads)
        except (pickle.PicklingError, TypeError) as error:
            unsent.set_result(f"A plugin holds something that cannot be sent to a worker: {error}.")
        except RuntimeError as error:  # the pool is broken
            unsent.set_exception(error)
        return unsent


def check_workers(executor: Executor | None, scheduler: str | None, count: int) -> None:
    check_whole_number(count, "workers")
    if (executor is not None) + (scheduler is not None) + (count > 1) > 1:
        raise InputError("Give only one of workers, scheduler and executor.")
    if scheduler is not None and importlib.util.find_spec("distributed") is None:
        raise MissingExtraError('--scheduler needs the dask extra: pip install ".[dask]"')


def threads_per_task(executor: Executor | None, scheduler: str | None, count: int) -> int | None:
    """Local processes share the cores. Any other worker takes one, or its own OMP_NUM_THREADS."""
    is_local = executor is None and scheduler is None
    return max(1, thread_count() // count) if is_local else None


@contextmanager
def open_executor(
    executor: Executor | None, scheduler: str | None, count: int
) -> Iterator[Executor | None]:
    """The caller's executor is left running."""
    with ExitStack() as stack:
        if scheduler is not None:
            from distributed import Client

            try:
                client = stack.enter_context(Client(scheduler, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
            yield client.get_executor(pure=False)
        elif count > 1:
            pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))
            yield stack.enter_context(pool)
        else:
            yield executor


@contextmanager
def at_most(threads: int | None) -> Iterator[None]:
    """Hold torch, BLAS and the kernels to so many threads. None changes nothing."""
    if threads is None:
        yield
        return
    with ExitStack() as stack:
        if importlib.util.find_spec("torch"):
            import torch

            stack.callback(torch.set_num_threads, before := torch.get_num_threads())
            torch.set_num_threads(min(threads, before))
        yield stack.enter_context(at_most_threads(threads))


def _attempt(work: Callable[[], None], threads: int | None) -> str | None:
    try:
        with at_most(threads or thread_count(unless_set=1)):
            work()
    except (InputError, MissingExtraError, OSError) as error:
        return str(error)
    except Exception as error:  # a fault of ours or of a library, such as running out of memory
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    return None


def _unpack(work: bytes) -> None:
    pickle.loads(work)()
