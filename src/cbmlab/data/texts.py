"""`Texts`: inputs that are strings."""

import hashlib

from PIL import Image

from cbmlab.data.inputs import Inputs, Shown


class Texts(Inputs[str]):
    kind = "texts"
    noun = "text"

    def digests(self) -> list[str]:
        return list(map(digest_of, self.items))

    def preview(self, row: int) -> str:
        return self.items[row]


def digest_of(item: Shown) -> str:
    if isinstance(item, str):
        return hashlib.sha256(b"text " + item.encode(errors="surrogatepass")).hexdigest()
    return item.digest()


def loaded(item: Shown) -> Image.Image | str:
    return item if isinstance(item, str) else item.load()
