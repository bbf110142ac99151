"""What a page must not hold if it is to be sent: pictures, ids, subjects' names, users' folders.

A template hands such parts to `PrivateParts`, which leaves numbered places in the page. The parts
go into a script beside it, since a script is all that a page can load from `file://`.
"""

import hashlib
import re
from collections.abc import Callable, Iterable

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from cbmlab.data.images.refs import IMAGE_SUFFIXES
from cbmlab.paths import ELIDED

_WITHHELD = "[withheld]"
# Messages quote every name, as `listing` does. A name may hold an apostrophe.
QUOTED = r"""(?<!\w)(?:'.*?'|".*?")(?!\w)"""
_IMAGE_FILE = rf"\S+(?i:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})\b"
_NAME = re.compile(f"{QUOTED}|{_IMAGE_FILE}")
_ARGUMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
_FOLDERS_OUTSIDE = re.compile(r"""(?<![^='"])(?:\.\.|[A-Za-z]:)?[/\\].*[/\\]""")


class PrivateParts:
    """`public_names`, of concepts, classes and models, are the only ones that a message keeps."""

    def __init__(self, public_names: Iterable[str] = ()) -> None:
        self.parts: list[str] = []
        self._public = {f"'{name}'" for name in public_names}
        self._stamp = ""

    def __call__(self, caller: Callable[[], str], instead: str = "") -> Markup:
        """For `{% call private() %}`. Without the script, the page shows `instead`."""
        self.parts.append(caller())
        return Markup('<span data-private="{}">{}</span>').format(len(self.parts) - 1, instead)

    def without_names(self, message: str) -> str:
        return _NAME.sub(lambda name: name[0] if name[0] in self._public else _WITHHELD, message)

    @staticmethod
    def without_folders(command: str) -> str:
        """A path that leaves the current folder spells out where the user's files lie."""
        return _ARGUMENT.sub(lambda word: _FOLDERS_OUTSIDE.sub(ELIDED, word[0]), command)

    @staticmethod
    def without_images(command: str) -> str:
        """An image's file name is its id."""
        is_image = re.compile(_IMAGE_FILE).search
        return _ARGUMENT.sub(lambda word: "image.jpg" if is_image(word[0]) else word[0], command)

    def stamp(self, page: str) -> str:
        """Pairs the script with its page. It hashes only what is public."""
        self._stamp = hashlib.sha256(page.encode()).hexdigest()[:16]
        return self._stamp

    def script(self) -> str:
        content = htmlsafe_json_dumps({"stamp": self._stamp, "parts": self.parts})
        return (
            "// A report's pictures, ids and folders. To keep them private, don't send this file.\n"
            f"window.privateParts = {content};\n"
        )
