"""The last steps that the RDF and OBO readers share."""

from collections.abc import Collection

import polars as pl

from ....bundle.typed_graph import NodeKind
from .graph_file import TAIL_KIND, GraphFile

# Dropping rows for these reasons loses no fact about a node, so they get no note.
_LOSSLESS_REASONS = ("duplicate", "declaration", "ontology_metadata", "label_metadata", "unused_property")


def set_triples(
    file: GraphFile, triples: pl.DataFrame, subclass_relations: Collection[str], equivalence_relation: str | None
) -> None:
    """Set `file.triples` to the distinct `triples`, and `file.subclass_edges` to those with the given relations."""
    is_boolean = pl.col(TAIL_KIND) == int(NodeKind.BOOLEAN)
    tail = pl.col("tail").str.strip_chars().str.replace_all(r"\s*[\n\r\t]\s*", " ")
    tail = pl.when(is_boolean).then(tail.replace({"1": "true", "0": "false"})).otherwise(tail)
    file.triples = triples.with_columns(tail=tail).unique(maintain_order=True)

    edges = file.triples.filter(pl.col(TAIL_KIND) == int(NodeKind.ENTITY))
    equivalences = edges.filter(pl.col("relation").eq_missing(equivalence_relation))
    file.subclass_edges = pl.concat(
        [
            edges.filter(pl.col("relation").is_in(list(subclass_relations))).select("head", "tail"),
            equivalences.select("head", "tail"),
            equivalences.select(head="tail", tail="head"),
        ]
    )


def add_dropped_note(file: GraphFile, row_name: str) -> None:
    """`row_name` is the format's plural for what `file.dropped` counts."""
    counts = [f"{reason} {count:,}" for reason, count in file.dropped.most_common() if reason not in _LOSSLESS_REASONS]
    if counts:
        file.notes.append(f"{file.source_name}: dropped {row_name}: {', '.join(counts)}")
