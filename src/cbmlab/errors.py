"""What cbmlab raises and warns with, and the wording that its messages share."""

import difflib
import importlib.util
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and the fix.

    Examples
    --------
    >>> try:
    ...     cbmlab.load_dataset("shapes", limit=0)
    ... except cbmlab.InputError as error:
    ...     print(error)
    The limit must be a positive whole number, not 0.
    """


class NewerFormatError(InputError):
    """A later cbmlab wrote this file."""


class MissingExtraError(ImportError):
    """A feature needs packages from an optional extra."""


class CbmlabWarning(UserWarning):
    """The work went on, but its result may not mean what the user expects."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, CbmlabWarning, stacklevel=3)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Keep this thread's warnings in a list, to be given where someone will see them."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)


@contextmanager
def errors_about(place: object, advice: str = "") -> Iterator[None]:
    """Put a file's path, or another place, before the message of any InputError in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error} {advice}".rstrip()) from None


@contextmanager
def refusing(*kinds: type[Exception], problem: str, advice: str = "") -> Iterator[None]:
    """Turn a library's errors of these kinds into an InputError that quotes them."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(f"{problem} ({error}). {advice}".rstrip()) from error


def check_whole_number(value: object, name: str, least: int = 1, most: int | None = None) -> int:
    """An argument as an int. `name` starts the error's sentence, as "The budget" does."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    wanted = "a positive whole number" if least == 1 else f"a whole number from {least}"
    bound = "" if most is None else f" up to {most:,}"
    raise InputError(f"{name} must be {wanted}{bound}, not {value!r}.")


def require_vision() -> None:
    """Stop with installation advice unless the `vision` extra is present."""
    require_extra("vision", ("torch", "transformers", "safetensors"), "Working with images")


def require_extra(extra: str, modules: Iterable[str], purpose: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({', '.join(missing)} not found). "
            f'In a clone of cbmlab, run: pip install ".[{extra}]"'
        )


def is_out_of_device_memory(error: RuntimeError) -> bool:
    """By the error's message, since only CUDA's error has a class of its own."""
    return "out of memory" in str(error) or "can't allocate memory" in str(error)


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items and count the rest."""
    quoted = [f"'{item}'" for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def joined(items: Iterable[str]) -> str:
    """As in a sentence: a, b and c."""
    *first, last = list(items) or [""]
    return " and ".join(filter(None, [", ".join(first), last]))


def counted(count: int, noun: str) -> str:
    """`1 image`, `1,200 images`."""
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append, with the nearest known name; empty if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def unknown_name(kind: str, name: object, known: Collection[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    hint = did_you_mean(str(name), known)
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from {listing(known, 20)}.")
