"""The `match` feature: lexical overlap of the question and the paragraph, without a parse or a graph."""

import numpy as np

from ...input_spec import InputSpec
from ...text.word_pairs import UNREACHED, WH_WORDS, PlainWords, WordPairs, compute_decay
from .base import Columns, Feature, FeatureGroup, FeatureSource

_MAX_GAP = 9  # longer distances to a match share one category
_CLOSE_DECAY = 0.6
_FAR_DECAY = 0.9


class MatchFeature(Feature):
    name = "match"
    source = FeatureSource.TEXT
    tables = ()

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [
            FeatureGroup.for_words(
                "matched sentence best_sentence left_close left_far right_close right_far nearest",
                match_type=13,
                bigram=4,
                shape=7,
                question_type=13,
                left_gap=_MAX_GAP + 1,
                right_gap=_MAX_GAP + 1,
            )
        ]

    def compute_word_columns(self, pairs: WordPairs) -> Columns:
        words = self.texts.plain_words
        stem_matches = pairs.is_in_both_texts(pairs.scope_keys_by_question(words.keys))
        exact_matches = pairs.is_in_both_texts(pairs.scope_keys_by_question(words.casefolded_ids))
        match_levels = stem_matches.astype(int) + exact_matches
        starts_bigram = _find_shared_bigrams(pairs, words)
        overlap = pairs.average_keywords(pairs.compute_sentence_max(pairs.matches))
        left, right = _compute_match_distances(pairs)
        proximity = pairs.average_keywords(compute_decay(np.minimum(left, right), _FAR_DECAY))
        return {
            "match_type": 1 + pairs.in_paragraph + 2 * pairs.is_content + 4 * match_levels,
            "bigram": starts_bigram + 2 * np.roll(starts_bigram, 1),
            "shape": words.shapes[pairs.word_indices],
            "question_type": _classify_questions(pairs, words),
            "left_gap": np.minimum(left.min(axis=0), _MAX_GAP),
            "right_gap": np.minimum(right.min(axis=0), _MAX_GAP),
            "matched": pairs.average_keywords(pairs.matches) * 3,
            "sentence": overlap,
            "best_sentence": pairs.divide_by_text_max(overlap) ** 2,
            "left_close": pairs.average_keywords(compute_decay(left, _CLOSE_DECAY)) * 3,
            "left_far": pairs.average_keywords(compute_decay(left, _FAR_DECAY)) * 1.5,
            "right_close": pairs.average_keywords(compute_decay(right, _CLOSE_DECAY)) * 3,
            "right_far": pairs.average_keywords(compute_decay(right, _FAR_DECAY)) * 1.5,
            "nearest": pairs.divide_by_text_max(proximity) ** 2,
        }


def _find_shared_bigrams(pairs: WordPairs, words: PlainWords) -> np.ndarray:
    """Return a (rows,) mask of the words that start a bigram of stems that is in both texts."""
    has_next_word = np.append(pairs.segment_ids[1:] == pairs.segment_ids[:-1], False)
    stems = words.keys[pairs.word_indices]
    bigram_ids = np.unique(stems << 32 | np.roll(stems, -1), return_inverse=True)[1]
    bigram_ids = np.where(has_next_word, bigram_ids, len(stems) + pairs.segment_ids % 2)
    return has_next_word & pairs.is_in_both_texts(pairs.question_ids << 32 | bigram_ids)


def _compute_match_distances(pairs: WordPairs) -> tuple[np.ndarray, np.ndarray]:
    """Return two keyword matrices: the distance in words to the keyword's previous match, and to its next one."""
    # Texts are UNREACHED positions apart, so a match in another text is out of range.
    positions = (pairs.rows + UNREACHED * (pairs.segment_ids + 1)).astype(np.int32)
    past_end = positions[-1] + UNREACHED
    previous_match = np.maximum.accumulate(np.where(pairs.matches, positions, 0), axis=1)
    next_match = np.minimum.accumulate(np.where(pairs.matches, positions, past_end)[:, ::-1], axis=1)[:, ::-1]
    left, right = np.full((2, *previous_match.shape), UNREACHED, np.uint8)
    left[:, 1:] = np.minimum(positions[1:] - previous_match[:, :-1], UNREACHED)
    right[:, :-1] = np.minimum(next_match[:, 1:] - positions[:-1], UNREACHED)
    return left, right


def _classify_questions(pairs: WordPairs, words: PlainWords) -> np.ndarray:
    """Return (rows,) codes of the first wh-word. "how many", "how much" and "what year" have separate codes."""
    wh_codes = words.wh_codes[pairs.word_indices] * ~pairs.in_paragraph
    wh_rows = np.flatnonzero((wh_codes > 0) & (wh_codes <= len(WH_WORDS)))
    wh_rows = wh_rows[np.unique(pairs.question_ids[wh_rows], return_index=True)[1]]
    has_next_word = wh_rows + 1 < pairs.offsets[pairs.segment_ids[wh_rows] + 1]
    next_codes = np.append(wh_codes, 0)[wh_rows + 1] * has_next_word
    question_types = np.zeros(pairs.question_count, np.uint8)
    question_types[pairs.question_ids[wh_rows]] = np.where(next_codes > len(WH_WORDS), next_codes, wh_codes[wh_rows])
    return pairs.broadcast_to_rows(question_types)
