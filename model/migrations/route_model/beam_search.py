"""Batched beam search over routes. A route is decoded as its relations, with END after each of its parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ....base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges, find_run_offsets
from ....bundle.adjacency import AdjacencyIndex
from .network import END, FIRST_RELATION, UNKNOWN, RouteNetwork
from .question_encoding import EncodedQuestion
from .route_executor import MAX_CONJUNCT_HOPS, MAX_PROJECTION_HOPS, Chain, Route

_MAX_TOPICS = 4
_BEAM_SIZE = 8
_EMPTY_BEAM_SIZE = 2  # for the hypotheses whose sampled frontier is empty
_SCORE_MARGIN = 6.0  # the maximum difference between a kept log-probability and the best one
_FRONTIER_SAMPLE_SIZE = 32  # concepts, so that a hub costs no more than any other concept


class Candidate(NamedTuple):
    score: float  # a log-probability
    mention_indices: tuple[int, ...]  # empty if the graph lacks the topic entity
    route: Route | None  # None if the question asks for no relation that the model knows
    revisit_probability: float


class _Topics(NamedTuple):
    """A row for each likely choice of topic mentions."""

    question_indices: np.ndarray
    mention_pairs: np.ndarray  # (topics, 2); equal for a single mention
    concept_pairs: np.ndarray  # (topics, 2)
    scores: np.ndarray


class _Beam(NamedTuple):
    """A row for each unfinished hypothesis."""

    topic_indices: np.ndarray
    scores: np.ndarray
    actions: np.ndarray  # (hypotheses, steps + 1)
    end_counts: np.ndarray
    hop_counts: np.ndarray  # since the last END
    sample_sizes: np.ndarray
    samples: np.ndarray  # the concatenated samples of the frontiers


@torch.inference_mode()
def search_routes(
    network: RouteNetwork,
    adjacency: AdjacencyIndex,
    action_relations: np.ndarray,
    questions: Sequence[EncodedQuestion],
    max_hops: int,
) -> list[list[Candidate]]:
    """Return each question's candidates, best first. `action_relations` maps an action to a relation id, or to -1."""
    topics, no_topic_scores = _select_topics(network, questions)
    mention_indices = [tuple(dict.fromkeys(pair)) for pair in topics.mention_pairs.tolist()]
    is_conjunction = topics.mention_pairs[:, 0] != topics.mention_pairs[:, 1]
    topic_questions = [questions[index] for index in topics.question_indices]
    encoded = network.encode_masked_questions(
        list(map(EncodedQuestion.mask_mentions, topic_questions, mention_indices))
    )
    revisit_probabilities = encoded.revisit_logits.sigmoid().tolist()
    action_vectors = network.embed_actions()
    relation_actions = np.full(2 * adjacency.relation_count, UNKNOWN)
    relation_actions[action_relations[action_relations >= 0]] = np.flatnonzero(action_relations >= 0)

    beam = _create_beam(topics)
    state = encoded.initial_state
    finished_scores = np.full((len(questions), 2), -np.inf)  # the best with a non-empty result, and with an empty one
    candidates = [[Candidate(score, (), None, 0)] for score in no_topic_scores.tolist()]
    while len(beam.scores):
        rows, previous_actions = torch.from_numpy(beam.topic_indices), torch.from_numpy(beam.actions[:, -1])
        state, log_probs = network.decode_step(encoded, rows, state, previous_actions, action_vectors)
        action_scores = beam.scores[:, None] + log_probs.numpy()
        _mask_invalid_actions(action_scores, beam, is_conjunction[beam.topic_indices], max_hops)
        empty_mask = _compute_empty_mask(adjacency, beam, relation_actions, action_scores.shape[1])
        question_indices = topics.question_indices[beam.topic_indices]
        parents, actions = _select_actions(action_scores, empty_mask, question_indices, finished_scores)

        topic_indices = beam.topic_indices[parents]
        scores = action_scores[parents, actions]
        sequences = np.column_stack([beam.actions[parents], actions])
        is_end = actions == END
        end_counts = beam.end_counts[parents] + is_end
        is_empty = empty_mask[parents, actions]
        is_finished = (actions == UNKNOWN) | (end_counts == np.where(is_conjunction[topic_indices], 3, 1))
        for index in np.flatnonzero(is_finished).tolist():
            topic = topic_indices[index]
            route = _decode_route(sequences[index, 1:].tolist(), topics.concept_pairs[topic], action_relations)
            candidate = Candidate(float(scores[index]), mention_indices[topic], route, revisit_probabilities[topic])
            candidates[topics.question_indices[topic]].append(candidate)
        finished_cells = (question_indices[parents[is_finished]], is_empty[is_finished].astype(int))
        np.maximum.at(finished_scores, finished_cells, scores[is_finished])

        is_open = ~is_finished
        hop_counts = (beam.hop_counts[parents] + 1) * ~is_end
        new_starts = np.where(is_end & (end_counts == 1) & ~is_empty, topics.concept_pairs[topic_indices, 1], -1)
        relations = action_relations[actions[is_open]]
        samples = _advance_samples(adjacency, beam, parents[is_open], relations, new_starts[is_open], is_end[is_open])
        columns = (topic_indices, scores, sequences, end_counts, hop_counts)
        beam = _Beam._make([*(column[is_open] for column in columns), *samples])
        state = state[torch.from_numpy(parents[is_open])]
    return [sorted(question_candidates, key=lambda item: -item.score) for question_candidates in candidates]


