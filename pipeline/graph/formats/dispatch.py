"""Reads users' graphs, edge lists and name tables with the reader for their format.

A source is a path, a list of dicts or an Arrow-compatible table. `columns` is the setting data.graph_columns.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ....base.errors import KgebertError
from ....base.file_io import read_json
from ....base.progress import console
from ....bundle.node_kind import NodeKind
from ...io import table_sources
from ...io.delimited_text import sniff_name_table
from ...io.import_headers import read_import_header
from ...io.in_memory_tables import is_rows
from ...io.openke_sidecars import find_sidecars
from ...io.table_sources import DelimitedSource, FrameSource, TableSource
from . import id_formats, json_graphs, kgtk
from .column_settings import ENDPOINTS, PLAIN_TABLE_HINT, ColumnSettings, normalize_column_settings
from .format_detection import IN_MEMORY_FORMAT, RDF_FORMATS, SPARQL_FORMATS, GraphSource, detect_format
from .gml import read_gml
from .graph_file import ROLES, TAIL_KIND, GraphFile
from .graphml import read_graphml
from .import_files import IMPORT_FORMATS, ImportFile, find_import_files, find_node_table, read_import_file
from .name_tables import has_name_columns, read_name_table, wrap_json_names
from .numbered_relations import mark_relation_ids
from .property_graph import PropertyGraphFile, reject_conflicting_ids
from .triple_table import read_triple_table

_ONTOLOGY_FORMATS = (*RDF_FORMATS, "obo")
_CONCEPTNET_PREFIX = "/a/["


class _ReadOptions(NamedTuple):
    settings: ColumnSettings
    with_relation: bool = True
    is_pair_table: bool = False


def read_graph_files(
    sources: Iterable[Any], columns: ColumnSettings | None = None, name_sources: Iterable[Any] = ()
) -> tuple[list[GraphFile], dict[str, pl.DataFrame]]:
    """Return the files of one graph, and source name -> table of (id, name). Nothing is printed.

    The tables are those of `name_sources`, and then those of any `sources` that hold only names.
    """
    files = _read_together(list(map(detect_format, sources)), normalize_column_settings(columns))
    name_tables = {source.name: _read_names(source) for source in map(detect_format, name_sources)}
    graph_files = [file for file in files if len(file.triples)]
    for file in files:
        # An export has a file for each label and type, even for one without rows.
        is_empty_export = file.format in IMPORT_FORMATS and not file.dropped
        if graph_files and file.triples.is_empty() and len(file.names):
            name_tables[file.source_name] = file.names
        elif not (graph_files and is_empty_export):
            _validate_has_triples(file)
        if file.format == id_formats.OPENKE_FORMAT:
            _add_openke_names(file)
    return graph_files, mark_relation_ids(graph_files, name_tables)


def read_graph(source: Any, columns: ColumnSettings | None = None) -> GraphFile:
    """Read a graph that is one source. Nothing is printed."""
    (file,), _ = read_graph_files([source], columns)
    return file


def read_triples(source: Any, columns: ColumnSettings | None = None) -> pl.DataFrame:
    """Return the string columns head, relation and tail, and print the notes. Literals and labels are left out."""
    return _read_edge_rows(source, _ReadOptions(normalize_column_settings(columns))).select(ROLES)


def read_edges(source: Any, columns: ColumnSettings | None = None, keep_skipped: bool = False) -> pl.DataFrame:
    """Return the string columns head and tail, and print the notes. `keep_skipped` keeps a missing one as ""."""
    options = _ReadOptions(normalize_column_settings(columns), with_relation=False, is_pair_table=keep_skipped)
    return _read_edge_rows(source, options).select(ENDPOINTS)


def read_names(source: Any) -> pl.DataFrame:
    """Return the string columns id and name. An id's first row has its display name."""
    return _read_names(detect_format(source))


