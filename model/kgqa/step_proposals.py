"""Lists the type-correct steps that can be made from a question's symbols, and converts them to query steps.

A relation that leads to an argument or to counted nodes is scored in the opposite direction, from there to the set.
"who manages Ann" and "who manages the most people" then use one symbol.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...bundle.typed_graph import NodeKind
from . import query as q
from .arguments import Argument
from .grammar import (
    COMMUTATIVE_KINDS,
    COMPARATORS,
    IMPLICIT_OPERATORS,
    OPERATORS,
    Level,
    StepKind,
    build_slot_roles,
    get_operator_id,
)
from .schema import ORDERED_KINDS, RelationProfile, Schema
from .search_tables import NO_SYMBOL, StepTable
from .symbols import FIRST_ITEM, Symbols

_NOT = get_operator_id("not")
_POLARITIES = (NO_SYMBOL, _NOT)
_MAX_TWO_RELATION_PATHS = 24  # for one argument, or for all superlatives
_RANGE_MARGIN = 0.25  # of a relation's range, by which a value may exceed it
_MAX_COMPARED_COUNT = 1000


class _Proposal(NamedTuple):
    kind: StepKind
    item: int = NO_SYMBOL
    inner_item: int = NO_SYMBOL
    operator: int = NO_SYMBOL
    argument: int = NO_SYMBOL
    input_symbol: int = NO_SYMBOL
    output_symbol: int = NO_SYMBOL
    argument_level: int = Level.NEUTRAL


def get_scale(profile: RelationProfile) -> str:
    return "time" if profile.is_temporal else "number"


def propose_steps(schema: Schema, symbols: Symbols, relevance: np.ndarray) -> StepTable:
    proposer = _StepProposer(schema, symbols, relevance)
    rows = np.fromiter(chain.from_iterable(proposer.iter_proposals()), np.int32).reshape(-1, len(_Proposal._fields))
    kinds, step_symbols = rows[:, 0].copy(), rows[:, 1:5].copy()
    input_symbols, output_symbols, argument_levels = rows[:, 5:].T.copy()
    symbol_count = len(symbols.inverses)
    mention_masks, mention_anchors = np.zeros(symbol_count, np.int64), np.zeros(symbol_count, np.int64)
    for symbol, argument in enumerate(symbols.arguments, symbols.first_argument):
        mention_masks[symbol] = sum(1 << position for position in argument.positions)
        mention_anchors[symbol] = argument.positions[-1]
    is_nullable = mention_masks == 0
    is_nullable[:FIRST_ITEM] = [operator.name in IMPLICIT_OPERATORS for operator in OPERATORS]
    return StepTable(
        kinds,
        step_symbols,
        build_slot_roles(kinds, step_symbols[:, 2]),
        input_symbols,
        output_symbols,
        argument_levels,
        np.isin(kinds, COMMUTATIVE_KINDS),
        proposer.compatibility,
        mention_masks,
        mention_anchors,
        is_nullable,
    )


class _StepProposer:
    def __init__(self, schema: Schema, symbols: Symbols, relevance: np.ndarray) -> None:
        self.schema = schema
        self.symbols = symbols
        self.inverses: list[int] = symbols.inverses.tolist()
        self.relevance: list[float] = [0.0] * FIRST_ITEM + relevance[symbols.items].tolist()
        relation_count = int(np.count_nonzero(symbols.items < schema.directed_count))
        self.relations = range(FIRST_ITEM, FIRST_ITEM + relation_count)
        self.profiles = {symbol: schema.get_profile(symbols.get_item(symbol)) for symbol in self.relations}
        self.ordered = [symbol for symbol in self.relations if self.profiles[symbol].tail_kind in ORDERED_KINDS]
        self.links = [symbol for symbol in self.relations if not self._has_values(symbol)]
        self.salient_links = [symbol for symbol in self.links if symbols.is_salient[symbol - FIRST_ITEM]]
        # An extreme operator fits a set of values of its scale.
        self.compatibility = symbols.compatibility.copy()
        for symbol in self.ordered:
            self.compatibility[symbol, self._get_extremes(get_scale(self.profiles[symbol]))] = Level.COMMON

    def iter_proposals(self) -> Iterator[_Proposal]:
        yield from self._propose_traversals()
        yield from self._propose_conditions()
        yield from self._propose_superlatives()
        for symbol, argument in enumerate(self.symbols.arguments, self.symbols.first_argument):
            if argument.term:
                yield from self._propose_term_filter(symbol, argument.term.relation)
            elif argument.nodes:
                yield from self._propose_node_steps(symbol)
            else:
                yield from self._propose_value_filters(symbol, argument)
        yield _Proposal(StepKind.EXCLUDE_START, operator=get_operator_id("other"))
        yield _Proposal(StepKind.COUNT, operator=get_operator_id("count"))
        yield _Proposal(StepKind.EXISTS, operator=get_operator_id("exists"))

    def _has_values(self, relation: int) -> bool:
        """Whether either end of `relation` is a number, a date, a time or a boolean."""
        return (
            max(self.profiles[relation].tail_kind, self.profiles[self.inverses[relation]].tail_kind) > NodeKind.STRING
        )

    def _get_extremes(self, scale: str) -> list[int]:
        return [get_operator_id("max", scale), get_operator_id("min", scale)]

    def _get_comparators(self, scale: str) -> list[int]:
        return [get_operator_id(comparator, scale) for comparator in COMPARATORS]

    def _select_paths(self, paths: list[tuple[int, int]]) -> list[tuple[int, int]]:
        paths.sort(key=lambda path: -self.relevance[path[0]] - self.relevance[path[1]])
        return paths[:_MAX_TWO_RELATION_PATHS]

    def _propose_traversals(self) -> Iterator[_Proposal]:
        for symbol in self.relations:
            if self.profiles[self.inverses[symbol]].tail_kind != NodeKind.BOOLEAN:
                yield _Proposal(StepKind.FOLLOW, symbol, input_symbol=symbol, output_symbol=symbol)
            has_class = self._has_values(symbol) and self.symbols.implied_classes[symbol - FIRST_ITEM].any()
            if self.symbols.is_salient[symbol - FIRST_ITEM] and not has_class:
                yield _Proposal(StepKind.START_TAILS, symbol, output_symbol=symbol)
        for symbol in range(self.relations.stop, self.symbols.first_argument):
            yield _Proposal(StepKind.START_CLASS, symbol, output_symbol=symbol)
            yield _Proposal(StepKind.FILTER_CLASS, symbol, input_symbol=symbol, output_symbol=symbol)

    def _propose_conditions(self) -> Iterator[_Proposal]:
        for operator in _POLARITIES:
            for symbol in self.salient_links:
                yield _Proposal(StepKind.FILTER_HAS, symbol, operator=operator, input_symbol=self.inverses[symbol])
            for symbol in self.relations:
                if self.profiles[symbol].tail_kind == NodeKind.BOOLEAN:
                    yield _Proposal(StepKind.FILTER_FLAG, symbol, operator=operator, input_symbol=symbol)
        for symbol in self.ordered:
            if self.profiles[symbol].tail_kind == NodeKind.NUMBER:
                for name in ("sum", "average"):
                    yield _Proposal(StepKind.TOTAL, symbol, operator=get_operator_id(name), input_symbol=symbol)

    def _propose_superlatives(self) -> Iterator[_Proposal]:
        for scale in ("number", "time"):
            for operator in self._get_extremes(scale):
                yield _Proposal(StepKind.EXTREME_VALUE, operator=operator, input_symbol=operator)
        paths = [(link, key) for link in self.salient_links for key in self.ordered if self.compatibility[link, key]]
        for link, key in [(NO_SYMBOL, key) for key in self.ordered] + self._select_paths(paths):
            for operator in self._get_extremes(get_scale(self.profiles[key])):
                yield _Proposal(StepKind.EXTREME_VALUE, key, link, operator, input_symbol=link if link >= 0 else key)
        for symbol in self.salient_links:
            for operator in self._get_extremes("count"):
                yield _Proposal(StepKind.EXTREME_COUNT, symbol, operator=operator, input_symbol=self.inverses[symbol])

    def _propose_node_steps(self, argument: int) -> Iterator[_Proposal]:
        yield _Proposal(StepKind.START_NODES, argument=argument, output_symbol=argument)
        yield _Proposal(StepKind.KEEP_NODES, argument=argument, input_symbol=argument)
        yield _Proposal(StepKind.EXCLUDE_NODES, operator=_NOT, argument=argument, input_symbol=argument)
        levels = self.compatibility[argument].tolist()
        own_links = [symbol for symbol in self.links if levels[symbol]]
        long_paths = [path for link in own_links if levels[link] == Level.PRESENT for path in self._extend_link(link)]
        for link, inner in [(link, NO_SYMBOL) for link in own_links] + self._select_paths(long_paths):
            input_symbol = self.inverses[inner if inner >= 0 else link]
            for operator in _POLARITIES:
                yield _Proposal(
                    StepKind.FILTER_LINKED, link, inner, operator, argument, input_symbol, NO_SYMBOL, levels[link]
                )
        own_keys = [key for key in self.ordered if levels[key] == Level.PRESENT]
        key_pairs = [(key, own) for own in own_keys for key in self.ordered if self._are_comparable(key, own)]
        for key, reference in [(key, NO_SYMBOL) for key in own_keys] + self._select_paths(key_pairs):
            for operator in self._get_comparators(get_scale(self.profiles[key])):
                yield _Proposal(StepKind.FILTER_COMPARED, key, reference, operator, argument, key)

    def _extend_link(self, link: int) -> list[tuple[int, int]]:
        """Return the two-relation paths that start with `link` and do not return along it."""
        levels = self.compatibility[link].tolist()
        return [(link, inner) for inner in self.salient_links if levels[inner] and inner != self.inverses[link]]

    def _are_comparable(self, key: int, other_key: int) -> bool:
        return key != other_key and self.profiles[key].overlaps(self.profiles[other_key])

    def _propose_value_filters(self, symbol: int, argument: Argument) -> Iterator[_Proposal]:
        low, high = argument.intervals[0]
        for key in self.ordered:
            profile = self.profiles[key]
            if profile.tail_kind != argument.mention.kind:
                continue
            margin = _RANGE_MARGIN * (profile.value_range[1] - profile.value_range[0])
            is_in_range = high >= profile.value_range[0] - margin and low <= profile.value_range[1] + margin
            level = Level.IN_RANGE if is_in_range else Level.OUT_OF_RANGE
            # A day without a year has an interval in every year, and so no order.
            comparators = (
                self._get_comparators(get_scale(profile))
                if len(argument.intervals) == 1 or argument.conjunction
                else []
            )
            for operator in (*_POLARITIES, *comparators):
                yield _Proposal(StepKind.FILTER_VALUE, key, NO_SYMBOL, operator, symbol, key, NO_SYMBOL, level)
        if argument.mention.kind == NodeKind.NUMBER and 0 <= low <= _MAX_COMPARED_COUNT and low == round(low):
            for link in self.salient_links:
                for operator in (NO_SYMBOL, *self._get_comparators("count")):
                    yield _Proposal(StepKind.FILTER_COUNT, link, NO_SYMBOL, operator, symbol, self.inverses[link])

    def _propose_term_filter(self, symbol: int, relation: int) -> Iterator[_Proposal]:
        for key in self.ordered:
            if self.symbols.get_item(key) == relation:
                yield _Proposal(StepKind.FILTER_TERM, argument=symbol, input_symbol=key)


def build_step(schema: Schema, symbols: Symbols, kind: int, step_symbols: Sequence[int]) -> q.Step:
    """Return the query step that a row of a StepTable stands for."""
    *item_symbols, operator_symbol, argument_symbol = step_symbols
    path = tuple(symbols.get_item(symbol) for symbol in reversed(item_symbols) if symbol != NO_SYMBOL)
    inverse_path = tuple(schema.inverses[list(path)].tolist())
    operator: Any = "=" if operator_symbol == NO_SYMBOL else OPERATORS[operator_symbol].name
    is_negated = operator == "not"
    argument: Any = argument_symbol != NO_SYMBOL and symbols.get_argument(argument_symbol)
    match kind:
        case StepKind.START_NODES:
            return q.StartAtNodes(argument.nodes)
        case StepKind.START_CLASS:
            return q.StartAtClass(schema.get_class_node(path[0]))
        case StepKind.START_TAILS:
            return q.StartAtTails(path[0])
        case StepKind.FOLLOW:
            return q.Follow(path[0])
        case StepKind.FILTER_CLASS:
            return q.FilterClass(schema.get_class_node(path[0]))
        case StepKind.FILTER_LINKED | StepKind.KEEP_NODES | StepKind.EXCLUDE_NODES:
            return q.FilterLinked(inverse_path, argument.nodes, is_negated)
        case StepKind.FILTER_HAS:
            return q.FilterLinked(inverse_path, None, is_negated)
        case StepKind.FILTER_FLAG:
            return q.FilterValue(path, "=", ((1.0, 1.0),), is_negated)
        case StepKind.FILTER_VALUE:
            return q.FilterValue(path, "=" if is_negated else operator, argument.intervals, is_negated)
        case StepKind.FILTER_COMPARED:
            return q.FilterCompared(path[-1:], operator, argument.nodes, path[:1])
        case StepKind.FILTER_COUNT:
            return q.FilterCount(inverse_path[0], operator, argument.intervals)
        case StepKind.FILTER_TERM:
            _, relation, threshold, is_lower_bound = argument.term
            return q.FilterValue((relation,), ">=" if is_lower_bound else "<=", ((threshold, threshold),))
        case StepKind.EXCLUDE_START:
            return q.ExcludeStart()
        case StepKind.EXTREME_VALUE:
            return q.Superlative(path, operator == "max")
        case StepKind.EXTREME_COUNT:
            return q.Superlative(inverse_path, operator == "max", by_count=True)
    return q.Aggregate(operator, path[0] if path else None)
