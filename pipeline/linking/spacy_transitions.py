"""spaCy's greedy dependency parser, with its hidden layer computed by a kernel.

spaCy's own loop acquires and releases a lock many times for each transition, which costs far more than the arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from spacy.pipeline import DependencyParser
from spacy.tokens import Doc
from thinc.api import NumpyOps

from ...base.jit import kernel

_MASKED_SCORE = -1e30


class TransitionParser:
    """Replaces a parser for which `supports_component` is true. The states, transitions and trees remain spaCy's."""

    def __init__(self, parser: Any) -> None:
        self.parser = parser
        self.encoder, self.lower, upper = parser.model.layers
        self.upper_weights = np.ascontiguousarray(upper.get_param("W").T)  # (units, transitions)
        self.upper_bias = upper.get_param("b").copy()
        self.upper_bias[list(parser.model.attrs["unseen_classes"])] = _MASKED_SCORE
        self.get_token_ids = parser.model.predict([Doc(parser.vocab, ["a"])]).get_token_ids

    @staticmethod
    def supports_component(parser: Any) -> bool:
        return (
            type(parser) is DependencyParser
            and type(parser.model.ops) is NumpyOps
            and parser.cfg["beam_width"] == 1
            and parser.model.attrs["has_upper"]
        )

    def __call__(self, docs: Sequence[Doc]) -> None:
        states = self.parser.moves.init_batch(docs)
        if active_states := [state for state in states if not state.is_final()]:
            features = self.lower.predict(self.encoder.predict(docs))
            features = features.reshape(*features.shape[:2], -1)
            lower_bias = self.lower.get_param("b").ravel()
            sums = np.empty_like(lower_bias)
            hidden = np.empty((len(active_states), len(self.upper_weights)), np.float32)
            while active_states:
                token_ids = self.get_token_ids(active_states)
                _compute_hidden_layer(token_ids, features, lower_bias, sums, hidden)
                scores = hidden[: len(active_states)] @ self.upper_weights
                scores += self.upper_bias
                active_states = self.parser.transition_states(active_states, scores)
        self.parser.set_annotations(docs, states)


@kernel
def _compute_hidden_layer(
    token_ids: np.ndarray, features: np.ndarray, lower_bias: np.ndarray, sums: np.ndarray, hidden: np.ndarray
) -> None:
    """Apply the maxout layer to each parser state.

    token_ids: (states, slots), the context tokens of each state, or -1 for an empty slot.
    features: (tokens + 1, slots, units * pieces), where `features[token + 1, slot]` is a token's term in that slot.
    sums: a scratch buffer of shape (units * pieces,).
    hidden: the output, of shape (at least states, units).
    """
    piece_count = len(sums) // hidden.shape[1]
    for state in range(len(token_ids)):
        sums[:] = 0
        for slot in range(token_ids.shape[1]):
            token_features = features[max(token_ids[state, slot], -1) + 1, slot]
            for i in range(len(sums)):
                sums[i] += token_features[i]
        for i in range(len(sums)):
            sums[i] += lower_bias[i]
        for unit in range(hidden.shape[1]):
            maximum = sums[unit * piece_count]
            for piece in range(1, piece_count):
                maximum = max(maximum, sums[unit * piece_count + piece])
            hidden[state, unit] = maximum
