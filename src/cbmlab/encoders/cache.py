"""Vectors kept on disk by content, so that no image or prompt is encoded twice."""

import hashlib
import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np
import platformdirs

from cbmlab.console import progress
from cbmlab.errors import warn

FORMAT = 1
_LOCK_WAIT_SECONDS = 120
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Item = TypeVar("Item")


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
        found = {}
        try:
            with closing(self._connect()) as database:
                for key in keys:
                    query = "SELECT vector, checksum FROM vectors WHERE key = ?"
                    row = database.execute(query, (key,)).fetchone()
                    if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                        found[key] = np.frombuffer(row[0], dtype="<f4")
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
        return found

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        blobs = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        try:
            with closing(self._connect()) as database, database:
                database.executemany(
                    "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)",
                    [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()],
                )
        except (sqlite3.Error, OSError) as error:
            self._recover(error)

    def fill(
        self,
        items: Mapping[str, Item],
        compute: Callable[[Sequence[Item]], np.ndarray],
        batch_size: int,
        task: str,
    ) -> dict[str, np.ndarray]:
        """Compute each item's vector. Batches are stored as they end, so a kill loses one."""
        keys = list(items)
        vectors: dict[str, np.ndarray] = {}
        with progress(task, len(keys)) as advance:
            for start in range(0, len(keys), batch_size):
                batch = keys[start : start + batch_size]
                fresh = dict(zip(batch, compute([items[key] for key in batch]), strict=True))
                self.write(fresh)
                vectors |= fresh
                advance(len(batch))
        return vectors

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=_LOCK_WAIT_SECONDS)
        try:
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector, checksum)"
            )
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _recover(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
            self.path.replace(self.path.with_suffix(".damaged"))
            warn(f"The cache file {self.path} was damaged. It is set aside and will be refilled.")
        elif not self._warned:
            self._warned = True
            warn(
                f"The cache at {self.path.parent} cannot be used ({error}), so this work will not "
                "be kept. Set CBMLAB_CACHE to a folder with room."
            )
