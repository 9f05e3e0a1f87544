import csv
import gzip
import io
import random

import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.embeddings.corpus import TokenStream
from kgebert.pipeline.embeddings.vector_reader import read_vectors
from kgebert.pipeline.graph.formats.dispatch import read_edges, read_triples
from kgebert.pipeline.io import line_reader
from kgebert.pipeline.io.line_reader import MAX_LINE

TRIPLES = [("cat", "IsA", "pet"), ("café", "AtLocation", "town"), ("007", "IsA", "NA")]
TSV_TEXT = "".join("\t".join(row) + "\n" for row in TRIPLES)
FILE_VARIANTS = {
    "clean": TSV_TEXT,
    "windows": "\ufeff" + TSV_TEXT.replace("\n", "\r\n"),
    "no last newline": TSV_TEXT.rstrip(),
    "commas": TSV_TEXT.replace("\t", ", "),
    "semicolons": TSV_TEXT.replace("\t", ";"),
    "aligned with spaces": TSV_TEXT.replace("\t", "   "),
    "quoted": "".join(",".join(f'"{field}"' for field in row) + "\n" for row in TRIPLES),
    "header": "Subject\tPredicate\tObject\n" + TSV_TEXT,
    "title": ("My graph\t\t\n\t\t\nhead\trelation\ttail\n" + TSV_TEXT + "\t\t\n").replace("\t", ","),
    "comments": "# one two three\n" + TSV_TEXT.replace("\n", "\n\n"),
    "weights": TSV_TEXT.replace("\n", "\t0.5\n"),
    "trailing separators": TSV_TEXT.replace("\n", "\t\n"),
    "empty first column": "".join("," + ",".join(row) + "\n" for row in TRIPLES),
    "pandas": ",relation,tail,head\n" + "".join(f"{i},{r},{t},{h}\n" for i, (h, r, t) in enumerate(TRIPLES)),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_triples_are_read_from_common_file_variants(write_file, variant):
    assert read_triples(write_file(FILE_VARIANTS[variant])).rows() == TRIPLES


def test_gzipped_triples_are_read(tmp_path):
    path = tmp_path / "triples.tsv.gz"
    path.write_bytes(gzip.compress(TSV_TEXT.encode()))
    assert read_triples(path).rows() == TRIPLES


@pytest.mark.parametrize("separator", ",;\t")
def test_output_of_the_csv_module_is_read(write_file, separator):
    rng = random.Random(0)
    for _ in range(10):
        rows = [tuple("x" + "".join(rng.choices('ab ,;"é|', k=3)) + "y" for _ in range(3)) for _ in range(20)]
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([("head", "relation", "tail"), *rows])
        assert read_triples(write_file(text.getvalue())).rows() == rows


def test_names_that_look_like_syntax_are_data(write_file):
    rows = [
        ('"Weird Al" Yankovic', "born in", "Downey, California"),
        ("#metoo", "is a", '12" single'),
        ("#", "is", "x"),
    ]
    assert read_triples(write_file(rows)).rows() == rows


@pytest.mark.parametrize(
    "text",
    ["1 2\n2 3\n", "1,2,0.5\n2,3,1e-3\n", "paper\tcites\n1\t2\n2\t3\n", "Target;Kind;Source\n2;a;1\n3;b;2\n"],
)
def test_edges_are_read_from_common_file_variants(write_file, text):
    assert read_edges(write_file(text)).rows() == [("1", "2"), ("2", "3")]


@pytest.mark.parametrize("first_edge", [("s", "t"), ("node1", "node2")])
def test_a_first_edge_that_resembles_a_header_is_kept_if_its_nodes_recur(write_file, first_edge):
    rows = [first_edge, ("x", first_edge[0]), (first_edge[1], "x")]
    assert read_edges(write_file(rows)).rows() == rows


@pytest.mark.parametrize(
    ("read_file", "text", "message"),
    [
        (read_triples, "", "holds no rows"),
        (read_triples, "head,relation,tail\n", "holds no rows"),
        (read_triples, TSV_TEXT + "\ndog\tIsA\n", "line 5: a field is missing"),
        (read_triples, "dog\tIsA\n" + TSV_TEXT, "line 1: a field is missing"),
        (read_triples, "dog IsA\n" + TSV_TEXT.replace("\t", " ") + "a b\n", "a field is missing"),
        (read_triples, TSV_TEXT + "a\tb\tc\td\n", "line 4: more than 3 fields"),
        (read_triples, "<html>\n<body>\n", "line 1: a field is missing"),
        (read_triples, TSV_TEXT.encode("utf-16-le").decode("latin-1"), "not UTF-8"),
        (read_triples, TSV_TEXT + "x" * (MAX_LINE + 1), "line 4: longer than"),
        (read_edges, TSV_TEXT, "line 1: cannot tell .* data.graph_columns.head"),
        (read_edges, "1\t0\t2\n2\t1\t3\n3\n", "line 3: a field is missing"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_errors_name_the_location_and_cause(write_file, read_file, text, message):
    with pytest.raises(KgebertError, match=f"input.tsv.*{message}"):
        read_file(write_file(text))


def test_line_numbers_continue_across_blocks(write_file, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_LINE", 30)
    assert read_triples(write_file(TSV_TEXT * 20)).rows() == TRIPLES * 20
    with pytest.raises(KgebertError, match="line 81: a field"):
        read_triples(write_file((TSV_TEXT + "\n") * 20 + "dog\n"))


def test_fuzzed_files_give_a_result_or_a_one_line_error(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "fuzz.txt"
    error_count = 0
    readers = [
        read_triples,
        read_edges,
        read_vectors,
        lambda path: TokenStream(tmp_path / "ids").add_text(path, "words"),
    ]
    fragments = [b"\t", b",", b" ", b'"', b"\n", b"\r", b"\0", b"\xff", b"#", b"", b"1", b"\xc2\xa0", b"\x1c", b"head"]
    for _ in range(150):
        data = bytearray(rng.choice([*FILE_VARIANTS.values(), *["2 2\na 1 2\nb 3 4\n"] * 5]).encode())
        for _ in range(rng.randint(1, 5)):
            offset = rng.randint(0, len(data))
            data[offset : offset + rng.choice([0, 1, 5, 50])] = rng.choice(fragments)
        path.write_bytes(data)
        for read_file in readers:
            try:
                read_file(path)
            except KgebertError as error:
                assert str(error).startswith(str(path)) and "\n" not in str(error)
                error_count += 1
    assert 100 < error_count < 550
