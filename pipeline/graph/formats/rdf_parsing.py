"""Parses RDF into a table of statements, with pyoxigraph, which fetches nothing that a file refers to."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any
from xml.parsers import expat

import polars as pl
import pyoxigraph as ox

from ....base.errors import KgebertError
from ....base.file_io import open_text
from ...io.line_reader import MAX_LINE
from .iri import RELATIVE_BASE
from .rdf_statements import BLANK_PREFIX, IS_LITERAL, OBJECT, STATEMENT_SCHEMA, SUBJECT
from .rdf_vocabulary import RDF, get_literal_kind

QUOTED_TERM = "quoted:"  # replaces a triple term or an N3 formula, and the subject of each statement in a formula
_BATCH_SIZE = 100_000  # statements
_MAX_MESSAGE_LENGTH = 200  # characters
_NESTED_XML_ENTITY = re.compile(r"<!ENTITY[^<&]*&\w[^<&]*&\w")


def parse_rdf_file(path: Path, rdf_format: ox.RdfFormat) -> pl.DataFrame:
    """Return the statements of all graphs in the file, as a table of `STATEMENT_SCHEMA`."""
    if rdf_format == ox.RdfFormat.RDF_XML:
        _validate_xml(path)
    with open_text(path) as file:
        try:
            quads = ox.parse(file, rdf_format, base_iri=RELATIVE_BASE, lenient=True)
            return convert_terms(_quote_formulas(list(quads)) if rdf_format == ox.RdfFormat.N3 else quads)
        except SyntaxError as error:
            if "remote context" in error.msg:
                raise KgebertError(f"{path}: a remote @context is never fetched; copy it into the file") from None
            location = f"{path}, line {error.lineno}" if error.lineno else path
            message = " ".join(error.msg.split())[:_MAX_MESSAGE_LENGTH]
            raise KgebertError(f"{location}: not valid {rdf_format.name}: {message}") from None


def convert_terms(triples: Iterable[Any]) -> pl.DataFrame:
    """Return a table of `STATEMENT_SCHEMA` for triples or quads of pyoxigraph terms."""
    blank_node_ids: dict[str, str] = {}  # the parser's labels are random

    def format_node(term: Any) -> str:
        if isinstance(term, ox.NamedNode):
            return term.value
        if isinstance(term, ox.BlankNode):
            return blank_node_ids.setdefault(term.value, f"{BLANK_PREFIX}{len(blank_node_ids)}")
        return QUOTED_TERM

    def convert_triple(triple: Any) -> tuple[str, str, str, int | None, str]:
        subject, predicate, term, *_ = triple
        if isinstance(term, ox.Literal):
            literal_kind = get_literal_kind(term.datatype.value)
            return format_node(subject), predicate.value, term.value, literal_kind, (term.language or "").lower()
        return format_node(subject), predicate.value, format_node(term), None, ""

    schema = {name: dtype for name, dtype in STATEMENT_SCHEMA.items() if name != "sources"}
    batches = batched(map(convert_triple, triples), _BATCH_SIZE)
    table = pl.concat([pl.DataFrame(schema=schema), *(pl.DataFrame(batch, schema, orient="row") for batch in batches)])
    table = _make_blank_nodes_unique(table) if blank_node_ids else table
    return table.with_columns(sources=pl.concat_list(pl.int_range(pl.len(), dtype=pl.UInt32)))


def _make_blank_nodes_unique(table: pl.DataFrame) -> pl.DataFrame:
    """Insert a checksum of the statements into each blank node's id, so that those of different files never merge."""
    has_blank_subject = SUBJECT.str.starts_with(BLANK_PREFIX)
    has_blank_object = ~IS_LITERAL & OBJECT.str.starts_with(BLANK_PREFIX)
    checksum = zlib.crc32(table.filter(has_blank_subject | has_blank_object).write_csv().encode())
    prefix = f"{BLANK_PREFIX}{checksum:08x}:"
    return table.with_columns(
        pl.when(is_blank).then(column.str.replace(BLANK_PREFIX, prefix, literal=True)).otherwise(column)
        for column, is_blank in ((SUBJECT, has_blank_subject), (OBJECT, has_blank_object))
    )


def _quote_formulas(quads: list[ox.Quad]) -> Iterator[tuple[Any, Any, Any]]:
    """The parser gives an N3 formula as a graph that a blank node names. Its statements are not asserted."""
    formulas = {quad.graph_name for quad in quads} - {ox.DefaultGraph()}
    for quad in quads:
        is_quoted = not formulas.isdisjoint((quad.subject, quad.object, quad.graph_name))
        yield None if is_quoted else quad.subject, quad.predicate, quad.object


def _validate_xml(path: Path) -> None:
    """Raise for what pyoxigraph would accept: a truncated document, another XML format, or an entity bomb."""
    parser = expat.ParserCreate(namespace_separator="")

    def check_root(name: str, attributes: dict[str, str]) -> None:
        parser.StartElementHandler = None
        if not any(qualified_name.startswith(RDF) for qualified_name in (name, *attributes)):
            raise KgebertError(
                f"{path}: not valid RDF/XML: the root is {name!r:.80}, not rdf:RDF; save it as RDF/XML or Turtle"
            )

    parser.StartElementHandler = check_root
    with open_text(path) as file:
        text = file.read(MAX_LINE).lstrip()
        if _NESTED_XML_ENTITY.search(text):
            raise KgebertError(f"{path}: an XML entity is built from several others; expand them with xmllint --noent")
        try:
            while text:
                parser.Parse(text, False)
                text = file.read(MAX_LINE)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            raise KgebertError(f"{path}, line {error.lineno}: not valid RDF/XML: {reason}") from None
    try:
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise KgebertError(f"{path}, line {error.lineno}: not valid RDF/XML: the file is truncated") from None
