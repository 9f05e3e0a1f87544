"""The network that scores how well each symbol of a query explains each word of a question.

It reads relations and classes by their names, so it applies to any graph. Only `item_offsets` belongs to one graph.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..encoders.cpu_dropout import apply_dropout
from .grammar import ATTACH_HEAD, BOUNDARY_KIND, OPERATORS, ROLE_COUNT, Level, ResultClass, build_transition_mask
from .item_features import LEXICAL_FEATURES, PAIR_FEATURE_COUNT
from .question_builder import SYMBOL_FEATURE_COUNT, WORD_FEATURE_COUNT, Question
from .search_tables import DISTANCE_BUCKET_COUNT, ScoreTables
from .symbols import FIRST_ITEM
from .word_encoder import STATE_COUNT

HIDDEN_SIZE = 128
_PAIR_HIDDEN_SIZE = 32
_PAIR_OUTPUT_SIZE = ATTACH_HEAD + 3  # the heads' gates, the logit and the prior
_OUTPUT_OFFSET_SCALE = 10.0
_BILINEAR_CHANNELS = 4  # of a word with a symbol: for the logit, the prior, the roles' gates and the attachment's
_DROPOUT = 0.1
_ARC_DISTANCE_EDGES = (-6, -3, -2, -1, 0, 1, 2, 3, 4, 7)
_PAIR_FEATURE_SCALE = 4.0  # cosines differ by tenths
_TABLE_SCALE = 4.0  # lets the few parameters of the small tables move faster than those of the layers
_FORBIDDEN_SCORE = -2e30
_NO_CLASS_SCORE = -100.0
_INITIAL_LOGIT = -5.0
_INITIAL_GATE = 2.0


class Batch(NamedTuple):
    """Padded with zeros. A row is an item or an argument."""

    states: torch.Tensor  # (questions, positions, STATE_COUNT, dimension)
    word_features: torch.Tensor  # (questions, positions, WORD_FEATURE_COUNT)
    lengths: torch.Tensor  # (questions,) numbers of positions
    item_ids: torch.Tensor  # (questions, rows) indices into `items`, plus 1; 0 for an argument
    inverse_rows: torch.Tensor  # (questions, rows) the row of a relation's inverse; any other row's own index
    items: torch.Tensor  # (distinct items,)
    name_vectors: torch.Tensor  # (distinct items, dimension)
    is_inverse: torch.Tensor  # (distinct items,)
    spans: torch.Tensor  # (questions, rows, positions) weights that average an argument's words
    symbol_features: torch.Tensor  # (questions, rows, SYMBOL_FEATURE_COUNT)
    pair_features: torch.Tensor  # (questions, rows, positions, PAIR_FEATURE_COUNT)
    implied_classes: torch.Tensor  # (questions, rows, 2, MAX_IMPLIED_CLASSES)


class BatchScores(NamedTuple):
    tables: tuple[torch.Tensor, ...]  # the fields of ScoreTables, each with a leading dimension of questions
    results: torch.Tensor  # (questions, len(ResultClass))
    rejection: torch.Tensor  # (questions,) the score of having no query
    symbol_logits: torch.Tensor  # (questions, symbols, positions) whether a word expresses a symbol
    skip_logits: torch.Tensor  # (questions, positions) whether it expresses none
    prior_logits: torch.Tensor  # (questions, rows) whether the query uses the symbol


def collate_questions(questions: Sequence[Question], name_vectors: np.ndarray, is_inverse: np.ndarray) -> Batch:
    items = np.unique(np.concatenate([question.symbols.items for question in questions]))
    pair_features = pad_arrays([question.pair_features for question in questions])
    item_ids = np.zeros(pair_features.shape[:2], np.int64)
    spans = np.zeros(pair_features.shape[:3], np.float32)
    for index, question in enumerate(questions):
        item_count = len(question.symbols.items)
        item_ids[index, :item_count] = items.searchsorted(question.symbols.items) + 1
        for row, argument in enumerate(question.symbols.arguments, item_count):
            spans[index, row, argument.positions] = 1 / len(argument.positions)
    return Batch(
        pad_arrays([question.encoded.states for question in questions]),
        pad_arrays([question.word_features for question in questions]),
        torch.tensor([len(question.word_features) for question in questions]),
        torch.from_numpy(item_ids),
        pad_arrays([question.symbols.inverses[FIRST_ITEM:] - FIRST_ITEM for question in questions]).long(),
        torch.from_numpy(items),
        torch.from_numpy(name_vectors[items]),
        torch.from_numpy(is_inverse[items]),
        torch.from_numpy(spans),
        pad_arrays([question.symbol_features for question in questions]),
        pair_features,
        pad_arrays([question.symbols.implied_classes for question in questions]).long(),
    )


def pad_arrays(arrays: Sequence[np.ndarray]) -> torch.Tensor:
    padded = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)), arrays[0].dtype)
    for target, array in zip(padded, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(padded).float()


class Scorer(nn.Module):
    def __init__(self, dimension: int, item_count: int) -> None:
        super().__init__()
        self.state_projection = nn.Linear(STATE_COUNT * dimension, HIDDEN_SIZE)
        self.word_feature_projection = nn.Linear(WORD_FEATURE_COUNT, HIDDEN_SIZE, bias=False)
        self.context = nn.GRU(HIDDEN_SIZE, HIDDEN_SIZE // 2, batch_first=True, bidirectional=True)
        self.word_layer = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)

        operator_names = sorted({operator.name for operator in OPERATORS})
        self._operator_name_ids = torch.tensor([operator_names.index(operator.name) for operator in OPERATORS])
        self.operator_head = nn.Linear(HIDDEN_SIZE, 2 * len(OPERATORS))
        self.operator_name_head = nn.Linear(HIDDEN_SIZE, 2 * len(operator_names))  # shared between the scales
        self.skip_head = nn.Linear(HIDDEN_SIZE, 1)
        self.result_head = nn.Linear(HIDDEN_SIZE, len(ResultClass))

        self.name_projection = nn.Linear(dimension, HIDDEN_SIZE, bias=False)
        self.direction_gates = nn.Parameter(torch.ones(2, HIDDEN_SIZE))
        self.direction_gates.data[1, HIDDEN_SIZE // 2 :] = -1  # half of a name's vector changes sign in its inverse
        # Each item's offsets to its name's vector, and then to the outputs of `pair_head`.
        self.item_offsets = nn.Parameter(torch.zeros(item_count, HIDDEN_SIZE + _PAIR_OUTPUT_SIZE))
        self.symbol_projection = nn.Linear(SYMBOL_FEATURE_COUNT, HIDDEN_SIZE, bias=False)
        self.span_projection = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE, bias=False)
        self.bilinear_projection = nn.Linear(HIDDEN_SIZE, _BILINEAR_CHANNELS * HIDDEN_SIZE)
        self.pair_projection = nn.Linear(PAIR_FEATURE_COUNT + _BILINEAR_CHANNELS, _PAIR_HIDDEN_SIZE)
        self.pair_word_projection = nn.Linear(HIDDEN_SIZE, _PAIR_HIDDEN_SIZE, bias=False)
        self.pair_symbol_projection = nn.Linear(SYMBOL_FEATURE_COUNT, _PAIR_HIDDEN_SIZE, bias=False)
        self.pair_head = nn.Linear(_PAIR_HIDDEN_SIZE, _PAIR_OUTPUT_SIZE)
        self.lexical_weights = nn.Parameter(torch.zeros(PAIR_FEATURE_COUNT + _BILINEAR_CHANNELS))
        self.lexical_weights.data[LEXICAL_FEATURES] = 0.5
        self.lexical_weights.data[PAIR_FEATURE_COUNT] = 1

        self.class_gates = nn.Parameter(torch.tensor([[0.0], [-0.7]]).repeat(1, ATTACH_HEAD + 1))

        self.direction_weights = nn.Parameter(torch.zeros(HIDDEN_SIZE, HIDDEN_SIZE))
        self.arc_projection = nn.Linear(HIDDEN_SIZE, 2 * HIDDEN_SIZE)
        self.arc_mixture = nn.Parameter(0.1 * torch.randn(2 * ROLE_COUNT, _BILINEAR_CHANNELS))
        self.arc_distances = nn.Parameter(torch.zeros(2 * ROLE_COUNT, len(_ARC_DISTANCE_EDGES) + 2))
        self.transitions = nn.Parameter(torch.zeros(BOUNDARY_KIND + 1, BOUNDARY_KIND + 1))
        self.levels = nn.Parameter(torch.zeros(len(Level) - Level.COMMON))
        self.attachment_distances = nn.Parameter(torch.zeros(DISTANCE_BUCKET_COUNT))
        self.rejection = nn.Parameter(torch.tensor([-1.0, -0.5]))  # a constant, and a weight for the length
        self._is_forbidden = torch.from_numpy(~build_transition_mask())

    def forward(self, batch: Batch) -> BatchScores:
        words = self._encode_words(batch)  # (questions, positions, HIDDEN_SIZE)
        head_input = functional.gelu(self.word_layer(words))
        skip_logits = self.skip_head(head_input)[..., 0]
        operator_logits, operator_scores = self._score_operators(head_input)
        rows, output_offsets = self._encode_rows(batch, words)
        row_logits, prior_logits, row_scores = self._score_rows(batch, words, rows, output_offsets)

        transitions = _to_penalty(self.transitions).masked_fill(self._is_forbidden, _FORBIDDEN_SCORE)
        levels = torch.cat([torch.tensor([_FORBIDDEN_SCORE, 0.0]), _to_penalty(self.levels)])
        shared_tables = (transitions, levels, _to_penalty(self.attachment_distances))
        tables = (
            torch.cat([operator_scores, row_scores], 1),
            functional.pad(functional.logsigmoid(skip_logits[:, 1:]), (1, 0)),
            self._score_arcs(words),
            self._score_directions(batch, words, rows),
            *(table.expand(len(words), *table.shape) for table in shared_tables),
        )
        results = functional.logsigmoid(self.result_head(head_input[:, 0]) + 1)
        rejection = _TABLE_SCALE * (self.rejection[0] + self.rejection[1] * batch.lengths / 10)
        return BatchScores(
            tables, results, rejection, torch.cat([operator_logits, row_logits], 1), skip_logits, prior_logits
        )

    def _apply_dropout(self, values: torch.Tensor) -> torch.Tensor:
        return apply_dropout(values, _DROPOUT * self.training)

    def _encode_words(self, batch: Batch) -> torch.Tensor:
        states = self._apply_dropout(batch.states.flatten(2) * math.sqrt(batch.states.shape[-1] / STATE_COUNT))
        words = self.state_projection(states) + self.word_feature_projection(_PAIR_FEATURE_SCALE * batch.word_features)
        words = functional.layer_norm(words, (HIDDEN_SIZE,))
        packed = nn.utils.rnn.pack_padded_sequence(words, batch.lengths, batch_first=True, enforce_sorted=False)
        context = nn.utils.rnn.pad_packed_sequence(self.context(packed)[0], batch_first=True)[0]
        return self._apply_dropout(words + 2 * context)

    def _score_operators(self, words: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (questions, operators, positions) logits, and their scores, which are equal for all roles."""
        shared = self.operator_name_head(words).unflatten(-1, (-1, 2))[:, :, self._operator_name_ids]
        logits, attachment_logits = (self.operator_head(words).unflatten(-1, (-1, 2)) + shared).permute(3, 0, 2, 1)
        logits = logits + _INITIAL_LOGIT
        scores = functional.logsigmoid(logits)[..., None]
        attachments = scores + functional.logsigmoid(attachment_logits + _INITIAL_GATE)[..., None]
        return logits, torch.cat([scores.expand(-1, -1, -1, ROLE_COUNT), attachments], -1)

    def _encode_rows(self, batch: Batch, words: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (questions, rows, HIDDEN_SIZE) vectors of the items and arguments, and their output offsets."""
        names = self.name_projection(self._apply_dropout(batch.name_vectors * math.sqrt(batch.name_vectors.shape[-1])))
        vector_offsets, output_offsets = self.item_offsets[batch.items].split([HIDDEN_SIZE, _PAIR_OUTPUT_SIZE], 1)
        items = names * self.direction_gates[batch.is_inverse] + _TABLE_SCALE * vector_offsets
        rows, output_offsets = (
            functional.embedding(batch.item_ids, functional.pad(table, (0, 0, 1, 0)))
            for table in (items, output_offsets)
        )
        rows = rows + self.symbol_projection(_PAIR_FEATURE_SCALE * batch.symbol_features)
        return rows + self.span_projection(batch.spans @ words), output_offsets

    def _score_rows(
        self, batch: Batch, words: torch.Tensor, rows: torch.Tensor, output_offsets: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the (questions, rows, positions) logits of the items and arguments, their priors, and their scores."""
        channels = self.bilinear_projection(words).reshape(len(words), -1, HIDDEN_SIZE)
        bilinear = (rows @ channels.transpose(1, 2)).unflatten(-1, (-1, _BILINEAR_CHANNELS)) / math.sqrt(HIDDEN_SIZE)

        features = torch.cat([_PAIR_FEATURE_SCALE * batch.pair_features, bilinear], -1)
        hidden = self.pair_projection(features) + self.pair_word_projection(words)[:, None]
        hidden = hidden + self.pair_symbol_projection(_PAIR_FEATURE_SCALE * batch.symbol_features)[:, :, None]
        outputs = self.pair_head(functional.relu(hidden)) + _OUTPUT_OFFSET_SCALE * output_offsets[:, :, None]
        gates, logits, prior = outputs.split([ATTACH_HEAD + 1, 1, 1], -1)
        is_argument = (batch.item_ids == 0)[:, :, None]
        lexical = features @ self.lexical_weights + _INITIAL_LOGIT * (1 - 2 * is_argument * (batch.spans > 0))
        logits = logits[..., 0] + lexical

        # The whole question's opinion of a symbol counts wherever that is anchored.
        prior_logits = prior[:, :, 0, 0] + bilinear[:, :, 0, 1] + _INITIAL_GATE
        prior = functional.logsigmoid(prior_logits)[..., None, None]
        scores = self._score_expression(batch, logits) + prior * (torch.arange(ATTACH_HEAD + 1) < ATTACH_HEAD)
        gates = gates + torch.cat([bilinear[..., 2:3].expand(-1, -1, -1, ROLE_COUNT), bilinear[..., 3:4]], -1)
        return logits, prior_logits, scores + functional.logsigmoid(gates + _INITIAL_GATE)

    def _score_expression(self, batch: Batch, logits: torch.Tensor) -> torch.Tensor:
        """Return (questions, rows, positions, heads): a word names the symbol, or the class of its tails or heads."""
        is_word = torch.arange(logits.shape[-1]) > 0
        own_scores = functional.logsigmoid(logits) * is_word
        scores = own_scores[..., None].expand(-1, -1, -1, ATTACH_HEAD + 1)
        if not batch.implied_classes.any():
            return scores
        class_scores = functional.pad(own_scores, (0, 0, 1, 0), value=_NO_CLASS_SCORE)
        class_scores = class_scores[torch.arange(len(logits))[:, None, None, None], batch.implied_classes].amax(3)
        for end_scores, end_gates in zip(class_scores.unbind(2), _to_penalty(self.class_gates), strict=True):
            scores = torch.maximum(scores, end_scores[..., None] + end_gates)
        return scores

    def _score_directions(self, batch: Batch, words: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """Return (questions, symbols, positions, 2). A relation and its inverse have sources on opposite sides."""
        logits = rows @ (words @ self.direction_weights).transpose(1, 2) / HIDDEN_SIZE
        logits = logits - logits.take_along_dim(batch.inverse_rows[..., None], 1)
        logits = torch.stack([logits, -logits], -1)
        penalties = (logits - logits.abs()) / 2  # as clamp(max=0), which has no gradient at the initial logits of 0
        return functional.pad(penalties, (0, 0, 0, 0, FIRST_ITEM, 0))

    def _score_arcs(self, words: torch.Tensor) -> torch.Tensor:
        """Return (questions, 2 * roles, positions, positions) for the arcs from one anchor to the next."""
        heads, dependents = self.arc_projection(words).unflatten(-1, (2, _BILINEAR_CHANNELS, -1)).unbind(2)
        bilinear = torch.einsum("bicd,bjcd->bcij", heads, dependents)
        positions = torch.arange(words.shape[1])
        buckets = torch.bucketize(positions - positions[:, None], torch.tensor(_ARC_DISTANCE_EDGES), right=True)
        buckets[0] = len(_ARC_DISTANCE_EDGES) + 1  # from no word
        logits = torch.einsum("tc,bcij->btij", self.arc_mixture, bilinear)
        return functional.logsigmoid(logits + _TABLE_SCALE * self.arc_distances[:, buckets] + _INITIAL_GATE)


def _to_penalty(parameters: torch.Tensor) -> torch.Tensor:
    return functional.logsigmoid(_TABLE_SCALE * parameters + 1)


def flatten_tables(tables: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ScoreTables]:
    """Return the (questions, entries) concatenation of `tables`, and the tables of each entry's index in a row."""
    offsets = np.cumsum([0, *(table[0].numel() for table in tables)])
    indices = [
        np.arange(start, end).reshape(table.shape[1:])
        for table, (start, end) in zip(tables, pairwise(offsets), strict=True)
    ]
    return torch.cat([table.flatten(1) for table in tables], 1), ScoreTables(*indices)