def _read_together(sources: list[GraphSource], settings: ColumnSettings) -> list[GraphFile]:
    """Read `sources`, among which one file may have the header or the nodes for another."""
    paths = [source.value for source in sources if source.format != IN_MEMORY_FORMAT]
    import_files = find_import_files(paths)
    node_tables = {path: find_node_table(path, settings) for path in paths if path not in import_files}
    node_tables = {path: table for path, table in node_tables.items() if table}
    if len(node_tables) == len(sources):  # without a file of edges, they are refused as plain tables
        node_tables = {}
    import_files |= node_tables
    has_node_files = any(file and not file.header.find_columns("head") for file in import_files.values())
    files: list[GraphFile] = []
    for source in sources:
        if source.format == IN_MEMORY_FORMAT or source.value not in import_files:
            files.append(_read_source(source, _ReadOptions(settings)))
        elif import_file := import_files[source.value]:
            files.append(read_import_file(import_file, settings, has_node_files))
    reject_conflicting_ids([file for file in files if isinstance(file, PropertyGraphFile)])
    _validate_node_tables(files, list(map(str, node_tables)))
    return files


def _validate_node_tables(files: list[GraphFile], table_names: list[str]) -> None:
    """A plain table is a node file only if edges refer to its ids. Otherwise its other columns may be foreign keys."""
    if not table_names:
        return
    edge_files = [file for file in files if file.source_name not in table_names]
    endpoints = pl.concat(file.triples[role] for file in edge_files for role in ENDPOINTS).unique().implode()
    for file in files:
        if (
            file.source_name in table_names
            and not pl.concat([file.triples["head"], file.names["id"]]).is_in(endpoints).any()
        ):
            raise KgebertError(f"{file.source_name}: no edge in the other files has any of its ids; {PLAIN_TABLE_HINT}")


def _read_edge_rows(source: Any, options: _ReadOptions) -> pl.DataFrame:
    file = _read_source(detect_format(source), options)
    if isinstance(file, PropertyGraphFile):
        file.triples = file.select_triples(NodeKind.ENTITY)
    elif TAIL_KIND in file.triples:
        is_node = pl.col(TAIL_KIND).is_in([int(NodeKind.ENTITY), int(NodeKind.CLASS)])
        file.triples = file.triples.filter(is_node.fill_null(True))
    _validate_has_triples(file)
    for note in file.notes:
        console.print(note)
    return file.triples


def _read_source(source: GraphSource, options: _ReadOptions) -> GraphFile:
    if source.prefix.startswith(_CONCEPTNET_PREFIX) and not options.settings:
        raise KgebertError(f"{source.name}: is a ConceptNet dump; give it as data.conceptnet")
    if source.format == "json":
        return _read_json_document(source, options)
    if file := _read_declared_format(source, options):
        return file
    table = _open_table(source)
    if isinstance(table, DelimitedSource) and id_formats.is_openke(table.sample_rows):
        return id_formats.read_openke(table)
    return read_triple_table(table, *options)


def _read_declared_format(source: GraphSource, options: _ReadOptions) -> GraphFile | None:
    """Read a format that declares its own layout. Return None for a table, whose layout must be inferred."""
    path = source.value
    if source.format == IN_MEMORY_FORMAT:
        return None
    if source.format in _ONTOLOGY_FORMATS:
        return _read_ontology(path, source.format)
    if source.format in SPARQL_FORMATS:
        from .sparql_results import read_sparql_results

        return read_sparql_results(path, source.format, options.settings, options.with_relation)
    if source.format == "graphml":
        return read_graphml(path, options.settings)
    if source.format == "gml":
        return read_gml(path, options.settings)
    if source.format == "mtx":
        return id_formats.read_matrix_market(path, source.prefix.partition("\n")[0])
    if source.format == "adjlist":
        return id_formats.read_adjacency_list(sniff_name_table(path))
    if source.format == "jsonl" and _starts_with_apoc_record(path):
        graph = json_graphs.split_apoc_records(table_sources.iter_json_lines(path), source.name)
        return json_graphs.read_json_graph(graph, source.name, options.settings)
    if header := read_import_header(path):
        return read_import_file(ImportFile(path, header, header.line_number + 1), options.settings)
    return None


