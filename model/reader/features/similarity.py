"""Cosine similarity features: `vectors` uses pretrained word vectors, and `embeddings` the graph's three spaces."""

import numpy as np
import pyarrow.compute as pc

from ....base.cosines import normalize_rows
from ....base.ragged import sum_segments
from ....bundle.quantization import Matrix
from ...input_spec import InputSpec
from ...text.choice_pairs import ChoicePairs, compute_inverse_log_degree
from ...text.dependency_parses import ParsedWordPairs, find_shortest_paths
from ...text.word_pairs import compute_decay
from .base import Columns, Feature, FeatureGroup, FeatureSource, ShardTexts

SOFT_MATCH_COLUMNS = "soft_match_overlap best_with_soft_matches soft_match_proximity"
_SPACES = ("glove", "deepwalk", "transe")
_CHOICE_COLUMNS = ("best", "second", "best_margin", "mean", "mean_square", "margins")
_MIN_SEED_SIMILARITY = 0.2  # distances are measured only from soft matches above this


class WordVectorsFeature(Feature):
    """The similarity of each word, and of each choice, to the question's words. It uses only pretrained vectors."""

    name = "vectors"
    source = FeatureSource.PARSE

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [
            FeatureGroup.for_words(f"words words_noun {SOFT_MATCH_COLUMNS}"),
            FeatureGroup.for_choices({f"words_{name}": 1 for name in _CHOICE_COLUMNS}),
        ]

    def __init__(self, texts: ShardTexts) -> None:
        self.parses = texts.parses
        self.vocabulary = texts.shard.vocabulary
        lemma_rows = pc.index_in(self.parses.lemmas, self.vocabulary.words).fill_null(-1).to_numpy()
        self.vector_rows = np.where(self.parses.words.is_content, lemma_rows[self.parses.words.keys], -1)  # (words,)

    def compute_word_columns(self, pairs: ParsedWordPairs) -> Columns:
        return _compute_word_cosines("words", pairs, self.vector_rows, self.vocabulary.vectors, with_soft_matches=True)

    def compute_row_columns(self) -> Columns:
        words = np.flatnonzero(self.vector_rows >= 0)
        choices = ChoicePairs(self.parses, self.vector_rows[words], words, np.ones_like(words))
        source_vectors = self.vocabulary.vectors[choices.source]
        target_vectors = self.vocabulary.vectors[choices.target]
        weights = np.full(len(source_vectors), 0.25)
        columns = _compute_choice_cosines("words", choices, source_vectors, target_vectors, weights)
        return choices.add_lead_columns(columns)


class GraphEmbeddingsFeature(Feature):
    """The similarities of WordVectorsFeature for concepts, in each embedding space that was trained on the graph."""

    name = "embeddings"
    source = FeatureSource.GRAPH

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [
            FeatureGroup.for_words(f"glove glove_noun {SOFT_MATCH_COLUMNS} deepwalk deepwalk_noun transe transe_noun"),
            FeatureGroup.for_choices({f"{space}_{name}": 1 for space in _SPACES for name in _CHOICE_COLUMNS}),
        ]

    def __init__(self, texts: ShardTexts) -> None:
        self.parses = texts.parses
        self.concepts = texts.shard.required_concepts
        concept_ids, first_words, lengths = self.parses.mentions
        is_single_word = lengths == 1
        concept_rows = self.concepts.find_rows(concept_ids[is_single_word])
        words = first_words[is_single_word]
        order = np.argsort(self.concepts.degree[concept_rows], kind="stable")
        self.vector_rows = np.full(len(self.parses.word_indices), -1)
        # If a word's form and its lemma are both concepts, the one of higher degree is written last.
        self.vector_rows[words[order]] = concept_rows[order]

    def compute_word_columns(self, pairs: ParsedWordPairs) -> Columns:
        columns: dict[str, np.ndarray] = {}
        for space in _SPACES:
            matrix = getattr(self.concepts, space)
            columns |= _compute_word_cosines(space, pairs, self.vector_rows, matrix, with_soft_matches=space == "glove")
        return columns

    def compute_row_columns(self) -> Columns:
        choices = ChoicePairs(self.parses, *self.parses.mentions)
        source_rows = self.concepts.find_rows(choices.source)
        target_rows = self.concepts.find_rows(choices.target)
        weights = compute_inverse_log_degree(self.concepts.degree[source_rows]) ** 2
        columns: dict[str, np.ndarray] = {}
        for space in _SPACES:
            matrix = getattr(self.concepts, space)
            columns.update(_compute_choice_cosines(space, choices, matrix[source_rows], matrix[target_rows], weights))
        return choices.add_lead_columns(columns)


