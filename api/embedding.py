"""The three embedding trainers, on any input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.errors import convert_os_errors
from ..settings import load_settings
from .protected_paths import get_protected_paths

StrPath = str | Path
Overrides = Mapping[str, Any] | None


@convert_os_errors
def embed_transe(
    triples: Any,
    out: StrPath,
    valid: Any = None,
    test: Any = None,
    config: StrPath = "full",
    settings: Overrides = None,
    jobs: int = 0,
) -> dict[str, Any]:
    """Train TransE on `triples` and write the vectors to `out`. `valid` is for early stopping, `test` for metrics."""
    resolved_settings = load_settings(config, settings)
    from ..pipeline.embeddings import file_commands

    protected_paths = get_protected_paths(config, resolved_settings)
    columns = resolved_settings.data.graph_columns
    return file_commands.embed_transe(
        triples, out, valid, test, resolved_settings.transe, jobs, protected_paths, columns
    )


@convert_os_errors
def embed_deepwalk(
    edges: Any, out: StrPath, config: StrPath = "full", settings: Overrides = None, jobs: int = 0
) -> dict[str, Any]:
    """Train DeepWalk on the edge list `edges`, and write the vectors to `out`."""
    resolved_settings = load_settings(config, settings)
    from ..pipeline.embeddings import file_commands

    protected_paths = get_protected_paths(config, resolved_settings)
    columns = resolved_settings.data.graph_columns
    return file_commands.embed_deepwalk(edges, out, resolved_settings.deepwalk, jobs, protected_paths, columns)


@convert_os_errors
def embed_glove(
    corpus: StrPath, out: StrPath, config: StrPath = "full", settings: Overrides = None, jobs: int = 0
) -> dict[str, Any]:
    """Train GloVe on the text file `corpus`, and write the vectors to `out`."""
    resolved_settings = load_settings(config, settings)
    from ..pipeline.embeddings import file_commands

    protected_paths = get_protected_paths(config, resolved_settings)
    return file_commands.embed_glove(corpus, out, resolved_settings.glove, jobs, protected_paths)
