"""A reader's bundle stores paths instead of the graph. Their edges form a subgraph to retrieve facts from."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...base.errors import KgebertError
from ...base.ragged import compute_offsets, concatenate_ranges
from ...bundle.adjacency import AdjacencyIndex
from ...bundle.bundle import Bundle
from ...bundle.shard import Shard


def attach_path_subgraph(bundle: Bundle, shard: Shard) -> Shard:
    """Return `shard` with the adjacency index of its paths, and its mentions renumbered to that index's concepts."""
    concepts = bundle.concepts
    relation_count = len(bundle.relations) // 2  # without inverses
    if not bundle.phrases:
        raise KgebertError(f"{bundle.directory}: this older bundle does not name its paths' concepts; build it again")
    concept_lists = shard["paths"]["concepts"].combine_chunks()
    hop_lists = shard["paths"]["relations"].combine_chunks()
    hop_counts = hop_lists.value_lengths().to_numpy()
    concept_rows = concepts.find_rows(concept_lists.flatten().to_numpy())

    # A hop has one edge for each of its relations.
    hop_head_indices = concatenate_ranges(compute_offsets(hop_counts + 1)[:-1], hop_counts)
    head_indices = np.repeat(hop_head_indices, hop_lists.flatten().value_lengths().to_numpy())
    heads = concept_rows[head_indices]
    tails = concept_rows[head_indices + 1]
    relation_ids = hop_lists.flatten().flatten().to_numpy()
    inverse_ids = (relation_ids + relation_count) % (2 * relation_count)
    edges = np.hstack([[heads, relation_ids, tails], [tails, inverse_ids, heads]])  # (3, edges)
    relations = {"names": bundle.relation_texts["labels"], **bundle.relation_texts}

    tables = dict(shard.tables)
    for name in ("question_parses", "paragraph_parses"):
        mentions = shard[name]["mentions"].combine_chunks()
        starts, ends, concept_ids = mentions.values.flatten()
        renumbered = pa.StructArray.from_arrays(
            [starts, ends, concepts.find_rows(concept_ids.to_numpy())], ["start", "end", "concept"]
        )
        tables[name] = pa.table({"mentions": pa.ListArray.from_arrays(mentions.offsets, renumbered)})
    adjacency = AdjacencyIndex.from_edges(concepts.names, relations, *np.unique(edges, axis=1))
    return replace(shard, tables=tables, adjacency=adjacency)
