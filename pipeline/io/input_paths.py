"""Resolves the inputs in the `data` settings to local paths or to files in the download cache.

An entry is a path or the name of a source in the manifest. An `input_name` is a key of the `data` settings.
"""

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...base.digests import hash_input, hash_value
from ...base.errors import KgebertError
from ...base.file_io import read_json
from ..settings import DIRECTORY_INPUTS, INPUTS, DataSettings
from .download import Source, fetch_source, load_manifest
from .graph_sources import list_table_files
from .import_headers import is_property_graph_file
from .openke_sidecars import find_sidecars


def resolve_paths(data: DataSettings, input_name: str) -> list[Path]:
    return [_resolve_entry(entry, input_name) for entry in data.get_entries(input_name)]


def resolve_spacy_model(data: DataSettings) -> Path:
    """Return the spaCy model's directory, after downloading it if necessary."""
    if not data.spacy_model:
        raise KgebertError("data.spacy_model is empty, but parsing needs one; leave it unset for the default")
    download_missing(data, ["spacy_model"])
    return _resolve_entry(data.spacy_model, "spacy_model")


def get_identities(data: DataSettings, input_name: str) -> list[str]:
    """Return the string that represents each entry in a fingerprint. A manifest source need not be downloaded."""
    entries = zip(data.get_entries(input_name), resolve_paths(data, input_name), strict=True)
    return [
        load_manifest()[entry].identity if entry in load_manifest() else _hash_local_input(path, input_name)
        for entry, path in entries
    ]


def find_missing_downloads(data: DataSettings, input_names: Iterable[str]) -> list[tuple[Source, str]]:
    """Return (source, input name) for each manifest entry that is not available locally."""
    return [
        (load_manifest()[entry], input_name)
        for input_name in input_names
        for entry in data.get_entries(input_name)
        if entry in load_manifest() and not _resolve_entry(entry, input_name).exists()
    ]


def download_missing(data: DataSettings, input_names: Iterable[str]) -> None:
    for source, input_name in find_missing_downloads(data, input_names):
        fetch_source(source, f"data.{input_name}")


def read_download_receipts(data: DataSettings) -> dict[str, Any]:
    """Return source name -> the size and sha256 that were recorded when it was downloaded."""
    entries = [entry for input_name in INPUTS for entry in data.get_entries(input_name)]
    sources = [load_manifest()[entry] for entry in entries if entry in load_manifest()]
    return {source.name: read_json(source.receipt_path) for source in sources if source.receipt_path.exists()}


def fetch_entry(entry: str) -> Path:
    """Return the path of `entry`, after downloading it if it is a manifest source that is not cached."""
    source = load_manifest().get(entry)
    if source and not source.path.exists():
        fetch_source(source, "the DATA argument")
    return source.path if source else Path(entry)


def get_expected_row_count(entry: str) -> int | None:
    source = load_manifest().get(entry)
    return source.rows if source else None


def _hash_local_input(path: Path, input_name: str) -> str:
    if input_name == "tables":  # a file's name is its class
        return hash_value({file.name: hash_input(file) for file in list_table_files(path)})
    digest = "".join(map(hash_input, [path, *find_sidecars(path).values()]))
    # A node or edge file without a label or a type takes it from its name.
    return digest + path.name if input_name in ("triples", "names") and is_property_graph_file(path) else digest


def _resolve_entry(entry: str, input_name: str) -> Path:
    if source := load_manifest().get(entry):
        installed_directory = _find_installed_spacy_model(source) if input_name == "spacy_model" else None
        return installed_directory or source.path
    path = Path(entry)
    if not path.exists():
        raise KgebertError(f"data.{input_name}: {path} does not exist")
    expects_directory = input_name in DIRECTORY_INPUTS
    if input_name != "tables" and path.is_dir() != expects_directory:
        expected = "directory" if expects_directory else "file, not a directory"
        expected += "; give a directory of tables as data.tables" if input_name == "triples" else ""
        raise KgebertError(f"data.{input_name}: {path} must be a {expected}")
    return path


def _find_installed_spacy_model(source: Source) -> Path | None:
    """Return the directory of the same model version, if it is installed as a Python package."""
    package_spec = importlib.util.find_spec(source.name.partition("-")[0])
    if not (package_spec and package_spec.origin):
        return None
    directory = Path(package_spec.origin).with_name(source.name)
    return directory if directory.is_dir() else None
