import pickle

import pytest

from cbmlab import InputError
from cbmlab.tables.text_files import read_text

TEXTS = {
    "short": "ß,ü\n",
    "accents alone": "é,è,à,ù,ç\né,è,à,ù,ç\n",
    "words": "name\nété\nÞór\nœil\nÿ\n",
    "symbols": "n\n" + "!@#$%^&*()_+{}|:<>?~€µ" * 30,
    "one late accent": "label,score:a\n" + "x,0.123456\n" * 50_000 + "é,1\n",
    "a false declaration": "# coding: latin-1\nrésumé\n",
}


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_long_and_odd_files_read_as_they_were_written(encoding, tmp_path):
    for name, text in TEXTS.items():
        (tmp_path / "file").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "file") == text, name


@pytest.mark.parametrize(
    "content",
    [
        "image,label\n1.png,кошка\n".encode("cp1251"),
        pickle.dumps([1.5] * 9),
        bytes(range(256)),
        b"image,label\na.png,x\0y\n",
    ],
    ids=["Windows-1251", "pickle", "bytes", "a stray zero"],
)
def test_what_would_be_garbled_is_refused(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="not text in a Unicode encoding or Windows-1252"):
        read_text(tmp_path / "file")
