"""Retrieves, without a trained model, the facts that connect each question to its choices or its paragraph."""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ...bundle.adjacency import AdjacencyIndex
from ...bundle.shard import Shard, compute_question_offsets
from ..text_encoder import TextEncoder
from .connecting_paths import Mention, find_connecting_paths, get_concept_texts
from .settings import FactSettings
from .verbalizer import Fact, Verbalizer


class FactRetriever:
    def __init__(self, settings: FactSettings) -> None:
        self.settings = settings
        self._get_verbalizer = lru_cache(maxsize=1)(self._build_verbalizer)

    @cached_property
    def text_encoder(self) -> TextEncoder:
        return TextEncoder(self.settings.encoder)

    def __call__(self, shard: Shard, top: int) -> list[list[Fact]]:
        """`shard` has its adjacency index, and the mentions of its questions and of its paragraphs."""
        adjacency = shard.adjacency
        assert adjacency
        verbalizer = self._get_verbalizer(adjacency)
        rows = shard["questions"].to_pylist()
        question_offsets = compute_question_offsets(shard).tolist()
        question_mentions = _read_mentions(shard, "question")
        paragraph_mentions = _read_mentions(shard, "paragraph")
        paragraph_lengths = [len(text) for text in shard["paragraphs"]["text"].to_pylist()]
        question_embeddings = self.text_encoder([rows[start]["text"] for start in question_offsets[:-1]])

        # One call fills the text encoder's cache with all the concept names that are needed below.
        mention_lists = question_mentions if rows[0]["choice"] else question_mentions + paragraph_mentions
        concepts = np.unique([concept for mentions in mention_lists for _, _, concept in mentions])
        self.text_encoder(get_concept_texts(adjacency, concepts.astype(np.int64)))

        results = []
        for embedding, (start, end) in zip(question_embeddings, pairwise(question_offsets), strict=True):
            sources = question_mentions[start]
            if rows[start]["choice"]:
                target_weights = _weight_choice_concepts(rows[start:end], paragraph_mentions, paragraph_lengths)
            else:
                targets = paragraph_mentions[rows[start]["paragraph"]]
                target_weights = self._weight_paragraph_concepts(adjacency, embedding, sources, targets)
            paths = find_connecting_paths(adjacency, self.text_encoder, embedding, sources, target_weights)
            results.append(verbalizer.verbalize_distinct_paths(paths, top))
        return results

    def _build_verbalizer(self, adjacency: AdjacencyIndex) -> Verbalizer:
        return Verbalizer(adjacency.names, adjacency.relations, self.settings.wording)

    def _weight_paragraph_concepts(
        self,
        adjacency: AdjacencyIndex,
        question_embedding: np.ndarray,
        question_mentions: list[Mention],
        paragraph_mentions: list[Mention],
    ) -> dict[int, float]:
        """Weight each paragraph concept that the question does not mention by its cosine to the question."""
        question_concepts = {concept for _, _, concept in question_mentions}
        concepts = np.array(sorted({concept for _, _, concept in paragraph_mentions} - question_concepts), np.int64)
        embeddings = self.text_encoder(get_concept_texts(adjacency, concepts))
        weights = np.clip(2 * embeddings @ question_embedding, 0, 1)
        return dict(zip(concepts.tolist(), weights.tolist(), strict=True))


def _weight_choice_concepts(
    choice_rows: list[dict[str, Any]], paragraph_mentions: list[list[Mention]], paragraph_lengths: list[int]
) -> dict[int, float]:
    """Weight each concept by the squared fraction of a choice's text that its mention covers."""
    weights: dict[int, float] = {}
    for row in choice_rows:
        for start, end, concept in paragraph_mentions[row["paragraph"]]:
            coverage = (end - start) / paragraph_lengths[row["paragraph"]]
            weights[concept] = max(weights.get(concept, 0), coverage**2)
    return weights


def _read_mentions(shard: Shard, side: str) -> list[list[Mention]]:
    """`side` is "question" or "paragraph"."""
    return [
        [(mention["start"], mention["end"], mention["concept"]) for mention in mentions]
        for mentions in shard[f"{side}_parses"]["mentions"].to_pylist()
    ]
