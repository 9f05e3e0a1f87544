"""Detects a graph file's format from its first characters and, where those do not decide it, from its name."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ....base.errors import KgebertError
from ....base.file_io import open_text
from ...io import in_memory_tables

RDF_FORMATS = ("nt", "nq", "ttl", "trig", "n3", "rdf", "jsonld")
SPARQL_FORMATS = ("srt", "srj", "srx")  # results as TSV, JSON and XML
IN_MEMORY_FORMAT = "rows"
_UNSUPPORTED_SUFFIXES = ("xlsx", "xls", "ods", "zip", "bz2", "xz", "zst", "tar", "tgz", "gexf", "owx", "ofn", "omn")
_FORMAT_BY_SUFFIX = {"pq": "parquet", "ndjson": "jsonl", "adj": "adjlist", "cyjs": "json", "mtx": "txt"}
_XML_OR_TURTLE_SUFFIXES = ("owl", "xml", "rdfs")
_PREFIX_LENGTH = 1 << 16  # characters
_XML_PROLOG = r"(?s)(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^>]*>\s*)*+"
# The first pattern that matches the start of a file gives its format, whatever its name.
_FORMAT_BY_PATTERN = {
    r"(?i)%+MatrixMarket": "mtx",
    rf"{_XML_PROLOG}<graphml\b": "graphml",
    rf"{_XML_PROLOG}<sparql\b": "srx",
    r"\?\w+(\t\?\w+)+\n(<|_:|\")": "srt",
    r'\{\s*"head"\s*:\s*\{[^{}]*"vars"|\{\s*"results"\s*:\s*\{[^{}]*"bindings"': "srj",
}
_XML_START = re.compile(r"<[?!]|<[\w:]+\s")
_TURTLE_START = re.compile(r"@(prefix|base) |<\S+> <\S+> .* \.\s*\n")
_JSON_LD_START = re.compile(r'(\[\s*)?\{\s*"@(context|graph|id)"\s*:')
_JSON_LIST_START = re.compile(r"\[\s*[{[]")
_JSON_LINES_START = re.compile(r'\{\s*".*\}\s*\n\s*\{')


class GraphSource(NamedTuple):
    value: Any  # a Path, or an in-memory table
    name: str  # in messages
    format: str  # the usual suffix of its files; any unknown one means delimited text
    prefix: str = ""  # the first characters


def detect_format(source: Any) -> GraphSource:
    """`source` is a path, a list of dicts or an Arrow-compatible table."""
    path = in_memory_tables.normalize_source(source)
    if in_memory_tables.is_rows(path):
        return GraphSource(source, in_memory_tables.IN_MEMORY_TABLE_NAME, IN_MEMORY_FORMAT)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise KgebertError(f"{path}: .{suffix} files are not read; save the graph as CSV, Parquet, GraphML, RDF or OBO")
    format = _FORMAT_BY_SUFFIX.get(suffix, suffix)
    if format == "parquet":
        return GraphSource(path, str(path), format)
    with open_text(path) as file:
        prefix = file.read(_PREFIX_LENGTH).lstrip()
    return GraphSource(path, str(path), _detect_text_format(prefix, format), prefix)


def _detect_text_format(prefix: str, suffix_format: str) -> str:
    for pattern, format in _FORMAT_BY_PATTERN.items():
        if re.match(pattern, prefix):
            return format
    if suffix_format in _XML_OR_TURTLE_SUFFIXES:
        return "rdf" if _XML_START.match(prefix) else "ttl"
    if suffix_format in RDF_FORMATS:
        return suffix_format
    if _TURTLE_START.match(prefix):
        return "ttl"
    if suffix_format == "jsonl":
        return "json" if _JSON_LIST_START.match(prefix) else "jsonl"
    if _JSON_LINES_START.match(prefix):
        return "jsonl"
    return "jsonld" if _JSON_LD_START.match(prefix) else suffix_format
