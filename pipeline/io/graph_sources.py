"""Finds the table files of a directory, and maps a `--graph` value to the settings that read it."""

from os import PathLike
from pathlib import Path
from typing import Any

from ...base.errors import KgebertError
from .import_headers import is_property_graph_export
from .in_memory_tables import normalize_sources

PARQUET_SUFFIXES = (".parquet", ".pq")
_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", *PARQUET_SUFFIXES)


def list_table_files(path: Path) -> list[Path]:
    """Return the sorted table files directly in the directory `path`, or else `path` itself."""
    if not path.is_dir():
        return [path]
    # Spreadsheet programs keep lock files named `~$orders.csv`.
    files = [file for file in path.iterdir() if file.is_file() and not file.name.startswith((".", "~$"))]
    table_files = sorted(file for file in files if file.name.lower().endswith(_TABLE_SUFFIXES))
    if not table_files:
        raise KgebertError(f"{path}: the directory has no CSV, TSV or Parquet file; give other graph files by name")
    return table_files


def build_graph_overrides(graph: Any) -> dict[str, list[Any]]:
    """Return `data.triples` and `data.tables` for `graph`: a file, a directory, an in-memory table, or a list of them.

    A directory holds tables, unless its files are the nodes and edges of a property graph.
    """
    overrides: dict[str, list[Any]] = {"data.triples": [], "data.tables": []}
    for source in normalize_sources(graph):
        if not (isinstance(source, str | PathLike) and str(source) and Path(source).expanduser().is_dir()):
            overrides["data.triples"].append(source)
            continue
        files = list_table_files(Path(source).expanduser())
        if is_property_graph_export(files):
            overrides["data.triples"] += files
        else:
            overrides["data.tables"].append(source)
    return overrides
