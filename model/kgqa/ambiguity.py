"""Finds the namesakes between which a question does not decide, and describes them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...bundle.typed_graph import TypedGraph
from .executor import Executor
from .grammar import SLOT_COUNT
from .parser import Candidate, Ranking, get_result_key
from .question_builder import Question
from .search_tables import NO_SYMBOL

_MAX_NAMESAKES = 20
_RIVAL_MARGIN = 0.7  # in log odds
_FACTS_PER_NAMESAKE = 2


def find_namesakes(executor: Executor, question: Question, ranking: Ranking, best: Candidate) -> list[int]:
    """Return the nodes of one name if at least two of them give different answers, and otherwise []."""
    for index, positions, nodes in _list_named_nodes(question, best):
        step: Any = best.query[index]
        results = {
            node: executor.execute((*best.query[:index], replace(step, nodes=(node,)), *best.query[index + 1 :]))
            for node in (nodes[:_MAX_NAMESAKES] if len(nodes) > 1 else ())
        }
        informative = {node: result for node, result in results.items() if _is_informative(result)}
        if len(set(map(get_result_key, informative.values()))) > 1:
            return list(informative)
        for rival in ranking.candidates:
            if rival.score < best.score - _RIVAL_MARGIN:
                break
            if _is_informative(rival.result) and get_result_key(rival.result) != get_result_key(best.result):
                for _, rival_positions, rival_nodes in _list_named_nodes(question, rival):
                    if rival_positions == positions and rival_nodes != nodes:
                        return [*nodes, *rival_nodes][:_MAX_NAMESAKES]
    return []


def describe_namesake(graph: TypedGraph, node: int) -> str:
    """Return the name of `node` with a few of its facts, as in "Springfield (type: city, state: Ohio)"."""
    adjacency = graph.adjacency
    _, relations, starts, _ = adjacency.list_edge_groups(np.array([node]))
    tails = adjacency.tails[starts]
    order = np.lexsort((~np.isnan(graph.values[tails]), relations >= adjacency.relation_count))
    facts = [
        f"{adjacency.labels[relations[index]]}: {adjacency.names[tails[index]].as_py()}"
        for index in order[: _FACTS_PER_NAMESAKE + len(graph.class_relations)]
    ]
    return f"{adjacency.names[node].as_py()} ({', '.join(facts)})"


def _list_named_nodes(question: Question, candidate: Candidate) -> list[tuple[int, tuple[int, ...], tuple[int, ...]]]:
    """Return the step index, the word positions and the nodes of each single name in the candidate's query."""
    symbols = question.steps.symbols[list(candidate.hypothesis.step_ids), SLOT_COUNT - 1].tolist()
    arguments = {
        index: question.symbols.get_argument(symbol) for index, symbol in enumerate(symbols) if symbol != NO_SYMBOL
    }
    return [
        (index, argument.positions, argument.nodes)
        for index, argument in arguments.items()
        if argument.nodes and not argument.conjunction
    ]


def _is_informative(result: object) -> bool:
    return bool(len(result) if isinstance(result, np.ndarray) else result)
