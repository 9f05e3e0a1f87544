"""Replaces a statement whose object is an RDF list by one statement for each member."""

from collections.abc import Iterator, Mapping

import polars as pl

from .rdf_statements import (
    PREDICATE,
    Statement,
    StatementPool,
    build_statement_table,
    has_object,
    iter_statements,
)
from .rdf_vocabulary import RDF

_FIRST = f"{RDF}first"
_REST = f"{RDF}rest"
_NIL = f"{RDF}nil"


def flatten_lists(pool: StatementPool) -> None:
    """Rewrite `:book :authors (:ann :bo)` as `:book :authors :ann, :bo`. Nested lists are flattened too."""
    cell_table = pool.drop("unreferenced_list", PREDICATE.is_in([_FIRST, _REST]))
    cells: dict[str, list[Statement]] = {}
    for statement in iter_statements(cell_table):
        cells.setdefault(statement.subject, []).append(statement)
    references = pool.drop("empty_value", has_object(pl.Series([*cells, _NIL])))
    members = (member for reference in iter_statements(references) for member in _iter_members(reference, cells))
    pool.add(build_statement_table(members))


def _iter_members(reference: Statement, cells: Mapping[str, list[Statement]]) -> Iterator[Statement]:
    pending_cells = [(reference.object, reference.sources)]
    visited_cells = {_NIL}  # a malformed list may be cyclic
    while pending_cells:
        cell, list_sources = pending_cells.pop()
        if cell in visited_cells:
            continue
        visited_cells.add(cell)
        cell_statements = cells.get(cell, [])
        sources = list_sources + [source for statement in cell_statements for source in statement.sources]
        for statement in cell_statements:
            if statement.predicate == _REST:
                pending_cells.append((statement.object, list_sources))
            elif statement.literal_kind is None and (statement.object in cells or statement.object == _NIL):
                pending_cells.append((statement.object, sources))
            else:
                yield statement._replace(subject=reference.subject, predicate=reference.predicate, sources=sources)
