import gzip
import os
import threading

import pytest

from qagent_mlflow import InputError
from qagent_mlflow.io.text import read_lines, read_text

TEXT = "Tromsø\n雪\n"


@pytest.mark.parametrize("name", ["file.txt", "file.gz"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_the_content_decides_how_a_file_is_read_and_not_its_name(tmp_path, name, compress, encoding):
    (tmp_path / name).write_bytes(compress(f"\ufeff{TEXT}".replace("\n", "\r\n").encode(encoding)))
    assert read_text(tmp_path / name, "file") == TEXT == "".join(read_lines(tmp_path / name, "file"))


@pytest.mark.parametrize("text", ["", "a", "ab", "BZ"])
def test_very_short_files(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert read_text(tmp_path / "file", "file") == text


def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(gzip.compress(TEXT.encode()),)).start()
    assert read_text(pipe, "file") == TEXT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\nTroms\xf8\n", r"not UTF-8 text \(line 2\)"),
        (gzip.compress(TEXT.encode() * 99)[:-12], "Cannot read"),
        (b"\x1f\x8b" + b"damaged" * 9, "Cannot read"),
        (gzip.compress(b" " * 2000), "over the limit"),
        (b"binary\0data", "NUL bytes"),
        (b"PAR1\x15\4\x15\xe0\0", "is a Parquet file, .* JSON Lines"),
        (b"PK\3\4\x14\0", "an Office document"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "file", "file", largest=1000)


def test_a_folder_is_no_file(tmp_path):
    with pytest.raises(InputError, match="Is a directory"):
        read_text(tmp_path, "file")


def test_files_that_were_joined_lose_each_byte_order_mark(tmp_path):
    (tmp_path / "file").write_bytes(b"".join(each.encode("utf-8-sig") for each in ("a\n", "b\n", "")))
    assert list(read_lines(tmp_path / "file", "file")) == ["a\n", "b\n"]
