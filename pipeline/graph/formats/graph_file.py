"""The result of reading a graph file of any format."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

ROLES = ("head", "relation", "tail")
TAIL_KIND = "tail_kind"  # the optional UInt8 column of `GraphFile.triples`
UNTYPED_LITERAL = 255  # the TAIL_KIND of a literal whose NodeKind is inferred from its text
DEFAULT_RELATION = "RelatedTo"  # the relation of an edge that has none
CLASS_RELATION = "instance of"  # from a node to its class, in formats that have no name for that relation
RELATION_ID_PREFIX = "relation:"  # in a name table, marks an id as that of a relation and not of a node
NAME_SCHEMA = {"id": pl.String, "name": pl.String}
SUBCLASS_SCHEMA = {"head": pl.String, "tail": pl.String}
_MAX_NOTES_PER_CAUSE = 20


@dataclass
class GraphFile:
    """Triples, names and row counts.

    `triples` has the string columns ROLES, and may have TAIL_KIND, with these values:
    - null, or no such column: the tail is a node, and its kind is inferred from its text and its relation.
    - NodeKind.ENTITY or CLASS: the tail is the id of a node of that kind, whatever its text.
    - NodeKind.STRING, NUMBER, DATE, TIME or BOOLEAN: the tail is the text of a literal, and never the id of a node.
      A text that does not parse as its declared kind becomes a STRING.
    - UNTYPED_LITERAL: the tail is the text of a literal of any kind.
    """

    source_name: str  # the file's name in messages
    format: str
    triples: pl.DataFrame = field(default_factory=pl.DataFrame)
    # An id's first row has its display name. An id may be that of a node or of a relation.
    names: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=NAME_SCHEMA))
    has_internal_ids: bool = False  # if true, a question cannot mention a named node by its id
    is_column_major: bool = False  # `triples` lists one column of a table after another, not row by row
    # The ids `head` and `tail` of classes, such that every instance of the head is an instance of the tail.
    subclass_edges: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=SUBCLASS_SCHEMA))
    relation_descriptions: dict[str, str] = field(default_factory=dict)  # keyed by the relation in `triples`
    rows_read: int = 0  # counted in the input, before any row is dropped
    rows_used: int | None = None  # the rows that gave a triple, a name or a description; None for one per triple
    dropped: Counter[str] = field(default_factory=Counter)  # snake_case reason -> row count
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # role -> the column that has it
    row_unit: str = "line"  # what row numbers count, in messages

    def format_location(self, row_number: int) -> str:
        return f"{self.source_name}, {self.row_unit} {row_number}"

    def add_notes(self, row_numbers: pl.Series, cause: str) -> None:
        self.notes += [f"{self.format_location(number)}: {cause}" for number in row_numbers.head(_MAX_NOTES_PER_CAUSE)]
        omitted_count = len(row_numbers) - _MAX_NOTES_PER_CAUSE
        if omitted_count > 0:
            self.notes.append(f"{self.source_name}, {omitted_count:,} more {self.row_unit}s: {cause}")

    def count_dropped(self, reason: str, row_count: int = 1) -> None:
        if row_count:
            self.dropped[reason] += row_count

    def count_used_rows(self) -> int:
        """Return the number of used rows, and assert that it and `dropped` add up to `rows_read`."""
        used_count = len(self.triples) if self.rows_used is None else self.rows_used
        if self.rows_read != used_count + self.dropped.total():
            raise AssertionError(
                f"{self.source_name}: rows_read is {self.rows_read}, but {used_count} rows were used "
                f"and dropped is {dict(self.dropped)}"
            )
        return used_count


def clean_names(names: pl.DataFrame) -> pl.DataFrame:
    """Strip the ids and names, and drop empty ones and duplicate rows. The order is preserved."""
    names = names.select(pl.col("id", "name").str.strip_chars())
    return names.filter(pl.col("id") != "", pl.col("name") != "").unique(maintain_order=True)


def split_names(rows: pl.DataFrame, separators: str = "|") -> pl.DataFrame:
    """Return a row for each name in the column `name`, which may list several as KGTK does: `barn owl|white owl`."""
    name_lists = pl.col("name").str.replace_all(f"([^ \\\\])[{separators}]", "${1}\0").str.split("\0")
    return rows.with_columns(name_lists).explode("name")
