"""The table reader against the csv module, and in-memory tables."""

import csv
import io
import random

import polars as pl
import pyarrow as pa
import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.io import line_reader
from kgebert.pipeline.io.delimited_text import DelimitedTable, sniff_name_table, sniff_prose_table
from kgebert.pipeline.io.in_memory_tables import normalize_sources, save_temporary_parquet, to_arrow


def has_question(cells):
    return "question" in cells


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_rows_and_line_numbers_round_trip_through_the_csv_module(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr(line_reader, "MAX_LINE", 60)  # so that blocks end inside cells
    rng = random.Random(0)
    path = tmp_path / "t.csv"
    buffer = io.StringIO("A title\n\n")
    buffer.seek(0, io.SEEK_END)
    expected = []
    for row_index in range(200):
        alphabet = 'ab ,;"é\n' if row_index % 40 < 20 else "ab"
        row = [f"x{''.join(rng.choices(alphabet, k=3))}y" for _ in range(3)] if row_index else ["id", "question", "a"]
        expected.append((buffer.getvalue().count("\n") + 1, row))
        csv.writer(buffer, delimiter=delimiter).writerow(row)
    path.write_bytes(buffer.getvalue().encode())
    assert list(sniff_prose_table(path, has_question).iter_rows()) == expected
    assert pl.concat(DelimitedTable(path, delimiter, start=3).iter_blocks()).rows() == expected
    assert sniff_name_table(path).delimiter == delimiter


@pytest.mark.parametrize("multiline", [True, False])
@pytest.mark.parametrize("delimiter", ",\t ")
def test_blocks_and_rows_agree_on_any_text(tmp_path, delimiter, multiline):
    rng = random.Random(0)
    path = tmp_path / "t.csv"
    for _ in range(40):
        path.write_text("".join(rng.choices(["a", '"b"', '"', " ", "\n", delimiter, delimiter], k=25)))
        table = DelimitedTable(path, delimiter, multiline=multiline)
        block_rows = [(line, list(map(str.strip, cells))) for line, cells in pl.concat(table.iter_blocks()).rows()]
        assert block_rows == [(line, list(map(str.strip, cells))) for line, cells in table.iter_rows()]


@pytest.mark.parametrize("row_count", [1, 5])
def test_a_quoted_tab_is_not_a_delimiter(tmp_path, row_count):
    (path := tmp_path / "t.csv").write_text("head,relation,tail\n" + 'bee,"lives\tin",hive\n' * row_count)
    assert sniff_name_table(path).delimiter == ","


def test_stray_quotation_marks_do_not_join_rows(tmp_path):
    rows = [["context", "question"], ['"Owls hunt, he said.', "Who?"], ['It is 3"', "How long?"]]
    (path := tmp_path / "t.tsv").write_text("\n".join(map("\t".join, rows)))
    for table in (
        sniff_prose_table(path, has_question),
        sniff_name_table(path),
        sniff_name_table(path, multiline=False),
    ):
        assert [cells for _, cells in table.iter_rows()] == rows


def test_a_long_cell_does_not_change_the_global_csv_field_limit(tmp_path):
    original_limit = csv.field_size_limit()
    (path := tmp_path / "t.csv").write_text(f'question,context\nWho?,"{"x" * 200_000}"\n"Why?,')
    rows = sniff_prose_table(path, has_question).iter_rows()
    assert [len(next(rows)[1][1]) for _ in range(2)] == [7, 200_000]
    with pytest.raises(KgebertError, match="line 3: a quoted cell is not closed"):
        next(rows)
    assert csv.field_size_limit() == original_limit


def test_in_memory_tables():
    rows = [{"a": "x"}, {"a": 1984, "b": [1]}]
    normalized_rows = [{"a": "x", "b": None}, {"a": "1984", "b": [1]}]
    for table in (rows, pl.DataFrame(normalized_rows), pa.Table.from_pylist(normalized_rows)):
        assert [source is table for source in normalize_sources(table)] == [True]
        assert (
            to_arrow(table).to_pylist() == pl.read_parquet(save_temporary_parquet(table)).to_dicts() == normalized_rows
        )
    assert (
        save_temporary_parquet(rows)
        == save_temporary_parquet(normalized_rows)
        != save_temporary_parquet(normalized_rows[:1])
    )
    assert normalize_sources(["a.csv", rows]) == ["a.csv", rows]
    with pytest.raises(KgebertError, match="a list of dicts"):
        normalize_sources([1, 2])
