"""Finds the edges that `graph.skip_relations` and `graph.skip_concepts` exclude from the path search."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...base.errors import KgebertError
from ..settings import GraphSettings
from .alias_index import AliasIndex
from .relations import build_relation_map, normalize_relation

# The skip level of a concept or a relation. Level 0 skips no edge.
_SKIP_CONCEPTNET_EDGES = 1
_SKIP_ALL_EDGES = 2
_MAX_LISTED_RELATIONS = 20


def compute_skip_mask(
    settings: GraphSettings,
    alias_index: AliasIndex,
    relation_names: Sequence[str],
    relation_display_names: Mapping[str, str],
    heads: np.ndarray,
    relations: np.ndarray,
    tails: np.ndarray,
    is_user_edge: np.ndarray,
) -> np.ndarray:
    """Return an (edges,) mask of the skipped edges.

    A default entry of the settings applies only to ConceptNet's edges. An entry that the user added applies to all
    edges, and raises KgebertError if it matches nothing.
    """
    concept_levels = np.zeros(len(alias_index.names.ids), np.int8)
    matches, match_offsets = alias_index.find_concepts(settings.skip_concepts)
    for name, concept_ids in zip(settings.skip_concepts, np.split(matches, match_offsets[1:-1]), strict=False):
        is_user_entry = name not in GraphSettings.skip_concepts
        if is_user_entry and not len(concept_ids):
            raise KgebertError(f"graph.skip_concepts: the graph has no concept {name!r}")
        level = _SKIP_ALL_EDGES if is_user_entry else _SKIP_CONCEPTNET_EDGES
        concept_levels[concept_ids] = np.maximum(concept_levels[concept_ids], level)

    relation_levels = np.zeros(len(relation_names), np.int8)
    used_ids = np.flatnonzero(np.bincount(relations)).tolist()
    used_relations = {relation_names[relation_id]: relation_id for relation_id in used_ids}
    for name in settings.skip_relations:
        is_user_entry = name not in GraphSettings.skip_relations
        key = normalize_relation(name)
        relation_ids = []
        for relation, relation_id in used_relations.items():
            display_name = relation_display_names.get(relation, relation)
            if key in (normalize_relation(relation), normalize_relation(display_name)):
                relation_ids.append(relation_id)
        if is_user_entry and not relation_ids:
            reason = _describe_unknown_relation(name, list(used_relations), settings, is_user_edge)
            raise KgebertError(f"graph.skip_relations: {reason}")
        level = _SKIP_ALL_EDGES if is_user_entry else _SKIP_CONCEPTNET_EDGES
        relation_levels[relation_ids] = np.maximum(relation_levels[relation_ids], level)

    edge_levels = np.maximum(np.maximum(concept_levels[heads], concept_levels[tails]), relation_levels[relations])
    return edge_levels > is_user_edge  # above 0 for ConceptNet's edges, and above 1 for the user's


def _describe_unknown_relation(
    name: str, used_relations: list[str], settings: GraphSettings, is_user_edge: np.ndarray
) -> str:
    key = normalize_relation(name)
    is_overridden = key in map(normalize_relation, settings.relations)
    is_mapped = is_overridden or settings.merge_user_relations or not is_user_edge.all()
    merged_type = build_relation_map(settings.relations).get(key, "").lstrip("*")
    if is_mapped and merged_type in used_relations:
        return f'{name} is merged into {merged_type}; skip that, or drop it with graph.relations.{name}=""'
    listing = ", ".join(used_relations[:_MAX_LISTED_RELATIONS])
    if len(used_relations) > _MAX_LISTED_RELATIONS:
        listing += ", ..."
    return f"the graph has no relation {name!r}; it has {listing}"
