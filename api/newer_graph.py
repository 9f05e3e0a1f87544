"""Builds the graph given as `--graph`, and reads its files as the model's own graph was read."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError
from ..base.temporary_directories import create_temporary_directory
from ..model.metadata import ModelMetadata
from ..pipeline.artifact_lookup import find_graph
from ..pipeline.graph.inherited_names import get_name_table
from ..pipeline.io.download import load_manifest
from ..pipeline.io.graph_sources import build_graph_overrides
from ..pipeline.settings import TABLE_SCHEMA_SETTINGS, DataSettings
from ..settings import load_settings
from .options import CommonOptions, DataSource
from .project import Project

_INHERITED_TABLES = ("graph_columns", *TABLE_SCHEMA_SETTINGS)  # of the `data` settings


@contextmanager
def open_newer_graph(
    graph: DataSource, model: Path, metadata: ModelMetadata, options: CommonOptions
) -> Iterator[Project]:
    """Yield the project that builds `graph`. It is valid only in the block, because an input may be a temporary file.

    `graph` replaces data.triples and data.tables. Every other graph setting is the model's, unless `options` set it.
    """
    trained_settings = metadata.graph["settings"]
    data_settings = options.settings.data
    # The releases before this setting always merged, and their models know the relations by the merged names.
    settings: dict[str, Any] = {"graph.merge_user_relations": True}
    settings |= {key: value for key, value in trained_settings.items() if key.startswith("graph.")}
    settings |= build_graph_overrides(graph)
    for name in _INHERITED_TABLES:
        settings[f"data.{name}"] = trained_settings.get(f"data.{name}", {}) | getattr(data_settings, name)
    settings["data.names"] = data_settings.names
    if trained_settings["data.conceptnet"]:
        settings["data.conceptnet"] = _select_conceptnet(
            model, trained_settings["data.conceptnet"][0], data_settings, options.override_keys
        )
    has_own_names = data_settings.names or "data.names" in options.override_keys
    with create_temporary_directory() as temporary_directory:
        if trained_settings["data.names"] and not has_own_names:
            index_directory = _find_index_directory(model, metadata, options.workdir)
            settings["data.names"] = get_name_table(index_directory, temporary_directory)
        try:
            yield Project("graph-qa", settings, options.workdir, options.jobs)
        except KgebertError as error:
            if trained_settings["data.graph_columns"] and "data.graph_columns" in str(error):
                columns = ", ".join(f"{key}={value!r}" for key, value in trained_settings["data.graph_columns"].items())
                raise KgebertError(f"{error} (the model was trained with data.graph_columns {columns})") from None
            raise


def _find_index_directory(model: Path, metadata: ModelMetadata, workdir: Path) -> Path:
    description = {"stages": {"index": metadata.graph["stages"]["index"]}}
    try:
        return find_graph(model, description, workdir)["index"]
    except KgebertError:
        raise KgebertError(
            f"{model}: was trained with data.names, which --graph takes from its index stage, and that is not in "
            f'{workdir}; give the --workdir that built its bundle, or set data.names to the table, or to "" for none'
        ) from None


def _select_conceptnet(
    model: Path, trained_identity: str, data_settings: DataSettings, override_keys: Collection[str]
) -> str:
    """Return the command's data.conceptnet if it is set, or else the download that the model was trained with."""
    if "data.conceptnet" in override_keys or data_settings.conceptnet not in ("", load_settings().data.conceptnet):
        return data_settings.conceptnet
    for name, source in load_manifest().items():
        if source.identity == trained_identity:
            return name
    raise KgebertError(
        f'{model}: was trained with a local ConceptNet dump; set data.conceptnet to it, or to "" for none'
    )
