"""What the tails of a directed relation are, for describing a query."""

import re
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...bundle.typed_graph import NodeKind, TypedGraph
from ..retrieval.predicates import parse_relation
from ..retrieval.relation_phrases import PhraseForm, RelationPhrase, parse_class_name

_YEAR_RANGE = (1000, 2100)
_MAX_SAMPLE_SIZE = 20_000
_TEMPORAL_NAME_PATTERN = re.compile(r"\b(?:year|date|since|season|birth|death)\b")


class RelationType(NamedTuple):
    phrase: RelationPhrase  # of the forward relation, in a form that takes a tail
    flag_phrase: RelationPhrase  # as parsed, for a condition on a boolean tail
    is_inverse: bool
    tail_kind: NodeKind  # the most frequent one
    tail_class_noun: str  # of the smallest class that has every sampled tail, or empty
    is_temporal: bool  # the tails are dates, times or years
    is_functional: bool  # a head has one tail

    @property
    def names_tail(self) -> bool:
        """Whether the phrase is a noun for the tail in this direction: `capital`, or the inverse of `capital_of`."""
        return self.phrase.form is (PhraseForm.INVERSE_NOUN if self.is_inverse else PhraseForm.NOUN)

    @property
    def names_head(self) -> bool:
        return self.phrase.form is (PhraseForm.NOUN if self.is_inverse else PhraseForm.INVERSE_NOUN)


_CACHE: WeakKeyDictionary[TypedGraph, dict[int, RelationType]] = WeakKeyDictionary()


def get_relation_type(graph: TypedGraph, relation: int) -> RelationType:
    """Return the type of the directed `relation`. The first call for it scans the graph."""
    relation_types = _CACHE.setdefault(graph, {})
    if relation not in relation_types:
        relation_types[relation] = _infer_relation_type(graph, relation)
    return relation_types[relation]


def _infer_relation_type(graph: TypedGraph, relation: int) -> RelationType:
    adjacency = graph.adjacency
    inverse = adjacency.invert_relation(relation)
    heads, tails = _sample_heads(graph, relation), _sample_heads(graph, inverse)
    is_inverse = relation >= adjacency.relation_count
    forward_tails = heads if is_inverse else tails
    has_literal_tail = bool((graph.kinds[forward_tails] >= NodeKind.STRING).any())
    phrase = parse_relation(adjacency.relations, min(relation, inverse), has_literal_tail)

    values = graph.values[tails]
    has_value = ~np.isnan(values)
    if 2 * has_value.sum() > len(tails):
        kinds = np.maximum(graph.kinds[tails[has_value]], NodeKind.NUMBER)  # an entity with a value counts as a number
    else:
        kinds = graph.kinds[tails]
    tail_kind = NodeKind(int(np.bincount(kinds, minlength=1).argmax()))
    values = values[has_value]
    are_years = np.all((values >= _YEAR_RANGE[0]) & (values <= _YEAR_RANGE[1]) & (values == values.round()))
    is_event = phrase.is_past or phrase.preposition or _TEMPORAL_NAME_PATTERN.search(phrase.text)
    is_temporal = tail_kind in (NodeKind.DATE, NodeKind.TIME) or (
        tail_kind == NodeKind.NUMBER and are_years and is_event
    )
    is_functional = adjacency.find_edge_groups(heads, relation)[1].max(initial=0) <= 1
    class_noun = _find_class_noun(graph, tails)
    has_temporal_tail = get_relation_type(graph, inverse).is_temporal if is_inverse else is_temporal
    has_boolean_tail = len(forward_tails) > 0 and (graph.kinds[forward_tails] == NodeKind.BOOLEAN).all()
    link_phrase = _adapt_phrase(phrase, bool(has_temporal_tail), bool(has_boolean_tail))
    return RelationType(link_phrase, phrase, is_inverse, tail_kind, class_noun, bool(is_temporal), bool(is_functional))


def _sample_heads(graph: TypedGraph, relation: int) -> np.ndarray:
    """Return at most _MAX_SAMPLE_SIZE evenly spaced heads of `relation`."""
    heads = graph.adjacency.find_heads(relation)
    return heads[:: len(heads) // _MAX_SAMPLE_SIZE + 1]


def _adapt_phrase(phrase: RelationPhrase, has_temporal_tail: bool, has_boolean_tail: bool) -> RelationPhrase:
    """Return a phrase that reads well with a tail, in both directions."""
    if phrase.form is PhraseForm.ADJECTIVE or (has_boolean_tail and phrase.form is not PhraseForm.NOUN):
        noun = f'"{phrase.text}" flag'
        return RelationPhrase(PhraseForm.NOUN, phrase.words, noun, noun=noun)
    if phrase.form is PhraseForm.PREPOSITIONAL and phrase.noun:  # in_language
        return RelationPhrase(PhraseForm.NOUN, phrase.words, phrase.noun, noun=phrase.noun)
    template = phrase.build_template(has_date_tail=True)
    if has_temporal_tail and template != phrase.build_template():  # founded
        form = PhraseForm.PREPOSITIONAL if " was " in template else PhraseForm.ACTIVE
        return replace(phrase, form=form, text=f"{phrase.text} in", preposition="in")
    return phrase


def _find_class_noun(graph: TypedGraph, nodes: np.ndarray) -> str:
    adjacency = graph.adjacency
    candidates: list[tuple[int, int]] = []  # the size of a class, and its node
    for relation in graph.class_relations:
        class_nodes = adjacency.gather_tails(*adjacency.find_edge_groups(nodes, relation))[1]
        class_nodes, counts = np.unique(class_nodes, return_counts=True)
        common_classes = class_nodes[counts == len(nodes)]
        candidates += zip(adjacency.get_degrees(common_classes).tolist(), common_classes.tolist(), strict=True)
    return parse_class_name(adjacency.names[min(candidates)[1]].as_py()) if candidates else ""
