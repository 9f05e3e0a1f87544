"""The route network: it scores the topic mentions, encodes the question with them masked, and decodes relations."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .question_encoding import MENTION_FEATURE_COUNT, EncodedQuestion

END, UNKNOWN, FIRST_RELATION = range(3)  # action ids. UNKNOWN means that the question asks for no known relation
_SPECIAL_TOKEN_COUNT = 4  # padding and the three masks
_MASKED_SCORE = -1e9
_PAIR_PENALTY = 4
_WORD_SCALE = 12
_ACTION_SCALE = 4
_LEXICAL_SCALE = 6
# A component of a key in the stored weights -> the attribute that holds it here
_STORED_KEY_NAMES = {
    "words": "word_vectors",
    "names": "relation_name_vectors",
    "project": "word_projection",
    "marks": "special_embeddings",
    "inside": "mention_embedding",
    "spotter": "mention_encoder",
    "reader": "question_encoder",
    "starts": "topic_scorer",
    "cues": "feature_scorer",
    "begin": "initial_state_projection",
    "returns": "revisit_classifier",
    "named": "name_projection",
    "directions": "direction_embeddings",
    "own": "action_embeddings",
    "cell": "decoder_cell",
    "query": "attention_query",
    "mix": "output_projection",
    "literal": "lexical_gates",
    "ahead": "forward_gru",
    "back": "backward_gru",
}


class EncoderOutput(NamedTuple):
    states: Tensor  # (questions, tokens, 2 * hidden)
    word_vectors: Tensor  # (questions, tokens, word_dim)
    attention_mask: Tensor  # (questions, tokens)
    initial_state: Tensor  # (questions, hidden)
    revisit_logits: Tensor  # (questions,)


class RouteNetwork(nn.Module):
    def __init__(self, word_vectors: Tensor, relation_name_vectors: Tensor, hidden_size: int) -> None:
        """`word_vectors` is (vocabulary, word_dim), and `relation_name_vectors` is (forward relations, word_dim)."""
        super().__init__()
        word_dim = word_vectors.shape[1]
        action_count = FIRST_RELATION + 2 * len(relation_name_vectors)
        self.word_vectors = nn.Buffer(word_vectors)
        self.relation_name_vectors = nn.Buffer(relation_name_vectors)
        self.word_projection = nn.Linear(word_dim, hidden_size)
        self.special_embeddings = nn.Embedding(_SPECIAL_TOKEN_COUNT, hidden_size)

        self.mention_embedding = nn.Parameter(torch.zeros(hidden_size))
        self.mention_encoder = _BidirectionalGRU(hidden_size, hidden_size // 2)
        self.topic_scorer = nn.Sequential(
            nn.Linear(3 * hidden_size + MENTION_FEATURE_COUNT, hidden_size), nn.GELU(), nn.Linear(hidden_size, 2)
        )
        self.feature_scorer = nn.Linear(MENTION_FEATURE_COUNT, 1, bias=False)

        self.question_encoder = _BidirectionalGRU(hidden_size, hidden_size)
        self.initial_state_projection = nn.Linear(2 * hidden_size, hidden_size)
        self.revisit_classifier = nn.Linear(2 * hidden_size, 1)

        self.name_projection = nn.Linear(word_dim, 2 * hidden_size, bias=False)
        self.direction_embeddings = nn.Parameter(torch.zeros(2, 1, hidden_size))
        self.action_embeddings = nn.Parameter(torch.zeros(action_count, hidden_size))
        self.decoder_cell = nn.GRUCell(hidden_size, hidden_size)
        self.attention_query = nn.Linear(hidden_size, 2 * hidden_size)
        self.output_projection = nn.Linear(3 * hidden_size, hidden_size)
        self.lexical_gates = nn.Linear(3 * hidden_size, 2)

    @classmethod
    def from_stored_weights(cls, weights: Mapping[str, Tensor]) -> "RouteNetwork":
        with torch.random.fork_rng([]):
            network = cls(weights["words"], weights["names"], len(weights["inside"]))
        network.load_state_dict({_rename_key(key): tensor for key, tensor in weights.items()})
        return network.eval()

    def score_topics(self, questions: Sequence[EncodedQuestion]) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of the topic mentions, and the (questions,) ones that no mention is the topic.

        The former are (questions, mentions, mentions), with single mentions on the diagonal and pairs above it.
        """
        spans, features = _pad_mentions(questions)
        span_starts, span_ends = spans.unbind(2)
        _, embeddings, attention_mask = self._embed_tokens([question.token_ids for question in questions])
        positions = torch.arange(attention_mask.shape[1])
        span_masks = (positions >= span_starts[..., None]) & (positions < span_ends[..., None])
        embeddings = embeddings + span_masks.any(1)[..., None] * self.mention_embedding
        states = self.mention_encoder(embeddings, attention_mask)

        rows = torch.arange(len(questions))[:, None]
        span_means = span_masks.float() @ states / span_masks.sum(2, True).clamp(min=1)
        mention_vectors = torch.cat([states[rows, span_starts], states[rows, span_ends - 1], span_means, features], 2)
        single_scores, conjunct_scores = (self.topic_scorer(mention_vectors) + self.feature_scorer(features)).unbind(2)

        mention_mask = span_ends > 0
        is_valid_pair = (span_ends[:, :, None] <= span_starts[:, None, :]) & mention_mask[:, :, None]
        pair_scores = conjunct_scores[:, :, None] + conjunct_scores[:, None, :] - _PAIR_PENALTY
        scores = torch.where(
            torch.eye(spans.shape[1], dtype=torch.bool),
            single_scores.masked_fill(~mention_mask, _MASKED_SCORE)[..., None],
            pair_scores.masked_fill(~is_valid_pair, _MASKED_SCORE),
        )
        log_probs = functional.pad(scores.flatten(1), (1, 0)).log_softmax(1)
        return log_probs[:, 1:].view(scores.shape), log_probs[:, 0]

    def encode_masked_questions(self, token_ids: Sequence[list[int]]) -> EncoderOutput:
        word_vectors, embeddings, attention_mask = self._embed_tokens(token_ids)
        states = self.question_encoder(embeddings, attention_mask)
        pooled = states.masked_fill(~attention_mask[..., None], -1).amax(1)
        initial_state = self.initial_state_projection(pooled).tanh()
        return EncoderOutput(states, word_vectors, attention_mask, initial_state, self.revisit_classifier(pooled)[:, 0])

    def embed_actions(self) -> Tensor:
        """Return (actions, hidden) vectors: END, UNKNOWN, the forward relations and then their inverses."""
        symmetric, antisymmetric = self.name_projection(self.relation_name_vectors).chunk(2, 1)
        relations = torch.stack([symmetric + antisymmetric, symmetric - antisymmetric]) + self.direction_embeddings
        return self.action_embeddings + functional.pad(relations.flatten(0, 1), (0, 0, FIRST_RELATION, 0))

    def decode_step(
        self, encoded: EncoderOutput, rows: Tensor, state: Tensor, previous_actions: Tensor, action_vectors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the next state and the (hypotheses, actions) log-probabilities. `rows` index `encoded`."""
        state = self.decoder_cell(action_vectors[previous_actions] * _ACTION_SCALE, state)
        token_states = encoded.states[rows]
        attention_scores = (token_states @ self.attention_query(state)[..., None])[..., 0]
        attention = attention_scores.masked_fill(~encoded.attention_mask[rows], _MASKED_SCORE).softmax(1)
        context = torch.cat([state, (attention[:, None] @ token_states)[:, 0]], 1)

        local_gate, global_gate = self.lexical_gates(context).unbind(1)
        token_weights = _LEXICAL_SCALE * local_gate[:, None] * attention + global_gate[:, None]
        lexical_query = (token_weights[:, None] @ encoded.word_vectors[rows])[:, 0]
        lexical_scores = (lexical_query @ self.relation_name_vectors.T).repeat(1, 2)

        scores = _ACTION_SCALE * self.output_projection(context).tanh() @ action_vectors.T
        scores = scores + functional.pad(lexical_scores, (FIRST_RELATION, 0))
        return state, scores.log_softmax(1)

    def _embed_tokens(self, token_ids: Sequence[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the pretrained word vectors, the embeddings and the attention mask. A negative id is special."""
        lengths = torch.tensor([max(len(row), 1) for row in token_ids])
        max_length = int(lengths.max())
        ids = torch.tensor([row + [-_SPECIAL_TOKEN_COUNT] * (max_length - len(row)) for row in token_ids])
        word_vectors = self.word_vectors[ids.clamp(min=0)].float() * (ids >= 0)[..., None]
        special_embeddings = self.special_embeddings(-ids.clamp(max=0) % _SPECIAL_TOKEN_COUNT)
        word_embeddings = self.word_projection(word_vectors * _WORD_SCALE)
        embeddings = torch.where((ids < 0)[..., None], special_embeddings, word_embeddings)
        return word_vectors, embeddings, torch.arange(max_length) < lengths[:, None]


class _BidirectionalGRU(nn.Module):
    """Both directions read the padding last, so a question's states do not depend on its batch."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forward_gru = nn.GRU(input_size, hidden_size, batch_first=True)
        self.backward_gru = nn.GRU(input_size, hidden_size, batch_first=True)

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        batch_size, token_count = attention_mask.shape
        rows = torch.arange(batch_size)[:, None]
        reversed_positions = (attention_mask.sum(1, True) - 1 - torch.arange(token_count)) % token_count
        forward_states, _ = self.forward_gru(embeddings)
        backward_states, _ = self.backward_gru(embeddings[rows, reversed_positions])
        return torch.cat([forward_states, backward_states[rows, reversed_positions]], 2)


def _rename_key(stored_key: str) -> str:
    return ".".join(_STORED_KEY_NAMES.get(component, component) for component in stored_key.split("."))


def _pad_mentions(questions: Sequence[EncodedQuestion]) -> tuple[Tensor, Tensor]:
    """Return the (questions, mentions, 2) spans and the (questions, mentions, features) features, padded with 0."""
    max_mentions = max(len(question.spans) for question in questions)
    spans = np.zeros((len(questions), max_mentions, 2), np.int64)
    features = np.zeros((len(questions), max_mentions, MENTION_FEATURE_COUNT), np.float32)
    for row, question in enumerate(questions):
        spans[row, : len(question.spans)] = question.spans
        features[row, : len(question.spans)] = question.features
    return torch.from_numpy(spans), torch.from_numpy(features)
