"""Features from the dependency parses and the paragraph's entity graph: `syntax`, `nearness` and `roles`."""

import numpy as np

from ....base.ragged import compute_offsets, compute_segment_ids
from ...input_spec import InputSpec
from ...text.dependency_parses import DEPS, EDGE_LABEL_COUNT, TAGS, ParsedWordPairs, WordGraph, find_shortest_paths
from ...text.word_pairs import UNREACHED, compute_decay
from .base import PARSE_TABLES, Columns, Feature, FeatureGroup, FeatureSource, ShardTexts

_MAX_TREE_DEPTH = 30


class SyntaxFeature(Feature):
    """Each word's position in its parse. Answers tend to be whole subtrees, so it marks where those begin and end."""

    name = "syntax"
    source = FeatureSource.PARSE

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [
            FeatureGroup.for_words(
                tag=len(TAGS),
                dep=len(DEPS),
                phrase_tag=len(TAGS),
                phrase_dep=len(DEPS),
                subtree_start=len(DEPS),
                subtree_end=len(DEPS),
                phrase_position=8,
            )
        ]

    def __init__(self, texts: ShardTexts) -> None:
        parses = texts.parses
        heads, phrase_heads = parses.heads, parses.phrase_heads
        leftmost, rightmost = parses.word_indices.copy(), parses.word_indices.copy()  # of each word's subtree
        words = ancestors = np.flatnonzero(~parses.has_tag("PUNCT", "SPACE"))
        for _ in range(_MAX_TREE_DEPTH):
            has_parent = heads[ancestors] != ancestors
            words = words[has_parent]
            ancestors = heads[ancestors[has_parent]]
            np.minimum.at(leftmost, ancestors, words)
            np.maximum.at(rightmost, ancestors, words)
        # Where several subtrees share a boundary, the largest is written last.
        by_size = np.argsort(rightmost - leftmost, kind="stable")
        start_deps, end_deps = np.zeros((2, len(heads)), np.uint8)
        start_deps[leftmost[by_size]] = end_deps[rightmost[by_size]] = parses.deps[by_size]
        starts_phrase = phrase_heads != np.roll(phrase_heads, 1)
        ends_phrase = phrase_heads != np.roll(phrase_heads, -1)
        is_phrase_head = phrase_heads == parses.word_indices
        self.columns = {
            "tag": parses.tags,
            "dep": parses.deps,
            "subtree_start": start_deps,
            "subtree_end": end_deps,
            "phrase_position": starts_phrase + 2 * ends_phrase + 4 * is_phrase_head,
            "phrase_tag": parses.tags[phrase_heads],
            "phrase_dep": parses.deps[phrase_heads],
        }

    def compute_word_columns(self, pairs: ParsedWordPairs) -> Columns:
        return {name: column[pairs.word_indices] for name, column in self.columns.items()}


class DistanceFeature(Feature):
    """Each phrase's distance from the question's keywords, in its sentence's parse and in the entity graph."""

    name = "nearness"
    source = FeatureSource.PARSE
    tables = (*PARSE_TABLES, "paragraph_graphs")

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [
            FeatureGroup.for_words(
                "word close far best_close best_far matched_share entity sentence_entities",
                steps=9,
                first_step=EDGE_LABEL_COUNT,
                last_step=EDGE_LABEL_COUNT,
                entity_hops=5,
            )
        ]

    def __init__(self, texts: ShardTexts) -> None:
        parses, graphs = texts.parses, texts.shard["paragraph_graphs"]
        entity_offsets = compute_offsets(graphs["entities"].combine_chunks().value_lengths().to_numpy())
        local_entity_ids = graphs["token_entities"].combine_chunks().flatten().to_numpy()
        words = np.flatnonzero(local_entity_ids >= 0)
        entity_ids = local_entity_ids[words] + entity_offsets[parses.text_indices[words]]
        # An entity is represented by its first word, which connects the sentences that mention it.
        first_words = np.zeros(entity_offsets[-1], np.int64)
        first_words[entity_ids[::-1]] = words[::-1]
        self.representatives = parses.word_indices.copy()
        self.representatives[words] = first_words[entity_ids]

        edges = graphs["edges"].combine_chunks()
        id_offsets = entity_offsets[compute_segment_ids(edges.value_lengths().to_numpy())]
        heads = first_words[edges.flatten().field("head").to_numpy() + id_offsets]
        tails = first_words[edges.flatten().field("tail").to_numpy() + id_offsets]
        self.entity_graph = WordGraph.from_edges(len(parses.word_indices), heads, tails, np.zeros(len(heads), np.uint8))

    def compute_word_columns(self, pairs: ParsedWordPairs) -> Columns:
        def compute_proximity(distance: np.ndarray, decay_rate: float) -> np.ndarray:
            return pairs.average_keywords(compute_decay(distance, decay_rate)) * pairs.in_paragraph

        paths, phrase_rows = pairs.keyword_paths, pairs.phrase_rows
        phrase_distance = paths.distance.take(phrase_rows, axis=1)
        close_proximity = compute_proximity(phrase_distance, 0.5)
        far_proximity = compute_proximity(phrase_distance, 0.8)
        match_counts = np.bincount(phrase_rows, pairs.matches.any(axis=0), len(pairs.rows))
        content_counts = np.bincount(phrase_rows, pairs.is_content, len(pairs.rows))
        # The nearest keyword outside the phrase. Ties go to the rarest.
        nearest_slots = (compute_decay(phrase_distance, 0.5) * (0.5 + pairs.keyword_weights)).argmax(axis=0)

        entity_rows = pairs.map_pointers_to_rows(self.representatives)
        seeds = np.zeros_like(pairs.matches)
        slots, matched_rows = np.nonzero(pairs.matches)
        seeds[slots, entity_rows[matched_rows]] = True
        hops = find_shortest_paths(pairs, self.entity_graph, seeds).distance.take(entity_rows[phrase_rows], axis=1)
        return {
            "steps": np.minimum(paths.distance[nearest_slots, phrase_rows], 8),
            "first_step": paths.first_label[nearest_slots, phrase_rows],
            "last_step": paths.last_label[nearest_slots, phrase_rows],
            "entity_hops": np.minimum(hops.min(axis=0), 4),
            "word": compute_proximity(paths.distance, 0.6) * 2,
            "close": close_proximity * 3,
            "far": far_proximity * 1.5,
            "best_close": pairs.divide_by_text_max(close_proximity),
            "best_far": pairs.divide_by_text_max(far_proximity) ** 2,
            "matched_share": (match_counts / np.maximum(content_counts, 1))[phrase_rows],
            "entity": pairs.average_keywords(compute_decay(hops, 0.5)) * 2,
            "sentence_entities": pairs.average_keywords(pairs.compute_sentence_max(hops == 0)),
        }


