"""Embeddings and answers kept on disk by content, so that nothing is computed twice."""

import hashlib
import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.cache_folder import Kind, files_folder
from cbmlab.console import progress
from cbmlab.errors import warn
from cbmlab.futures import in_batches, one_behind

_LOCK_WAIT_SECONDS = 120
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_READ_AT_ONCE = 1024
_KEYS_IN_A_QUERY = 500
_SECONDS_BETWEEN_COMMITS = 1
Feed = Callable[[list[int]], Generator[Any, None, None]]
_stuck: set[Path] = set()  # files whose lock this process has already waited out


class VectorCache:
    """One SQLite file for each `recipe`: everything but the input that changes a vector.

    SQLite's locks let processes share a file. A cache that cannot be used costs time, never
    the result.
    """

    def __init__(self, recipe: Mapping[str, object], kind: Kind = Kind.FEATURES) -> None:
        name = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:24]
        self.path = files_folder() / f"{name}.sqlite"
        self._kind = kind
        self._warned = False

    def read(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """The vectors that are stored and intact."""
        return {key: np.frombuffer(blob, "<f4") for key, blob in self.read_bytes(keys).items()}

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        self.write_bytes({key: vector.astype("<f4").tobytes() for key, vector in vectors.items()})

    def read_bytes(self, keys: Iterable[str]) -> dict[str, bytes]:
        found = {}
        try:
            with closing(self._connect()) as database:
                for key, blob, checksum in _select(database, "key, vector, checksum", keys):
                    if isinstance(blob, bytes) and zlib.crc32(blob) == checksum:
                        found[key] = blob
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
        return found

    def holds(self, keys: Iterable[str]) -> set[str]:
        """Those that are stored, though perhaps not intact."""
        try:
            with closing(self._connect()) as database:
                return {key for (key,) in _select(database, "key", keys)}
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
        return set()

    def write_bytes(self, blobs: Mapping[str, bytes]) -> None:
        entries = [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()]
        self._change("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", entries)

    def forget(self, keys: Iterable[str]) -> None:
        self._change("DELETE FROM vectors WHERE key = ?", ((key,) for key in keys))

    def forget_oldest(self, count: int, but: Container[str]) -> bool:
        """Whether there were so many. The file keeps its size, and uses the room again."""
        oldest: list[str] = []
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database:
            keys = database.execute("SELECT key FROM vectors ORDER BY rowid")
            oldest = list(islice((key for (key,) in keys if key not in but), count))
            keys.close()
        self.forget(oldest)
        return len(oldest) == count

    def stream(
        self,
        keys: Sequence[str],
        compute: Callable[[Any], Iterable[np.ndarray]],
        *,
        check: Callable[[list[int]], None] | None = None,
        feed: Feed | None = None,
        batch_size: int,
        task: str | None,
        overlaps: bool = False,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """As `stream_bytes`, for vectors."""

        def as_bytes(batch: Any) -> Iterator[bytes]:
            return (vector.astype("<f4").tobytes() for vector in compute(batch))

        blobs = self.stream_bytes(
            keys,
            as_bytes,
            before=check,
            feed=feed,
            batch_size=batch_size,
            task=task,
            overlaps=overlaps,
        )
        return ((position, np.frombuffer(blob, "<f4")) for position, blob in blobs)

    def stream_bytes(
        self,
        keys: Sequence[str],
        compute: Callable[[Any], Iterable[bytes]],
        *,
        before: Callable[[list[int]], None] | None = None,
        feed: Feed | None = None,
        batch_size: int = 1,
        task: str | None = None,
        overlaps: bool = False,
    ) -> Iterator[tuple[int, bytes]]:
        """Each key's position and value: the stored ones, then those that `compute` must make.

        `before` sees all the missing positions first. Batches are stored as they end, so a kill
        loses one, or a second's worth. An empty value is not stored. `task` names a progress bar.
        `compute` is given a batch's positions, or the items that `feed` makes of them all.
        If it `overlaps`, a batch's values are asked for only once the next batch has begun.
        """
        missing: dict[str, list[int]] = {}
        for start in range(0, len(keys), _READ_AT_ONCE):
            stored = self.read_bytes(keys[start : start + _READ_AT_ONCE])
            for position, key in enumerate(keys[start : start + _READ_AT_ONCE], start):
                if key in stored:
                    yield position, stored[key]
                else:
                    missing.setdefault(key, []).append(position)
        if not missing:
            return
        firsts = [positions[0] for positions in missing.values()]
        if before is not None:
            before(firsts)
        bar = progress(task, len(firsts)) if task else nullcontext(lambda _: None)
        items = (position for position in firsts) if feed is None else feed(firsts)
        with bar as advance, self._writing() as write, closing(items):
            begun = map(compute, in_batches(items, batch_size))
            values = one_behind(begun) if overlaps else begun
            for batch, blobs in zip(in_batches(firsts, batch_size), values, strict=True):
                fresh = {keys[p]: blob for p, blob in zip(batch, blobs, strict=True)}
                write({key: blob for key, blob in fresh.items() if blob})
                advance(len(batch))
                yield from ((p, blob) for key, blob in fresh.items() for p in missing[key])

    @contextmanager
    def _writing(self) -> Iterator[Callable[[Mapping[str, bytes]], None]]:
        """Quick batches share a commit, which would otherwise keep a fast network waiting."""
        waiting: dict[str, bytes] = {}
        last = time.monotonic()

        def write(blobs: Mapping[str, bytes]) -> None:
            nonlocal last
            waiting.update(blobs)
            if time.monotonic() - last > _SECONDS_BETWEEN_COMMITS:
                self.write_bytes(waiting)
                waiting.clear()
                last = time.monotonic()

        try:
            yield write
        finally:
            if waiting:
                self.write_bytes(waiting)

    def _change(self, statement: str, entries: Iterable[tuple[object, ...]]) -> None:
        try:
            with closing(self._connect()) as database, database:
                database.executemany(statement, entries)
        except (sqlite3.Error, OSError) as error:
            self._recover(error)

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, 0 if self.path in _stuck else _LOCK_WAIT_SECONDS)
        try:
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector, checksum)"
            )
            if database.execute("PRAGMA user_version").fetchone()[0] != self._kind:
                with suppress(sqlite3.OperationalError):  # a cache that is read-only still serves
                    database.execute(f"PRAGMA user_version = {self._kind:d}")
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _recover(self, error: Exception) -> None:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_BUSY:
            _stuck.add(self.path)
        if code in _DAMAGED:
            with suppress(OSError):  # another process met the damage first, or has the file open
                self.path.replace(self.path.with_suffix(".damaged"))
            warn(f"The cache file {self.path} was damaged. It is set aside and will be refilled.")
        elif not self._warned:
            self._warned = True
            warn(
                f"The cache at {self.path.parent} cannot be used ({error}), so this work will not "
                "be kept. Set CBMLAB_CACHE to a folder with room."
            )


def _select(database: sqlite3.Connection, columns: str, keys: Iterable[str]) -> Iterator[Any]:
    for some in in_batches(keys, _KEYS_IN_A_QUERY):
        marks = ",".join("?" * len(some))
        yield from database.execute(f"SELECT {columns} FROM vectors WHERE key IN ({marks})", some)
