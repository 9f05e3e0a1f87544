import gzip
import struct

import numpy as np
import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.embeddings.vector_reader import read_vectors
from kgebert.pipeline.io import line_reader

WORDS = ["ship", "lighthouse", "sea", "owl", "bird", "water", "boat", "café"]
VECTORS = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)


def encode_binary(words, vectors, terminator=b"\n"):
    rows = (
        word.encode() + b" " + struct.pack("<4f", *row) + terminator for word, row in zip(words, vectors, strict=True)
    )
    return f"{len(words)} 4\n".encode() + b"".join(rows)


def encode_text(words, vectors):
    rows = (" ".join([word, *map(str, row)]) + "\n" for word, row in zip(words, vectors, strict=True))
    return f"{len(words)} 4\n{''.join(rows)}".encode()


@pytest.mark.parametrize(
    "encode_file", [encode_text, encode_binary, lambda *rows: encode_binary(*rows, terminator=b"")]
)
@pytest.mark.parametrize("name", ["vectors.bin", "vectors.gz"])
def test_text_and_binary_with_plain_words_or_numberbatch_keys(tmp_path, encode_file, name):
    conceptnet_keys = ["/c/de/schiff", *(f"/c/en/{word}" for word in WORDS), "/c/enm/see"]
    for data in (encode_file(WORDS, VECTORS), encode_file(conceptnet_keys, np.pad(VECTORS, [(1, 1), (0, 0)]))):
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
        words, vectors = read_vectors(tmp_path / name)
        assert (words.to_list(), vectors.tolist()) == (WORDS, VECTORS.tolist())


def test_many_blocks_keep_their_order_on_several_threads(write_file, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_LINE", 64)
    words, vectors = read_vectors(write_file("".join(f"w{row} {row} 0.5\n" for row in range(500))), jobs=3)
    assert words.to_list() == [f"w{row}" for row in range(500)] and vectors[:, 0].tolist() == list(range(500))


def test_a_binary_word_that_was_truncated_within_a_character_is_kept(tmp_path):
    (tmp_path / "vectors.bin").write_bytes(encode_binary(WORDS, VECTORS).replace("é ".encode(), b"\xc3 "))
    words, vectors = read_vectors(tmp_path / "vectors.bin")
    assert words[-1] == "caf\ufffd" and (vectors == VECTORS).all()


@pytest.mark.parametrize("index_name", ["word", ""])
def test_the_header_that_pandas_writes_is_not_a_vector(write_file, index_name):
    words, vectors = read_vectors(write_file(f"{index_name} 0 1 2\nowl 0.1 0.2 0.3\nword 0.4 0.5 0.6\n"))
    assert words.to_list() == ["owl", "word"]
    assert vectors[1] == pytest.approx([0.4, 0.5, 0.6])


@pytest.mark.parametrize("header", ["", "2 2\r\n"])
def test_vectors_with_or_without_a_header_line(write_file, header):
    words, vectors = read_vectors(write_file(header + "é 1 -2e1 \r\n. . .\t0.5\t0\n\n"))
    assert (words.to_list(), vectors.tolist()) == (["é", ". . ."], [[1, -20], [0.5, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds 0 vectors"),
        ("3 2\na 1 2\n", "promises 3"),
        ("a 1 2\nb 1\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 1 2 3\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 1 nan\n", "line 2: holds a value that is no finite number"),
        ("a 1,5 2\n", "line 1: holds a value that is no finite number"),
        ("/c/fr/mer 1 2\n", "no English words"),
        (b"2 2\ncaf\xe9 1 2\nb 1 2\n", "not UTF-8"),
        (encode_binary(WORDS, VECTORS)[:-9], "too short"),
        (b"99999999999" + encode_binary(WORDS, VECTORS)[1:], "too short for the 99,999"),
        (encode_binary(WORDS, VECTORS * np.inf), "'ship' holds a value that is no finite number"),
        (struct.pack("<ii", 793712314, 12), "fastText"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_files_are_rejected(tmp_path, content, message):
    path = tmp_path / "vectors"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(KgebertError, match=f"vectors.*{message}"):
        read_vectors(path)