class RolesFeature(Feature):
    """Whether a phrase's dependency paths to the keywords agree with the wh-phrase's paths in the question."""

    name = "roles"
    source = FeatureSource.PARSE

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [
            FeatureGroup.for_words(
                "same_length same_first same_last same_path best",
                verb_steps=9,
                verb_first=EDGE_LABEL_COUNT,
                noun_steps=9,
                noun_first=EDGE_LABEL_COUNT,
                wh_dep=len(DEPS),
                agreement=9,
            )
        ]

    def compute_word_columns(self, pairs: ParsedWordPairs) -> Columns:
        phrase_rows = pairs.phrase_rows
        has_wh_phrase = pairs.broadcast_to_rows(pairs.wh_rows >= 0)
        wh_rows = pairs.broadcast_to_rows(pairs.wh_rows)
        type_noun_rows = pairs.broadcast_to_rows(pairs.type_noun_rows)

        # Keyword matrices for the path to each row's phrase, and for the path to its question's wh-phrase.
        distance, first_label, last_label, signature = (
            matrix.take(phrase_rows, axis=1) for matrix in pairs.keyword_paths
        )
        wh_distance, wh_first_label, wh_last_label, wh_signature = (
            pairs.broadcast_to_rows(matrix[:, pairs.wh_rows]) for matrix in pairs.keyword_paths
        )
        is_reached = distance != UNREACHED
        is_comparable = is_reached & (wh_distance != UNREACHED) & (distance > 0) & has_wh_phrase & pairs.in_paragraph
        length_difference = np.abs(distance.astype(np.int16) - wh_distance).astype(np.uint8)
        wh_proximity = is_comparable * compute_decay(np.maximum(wh_distance, 1), 0.75)
        length_similarity = wh_proximity * compute_decay(length_difference + is_comparable, 0.5)
        similarities = {
            "same_length": length_similarity,
            "same_first": length_similarity * (first_label == wh_first_label),
            "same_last": length_similarity * (last_label == wh_last_label),
            "same_path": wh_proximity * (signature == wh_signature),
        }
        columns = {name: pairs.average_keywords(matrix) * 4 for name, matrix in similarities.items()}
        columns["best"] = pairs.divide_by_text_max(np.sum([*columns.values()], axis=0))

        # Two keywords get dedicated columns: the one nearest the wh-phrase, usually its verb, and the answer-type noun.
        is_type_noun = pairs.broadcast_to_rows(pairs.keyword_rows == pairs.type_noun_rows) & (type_noun_rows >= 0)
        verb_scores = (is_comparable & ~is_type_noun) * compute_decay(wh_distance, 0.5)
        noun_scores = is_type_noun & is_reached & pairs.in_paragraph
        for name, scores in (("verb", verb_scores), ("noun", noun_scores)):
            slots = scores.argmax(axis=0)
            has_keyword = scores.any(axis=0)
            columns[f"{name}_steps"] = np.where(has_keyword, np.minimum(distance[slots, pairs.rows], 7) + 1, 0)
            columns[f"{name}_first"] = first_label[slots, pairs.rows] * has_keyword

        deps = pairs.parses.deps[pairs.word_indices]
        head_lemmas = pairs.words.keys[pairs.word_indices][pairs.head_rows]
        has_same_dep = deps[phrase_rows] == deps[wh_rows]
        has_same_head = head_lemmas[phrase_rows] == head_lemmas[wh_rows]
        agreement = 1 + has_same_dep + 2 * has_same_head + 4 * (pairs.rows == type_noun_rows)
        return columns | {"wh_dep": deps[wh_rows] * has_wh_phrase, "agreement": agreement * has_wh_phrase}
