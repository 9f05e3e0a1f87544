"""What makes a query correct in training: the user's answers, or the query from which a question was generated."""

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ...bundle.literals import parse_literal
from ...bundle.typed_graph import TypedGraph
from . import query as q
from .arguments import Argument
from .examples import Example
from .executor import Result
from .grammar import AGGREGATE_KINDS, StepKind, get_operator_id
from .parser import StepIds, get_result_key
from .question_builder import Question
from .schema import Schema
from .search_tables import FORBIDDEN, SearchConstraints
from .step_proposals import get_scale
from .symbols import FIRST_ITEM
from .word_alignment import QuerySymbols

_RELATIVE_TOLERANCE = 1e-4
_BOOLEAN_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}
_MAX_NEIGHBORS = 2000  # of one node by one relation


class Target(Protocol):
    accepts_rejection: bool

    def is_correct(self, question: Question, step_ids: StepIds, result: Result) -> bool: ...

    def build_constraints(self, question: Question) -> SearchConstraints | None:
        """Return constraints under which a search is likelier to find a correct query, or None if there is none."""


class RejectionTarget:
    """The graph cannot answer the question, unless another query still gives the nodes of `result`."""

    accepts_rejection = True

    def __init__(self, result: Result | None = None) -> None:
        self.result_key = get_result_key(result) if isinstance(result, np.ndarray) and len(result) else None

    def is_correct(self, question: Question, step_ids: StepIds, result: Result) -> bool:
        return get_result_key(result) == self.result_key

    def build_constraints(self, question: Question) -> None:
        return None


class AnswerTarget:
    """Any query is correct whose result is exactly the gold answers. Values compare by value."""

    def __init__(self, graph: TypedGraph, example: Example) -> None:
        self.graph = graph
        answers = example.answers or ()
        self.accepts_rejection = not answers
        self.node_sets = [set(nodes) for nodes in example.answer_nodes]
        self.nodes = set().union(*self.node_sets)
        self.values = [literal[1] for literal in map(parse_literal, answers) if literal]
        if len(self.values) < len(answers):
            self.values = []
        self.boolean = _BOOLEAN_ANSWERS.get(answers[0].strip().lower()) if len(answers) == 1 else None
        self.is_in_graph = all(self.node_sets) or bool(self.values) or self.boolean is not None

    def is_correct(self, question: Question, step_ids: StepIds, result: Result) -> bool:
        return self.matches(result)

    def matches(self, result: Result) -> bool:
        if isinstance(result, bool):
            return result == self.boolean
        if isinstance(result, float):
            return len(self.values) == 1 and math.isclose(result, self.values[0], rel_tol=_RELATIVE_TOLERANCE)
        if len(result) > max(len(self.nodes), len(self.values)):
            return False
        members = set(result.tolist())
        if members <= self.nodes and all(members & nodes for nodes in self.node_sets):
            return True
        return bool(self.values) and set(self.graph.values[result].tolist()) == set(self.values)

    def build_constraints(self, question: Question) -> SearchConstraints | None:
        if not self.is_in_graph:
            return None
        schema, steps, items = question.schema, question.steps, question.symbols.items
        item_symbols = slice(FIRST_ITEM, question.symbols.first_argument)
        symbol_bits = np.zeros(len(steps.is_nullable), np.int64)
        is_final_type = np.ones(len(symbol_bits), bool)
        excluded_kinds = set(AGGREGATE_KINDS)
        if self.boolean is not None:
            excluded_kinds.remove(StepKind.EXISTS)
        elif len(self.values) == 1:
            excluded_kinds -= {StepKind.COUNT, StepKind.TOTAL}
        elif self.nodes:
            nodes = np.array(sorted(self.node_sets[0] or self.nodes))
            is_final_type[item_symbols] = np.isin(schema.inverses[items], schema.find_node_items(nodes))
            if schema.is_large:
                symbol_bits[item_symbols] = np.where(
                    np.isin(items, find_connecting_items(question, nodes)) | (items >= schema.directed_count),
                    0,
                    FORBIDDEN,
                )
        step_bits = combine_symbol_bits(question, symbol_bits)
        step_bits[np.isin(steps.kinds, list(excluded_kinds))] = FORBIDDEN
        return SearchConstraints(step_bits, 0, is_final_type)


class QueryTarget:
    """A correct query has the result of `query`, and the same relations, operators and arguments in any order."""

    accepts_rejection = False

    def __init__(self, question: Question, query: q.Query, result: Result) -> None:
        self.result_key = get_result_key(result)
        self.query = query
        symbol_bits = np.full(len(question.steps.is_nullable), FORBIDDEN, np.int64)
        item_bits = symbol_bits[FIRST_ITEM : question.symbols.first_argument]
        item_bits[question.symbols.items >= question.schema.directed_count] = 0
        if isinstance(query[0], q.StartAtTails):
            symbol_bits[_find_relation_symbols(question, query[0].relation)] = 0
        requirements = _find_symbol_groups(question, query)
        for index, symbols in enumerate(sorted(requirements)):
            symbol_bits[list(symbols)] = np.maximum(symbol_bits[list(symbols)], 0) | 1 << index
        is_final_type = np.ones(len(symbol_bits), bool)
        step_bits = combine_symbol_bits(question, symbol_bits)
        self.constraints = SearchConstraints(step_bits, (1 << len(requirements)) - 1, is_final_type)

    def is_correct(self, question: Question, step_ids: StepIds, result: Result) -> bool:
        bits = np.bitwise_or.reduce(self.constraints.step_bits[list(step_ids)])
        return bits == self.constraints.required_bits and get_result_key(result) == self.result_key

    def build_constraints(self, question: Question) -> SearchConstraints:
        return self.constraints


