"""The paths of one or two hops from a question to each choice, and their features for the path scorer."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...base.cosines import compute_pair_cosines, normalize_rows
from ...base.ragged import compute_offsets, concatenate_ranges, find_run_offsets, sum_segments
from ...bundle.quantization import Matrix
from ...bundle.shard import Shard
from ..input_spec import InputSpec
from ..text.choice_pairs import ChoicePairs, compute_group_max, compute_inverse_log_degree
from ..text.dependency_parses import Parses
from ..text.word_pairs import WH_WORDS
from .verbalizer import Hop, is_vague

FEATURE_NAME = "facts"  # of the reader's feature that is made from these paths
REQUIRED_TABLES = ("paragraph_parses", "question_parses", "paths")
NUMERIC_FEATURE_COUNT = 23
MAX_HOPS = 2
_MAX_PATHS_PER_CHOICE = 48
_MIN_PRIOR = 1e-3
_SECOND_HOP_PENALTY = 2  # subtracted from the log prior
_WH_WORD_PATTERN = re.compile(rf"\b({'|'.join(WH_WORDS)})\b")
# The operands of the cosine features. The first three are columns of `PathFeatures.concepts`.
_SOURCE, _MIDDLE, _TARGET, _QUESTION = range(4)
_DEEPWALK_PAIRS = [(_QUESTION, _TARGET), (_SOURCE, _TARGET)]
_GLOVE_PAIRS = [*_DEEPWALK_PAIRS, (_QUESTION, _SOURCE), (_QUESTION, _MIDDLE), (_SOURCE, _MIDDLE), (_MIDDLE, _TARGET)]


class PathFeatures(NamedTuple):
    """One element for each path, sorted by `rows`."""

    rows: np.ndarray  # (paths,) the choice's row in `questions`
    concepts: np.ndarray  # (paths, 3) rows of the shard's concepts. A one-hop path repeats its target
    relations: np.ndarray  # (paths, 2), with -1 as the second relation of a one-hop path
    categorical: np.ndarray  # (paths, 3) each hop's relation slot, and the question's wh-word; 0 means none
    numeric: np.ndarray  # (paths, NUMERIC_FEATURE_COUNT) float16. Column 0 is the log weight before any training

    def get_hops(self, path_index: int) -> list[Hop]:
        source, middle, target = self.concepts[path_index].tolist()
        first_relation, second_relation = self.relations[path_index].tolist()
        hops = [Hop(source, first_relation, middle)]
        if second_relation >= 0:
            hops.append(Hop(middle, second_relation, target))
        return hops


def compute_path_features(shard: Shard, input_spec: InputSpec) -> PathFeatures:
    rows, concept_ids, relations, specificity, scores = _select_shortest_paths(shard, input_spec)
    parses = Parses(shard)
    concepts = shard.required_concepts
    has_two_hops = relations[:, 1] >= 0
    choices = ChoicePairs(parses, *parses.mentions)
    concept_rows = concepts.find_rows(concept_ids)

    # A key packs a choice's row and a concept id. A pair is a choice and one concept of its question.
    pair_keys = choices.source_choice << 32 | choices.source
    target_keys = choices.target_choice << 32 | choices.target
    pair_count = len(pair_keys)
    pair_indices = np.searchsorted(pair_keys, rows << 32 | concept_ids[:, _SOURCE])
    coverage = choices.target_coverage[np.searchsorted(target_keys, rows << 32 | concept_ids[:, _TARGET])]

    # A concept that is linked to every choice separates them from unrelated concepts, but not from each other.
    direct_coverage = compute_group_max(pair_indices, coverage * ~has_two_hops, pair_count)
    strength = np.bincount(pair_indices, scores * coverage**2, pair_count)
    linked_fraction = choices.sum_across_choices(direct_coverage) / choices.sum_across_choices(np.ones(pair_count))
    pair_features = [
        direct_coverage,
        linked_fraction,
        np.log1p(strength),
        strength / (choices.sum_across_choices(strength) + 0.5),
        choices.source_word_counts / 2,
        choices.compute_choice_max(direct_coverage)[choices.source_choice],
    ]

    log_scores = np.log(np.maximum(scores * coverage, _MIN_PRIOR))
    log_prior = log_scores - _SECOND_HOP_PENALTY * has_two_hops + specificity.sum(axis=1)
    is_middle_in_question = np.isin(rows << 32 | concept_ids[:, _MIDDLE], pair_keys)
    compute_cosines = partial(_compute_cosine_features, shard, choices, rows, concept_rows)
    numeric = [
        log_prior,
        scores,
        has_two_hops,
        coverage,
        coverage >= 1,
        is_middle_in_question,
        *np.log1p(concepts.degree[concept_rows]).T / 4,
        *(column[pair_indices] for column in pair_features),
        *compute_cosines(concepts.glove, _GLOVE_PAIRS),
        *compute_cosines(concepts.deepwalk, _DEEPWALK_PAIRS),
    ]

    wh_word_ids = np.array([_find_wh_word_id(text) for text in shard["questions"]["text"].to_pylist()])
    relation_slots = np.take([*input_spec.relations, -1], relations) + 1
    categorical = np.column_stack([relation_slots, wh_word_ids[rows]])
    return PathFeatures(rows, concept_rows, relations, categorical.astype(np.int16), np.array(numeric, np.float16).T)


def _find_wh_word_id(question: str) -> int:
    """Return the 1-based index in WH_WORDS of the question's first wh-word, or 0 if it has none."""
    match = _WH_WORD_PATTERN.search(question.lower())
    return WH_WORDS.index(match[1]) + 1 if match else 0


