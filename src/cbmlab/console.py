"""Messages and progress, on stderr so that stdout holds results alone; commands to paste."""

import re
import shlex
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich import progress as bars
from rich.console import Console

from cbmlab.errors import counted
from cbmlab.paths import relative_argument

IS_WINDOWS = sys.platform == "win32"
WIDTH = 80
_SECONDS_BEFORE_A_LOG_LINE = 10
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
_stage_tasks: ContextVar[set[str] | None] = ContextVar("stage_tasks", default=None)


def say(message: str) -> None:
    print(wrapped(message), file=sys.stderr, flush=True)


def wrapped(text: str, opening: str = "") -> str:
    """A path or a flag is never broken."""
    wrapper = textwrap.TextWrapper(WIDTH, opening, break_long_words=False, break_on_hyphens=False)
    lines = []
    for line in text.splitlines():
        wrapper.subsequent_indent = "    " if (opening or line).startswith(" ") else ""
        lines.append(wrapper.fill(line))
    return "\n".join(lines)


def over_lines(command: str, indent: str) -> str:
    """A command or a Python call, broken where it can still be pasted."""
    is_python = command.startswith("cbmlab.")
    if IS_WINDOWS and not is_python:  # whose shells don't agree on a mark
        return indent + command
    first, *words = _WORD.findall(command)
    lines = [indent + first]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        has_value = word.startswith("--") and not following.startswith("--")
        length = len(word) + (1 + len(following)) * has_value  # a flag stays with its value
        if len(lines[-1]) + length + 3 > WIDTH:
            lines.append(f"{indent}  {word}")
        else:
            lines[-1] += f" {word}"
    return ("\n" if is_python else " \\\n").join(lines)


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
def stage(title: str) -> Iterator[None]:
    """One line for a part of a command. The bars of its tasks leave no trace."""
    say(title)
    token = _stage_tasks.set(set())
    try:
        yield
    finally:
        _stage_tasks.reset(token)


@contextmanager
def progress(task: str, total: int, passing: bool = False) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items: a bar on a screen, and one line in a log.

    A `passing` bar, for work that is often short or has been announced, leaves no trace in either.
    """
    console = Console(stderr=True)
    if console.is_jupyter or not console.is_terminal:
        yield (lambda _: None) if passing else _log_line(task, total)
        return
    passing = passing or _stage_tasks.get() is not None
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=console, transient=passing, redirect_stdout=False) as bar:
        identifier = bar.add_task(task, total=total)
        yield lambda count: bar.advance(identifier, count)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 120:
        return f"about {round(minutes / 60)} hours"
    return f"about {counted(minutes, 'minute')}" if seconds >= 60 else "under a minute"


def _log_line(task: str, total: int) -> Callable[[int], None]:
    """It says how long a task will take, once in a stage, and only if that is worth knowing."""
    told = _stage_tasks.get()
    told = set() if told is None else told
    started = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        elapsed = time.monotonic() - started
        left = elapsed * (total - done) / max(done, 1)
        if task not in told and elapsed > _SECONDS_BEFORE_A_LOG_LINE and left >= 60:
            told.add(task)
            say(f"{task}: {total:,} in all, with {duration(left)} to go")

    return advance
