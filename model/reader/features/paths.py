"""The `paths` feature: how the knowledge graph links the question's words to the paragraph's, or to each choice."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges, join_on_keys
from ...input_spec import InputSpec
from ...text.choice_pairs import ChoicePairs, compute_group_max, compute_inverse_log_degree
from ...text.dependency_parses import ParsedWordPairs
from .base import PARSE_TABLES, Columns, Feature, FeatureGroup, FeatureSource, ShardTexts
from .similarity import SOFT_MATCH_COLUMNS, compute_soft_match_columns

_RELATION_COLUMNS = ("topic_link", "other_link", "first_of_two", "last_of_two")
_LENGTH_COLUMNS = ("topic", "topic_share", "best_share", "others", "rare_others", "others_share", "linked", "best")
_PATH_LENGTHS = (1, 2, 3)  # the last includes longer paths


class PathArrays(NamedTuple):
    """Arrays of the shape (paths,). A hop has the slot of its first relation, so `antonym` overrides `relatedto`."""

    question: np.ndarray
    source: np.ndarray
    target: np.ndarray
    hop_count: np.ndarray
    first_slot: np.ndarray
    last_slot: np.ndarray
    score: np.ndarray

    @classmethod
    def from_table(cls, table: pa.Table, input_spec: InputSpec) -> "PathArrays":
        concept_ids = table["concepts"].combine_chunks().flatten().to_numpy().astype(np.int64)
        hop_lists = table["relations"].combine_chunks()
        hop_counts = hop_lists.value_lengths().to_numpy()
        hop_offsets = compute_offsets(hop_counts)
        concept_offsets = compute_offsets(hop_counts + 1)
        relation_lists = hop_lists.flatten()
        relation_offsets = compute_offsets(relation_lists.value_lengths().to_numpy())
        first_relations = relation_lists.flatten().to_numpy()[relation_offsets[:-1]]
        # A model of format version 1 lists only 34 relations, hence "wrap".
        slots = np.take(input_spec.relations, first_relations, mode="wrap")
        return cls(
            question=table["question"].to_numpy().astype(np.int64),
            source=concept_ids[concept_offsets[:-1]],
            target=concept_ids[concept_offsets[1:] - 1],
            hop_count=hop_counts,
            first_slot=slots[hop_offsets[:-1]],
            last_slot=slots[hop_offsets[1:] - 1],
            score=table["score"].to_numpy(),
        )


class PathsFeature(Feature):
    name = "paths"
    source = FeatureSource.GRAPH
    tables = (*PARSE_TABLES, "paths")

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        link_type_count = input_spec.slot_count + 3  # a direct link's relation, or two hops, more hops, or no path
        choice_widths = dict.fromkeys(_RELATION_COLUMNS, input_spec.slot_count)
        choice_widths |= {f"{name}_{length}": 1 for length in _PATH_LENGTHS for name in _LENGTH_COLUMNS}
        return [
            FeatureGroup.for_words(
                f"one_hop two_hops more_hops of_noun opposite {SOFT_MATCH_COLUMNS}",
                link=link_type_count,
                noun_link=link_type_count,
            ),
            FeatureGroup.for_choices(choice_widths | {"coverage": 1, "degree": 1, "concepts": 1}),
        ]

    def __init__(self, texts: ShardTexts) -> None:
        self.texts = texts
        self.paths = PathArrays.from_table(texts.shard["paths"], texts.input_spec)
        concepts, first_words, lengths = texts.parses.mentions
        words = concatenate_ranges(first_words, lengths)
        # The concepts that each word mentions, in CSR format.
        self.word_concepts = np.repeat(concepts, lengths)[np.argsort(words, kind="stable")]
        self.word_offsets = compute_offsets(np.bincount(words, minlength=len(texts.parses.word_indices)))

    def compute_word_columns(self, pairs: ParsedWordPairs) -> Columns:
        """Describe how each word is linked to the question's keywords, and to its answer-type noun."""
        input_spec = self.texts.input_spec
        row_count = len(pairs.rows)
        questions = pairs.text_indices[::2] - len(self.texts.shard["paragraphs"])
        path_range = slice(*np.searchsorted(self.paths.question, [questions[0], questions[-1] + 1]))
        paths = PathArrays(*(column[path_range] for column in self.paths))
        concept_counts = np.diff(self.word_offsets)[pairs.word_indices]
        mention_rows = compute_segment_ids(concept_counts)
        concepts = self.word_concepts[concatenate_ranges(self.word_offsets[pairs.word_indices], concept_counts)]
        mention_keys = pairs.segment_ids[mention_rows] << 32 | concepts
        keyword_slots = np.full(row_count + 1, -1)
        keyword_slots[pairs.keyword_rows] = np.arange(len(pairs.keyword_rows))[:, None]

        # A link is a path, a keyword that mentions its source, and a paragraph word that mentions its target.
        segments = 2 * (paths.question - questions[0])
        is_keyword = keyword_slots[mention_rows] >= 0
        source_keys = segments << 32 | paths.source
        path_indices, source_rows = join_on_keys(source_keys, mention_keys[is_keyword], mention_rows[is_keyword])
        target_keys = (segments[path_indices] + 1) << 32 | paths.target[path_indices]
        joined_indices, target_rows = join_on_keys(target_keys, mention_keys, mention_rows)
        path_indices = path_indices[joined_indices]
        source_rows = source_rows[joined_indices]
        is_unmatched = ~pairs.matches[keyword_slots[source_rows], target_rows]
        path_indices = path_indices[is_unmatched]
        source_rows = source_rows[is_unmatched]
        target_rows = target_rows[is_unmatched]
        hop_counts = paths.hop_count[path_indices]
        relation_slots = paths.first_slot[path_indices]
        scores = paths.score[path_indices]

        is_direct = hop_counts == 1
        from_type_noun = source_rows == pairs.type_noun_rows[pairs.question_ids[source_rows]]
        link_types = np.where(is_direct, relation_slots, input_spec.slot_count + (hop_counts > 2))
        best_links, best_noun_links = np.full((2, row_count), input_spec.slot_count + 2)
        np.minimum.at(best_links, np.concatenate([target_rows, source_rows]), np.tile(link_types, 2))
        np.minimum.at(best_noun_links, target_rows[from_type_noun], link_types[from_type_noun])

        masks = {
            "one_hop": is_direct,
            "two_hops": hop_counts == 2,
            "more_hops": hop_counts > 2,
            "of_noun": from_type_noun,
        }
        columns: dict[str, np.ndarray] = {
            name: np.log1p(np.bincount(target_rows, scores * mask, row_count)) / 3 for name, mask in masks.items()
        }
        is_antonym = is_direct & np.isin(relation_slots, input_spec.opposites)
        antonym_rows = np.concatenate([target_rows[is_antonym], source_rows[is_antonym]])
        columns["opposite"] = np.bincount(antonym_rows, minlength=row_count)
        similarity = np.zeros(pairs.matches.shape, np.float32)
        similarity[keyword_slots[source_rows[is_direct]], target_rows[is_direct]] = 1
        return {
            "link": best_links,
            "noun_link": best_noun_links[pairs.phrase_rows],
            **columns,
            **compute_soft_match_columns(pairs, similarity),
        }

    def compute_row_columns(self) -> Columns:
        """Sum path counts and TransE scores, separately for the question's topic and for its other concepts.

        The topic is the concept with direct links to the most choices. It separates related choices from unrelated
        ones, and the other concepts discriminate among the related ones.
        """
        parses, paths = self.texts.parses, self.paths
        slot_count = self.texts.input_spec.slot_count
        concepts = self.texts.shard.required_concepts
        choices = ChoicePairs(parses, *parses.mentions)
        choice_count, pair_count = choices.choice_count, len(choices.source_choice)

        # These have the shape (paths,).
        path_keys = paths.question << 32
        pair_indices = np.searchsorted(choices.source_choice << 32 | choices.source, path_keys | paths.source)
        target_indices = np.searchsorted(choices.target_choice << 32 | choices.target, path_keys | paths.target)
        weights = choices.target_coverage[target_indices] ** 2
        is_direct = paths.hop_count == 1
        is_two_hop = paths.hop_count == 2

        # These have the shape (pairs,).
        specificity = compute_inverse_log_degree(concepts.degree[concepts.find_rows(choices.source)])
        linked_choices = choices.sum_across_choices(compute_group_max(pair_indices, weights * is_direct, pair_count))
        topic_scores = linked_choices + 0.1 * choices.source_word_counts + 0.01 * specificity
        is_topic = topic_scores == choices.compute_choice_max(topic_scores)[choices.source_choice]

        columns = {}
        selections = [
            (is_direct & is_topic[pair_indices], paths.first_slot),
            (is_direct & ~is_topic[pair_indices], paths.first_slot),
            (is_two_hop, paths.first_slot),
            (is_two_hop, paths.last_slot),
        ]
        for name, (mask, slots) in zip(_RELATION_COLUMNS, selections, strict=True):
            counts = np.bincount(paths.question * slot_count + slots, weights * mask, choice_count * slot_count)
            columns[name] = np.log1p(counts)

        for length in _PATH_LENGTHS:
            scores = weights * paths.score * (np.minimum(paths.hop_count, _PATH_LENGTHS[-1]) == length)
            pair_scores = np.bincount(pair_indices, scores, pair_count)
            log_scores = np.log1p(pair_scores)
            fractions = pair_scores / (choices.sum_across_choices(pair_scores) + 0.5)
            non_topic_terms = (log_scores, log_scores * specificity**2, fractions, pair_scores > 0)
            values = [
                choices.sum_by_choice(log_scores * is_topic),
                choices.sum_by_choice(fractions * is_topic),
                choices.compute_choice_max(fractions * ~is_topic),
                *(np.log1p(choices.sum_by_choice(term * ~is_topic)) for term in non_topic_terms),
                compute_group_max(paths.question, scores, choice_count),
            ]
            columns |= {f"{name}_{length}": value for name, value in zip(_LENGTH_COLUMNS, values, strict=True)}

        log_degrees = np.log1p(concepts.degree[concepts.find_rows(choices.target)]) / 4
        max_coverage = compute_group_max(choices.target_choice, choices.target_coverage, choice_count)
        has_max_coverage = choices.target_coverage == max_coverage[choices.target_choice]
        columns["coverage"] = max_coverage
        columns["degree"] = compute_group_max(choices.target_choice, log_degrees * has_max_coverage, choice_count)
        columns["concepts"] = np.bincount(choices.target_choice, minlength=choice_count) / 4
        return choices.add_lead_columns(columns)