def _select_shortest_paths(shard: Shard, input_spec: InputSpec) -> tuple[np.ndarray, ...]:
    """Return rows (paths,), concept ids (paths, 3), relations (paths, 2), specificity (paths, 2) and scores (paths,).

    A hop with several relations takes one that is not vague, if it can. Specificity is then 0.5, and otherwise 0.
    """
    table = shard["paths"].filter(pc.less_equal(pc.list_value_length(shard["paths"]["relations"]), MAX_HOPS))
    concept_lists = table["concepts"].combine_chunks()
    hop_lists = table["relations"].combine_chunks()
    rows = table["question"].to_numpy()
    scores = table["score"].to_numpy()
    hop_counts = hop_lists.value_lengths().to_numpy()
    order = np.lexsort((-scores, hop_counts, rows))
    ranks = concatenate_ranges(0, np.diff(find_run_offsets(rows)))
    kept = order[ranks < _MAX_PATHS_PER_CHOICE]

    vague_mask = np.array([is_vague(label) for label in input_spec.wording["labels"]] * 2)
    all_relations = hop_lists.flatten().flatten().to_numpy().astype(np.int64)
    hop_starts = compute_offsets(hop_lists.flatten().value_lengths().to_numpy())[:-1]
    sort_keys = all_relations + vague_mask[all_relations] * len(vague_mask)  # vague relations sort last
    hop_relations = np.minimum.reduceat(sort_keys, hop_starts) % len(vague_mask)

    positions = np.minimum(np.arange(MAX_HOPS + 1), hop_counts[kept, None])  # (paths, 3)
    concept_ids = concept_lists.flatten().to_numpy()[compute_offsets(hop_counts + 1)[kept, None] + positions]
    relations = hop_relations[compute_offsets(hop_counts)[kept, None] + positions[:, 1:] - 1]
    specificity = ~vague_mask[relations] / 2
    relations[hop_counts[kept] == 1, 1] = -1
    return rows[kept].astype(np.int64), concept_ids, relations, specificity, scores[kept]


def _compute_cosine_features(
    shard: Shard,
    choices: ChoicePairs,
    rows: np.ndarray,
    concept_rows: np.ndarray,
    embeddings: Matrix,
    operand_pairs: list[tuple],
) -> list[np.ndarray]:
    """Return a (paths,) array for each of `operand_pairs`: twice the cosine between the two operands."""
    concepts = shard.required_concepts
    source_rows = concepts.find_rows(choices.source)
    source_count = len(source_rows)
    columns = sorted({operand for pair in operand_pairs for operand in pair} - {_QUESTION})
    used_rows, indices = np.unique(np.r_[source_rows, concept_rows[:, columns].T.ravel()], return_inverse=True)
    concept_vectors = normalize_rows(embeddings[used_rows])

    source_weights = compute_inverse_log_degree(concepts.degree[source_rows, None]) ** 2
    weighted_sources = concept_vectors[indices[:source_count]] * source_weights
    question_vectors = normalize_rows(sum_segments(weighted_sources, choices.source_choice, choices.choice_count))
    vectors = np.concatenate([question_vectors, concept_vectors])

    column_indices = indices[source_count:].reshape(len(columns), -1) + choices.choice_count
    vector_indices = dict(zip(columns, column_indices, strict=True)) | {_QUESTION: rows}
    return [
        2 * compute_pair_cosines(vectors, vector_indices[left], vector_indices[right]) for left, right in operand_pairs
    ]
