"""Reads the results of a SPARQL SELECT query in their TSV, JSON and XML formats. The CSV format is a plain table."""

from pathlib import Path
from typing import Any

import polars as pl
import pyoxigraph as ox

from ....base.errors import KgebertError
from ....base.file_io import open_text
from ...io.table_sources import FrameSource
from .column_settings import ColumnSettings
from .graph_file import ROLES, GraphFile
from .rdf import read_statements
from .schema_inference import infer_layout
from .triple_table import read_triple_table

_FORMAT_NAME = "SPARQL results"
_FORMATS = {"srt": ox.QueryResultsFormat.TSV, "srj": ox.QueryResultsFormat.JSON, "srx": ox.QueryResultsFormat.XML}


def read_sparql_results(path: Path, format: str, settings: ColumnSettings, with_relation: bool) -> GraphFile:
    """Solutions that are RDF statements are read as RDF, and any others as a table of their values."""
    variables, solutions = _parse_solutions(path, format)
    values = [[getattr(term, "value", None) for term in solution] for solution in solutions]
    source = FrameSource(
        str(path), _FORMAT_NAME, pl.DataFrame(values, dict.fromkeys(variables, pl.String), orient="row")
    )
    if len(variables) == len(ROLES) and solutions:
        column_indices = infer_layout(source, GraphFile(str(path), _FORMAT_NAME), settings, True).column_indices
        if column_indices.keys() == set(ROLES):
            statements = [tuple(solution[column_indices[role]] for role in ROLES) for solution in solutions]
            if all(map(_is_statement, statements)):
                return read_statements(str(path), _FORMAT_NAME, statements)
    return read_triple_table(source, settings, with_relation)


def _parse_solutions(path: Path, format: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Return the names of the variables, and each solution's terms, with None for an unbound variable."""
    with open_text(path) as file:
        text = file.read()
    try:
        results = ox.parse_query_results(text, _FORMATS[format])
        if not isinstance(results, ox.QuerySolutions):
            raise KgebertError(f"{path}: holds the result of an ASK query, and not of a SELECT query")
        return [variable.value for variable in results.variables], list(map(tuple, results))
    except SyntaxError as error:
        raise KgebertError(f"{path}: not valid {_FORMAT_NAME}: {' '.join(error.msg.split())[:200]}") from None


def _is_statement(terms: tuple[Any, ...]) -> bool:
    subject, predicate, value = terms
    return (
        isinstance(subject, ox.NamedNode | ox.BlankNode) and isinstance(predicate, ox.NamedNode) and value is not None
    )
