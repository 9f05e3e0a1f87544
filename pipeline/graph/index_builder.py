"""The index stage: converts the merged edges to the CSR arrays that `Graph.open` memory-maps."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ...base.file_io import read_json, write_json
from ..settings import GraphSettings
from .alias_index import AliasIndex
from .edge_filters import compute_skip_mask
from .index import ARRAY_NAMES, NAME_TABLE, QUESTION_EDGES, RELATION_TEXTS
from .names import ConceptNames
from .node_types import NODE_TYPE_FILES, NodeTypes
from .surface_forms import build_entries


def build_index(output_directory: Path, merge_directory: Path, settings: GraphSettings) -> dict[str, int]:
    relation_names = read_json(merge_directory / "relations.json")
    relation_texts = read_json(merge_directory / RELATION_TEXTS)
    alias_index = _write_alias_index(output_directory, merge_directory, list(relation_texts["written"].values()))
    edges = pq.ParquetFile(merge_directory / "edges.parquet").read(["head", "relation", "tail", "own"])
    heads, relations, tails, is_user_edge = (column.to_numpy() for column in edges.columns)
    concept_count = len(alias_index.names.ids)
    relation_count = len(relation_names)

    find_skipped_edges = partial(compute_skip_mask, settings, alias_index, relation_names, relation_texts["named"])
    is_skipped = find_skipped_edges(heads, relations, tails, is_user_edge)
    is_not_loop = heads != tails
    is_searched = is_not_loop & ~is_skipped
    if is_user_edge.any():
        is_kept_loop = ~is_not_loop & ~is_skipped & is_user_edge
        question_edges = np.stack([heads[is_kept_loop], relations[is_kept_loop], tails[is_kept_loop]])
        inferred_edges = NodeTypes.read(merge_directory).inferred_edges
        if inferred_edges.size:
            # The stated edges are passed too, because an entry of the settings that matches no edge is an error.
            all_heads, all_relations, all_tails = np.hstack([inferred_edges, [heads, relations, tails]])
            is_inferred_skipped = find_skipped_edges(all_heads, all_relations, all_tails, np.ones(len(all_heads), bool))
            question_edges = np.hstack(
                [question_edges, inferred_edges[:, ~is_inferred_skipped[: inferred_edges.shape[1]]]]
            )
        np.save(output_directory / QUESTION_EDGES, question_edges)
    triple_heads, triple_tails, triple_relations = _deduplicate_edges(
        heads[is_not_loop], tails[is_not_loop], relations[is_not_loop], concept_count, relation_count
    )
    heads, tails, relations = heads[is_searched], tails[is_searched], relations[is_searched]
    # The searched graph also has the inverse of every edge.
    heads, tails, relations = _deduplicate_edges(
        np.r_[heads, tails],
        np.r_[tails, heads],
        np.r_[relations, relations + relation_count],
        concept_count,
        2 * relation_count,
    )
    indptr = np.r_[0, np.cumsum(np.bincount(heads, minlength=concept_count))]

    # With int64 offsets, SciPy would convert the tails to int64 too, and then read twice the memory.
    indptr_int32 = indptr.astype(np.int32)
    shape = (concept_count, concept_count)
    adjacency = csr_array((np.ones(len(tails), np.float32), tails.copy(), indptr_int32), shape=shape)
    adjacency.sum_duplicates()
    adjacency.data[:] = 1
    degree = np.diff(adjacency.indptr).astype(np.int32)
    # Every edge has its inverse, so the strong components equal the weak ones, and need no transposed copy.
    component_count, component_ids = connected_components(adjacency, connection="strong")
    arrays = (
        indptr,
        tails,
        relations.astype(np.int16),
        np.column_stack([triple_heads, triple_relations, triple_tails]),
        degree,
        component_ids,
    )
    for name, array in zip(ARRAY_NAMES, arrays, strict=True):
        np.save(output_directory / f"{name}.npy", array)
    write_json(output_directory / RELATION_TEXTS, relation_texts)
    write_json(output_directory / "relations.json", relation_names)
    for name in (NAME_TABLE, *NODE_TYPE_FILES):
        if (merge_directory / name).exists():
            shutil.copyfile(merge_directory / name, output_directory / name)
    return {
        "concepts": concept_count,
        "edges": len(tails),
        "relations": 2 * int(np.count_nonzero(np.bincount(triple_relations))),
        "components": component_count,
        "largest_component": int(np.bincount(component_ids).max()),
        "largest_degree": int(degree.max()),
        "dropped_self_loops": int((~is_not_loop).sum()),
        "dropped_skipped": int((is_not_loop & ~is_searched).sum()),
        "dropped_repeats": int(is_searched.sum()) - len(tails) // 2,
    }


def _write_alias_index(output_directory: Path, merge_directory: Path, user_relations: list[str]) -> AliasIndex:
    def read_batch(name: str) -> pa.RecordBatch:
        table = pq.ParquetFile(merge_directory / f"{name}.parquet").read()
        return table.set_column(0, "name", table["name"].cast(pa.string())).combine_chunks().to_batches()[0]

    names = ConceptNames.from_aliases(read_batch("concepts")["name"], read_batch("aliases"))
    AliasIndex.from_entries(names, build_entries(names.aliases, user_relations)).write(output_directory)
    return AliasIndex.open(output_directory)  # memory-mapped, so that the in-memory copy is freed


def _deduplicate_edges(
    heads: np.ndarray, tails: np.ndarray, relations: np.ndarray, concept_count: int, relation_count: int
) -> list[np.ndarray]:
    """Return the distinct edges as sorted int32 columns [heads, tails, relations].

    Each edge is packed into one integer, which sorts far faster than three keys.
    """
    keys = np.ravel_multi_index((heads, tails, relations), (concept_count, concept_count, relation_count))
    keys.sort()
    keys = keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]
    distinct_relations = np.empty(len(keys), np.int32)
    distinct_tails = np.empty(len(keys), np.int32)
    # In place, because allocating new arrays costs more than the division.
    np.divmod(keys, relation_count, out=(keys, distinct_relations), casting="unsafe")
    np.divmod(keys, concept_count, out=(keys, distinct_tails), casting="unsafe")
    return [keys.astype(np.int32), distinct_tails, distinct_relations]
