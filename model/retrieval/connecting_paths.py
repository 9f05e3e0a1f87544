"""Facts for a question with choices or a paragraph: paths of one or two hops from its concepts to theirs."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...base.ragged import join_on_keys
from ...bundle.adjacency import AdjacencyIndex
from ..text.choice_pairs import compute_inverse_log_degree
from ..text_encoder import TextEncoder
from .verbalizer import Hop, is_vague

_VAGUE_RELATION_WEIGHT = 0.6  # multiplies the score of a hop along an uninformative relation, such as `relatedto`
_SECOND_HOP_WEIGHT = 0.5
_MIN_PATH_SCORE = 0.08
_MAX_TARGETS = 40
_MAX_EDGE_GROUP_SIZE = 2000

Mention = tuple[int, int, int]  # start, end and concept


def find_connecting_paths(
    adjacency: AdjacencyIndex,
    text_encoder: TextEncoder,
    question_embedding: np.ndarray,
    mentions: Sequence[Mention],
    target_weights: dict[int, float],
) -> Iterator[tuple[float, list[Hop]]]:
    """Yield (score, path), best first, from the concepts of `mentions` to the concepts of `target_weights`.

    A path's score rises with the cosine between its source and the question, and falls with the degrees of its source
    and its middle concept.
    """
    sources = np.array(sorted({concept for _, _, concept in mentions} - target_weights.keys()), np.int64)
    targets = np.array(sorted(target_weights, key=lambda concept: -target_weights[concept])[:_MAX_TARGETS], np.int64)
    if not (len(sources) and len(targets)):
        return
    vague_mask = [is_vague(name) for name in adjacency.relations["names"]] * 2  # the second half is the inverses
    relation_weights = np.where(vague_mask, _VAGUE_RELATION_WEIGHT, 1)
    similarities = np.maximum(text_encoder(get_concept_texts(adjacency, sources)) @ question_embedding, 0)
    source_scores = similarities * compute_inverse_log_degree(adjacency.get_degrees(sources)) ** 0.5
    target_scores = np.array([target_weights[concept] for concept in targets.tolist()])
    source_indices, source_relations, source_neighbours = _list_edges(adjacency, sources)
    target_indices, target_relations, target_neighbours = _list_edges(adjacency, targets)

    direct_edges, direct_targets = join_on_keys(source_neighbours, targets, np.arange(len(targets)))
    one_hop_scores = (
        source_scores[source_indices[direct_edges]]
        * relation_weights[source_relations[direct_edges]]
        * target_scores[direct_targets]
    )

    first_edges, second_edges = join_on_keys(source_neighbours, target_neighbours, np.arange(len(target_neighbours)))
    middle_concepts = source_neighbours[first_edges]
    two_hop_scores = (
        source_scores[source_indices[first_edges]]
        * relation_weights[source_relations[first_edges]]
        * relation_weights[target_relations[second_edges]]
        * target_scores[target_indices[second_edges]]
        * _SECOND_HOP_WEIGHT
        * compute_inverse_log_degree(adjacency.get_degrees(middle_concepts))
        * ~np.isin(middle_concepts, np.r_[sources, targets])
    )

    scores = np.r_[one_hop_scores, two_hop_scores]
    one_hop_count = len(direct_edges)
    kept = np.flatnonzero(scores >= _MIN_PATH_SCORE)
    for index in kept[np.argsort(-scores[kept], kind="stable")].tolist():
        edge = direct_edges[index] if index < one_hop_count else first_edges[index - one_hop_count]
        hops = [Hop(int(sources[source_indices[edge]]), int(source_relations[edge]), int(source_neighbours[edge]))]
        if index >= one_hop_count:
            second_edge = second_edges[index - one_hop_count]
            relation = adjacency.invert_relation(int(target_relations[second_edge]))
            hops.append(Hop(hops[0].tail, relation, int(targets[target_indices[second_edge]])))
        yield float(scores[index]), hops


def get_concept_texts(adjacency: AdjacencyIndex, concepts: np.ndarray) -> list[str]:
    return [name.replace("_", " ") for name in adjacency.names.take(concepts).to_pylist()]


def _list_edges(adjacency: AdjacencyIndex, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three (edges,) arrays: the head's index in `concepts`, the relation, and the tail."""
    head_indices, relations, starts, sizes = adjacency.list_edge_groups(concepts)
    group_indices, tails = adjacency.gather_tails(starts, np.minimum(sizes, _MAX_EDGE_GROUP_SIZE))
    return head_indices[group_indices], relations[group_indices], tails
