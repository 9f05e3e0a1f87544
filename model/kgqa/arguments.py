"""Turns a question's mentions into the arguments of query steps, with the features by which the scorer chooses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, get_args

import numpy as np

from ...bundle.typed_graph import NodeKind
from .linking.words import FUNCTION_WORDS, split_words
from .mention import MatchType, Mention, Word
from .query import Interval, Nodes
from .schema import Schema

_MATCH_TYPES = get_args(MatchType)
_SCALAR_FEATURE_COUNT = 14
ARGUMENT_FEATURE_COUNT = _SCALAR_FEATURE_COUNT + len(_MATCH_TYPES) + len(NodeKind)
_CONJUNCTIONS = ("or", "and", "nor")
_MAX_UNION_GAP = 4  # words between two mentions that a conjunction joins
_MAX_UNIONS = 4


class Term(NamedTuple):
    """A word that stands for a threshold in the user's questions, as "large" may for `amount >= 1000`."""

    word: str
    relation: int
    threshold: float
    is_lower_bound: bool


@dataclass(frozen=True)
class Argument:
    """A mention, two mentions joined by a conjunction, or a Term."""

    positions: tuple[int, ...]  # of its words, counted from 1
    mention: Mention  # for a union, the less certain of the two
    nodes: Nodes
    intervals: tuple[Interval, ...]
    items: np.ndarray  # those that its nodes have
    conjunction: str = ""
    term: Term | None = None


def build_arguments(
    schema: Schema, words: Sequence[Word], mentions: Sequence[Mention], terms: Sequence[Term]
) -> list[Argument]:
    arguments = [
        Argument(
            tuple(range(mention.start + 1, mention.end + 1)),
            mention,
            mention.nodes,
            mention.intervals,
            schema.get_mention_items(mention.nodes),
        )
        for mention in sorted(mentions, key=lambda mention: (mention.start, mention.end))
    ]
    unions = [union for pair in combinations(arguments, 2) if (union := _join_arguments(words, *pair))]
    arguments += sorted(unions, key=lambda union: -union.mention.similarity * len(union.positions))[:_MAX_UNIONS]
    for index, word in enumerate(words):
        for term in terms:
            if word.text.lower() == term.word:
                mention = Mention(index, index + 1, "value", NodeKind.BOOLEAN)
                arguments.append(Argument((index + 1,), mention, (), (), np.zeros(0, np.int64), term=term))
    return arguments


def compute_argument_features(schema: Schema, words: Sequence[Word], arguments: Sequence[Argument]) -> np.ndarray:
    """Return (arguments, ARGUMENT_FEATURE_COUNT) features."""
    features = np.zeros((len(arguments), ARGUMENT_FEATURE_COUNT), np.float32)
    exact_spans = [
        set(argument.positions)
        for argument in arguments
        if argument.mention.match_type == "exact" and not argument.conjunction
    ]
    for row, argument in zip(features, arguments, strict=True):
        mention, span = argument.mention, set(argument.positions)
        texts = [word.text for word in words[mention.start : mention.end]]
        row[:_SCALAR_FEATURE_COUNT] = (
            1,
            mention.similarity,
            math.log(len(texts)),
            math.log(sum(map(len, texts))) / 2,
            any(text[0].isupper() for text in texts[mention.start == 0 :]),
            all(text.lower() in FUNCTION_WORDS for text in texts),
            any(span < other for other in exact_spans),
            mention.match_type != "exact" and any(span & other for other in exact_spans),
            len(mention.nodes) > 1,
            any(low < high for low, high in mention.intervals),
            argument.conjunction == "and",
            argument.conjunction in ("or", "nor"),
            _is_display_name(schema, texts, mention),
            math.log(sum(other.positions == argument.positions for other in arguments)) / 2,
        )
        row[_SCALAR_FEATURE_COUNT + _MATCH_TYPES.index(mention.match_type)] = 1
        row[_SCALAR_FEATURE_COUNT + len(_MATCH_TYPES) + mention.kind] = 1
    return features


def _is_display_name(schema: Schema, texts: Sequence[str], mention: Mention) -> bool:
    """Whether the mention's words are the first name of its first node, and not another alias."""
    if not mention.nodes:
        return False
    name_words = split_words(schema.adjacency.names[mention.nodes[0]].as_py())
    return [word.text.lower() for word in name_words] == [text.lower() for text in texts]


def _join_arguments(words: Sequence[Word], first: Argument, second: Argument) -> Argument | None:
    """Return the union of two arguments of one type, if a conjunction joins them."""
    gap = range(first.mention.end, second.mention.start)
    conjunction_index = next((index for index in gap if words[index].text.lower() in _CONJUNCTIONS), None)
    if conjunction_index is None or len(gap) > _MAX_UNION_GAP:
        return None
    if first.nodes and second.nodes:
        is_same_type = bool(np.intersect1d(first.items, second.items).size)
    else:
        is_same_type = first.mention.kind == second.mention.kind and not (first.nodes or second.nodes)
    if not is_same_type:
        return None
    return replace(
        min(first, second, key=lambda argument: argument.mention.similarity),
        positions=(*first.positions, conjunction_index + 1, *second.positions),
        nodes=tuple(sorted({*first.nodes, *second.nodes})),
        intervals=first.intervals + second.intervals,
        items=np.union1d(first.items, second.items),
        conjunction=words[conjunction_index].text.lower(),
    )
