"""Converts the features' columns into arrays with a row for each token, or for each window."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from ....base.ragged import compute_offsets, find_run_offsets, split_by_budget
from ....bundle.shard import Shard
from ...input_spec import InputSpec
from ...text.dependency_parses import ParsedWordPairs
from ...text.word_pairs import WordPairs, Words
from ..token_sides import FACTS, PARAGRAPH, SPECIAL
from .base import PARSE_TABLES, Columns, Feature, FeatureGroup, ShardTexts
from .registry import FEATURES, get_feature_arrays

QUANTIZATION_SCALE = 255  # a word's numeric value of 1 is stored as this integer
_MAX_CHUNK_ROWS = 16384  # keeps the keyword matrices in the CPU cache

_Output = tuple[Feature, FeatureGroup, np.ndarray]


def compute_feature_arrays(
    array_names: Collection[str], input_spec: InputSpec, shard: Shard, windows: np.ndarray, tokens: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute those arrays of `input_spec` that are in `array_names`."""
    requested = {name: entry for name, entry in get_feature_arrays(input_spec).items() if name in array_names}
    texts = ShardTexts(shard, input_spec)
    feature_names = {feature_name for feature_name, _ in requested.values()}
    features = {name: FEATURES[name](texts) for name in feature_names}
    arrays: dict[str, np.ndarray] = {}
    plain_outputs: list[_Output] = []
    parsed_outputs: list[_Output] = []
    for array_name, (feature_name, group) in requested.items():
        feature = features[feature_name]
        array = arrays[array_name] = np.zeros(len(tokens if group.level == "word" else windows), group.dtype)
        if group.level == "word":
            outputs = parsed_outputs if PARSE_TABLES[0] in feature.tables else plain_outputs
            outputs.append((feature, group, array))
        else:
            columns = feature.compute_row_columns()
            array[:] = np.column_stack([columns[name] for name in group.numeric])[windows["question"]]
    if plain_outputs:
        words = texts.plain_words
        _fill_token_arrays(plain_outputs, partial(WordPairs, words), words, shard, windows, tokens)
    if parsed_outputs:
        parses = texts.parses
        _fill_token_arrays(parsed_outputs, partial(ParsedWordPairs, parses), parses.words, shard, windows, tokens)
    return arrays


def _fill_token_arrays(
    outputs: list[_Output],
    build_pairs: Callable[[np.ndarray, np.ndarray], WordPairs],
    words: Words,
    shard: Shard,
    windows: np.ndarray,
    tokens: np.ndarray,
) -> None:
    """Give each token the values of its word. Special tokens, which score "no answer", get the paragraph's maxima."""
    paragraph_texts = shard["questions"]["paragraph"].to_numpy().astype(np.int64)
    question_texts = len(shard["paragraphs"]) + np.arange(len(paragraph_texts))
    word_counts = np.diff(words.offsets)
    token_offsets = compute_offsets(windows["length"])
    for chunk in split_by_budget(word_counts[question_texts] + word_counts[paragraph_texts], _MAX_CHUNK_ROWS):
        pairs = build_pairs(question_texts[chunk], paragraph_texts[chunk])
        if not len(pairs.rows):
            continue
        first_window, end_window = np.searchsorted(windows["question"], [chunk.start, chunk.stop])
        chunk_windows = windows[first_window:end_window]
        token_range = slice(token_offsets[first_window], token_offsets[end_window])
        question_ids = np.repeat(chunk_windows["question"], chunk_windows["length"]).astype(np.int64) - chunk.start
        table_indices = _align_tokens(pairs, tokens[token_range], question_ids)
        text_starts = find_run_offsets(pairs.segment_ids)[:-1]
        for feature, group, array in outputs:
            table = _build_lookup_table(feature.compute_word_columns(pairs), group, pairs, text_starts)
            array[token_range] = table.take(table_indices, axis=1).T


def _align_tokens(pairs: WordPairs, tokens: np.ndarray, question_ids: np.ndarray) -> np.ndarray:
    """Return each token's index into a lookup table: the row of the word that holds its last character, if any."""
    segment_ids = 2 * question_ids + (tokens["side"] == PARAGRAPH)
    token_keys = segment_ids << 32 | np.maximum(tokens["end"] - 1, 0)
    word_keys = pairs.segment_ids << 32 | pairs.words.starts[pairs.word_indices]
    rows = np.searchsorted(word_keys, token_keys, "right") - 1
    rows[(rows < pairs.offsets[segment_ids]) | (tokens["side"] == FACTS)] = -1
    return np.where(tokens["side"] == SPECIAL, len(pairs.rows) + 2 * question_ids + 1, rows)


def _build_lookup_table(columns: Columns, group: FeatureGroup, pairs: WordPairs, text_starts: np.ndarray) -> np.ndarray:
    """Return (columns, rows + segments + 1): each word's values, each segment's numeric maxima, and then zeros."""
    row_count, categorical_count = len(pairs.rows), len(group.categorical)
    table_shape = (categorical_count + group.numeric_width, row_count + 2 * pairs.question_count + 1)
    table = np.zeros(table_shape, group.dtype.base)
    for values, name in zip(table[:, :row_count], [*group.categorical, *group.numeric], strict=True):
        if name in group.categorical:
            values[:] = columns[name]
        else:
            values[:] = np.clip(columns[name], 0, 1) * float(QUANTIZATION_SCALE) + 0.5
    maxima = np.maximum.reduceat(table[categorical_count:, :row_count], text_starts, axis=1)
    table[categorical_count:, row_count + pairs.segment_ids[text_starts]] = maxima
    return table
