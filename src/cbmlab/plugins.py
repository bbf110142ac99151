"""Other people's methods, metrics and annotators: as objects, in a file or module, or installed."""

import hashlib
import importlib
import importlib.util
import inspect
import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

from cbmlab.errors import InputError, warn
from cbmlab.inputs import note_input

ENTRY_POINTS = "cbmlab.plugins"
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Plugins:
    """Whatever the plugins define. Each registry picks out its own kind."""

    offered: tuple[Any, ...] = ()
    flags: tuple[str, ...] = ()  # that load those of them that were given by name

    def add_to(
        self,
        built_in: Mapping[str, Item],
        name_of: Callable[[Any], str | None],
        wanted: str | None = None,
    ) -> dict[str, Item]:
        """`built_in`, and each object to which `name_of` gives a name.

        Installed plugins may be slow to import, so they are left out if `wanted` is found without.
        """
        known = dict(built_in)
        for item in self.offered:
            name = name_of(item)
            if name is not None and known.setdefault(name, item) is not item:
                raise InputError(f"A plugin defines '{name}', which is taken. Rename it.")
        if wanted in known:
            return known
        for item in _installed():
            if (name := name_of(item)) is not None:
                known.setdefault(name, item)
        return known


NO_PLUGINS = Plugins()


def load_plugins(sources: Any) -> Plugins:
    """From one source or several: a `.py` file, a module or its name, or the object itself."""
    if isinstance(sources, Plugins):
        return sources
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [] if sources is None else [sources]
    offered, flags = [], []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            flags += ["--plugin", str(source)]
            source = _module(source)
            if file := getattr(source, "__file__", None):
                note_input(Path(file))
        offered += _contents(source)
    return Plugins(tuple(offered), tuple(flags))


def code_identity(code: Any) -> str:
    """A hash that changes when the file that defines a function or an object's class does."""
    while isinstance(code, partial):
        code = code.func
    definition = code if inspect.isroutine(code) or inspect.isclass(code) else type(code)
    try:
        content = Path(inspect.getfile(definition)).read_bytes()
    except (TypeError, OSError):  # typed into a notebook
        content = cloudpickle.dumps(definition)
    return hashlib.sha256(content).hexdigest()[:32]


def packed(work: object) -> bytes:
    """A pickle for a worker. It holds whatever code the worker could not import."""
    file = io.BytesIO()
    _Packer(file).dump(work)
    return file.getvalue()


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        # A function that says both `torch` and `.classes` drags in the pseudo-module
        # `torch.classes`, which cloudpickle doesn't take for a module.
        if issubclass(type(item), ModuleType) and type(item) is not ModuleType:
            return importlib.import_module, (item.__name__,)
        return super().reducer_override(item)


def _contents(source: Any) -> list[Any]:
    if not isinstance(source, ModuleType):
        return [source]
    return [value for name, value in vars(source).items() if not name.startswith("_")]


def _module(source: str | os.PathLike[str]) -> ModuleType:
    path = Path(source)
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not path.is_file():
        raise InputError(f"The plugin {path} does not exist. Give a .py file or a module's name.")
    try:
        if is_file:
            return _run_file(path.resolve(), path.read_bytes())
        return importlib.import_module(str(source))
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The plugin {source} failed: {type(error).__name__}: {error}") from error


@cache
def _run_file(path: Path, content: bytes) -> ModuleType:
    """Once for each content, so that a file which is given twice defines the same objects."""
    module = ModuleType(f"cbmlab_plugin_{hashlib.sha256(content).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(content, path, "exec"), vars(module))
    # No worker can import it, so its code travels with each task.
    cloudpickle.register_pickle_by_value(module)
    return module


@cache
def _installed() -> tuple[Any, ...]:
    found = []
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            found += _contents(entry.load())
        except Exception as error:  # one broken package must not stop the others
            warn(f"The installed plugin '{entry.name}' failed: {type(error).__name__}: {error}")
    return tuple(found)
