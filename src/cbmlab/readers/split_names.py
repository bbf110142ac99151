"""Which split a name stands for, be it a file's, a folder's, a key's or a cell's."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

SPLITS = ("train", "val", "test")
# The same words as in Hugging Face's `datasets`.
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_NEGATIONS = frozenset({"no", "non", "not"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def split_of(name: str) -> str | None:
    """`train` for `Training`, `seg_train`, `train2017` or `trainset`; None for `train_val`."""
    if is_only_split(name):
        return _SPLIT_OF_WORD[name.lower()]
    words = [word.lower().removesuffix("set") for word in _WORD.findall(name)]
    splits = set()
    for before, word in zip(["", *words], words, strict=False):
        if word in _SPLIT_OF_WORD:
            splits.add(None if before in _NEGATIONS else _SPLIT_OF_WORD[word])
    return splits.pop() if len(splits) == 1 else None


def splits_of(names: Sequence[str] | np.ndarray | pd.Series) -> np.ndarray:
    """`split_of` for a whole column."""
    codes, distinct = pd.factorize(np.asarray(names, dtype=object))
    return np.array([split_of(name) for name in distinct], dtype=object)[codes]


def is_split_column(cells: pd.Series) -> bool:
    """Whether a column that isn't called `split` is one: `blood test` and `skin test` are not."""
    names = cells.unique()
    if not all(map(split_of, names)):
        return False
    return len(set(map(split_of, names))) > 1 or all(map(is_only_split, names))


def is_only_split(name: str) -> bool:
    """Whether a name says nothing but its split, as `test` does and `test_tube` doesn't."""
    return name.lower() in _SPLIT_OF_WORD
