"""Pairs each choice with the items of its question, and aggregates the pairs into features of the whole choice."""

from collections.abc import Mapping

import numpy as np

from ...base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges, find_run_offsets
from .dependency_parses import Parses


class ChoicePairs:
    """The items (concepts or words) of a shard's multiple-choice questions. A choice is a row of `questions`.

    A pair is a choice and a source, which is an item of its question. `source`, `source_choice` and
    `source_word_counts` have the shape (pairs,). A target is an item of the choice itself. `target`, `target_choice`
    and `target_coverage` have the shape (targets,).
    """

    def __init__(self, parses: Parses, items: np.ndarray, first_words: np.ndarray, lengths: np.ndarray) -> None:
        """Mention i of `items[i]` spans `lengths[i]` words from the word `first_words[i]`."""
        shard = parses.shard
        self.choice_count = len(shard["questions"])
        self.question_offsets = find_run_offsets(shard["questions"]["id"].to_numpy())
        self.question_ids = compute_segment_ids(np.diff(self.question_offsets))  # (choices,)
        content_offsets = compute_offsets(parses.words.is_content)
        content_word_counts = content_offsets[first_words + lengths] - content_offsets[first_words]
        keys, first_mentions = np.unique(parses.text_indices[first_words] << 32 | items, return_index=True)
        text_offsets = np.searchsorted(keys >> 32, np.arange(len(parses.words.offsets)))

        def gather_items(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Return the index in `texts`, the id and the content word count of each text's distinct items."""
            item_counts = np.diff(text_offsets)[texts]
            mentions = first_mentions[concatenate_ranges(text_offsets[texts], item_counts)]
            return compute_segment_ids(item_counts), items[mentions], content_word_counts[mentions]

        choice_texts = shard["questions"]["paragraph"].to_numpy()
        question_texts = len(shard["paragraphs"]) + np.arange(self.choice_count)
        self.source_choice, self.source, self.source_word_counts = gather_items(question_texts)
        self.target_choice, self.target, target_word_counts = gather_items(choice_texts)
        choice_word_counts = np.diff(content_offsets[parses.words.offsets])[choice_texts]
        # The fraction of its choice's content words that a target covers.
        self.target_coverage = target_word_counts / np.maximum(choice_word_counts[self.target_choice], 1)

    def sum_by_choice(self, by_pair: np.ndarray) -> np.ndarray:
        return np.bincount(self.source_choice, by_pair, self.choice_count)

    def compute_choice_max(self, by_pair: np.ndarray) -> np.ndarray:
        return compute_group_max(self.source_choice, by_pair, self.choice_count)

    def sum_across_choices(self, by_pair: np.ndarray) -> np.ndarray:
        """For each pair, sum `by_pair` over the pairs with the same question and source."""
        group_ids = np.unique(self.question_ids[self.source_choice] << 32 | self.source, return_inverse=True)[1]
        return np.bincount(group_ids, by_pair)[group_ids]

    def add_lead_columns(self, columns: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Return each column as (choices, width), and `NAME_lead`: twice its difference from the question's mean."""
        choice_counts = np.diff(self.question_offsets)[:, None]
        results = {}
        for name, column in columns.items():
            values = column.reshape(self.choice_count, -1)
            means = np.add.reduceat(values, self.question_offsets[:-1]) / choice_counts
            results[name] = values
            results[f"{name}_lead"] = 2 * (values - means[self.question_ids])
        return results


def compute_inverse_log_degree(degree: np.ndarray) -> np.ndarray:
    """Return a weight that is about 1 for a concept without edges, and decreases with its `degree`."""
    return 3 / np.log(20 + degree)


def compute_group_max(group_ids: np.ndarray, values: np.ndarray, group_count: int) -> np.ndarray:
    """Return the (group_count,) maxima of `values`, each at least 0."""
    maxima = np.zeros(group_count)
    np.maximum.at(maxima, group_ids, values.astype(float))
    return maxima