def _select_topics(network: RouteNetwork, questions: Sequence[EncodedQuestion]) -> tuple[_Topics, np.ndarray]:
    """Return the likely topics, and each question's log-probability of having none."""
    pair_scores, no_topic_scores = network.score_topics(questions)
    top_pairs = pair_scores.flatten(1).topk(min(_MAX_TOPICS, pair_scores[0].numel()))
    scores, flat_indices = top_pairs.values.numpy(), top_pairs.indices.numpy()
    question_indices, ranks = np.nonzero(scores > scores[:, :1] - _SCORE_MARGIN)
    mention_pairs = np.column_stack(np.divmod(flat_indices[question_indices, ranks], pair_scores.shape[1]))
    concept_pairs = [
        questions[index].concepts[pair] for index, pair in zip(question_indices, mention_pairs, strict=True)
    ]
    topics = _Topics(question_indices, mention_pairs, np.array(concept_pairs), scores[question_indices, ranks])
    return topics, no_topic_scores.numpy()


def _create_beam(topics: _Topics) -> _Beam:
    count = len(topics.scores)
    return _Beam(
        topic_indices=np.arange(count),
        scores=topics.scores,
        actions=np.full((count, 1), UNKNOWN),
        end_counts=np.zeros(count, np.int64),
        hop_counts=np.zeros(count, np.int64),
        sample_sizes=np.ones(count, np.int64),
        samples=topics.concept_pairs[:, 0],
    )


def _mask_invalid_actions(scores: np.ndarray, beam: _Beam, is_conjunction: np.ndarray, max_hops: int) -> None:
    """Set the (hypotheses, actions) `scores` of the actions that the grammar of routes forbids to -inf."""
    is_in_chain = beam.end_counts < 2
    conjunction_limits = np.where(is_in_chain, min(max_hops, MAX_CONJUNCT_HOPS), MAX_PROJECTION_HOPS)
    hop_limits = np.where(is_conjunction, conjunction_limits, max_hops)
    scores[beam.hop_counts == hop_limits, FIRST_RELATION:] = -np.inf
    scores[(beam.hop_counts == 0) & is_in_chain, END] = -np.inf
    if beam.actions.shape[1] > 1:
        scores[:, UNKNOWN] = -np.inf


def _compute_empty_mask(
    adjacency: AdjacencyIndex, beam: _Beam, relation_actions: np.ndarray, action_count: int
) -> np.ndarray:
    """Return the (hypotheses, actions) mask of the actions that would leave the sampled frontier empty."""
    empty_mask = np.ones((len(beam.scores), action_count), bool)
    sample_indices, relations, _, _ = adjacency.list_edge_groups(beam.samples)
    empty_mask[compute_segment_ids(beam.sample_sizes)[sample_indices], relation_actions[relations]] = False
    empty_mask[:, END] = beam.sample_sizes == 0
    empty_mask[:, UNKNOWN] = True
    return empty_mask


def _select_actions(
    scores: np.ndarray, empty_mask: np.ndarray, question_indices: np.ndarray, finished_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hypothesis indices and the actions of each question's best extensions, empty and non-empty."""
    best_nonempty_scores = finished_scores[:, 0].copy()
    best_scores = finished_scores.max(axis=1)
    np.maximum.at(best_nonempty_scores, question_indices, np.where(empty_mask, -np.inf, scores).max(axis=1))
    np.maximum.at(best_scores, question_indices, scores.max(axis=1))
    references = np.where(empty_mask, best_scores[question_indices, None], best_nonempty_scores[question_indices, None])
    rows, actions = np.nonzero(scores > references - _SCORE_MARGIN)

    groups = 2 * question_indices[rows] + empty_mask[rows, actions]
    order = np.lexsort((-scores[rows, actions], groups))
    ranks = concatenate_ranges(0, np.diff(find_run_offsets(groups[order])))
    order = order[ranks < np.where(groups[order] % 2, _EMPTY_BEAM_SIZE, _BEAM_SIZE)]
    return rows[order], actions[order]


def _advance_samples(
    adjacency: AdjacencyIndex,
    beam: _Beam,
    parents: np.ndarray,
    relations: np.ndarray,
    new_starts: np.ndarray,
    is_end: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sizes and the concepts of the frontier samples after one action for each of `parents`.

    An action follows one of `relations`, restarts at one of `new_starts`, or keeps the frontier. Both are -1 if unused.
    """
    sample_sizes = beam.sample_sizes[parents]
    rows = compute_segment_ids(sample_sizes)
    concepts = beam.samples[concatenate_ranges(compute_offsets(beam.sample_sizes)[parents], sample_sizes)]
    starts, sizes = adjacency.find_edge_groups(concepts, np.maximum(relations[rows], 0))
    max_tails = -(-_FRONTIER_SAMPLE_SIZE // sample_sizes[rows])  # the ceiling of the quotient
    head_indices, tails = adjacency.gather_tails(starts, np.minimum(sizes, max_tails) * (relations[rows] >= 0))

    is_unchanged = (is_end & (new_starts < 0))[rows]
    restarted_rows = np.flatnonzero(new_starts >= 0)
    new_rows = np.r_[rows[head_indices], rows[is_unchanged], restarted_rows]
    new_concepts = np.r_[tails, concepts[is_unchanged], new_starts[restarted_rows]]
    return np.bincount(new_rows, minlength=len(parents)), new_concepts[np.argsort(new_rows, kind="stable")]


def _decode_route(actions: list[int], start_concepts: np.ndarray, action_relations: np.ndarray) -> Route | None:
    parts: list[tuple[int, ...]] = [()]
    for action in actions:
        if action == END:
            parts.append(())
        elif action_relations[action] < 0:
            return None
        else:
            parts[-1] += (int(action_relations[action]),)
    if len(parts) == 2:
        return Route((Chain(int(start_concepts[0]), parts[0]),))
    return Route(tuple(map(Chain, start_concepts.tolist(), parts[:2])), parts[2])