def _read_json_document(source: GraphSource, options: _ReadOptions) -> GraphFile:
    document = read_json(source.value)
    if isinstance(document, dict) and "@context" in document:
        return _read_ontology(source.value, "jsonld")
    if graph := json_graphs.find_json_graph(document, source.name):
        return json_graphs.read_json_graph(graph, source.name, options.settings)
    rows, nodes = document, None
    if isinstance(document, dict):
        rows = next((document[key] for key in json_graphs.EDGE_LIST_KEYS if key in document), None)
        nodes = document.get("nodes")
    if not isinstance(rows, list):
        keys = ", ".join(json_graphs.EDGE_LIST_KEYS)
        raise KgebertError(f"{source.name}: expected a JSON list of rows, alone or under one of {keys}")
    file = read_triple_table(table_sources.wrap_rows(rows, source.name, "JSON"), *options)
    if is_rows(nodes):
        node_table = table_sources.wrap_rows(nodes, source.name)
        if has_name_columns(node_table.frame.columns):
            file.names = read_name_table(node_table)
    return file


def _read_names(source: GraphSource) -> pl.DataFrame:
    options = _ReadOptions({})
    if source.format == "json":
        names = read_name_table(wrap_json_names(read_json(source.value), source.value))
    elif file := _read_declared_format(source, options):
        names = file.names
    elif source.format == "jsonl":
        names = read_name_table(_load_json_lines(source))
    else:
        table = _open_frame_or_text(source, multiline=False)
        header = table.header or next((cells for _, cells in table.sample_rows), [])
        names = read_triple_table(table, {}).names if kgtk.is_kgtk_header(header) else read_name_table(table)
    if names.is_empty():
        raise KgebertError(f"{source.name}: holds no names")
    return names


def _open_table(source: GraphSource) -> TableSource:
    if source.format != "jsonl":
        return _open_frame_or_text(source, multiline=True)
    if source.prefix.startswith("["):
        return _load_json_lines(source)
    return table_sources.JsonLinesSource(source.value)


def _open_frame_or_text(source: GraphSource, multiline: bool) -> FrameSource | DelimitedSource:
    if source.format == IN_MEMORY_FORMAT:
        return table_sources.wrap_rows(source.value)
    if source.format == "parquet":
        return table_sources.read_parquet(source.value)
    return DelimitedSource(sniff_name_table(source.value, multiline))


def _load_json_lines(source: GraphSource) -> FrameSource:
    rows = [row for _, row in table_sources.iter_json_lines(source.value)]
    return table_sources.wrap_rows(rows, source.name, "JSON lines")


def _starts_with_apoc_record(path: Path) -> bool:
    _, first_record = next(table_sources.iter_json_lines(path), (0, None))
    return json_graphs.is_apoc_record(first_record)


def _read_ontology(path: Path, format: str) -> GraphFile:
    """The parsers are imported on demand, as most graphs do not need them."""
    if format == "obo":
        from .obo import read_obo

        return read_obo(path)
    from .rdf import read_rdf

    return read_rdf(path, format)


def _add_openke_names(file: GraphFile) -> None:
    for id_type, path in find_sidecars(Path(file.source_name)).items():
        names = read_names(path)
        file.columns[f"{id_type} names"] = path.name
        if id_type == "entity":
            file.names = names
        else:
            file.triples = file.triples.with_columns(pl.col("relation").replace(dict(names.iter_rows())))


def _validate_has_triples(file: GraphFile) -> None:
    if file.triples.is_empty():
        last_note = f"; {file.notes[-1]}" if file.notes else ""
        hint = "; it holds only names, so give it beside a file of edges" if len(file.names) else ""
        raise KgebertError(f"{file.source_name}: holds no rows of head, relation, tail{last_note}{hint}")
