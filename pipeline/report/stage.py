"""The report stage: collects the other stages' statistics and the predictions into report.html."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...bundle.bundle import Bundle
from ..graph.index import Graph
from .neighbours import find_nearest_neighbours, select_candidates, select_probes
from .page import write_page
from .predictions import load_examples


def build_report(
    output_directory: Path,
    stage_rows: Sequence[Mapping[str, Any]],
    index_directory: Path,
    embedding_directories: Mapping[str, Path],
    bundle_directory: Path,
    evaluation_directory: Path,
    model_summary: Mapping[str, Any],
) -> dict[str, Any]:
    graph = Graph.open(index_directory)
    bundle = Bundle.open(bundle_directory)
    examples = load_examples(bundle, evaluation_directory, graph)
    candidates = select_candidates(graph)
    probes = select_probes(graph, bundle.concepts.ids) if embedding_directories else candidates[:0]
    edge_counts = np.bincount(graph.relations, minlength=len(graph.relation_names)).tolist()
    data = {
        "task": bundle.task,
        **model_summary,
        # The stages' directories are omitted, so that a shared page reveals nothing about the machine.
        "stages": [{key: row.get(key) for key in ("stage", "seconds", "peak_rss_mb", "stats")} for row in stage_rows],
        "relations": list(zip(graph.relation_labels[: len(graph.relation_names)], edge_counts, strict=False)),
        "neighbours": {
            name: find_nearest_neighbours(graph, directory, probes, candidates)
            for name, directory in embedding_directories.items()
        },
        "candidates": len(candidates),
        "bundle": bundle_directory.name,
    }
    report_path = output_directory / "report.html"
    write_page(report_path, "kgebert report", data, examples)
    return {"examples": len(examples.items), "kilobytes": round(report_path.stat().st_size / 1000)}
