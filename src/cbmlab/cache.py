"""Embeddings and answers kept on disk by content, so that nothing is computed twice."""

import hashlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from cbmlab.console import progress
from cbmlab.errors import warn
from cbmlab.futures import ahead, in_batches

FORMAT = 1
_LOCK_WAIT_SECONDS = 120
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_READ_AT_ONCE = 1024
_SECONDS_BETWEEN_COMMITS = 1
_stuck: set[Path] = set()  # files whose lock this process has already waited out


def cache_folder() -> Path:
    chosen = os.environ.get("CBMLAB_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("cbmlab")


class VectorCache:
    """One SQLite file for each `recipe`: everything but the input that changes a vector.

    SQLite's locks let processes share a file. A cache that cannot be used costs time, never
    the result.
    """

    def __init__(self, recipe: Mapping[str, object]) -> None:
        name = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:24]
        self.path = cache_folder() / f"vectors-{FORMAT}" / f"{name}.sqlite"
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
                for key in keys:
                    query = "SELECT vector, checksum FROM vectors WHERE key = ?"
                    row = database.execute(query, (key,)).fetchone()
                    if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                        found[key] = row[0]
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
        return found

    def write_bytes(self, blobs: Mapping[str, bytes]) -> None:
        entries = [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()]
        self._change("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", entries)

    def forget(self, keys: Iterable[str]) -> None:
        self._change("DELETE FROM vectors WHERE key = ?", ((key,) for key in keys))

    def stream(
        self,
        keys: Sequence[str],
        compute: Callable[[Any], np.ndarray],
        *,
        check: Callable[[list[int]], None] | None = None,
        prepare: Callable[[list[int]], Any] | None = None,
        batch_size: int,
        task: str | None,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """As `stream_bytes`, for vectors."""

        def as_bytes(batch: Any) -> list[bytes]:
            return [vector.astype("<f4").tobytes() for vector in compute(batch)]

        blobs = self.stream_bytes(
            keys, as_bytes, before=check, prepare=prepare, batch_size=batch_size, task=task
        )
        return ((position, np.frombuffer(blob, "<f4")) for position, blob in blobs)

    def stream_bytes(
        self,
        keys: Sequence[str],
        compute: Callable[[Any], Sequence[bytes]],
        *,
        before: Callable[[list[int]], None] | None = None,
        prepare: Callable[[list[int]], Any] | None = None,
        batch_size: int = 1,
        task: str | None = None,
    ) -> Iterator[tuple[int, bytes]]:
        """Each key's position and value: the stored ones, then those that `compute` must make.

        `before` sees all the missing positions first. Batches are stored as they end, so a kill
        loses one, or a second's worth. An empty value is not stored. `task` names a progress bar.
        `compute` is given a batch's positions, or what another thread's `prepare` made of them.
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
        with bar as advance, self._writing() as write:
            batches = list(in_batches(firsts, batch_size))
            prepared = batches if prepare is None else ahead(prepare, batches)
            for batch, ready in zip(batches, prepared, strict=True):
                fresh = {keys[p]: blob for p, blob in zip(batch, compute(ready), strict=True)}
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
