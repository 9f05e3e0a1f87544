"""The table of RDF statements that each step of the reader works on, and the accounting of its rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

BLANK_PREFIX = "_:"
STATEMENT_SCHEMA = pl.Schema(
    {
        "subject": pl.String(),
        "predicate": pl.String(),
        "object": pl.String(),
        "literal_kind": pl.UInt8(),
        "language": pl.String(),
        "sources": pl.List(pl.UInt32),
    }
)

SUBJECT = pl.col("subject")
PREDICATE = pl.col("predicate")
OBJECT = pl.col("object")
IS_LITERAL = pl.col("literal_kind").is_not_null()


class Statement(NamedTuple):
    """A row of `STATEMENT_SCHEMA`."""

    subject: str
    predicate: str
    object: str  # an IRI, a blank node's id, or a literal's text
    literal_kind: int | None  # the TAIL_KIND of a literal; None for an IRI or a blank node
    language: str  # a lower-case language tag, or ""
    sources: list[int]  # the indices in the file of the statements that this one is derived from


class StatementPool:
    """The statements that no step has consumed yet. A statement counts as used if any row derived from it is used."""

    def __init__(self, statements: pl.DataFrame) -> None:
        self.statements = statements
        self._used_sources = [pl.Series("sources", dtype=pl.UInt32)]
        self._dropped_sources: list[tuple[str, pl.Series]] = []

    def add(self, statements: pl.DataFrame) -> None:
        self.statements = pl.concat([self.statements, statements.select(STATEMENT_SCHEMA.names())])

    def drop(self, reason: str, condition: pl.Expr) -> pl.DataFrame:
        """Remove and return the statements that satisfy `condition`. They count under `reason` unless they are used."""
        mask = self.statements.select(condition).to_series()
        removed = self.statements.filter(mask)
        if not removed.is_empty():
            self.statements = self.statements.filter(~mask)
            self._dropped_sources.append((reason, _flatten_sources(removed)))
        return removed

    def mark_used(self, statements: pl.DataFrame) -> None:
        self._used_sources.append(_flatten_sources(statements))

    def find_subjects(self, condition: pl.Expr) -> pl.Series:
        return self.statements.filter(condition)["subject"].unique(maintain_order=True)

    def count_outcomes(self) -> tuple[int, Counter[str]]:
        """Return the number of used statements of the file, and reason -> the number of dropped ones."""
        counted = pl.concat(self._used_sources).unique()
        used_count = len(counted)
        dropped: Counter[str] = Counter()
        # A derived row is dropped later than its sources were removed, and for the more specific reason.
        for reason, sources in reversed(self._dropped_sources):
            new_sources = sources.filter(~sources.is_in(counted.implode())).unique()
            dropped[reason] += len(new_sources)
            counted = pl.concat([counted, new_sources])
        return used_count, +dropped


def has_subject(nodes: pl.Series) -> pl.Expr:
    return SUBJECT.is_in(nodes.implode())


def has_object(nodes: pl.Series) -> pl.Expr:
    return ~IS_LITERAL & OBJECT.is_in(nodes.implode())


def has_node(nodes: pl.Series) -> pl.Expr:
    return has_subject(nodes) | has_object(nodes)


def list_nodes(statements: pl.DataFrame) -> pl.Series:
    """Return the distinct subjects, and objects other than literals."""
    objects = statements.filter(~IS_LITERAL)["object"]
    return pl.concat([statements["subject"], objects]).unique(maintain_order=True)


def iter_statements(table: pl.DataFrame) -> Iterator[Statement]:
    return map(Statement._make, table.iter_rows())


def build_statement_table(statements: Iterable[Statement]) -> pl.DataFrame:
    return pl.DataFrame([tuple(statement) for statement in statements], STATEMENT_SCHEMA, orient="row")


def _flatten_sources(statements: pl.DataFrame) -> pl.Series:
    return statements["sources"].explode().drop_nulls()
