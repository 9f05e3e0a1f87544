"""Encodes questions as token ids, with the token spans and the features of their mentions."""

from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from ....base.ragged import compute_offsets
from ....bundle.shard import Shard

MENTION_FEATURE_COUNT = 5
_MAX_TOKENS = 128
_MAX_MENTIONS = 24  # the longest are kept


class _Mention(NamedTuple):
    start: int  # character offsets
    end: int
    concept: int
    name: str


class EncodedQuestion(NamedTuple):
    token_ids: list[int]
    spans: np.ndarray  # (mentions, 2) start and exclusive end token, in the order of the text
    concepts: np.ndarray  # (mentions,)
    features: np.ndarray  # (mentions, MENTION_FEATURE_COUNT)

    def mask_mentions(self, mention_indices: tuple[int, ...]) -> list[int]:
        """Return `token_ids` with -1 in place of a single mention, or with -2 and -3 in place of two."""
        token_ids = list(self.token_ids)
        for mask_id, mention_index in reversed(list(enumerate(mention_indices, len(mention_indices)))):
            start, end = self.spans[mention_index]
            token_ids[start:end] = [-mask_id]
        return token_ids


def encode_questions(shard: Shard, tokenizer: Tokenizer, concept_names: pa.Array) -> list[EncodedQuestion]:
    texts = shard["questions"]["text"].to_pylist()
    mention_lists = shard["question_parses"]["mentions"].combine_chunks()
    offsets = compute_offsets(mention_lists.value_lengths().to_numpy()).tolist()
    starts, ends, concepts = mention_lists.flatten().flatten()
    columns = (starts, ends, concepts, concept_names.take(concepts))
    mentions = list(map(_Mention, *(column.to_pylist() for column in columns)))
    return [
        _encode_question(text, tokenizer, mentions[start:end])
        for text, (start, end) in zip(texts, pairwise(offsets), strict=True)
    ]


def _encode_question(text: str, tokenizer: Tokenizer, mentions: list[_Mention]) -> EncodedQuestion:
    encoding = tokenizer.encode(text.replace("_", " "), add_special_tokens=False)
    token_starts = [start for start, _ in encoding.offsets[:_MAX_TOKENS]]
    token_ends = [end for _, end in encoding.offsets[:_MAX_TOKENS]]
    mentions = sorted(sorted(mentions, key=lambda mention: mention.start - mention.end)[:_MAX_MENTIONS])
    spans, concepts, features = [], [], []
    for mention in mentions:
        start_token = bisect_right(token_ends, mention.start)
        end_token = bisect_left(token_starts, mention.end)
        if start_token < end_token:
            spans.append((start_token, end_token))
            concepts.append(mention.concept)
            features.append(_compute_features(text, mention, mentions))
    return EncodedQuestion(
        encoding.ids[:_MAX_TOKENS],
        np.array(spans, np.int64).reshape(-1, 2),
        np.array(concepts, np.int64),
        np.array(features, np.float32).reshape(-1, MENTION_FEATURE_COUNT),
    )


def _compute_features(text: str, mention: _Mention, mentions: list[_Mention]) -> tuple[bool, ...]:
    other_spans = {(other.start, other.end) for other in mentions} - {(mention.start, mention.end)}
    is_nested = any(start <= mention.start and mention.end <= end for start, end in other_spans)
    has_nested = any(mention.start <= start and end <= mention.end for start, end in other_spans)
    surface_form = text[mention.start : mention.end]
    is_multiword = " " in surface_form or "_" in surface_form
    return is_nested, has_nested, is_multiword, not surface_form.islower(), surface_form == mention.name