def list_query_symbols(question: Question, query: q.Query) -> QuerySymbols | None:
    """Return None if the question lacks one. The items include the classes that the other symbols imply."""
    groups = _find_symbol_groups(question, query)
    if isinstance(query[0], q.StartAtTails):
        groups.add(tuple(_find_relation_symbols(question, query[0].relation)))
    if () in groups:
        return None
    schema, symbols = question.schema, question.symbols
    class_nodes = [step.class_node for step in query if isinstance(step, q.StartAtClass | q.FilterClass)]
    class_items = schema.directed_count + schema.class_nodes.searchsorted(class_nodes)
    class_rows = set(np.flatnonzero(np.isin(symbols.items, class_items)).tolist())
    argument_groups = [group for group in groups if group[0] >= symbols.first_argument]
    arguments = [
        max(group, key=lambda symbol: _rank_argument(symbols.get_argument(symbol))) for group in argument_groups
    ]
    relation_groups = sorted(group for group in groups if FIRST_ITEM <= group[0] < symbols.first_argument)
    for symbol in (*arguments, *(group[0] for group in relation_groups)):
        class_rows.update(row - 1 for row in symbols.implied_classes[symbol - FIRST_ITEM].ravel().tolist() if row)
    operators = sorted(group[0] for group in groups if group[0] < FIRST_ITEM)
    return QuerySymbols(operators, relation_groups + [(FIRST_ITEM + row,) for row in sorted(class_rows)], arguments)


def _rank_argument(argument: Argument) -> tuple[bool, int]:
    """Of the arguments that hold some nodes or values, the one meant is no union if possible, and the longest."""
    return not argument.conjunction, len(argument.positions)


def combine_symbol_bits(question: Question, symbol_bits: np.ndarray) -> np.ndarray:
    """Return each step's union of its symbols' bits. FORBIDDEN has every bit set, so it prevails."""
    return np.bitwise_or.reduce(np.append(symbol_bits, 0)[question.steps.symbols], axis=1)


def find_connecting_items(question: Question, answer_nodes: np.ndarray) -> np.ndarray:
    """Return both directions of the relations on the paths of one or two edges from a mention to `answer_nodes`."""
    schema = question.schema
    mentioned_nodes = np.array([node for argument in question.symbols.arguments for node in argument.nodes], np.int64)
    first_relations, first_neighbors = _list_edges(schema, mentioned_nodes)
    last_relations, last_neighbors = _list_edges(schema, answer_nodes)
    items = np.concatenate(
        [
            first_relations[np.isin(first_neighbors, np.concatenate([answer_nodes, last_neighbors]))],
            last_relations[np.isin(last_neighbors, first_neighbors)],
        ]
    )
    return np.union1d(items, schema.inverses[items])


def _list_edges(schema: Schema, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the relations and tails of the edges of `nodes`."""
    _, relations, starts, sizes = schema.adjacency.list_edge_groups(nodes)
    groups, tails = schema.adjacency.gather_tails(starts, np.minimum(sizes, _MAX_NEIGHBORS))
    return relations[groups], tails


def _find_relation_symbols(question: Question, relation: int) -> list[int]:
    directions = (relation, question.schema.inverses[relation])
    return (FIRST_ITEM + np.flatnonzero(np.isin(question.symbols.items, directions))).tolist()


def _find_symbol_groups(question: Question, query: q.Query) -> set[tuple[int, ...]]:
    groups: set[tuple[int, ...]] = set()
    type_path: q.RelationPath = ()  # the relation whose tails the set holds
    for step in query:
        if isinstance(step, q.Follow | q.StartAtTails):
            type_path = (step.relation,)
        elif isinstance(step, q.Superlative) and not step.path:
            step = replace(step, path=type_path)
        groups.update(map(tuple, _list_required_symbols(question, step)))
    return groups


def _list_required_symbols(question: Question, step: Any) -> list[list[int]]:
    """Return, for each relation, operator and argument of `step`, the symbols that can stand for it."""
    path: q.RelationPath = getattr(step, "path", ())
    if getattr(step, "relation", None) is not None and not isinstance(step, q.StartAtTails):
        path = (step.relation,)
    requirements = [_find_relation_symbols(question, relation) for relation in path]
    requirements += [_find_relation_symbols(question, relation) for relation in getattr(step, "reference_path", ())]
    if (operator_id := _get_step_operator_id(question.schema, step, path)) is not None:
        requirements.append([operator_id])

    arguments = list(enumerate(question.symbols.arguments, question.symbols.first_argument))
    if nodes := getattr(step, "nodes", None):
        requirements.append([symbol for symbol, argument in arguments if set(nodes) <= set(argument.nodes)])
    is_flag = bool(path) and question.schema.get_profile(path[-1]).tail_kind.name == "BOOLEAN"
    if hasattr(step, "intervals") and not is_flag:
        requirements.append(
            [
                symbol
                for symbol, argument in arguments
                if len(argument.intervals) == len(step.intervals)
                and np.allclose(sorted(argument.intervals), sorted(step.intervals), rtol=1e-6)
            ]
        )
    return requirements


def _get_step_operator_id(schema: Schema, step: Any, path: q.RelationPath) -> int | None:
    if isinstance(step, q.Aggregate):
        return get_operator_id(step.function)
    if isinstance(step, q.ExcludeStart):
        return get_operator_id("other")
    if getattr(step, "is_negated", False):
        return get_operator_id("not")
    name = getattr(step, "comparator", "=")
    if isinstance(step, q.Superlative):
        name = "max" if step.is_maximum else "min"
    if name == "=":
        return None
    is_count = isinstance(step, q.FilterCount) or getattr(step, "by_count", False)
    return get_operator_id(name, "count" if is_count else get_scale(schema.get_profile(path[-1])))
