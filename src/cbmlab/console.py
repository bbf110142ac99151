"""Messages and progress, on stderr so that stdout holds results alone; commands to paste."""

import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from cbmlab.paths import relative_argument

IS_WINDOWS = sys.platform == "win32"
_SECONDS_BETWEEN_LOG_LINES = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def command_line(words: Iterable[str]) -> str:
    """A command, quoted for this system's shell. Its paths start at the current folder."""
    words = map(relative_argument, words)
    return " ".join(map(_quoted_for_windows if IS_WINDOWS else shlex.quote, words))


def _quoted_for_windows(word: str) -> str:
    """`subprocess.list2cmdline` would leave `&` and `|` bare, for the shell to act on."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    word = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word)  # a backslash escapes only before a quote
    return '"' + word.replace('"', '""') + '"'


@contextmanager
def progress(task: str, total: int, passing: bool = False) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items: a bar on a screen, plain lines in a log.

    A `passing` bar, for work that is often short, leaves no trace in either.
    """
    console = Console(stderr=True)
    if console.is_jupyter or not console.is_terminal:
        yield (lambda _: None) if passing else _log_lines(task, total)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=console, transient=passing, redirect_stdout=False) as bar:
        identifier = bar.add_task(task, total=total)
        yield lambda count: bar.advance(identifier, count)


def _log_lines(task: str, total: int) -> Callable[[int], None]:
    started = last_line = time.monotonic()
    done = 0
    say(f"{task}: 0/{total}")

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        if done == total or now - last_line > _SECONDS_BETWEEN_LOG_LINES:
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            say(f"{task}: {done}/{total}" + (f", {left} left" if done < total else ""))
            last_line = now

    return advance