def compute_soft_match_columns(pairs: ParsedWordPairs, similarity: np.ndarray) -> Columns:
    """Return the overlap and the proximity that soft matches add. `similarity` is a keyword matrix.

    In a sentence that lacks a keyword, the most similar word is its soft match.
    """
    has_exact_match = pairs.compute_sentence_max(pairs.matches)
    best_similarity = pairs.compute_sentence_max(similarity) * ~has_exact_match
    seeds = (similarity == best_similarity) & (best_similarity > _MIN_SEED_SIMILARITY)
    distance = find_shortest_paths(pairs, pairs.parses.tree, seeds).distance.take(pairs.phrase_rows, axis=1)
    total_overlap = pairs.average_keywords(best_similarity + has_exact_match)
    return {
        "soft_match_overlap": pairs.average_keywords(best_similarity) * 2,
        "best_with_soft_matches": pairs.divide_by_text_max(total_overlap) ** 2,
        "soft_match_proximity": pairs.average_keywords(best_similarity * compute_decay(distance, 0.6)) * 4,
    }


def _compute_word_cosines(
    space: str, pairs: ParsedWordPairs, vector_rows: np.ndarray, matrix: Matrix, with_soft_matches: bool
) -> dict[str, np.ndarray]:
    """Return each word's maximum cosine with a keyword, and its phrase head's cosine with the answer-type noun.

    `vector_rows` holds each word's row of `matrix`, or -1 if it has no vector.
    """
    used_rows, vector_ids = np.unique(vector_rows[pairs.word_indices], return_inverse=True)
    keyword_vector_ids = pairs.gather_keywords(vector_ids, len(used_rows))
    vectors = np.zeros((len(used_rows) + 1, matrix.shape[1]), np.float32)
    vectors[np.flatnonzero(used_rows >= 0)] = normalize_rows(matrix[used_rows[used_rows >= 0]])
    has_vector = np.append(used_rows >= 0, False)
    cosines = np.zeros(pairs.matches.shape, np.float32)
    for question, (start, end) in enumerate(zip(pairs.offsets[1::2], pairs.offsets[2::2], strict=True)):
        slots = np.flatnonzero(has_vector[keyword_vector_ids[:, question]])
        keyword_vectors = vectors[keyword_vector_ids[slots, question]]
        # A matrix product would start threads on every core, regardless of --jobs.
        cosines[slots, start:end] = np.vecdot(keyword_vectors, vectors[vector_ids[start:end], None]).T
    cosines *= ~pairs.matches
    is_type_noun = pairs.broadcast_to_rows((pairs.keyword_rows == pairs.type_noun_rows) & (pairs.type_noun_rows >= 0))
    columns = {space: cosines.max(axis=0), f"{space}_noun": (cosines * is_type_noun).max(axis=0)[pairs.phrase_rows]}
    if with_soft_matches:
        # Cosines from 0.5 to 0.9 map to similarities from 0 to 1.
        columns.update(compute_soft_match_columns(pairs, np.clip(2.5 * cosines - 1.25, 0, 1)))
    return columns


def _compute_choice_cosines(
    space: str, choices: ChoicePairs, source_vectors: np.ndarray, target_vectors: np.ndarray, weights: np.ndarray
) -> Columns:
    """Aggregate the cosines between each choice and the items of its question.

    `source_vectors` is (pairs, dim), `target_vectors` is (targets, dim), and `weights` is (pairs,).
    """
    weighted_targets = normalize_rows(target_vectors) * (choices.target_coverage**2)[:, None]
    choice_vectors = normalize_rows(sum_segments(weighted_targets, choices.target_choice, choices.choice_count))
    cosines = np.einsum("ij,ij->i", choice_vectors[choices.source_choice], normalize_rows(source_vectors))
    margins = cosines - choices.sum_across_choices(cosines) / choices.sum_across_choices(np.ones(len(cosines)))
    best = choices.compute_choice_max(cosines)
    total_weights = choices.sum_by_choice(weights) + 0.1
    columns = {
        "best": best,
        "second": choices.compute_choice_max(cosines * (cosines < best[choices.source_choice])),
        "best_margin": 2 * choices.compute_choice_max(margins),
        "mean": 3 * choices.sum_by_choice(cosines * weights) / total_weights,
        "mean_square": 3 * choices.sum_by_choice(np.maximum(cosines, 0) ** 2 * weights) / total_weights,
        "margins": choices.sum_by_choice(np.maximum(margins, 0)),
    }
    return {f"{space}_{name}": columns[name] for name in _CHOICE_COLUMNS}
