"""Aligns the words of generated questions with the symbols of their queries, by IBM Model 1 (Brown et al., 1993).

The alignments supervise the scorer word by word. From the queries alone it would learn to anchor symbols at any word.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .item_features import WORD_FEATURE
from .linking.words import FUNCTION_WORDS
from .question_builder import Question
from .symbols import FIRST_ITEM

_ITERATIONS = 8
_SMOOTHING = 0.01
_NULL_WEIGHT = 6.0
_SIMILARITY_WEIGHT = 3.0  # of the cosine between a word and the nearest word of a name, in the log prior
_MIN_ANCHOR_LABEL = 0.1
_MIN_ANCHOR_POSTERIOR = 0.2  # a relation whose best word has less is implied, not named


class QuerySymbols(NamedTuple):
    """The symbols of a question's true query."""

    operators: Sequence[int]
    items: Sequence[Sequence[int]]  # each holds a class, or both directions of a relation
    arguments: Sequence[int]


class WordLabels(NamedTuple):
    symbols: np.ndarray  # (symbols, positions) float16: from 0 to 1, whether the word expresses the symbol
    skip: np.ndarray  # (positions,) whether it expresses none
    anchor_mask: np.ndarray  # (symbols, positions) where the labels let a symbol be anchored
    is_labelled: np.ndarray  # (positions,) where the loss applies


def align_words(pairs: Sequence[tuple[Question, QuerySymbols]]) -> list[WordLabels]:
    """The questions may be about different graphs, which then share the counts of the operators and of no symbol."""
    source_ids: dict[Hashable, int] = {None: 0}
    word_ids: dict[str, int] = {}
    sources, words, priors, shapes = [], [], [], []
    for question, symbols in pairs:
        positions = _list_free_positions(question, symbols)
        keys: list[Hashable] = [None, *symbols.operators]
        keys += [(id(question.schema), question.symbols.get_item(group[0])) for group in symbols.items]
        texts = [question.encoded.words[position - 1].text.lower() for position in positions]
        sources.append(np.tile([source_ids.setdefault(key, len(source_ids)) for key in keys], len(texts)))
        words.append(np.repeat([word_ids.setdefault(text, len(word_ids)) for text in texts], len(keys)))
        prior = np.ones((len(texts), len(keys)))  # (words, sources)
        prior[:, 0] = _NULL_WEIGHT
        similarities = question.pair_features[[group[0] - FIRST_ITEM for group in symbols.items]][
            :, positions, WORD_FEATURE
        ]
        prior[:, 1 + len(symbols.operators) :] = np.exp(_SIMILARITY_WEIGHT * (similarities.T - 0.3))
        priors.append(prior.ravel())
        shapes.append(prior.shape)
    if not word_ids:
        return [_build_labels(*pair, np.zeros(shape)) for pair, shape in zip(pairs, shapes, strict=True)]

    token_sizes = np.concatenate([np.full(word_count, source_count) for word_count, source_count in shapes])
    posteriors = _run_expectation_maximization(
        np.concatenate(sources).astype(np.int64),
        np.concatenate(words).astype(np.int64),
        np.repeat(np.arange(len(token_sizes)), token_sizes),
        np.concatenate(priors),
    )
    question_posteriors = np.split(posteriors, np.cumsum([len(prior) for prior in priors])[:-1])
    return [
        _build_labels(*pair, posterior.reshape(shape))
        for pair, posterior, shape in zip(pairs, question_posteriors, shapes, strict=True)
    ]


def _run_expectation_maximization(
    sources: np.ndarray, words: np.ndarray, tokens: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """Return the posterior of each link between a token, which is an occurrence of a word, and a possible source."""
    word_count = words.max() + 1
    pair_ids = np.unique(sources * word_count + words, return_inverse=True)[1]
    weights = priors
    for _ in range(_ITERATIONS):
        posteriors = weights / np.bincount(tokens, weights)[tokens]
        pair_counts, source_counts = np.bincount(pair_ids, posteriors), np.bincount(sources, posteriors)
        weights = priors * (pair_counts[pair_ids] + _SMOOTHING) / (source_counts[sources] + _SMOOTHING * word_count)
    return weights / np.bincount(tokens, weights)[tokens]


def _list_free_positions(question: Question, symbols: QuerySymbols) -> list[int]:
    taken = {position for symbol in symbols.arguments for position in question.symbols.get_argument(symbol).positions}
    return [position for position in range(1, len(question.word_features)) if position not in taken]


def _build_labels(question: Question, symbols: QuerySymbols, posteriors: np.ndarray) -> WordLabels:
    """`posteriors` is (free positions, sources). One word may express two symbols, as "cheapest" does."""
    positions = _list_free_positions(question, symbols)
    skip_labels = np.zeros(len(question.word_features))
    labels = np.zeros((len(question.symbols.inverses), len(skip_labels)), np.float16)
    for symbol in symbols.arguments:
        labels[symbol, question.symbols.get_argument(symbol).positions] = 1
    if positions:
        relative_posteriors = np.square(posteriors / posteriors.max(1, keepdims=True))
        operator_count = len(symbols.operators)
        for column, group in enumerate([*([symbol] for symbol in symbols.operators), *symbols.items], 1):
            best_index = posteriors[:, column].argmax()
            if column <= operator_count or posteriors[best_index, column] > _MIN_ANCHOR_POSTERIOR:
                relative_posteriors[best_index, column] = 1
            labels[np.ix_(group, positions)] = relative_posteriors[:, column]
        words = question.encoded.words
        is_function_word = [words[position - 1].text.lower() in FUNCTION_WORDS for position in positions]
        operator_labels = relative_posteriors[:, 1 : 1 + operator_count].max(1, initial=0)
        skip_labels[positions] = np.maximum(relative_posteriors[:, 0], is_function_word) * (1 - operator_labels)

    anchor_mask = labels > _MIN_ANCHOR_LABEL
    padded_rows = np.pad(anchor_mask[FIRST_ITEM:], ((1, 0), (0, 0)))
    anchor_mask[FIRST_ITEM:] |= padded_rows[question.symbols.implied_classes].any((1, 2))
    anchor_mask[:, 0] = True
    return WordLabels(labels, skip_labels, anchor_mask, np.arange(len(skip_labels)) > 0)
