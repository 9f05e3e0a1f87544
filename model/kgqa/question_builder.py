"""Prepares questions for the scorer and the search: words, arguments, symbols, proposed steps and their features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...bundle.typed_graph import TypedGraph
from . import query as q
from .arguments import ARGUMENT_FEATURE_COUNT, Term, build_arguments, compute_argument_features
from .grammar import MAX_WORDS
from .item_features import ITEM_FEATURE_COUNT, ItemFeatures
from .linking.entity_linker import EntityLinker
from .linking.words import FUNCTION_WORDS, split_words
from .mention import Mention
from .schema import Schema
from .search_tables import StepTable
from .step_proposals import build_step, propose_steps
from .symbols import Symbols, select_symbols
from .word_encoder import EncodedQuestion, WordEncoder

WORD_FEATURE_COUNT = 12
SYMBOL_FEATURE_COUNT = ITEM_FEATURE_COUNT + ARGUMENT_FEATURE_COUNT


@dataclass(frozen=True, eq=False)
class Question:
    """The feature arrays have a row for each item and then for each argument, and none for the operators."""

    schema: Schema
    encoded: EncodedQuestion
    mentions: Sequence[Mention]
    symbols: Symbols
    steps: StepTable
    word_features: np.ndarray  # (positions, WORD_FEATURE_COUNT)
    symbol_features: np.ndarray  # (rows, SYMBOL_FEATURE_COUNT) float16
    pair_features: np.ndarray  # (rows, positions, PAIR_FEATURE_COUNT) float16
    _query_steps: dict[int, q.Step] = field(default_factory=dict)

    def build_query(self, step_ids: Sequence[int]) -> q.Query:
        for step_id in step_ids:
            if step_id not in self._query_steps:
                kind, step_symbols = int(self.steps.kinds[step_id]), self.steps.symbols[step_id].tolist()
                self._query_steps[step_id] = build_step(self.schema, self.symbols, kind, step_symbols)
        return tuple(self._query_steps[step_id] for step_id in step_ids)


class QuestionBuilder:
    def __init__(self, graph: TypedGraph, encoder: WordEncoder, synonyms: Mapping[str, Sequence[str]]) -> None:
        self.encoder = encoder
        self.schema = Schema(graph)
        self.items = ItemFeatures(self.schema, encoder, synonyms)
        self.linker = EntityLinker(graph)
        self.terms: list[Term] = []

    def build_questions(self, texts: Sequence[str]) -> list[Question | None]:
        """A text without words, or with more than MAX_WORDS, gives None."""
        word_lists = {index: split_words(text) for index, text in enumerate(texts)}
        word_lists = {index: words for index, words in word_lists.items() if 0 < len(words) <= MAX_WORDS}
        encoded_questions = self.encoder.encode_questions(
            [texts[index] for index in word_lists], [*word_lists.values()]
        )
        questions = {
            index: self.build_question(encoded, self.linker.find_mentions(encoded.text, encoded.words))
            for index, encoded in zip(word_lists, encoded_questions, strict=True)
        }
        return [questions.get(index) for index in range(len(texts))]

    def build_question(
        self, encoded: EncodedQuestion, mentions: Sequence[Mention], hidden_items: Collection[int] = ()
    ) -> Question:
        arguments = build_arguments(self.schema, encoded.words, mentions, self.terms)
        relevance = self.items.compute_relevance(encoded)
        symbols = select_symbols(self.schema, relevance, arguments, hidden_items)

        item_count = len(symbols.items)
        cosines = self.items.compare_texts(encoded, symbols.items)
        item_pair_features = self.items.compare_items(encoded, cosines, symbols.items)
        argument_pair_features = [
            self.items.compare_mention(encoded, cosines, argument.items)[None] for argument in arguments
        ]
        symbol_features = np.zeros((item_count + len(arguments), SYMBOL_FEATURE_COUNT), np.float16)
        symbol_features[:item_count, :ITEM_FEATURE_COUNT] = self.items.static[symbols.items]
        symbol_features[item_count:, ITEM_FEATURE_COUNT:] = compute_argument_features(
            self.schema, encoded.words, arguments
        )
        return Question(
            self.schema,
            encoded,
            mentions,
            symbols,
            propose_steps(self.schema, symbols, relevance),
            _compute_word_features(encoded, mentions, item_pair_features),
            symbol_features,
            np.concatenate([item_pair_features, *argument_pair_features], dtype=np.float16),
        )


def _compute_word_features(encoded: EncodedQuestion, mentions: Sequence[Mention], pairs: np.ndarray) -> np.ndarray:
    """`pairs` has the items' pair features, of which each word gets the best similarities to a name."""
    features = np.zeros((len(encoded.states), WORD_FEATURE_COUNT), np.float32)
    features[0, 0] = 1
    for position, word in enumerate(encoded.words, 1):
        features[position, 1] = word.text.lower() in FUNCTION_WORDS
        features[position, 2] = position > 1 and word.text[0].isupper()
    for mention in mentions:
        span = slice(mention.start + 1, mention.end + 1)
        if mention.intervals:
            features[span, 3 + (mention.kind.name != "NUMBER")] = 1
        else:
            features[span, 5 + (mention.match_type != "exact")] = 1
    features[:, 7:12] = pairs[..., :5].max(0, initial=0)
    return features
