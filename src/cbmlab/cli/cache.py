"""`cbmlab cache`."""

from typing import Annotated

from typer import Argument, Option

from cbmlab import cache_folder
from cbmlab.cache_folder import Kind
from cbmlab.errors import InputError, unknown_name

_MEANINGS = {
    Kind.PATCHES: "of images, for local models and marks",
    Kind.FEATURES: "of images, texts and prompts",
    Kind.NETWORKS: "that were tuned",
    Kind.ANSWERS: "of annotators, which may have been paid for",
    Kind.UNKNOWN: "from an earlier release, or damaged",
}
_KINDS = {kind.name.lower(): kind for kind in _MEANINGS}
_COMPUTED_HERE = (Kind.PATCHES, Kind.FEATURES, Kind.NETWORKS)


def cache(
    kinds: Annotated[
        list[str] | None,
        Argument(metavar="KIND...", help="What to clear; else patches, features and networks."),
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Delete them.")] = False,
) -> None:
    """Show what the cache holds, or clear it."""
    for name in kinds or ():
        if name not in _KINDS:
            raise unknown_name("kind", name, _KINDS)
    if kinds and not clear:
        raise InputError("To delete those, add --clear.")
    most = cache_folder.most_bytes()
    sizes = cache_folder.sizes_by_kind()
    if clear:
        cache_folder.clear([_KINDS[name] for name in kinds] if kinds else _COMPUTED_HERE)
        before, sizes = sizes, cache_folder.sizes_by_kind()
        print(f"Deleted {(before - sizes).total() / 1e6:,.1f} MB.")
    print(f"{cache_folder.cache_folder()} holds {sizes.total() / 1e6:,.1f} MB.")
    for name, kind in _KINDS.items():
        if kind in sizes:
            print(f"{sizes[kind] / 1e6:10,.1f} MB  {name:9} {_MEANINGS[kind]}")
    if clear and not kinds and sizes:
        left = " ".join(name for name, kind in _KINDS.items() if kind in sizes)
        print(f"To delete those too: cbmlab cache --clear {left}")
    else:
        print(f"Patches are kept only while it is under {most / 1e9:g} GB (CBMLAB_CACHE_GB).")
