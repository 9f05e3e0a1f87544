"""What a user needs to know about a graph in order to ask it: its schema, its names, and example questions."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ...base.inflection import remove_s_suffix
from ...bundle.typed_graph import NodeKind, TypedGraph
from .answerer import format_result
from .executor import Executor, LimitExceededError
from .generation.generator import generate_questions
from .linking.entity_linker import EntityLinker
from .linking.words import is_function_word, split_words, tokenize_name
from .query import StartAtClass
from .schema import Schema

_MAX_LISTED_CLASSES = 5  # in a relation's domain or range
_CANDIDATES_PER_QUESTION = 12
_SEED = 1_000_003  # not a likely train.seed, so the questions are not those of training


class GraphSummary:
    def __init__(self, graph: TypedGraph) -> None:
        self.graph = graph
        self.adjacency = graph.adjacency
        self.executor = Executor(graph)

    def describe_schema(self) -> dict[str, Any]:
        """Return the result of `Reader.describe_schema`."""
        adjacency = self.adjacency
        _, group_relations = adjacency.list_group_keys()
        group_sizes = np.diff(adjacency.tail_offsets)[:-1]
        edge_counts = np.bincount(group_relations, group_sizes)[: adjacency.relation_count].astype(np.int64)
        classes = [
            {"name": adjacency.names[node].as_py(), "count": np.size(self.executor.execute((StartAtClass(node),)))}
            for node in self._schema.class_nodes.tolist()
        ]
        relations = [
            {
                "name": adjacency.labels[relation],
                "count": int(edge_counts[relation]),
                "domain": self._list_tail_types(adjacency.invert_relation(relation)),
                "range": self._list_tail_types(relation),
                "description": self.graph.relation_descriptions.get(relation, ""),
            }
            for relation in adjacency.used_relation_ids.tolist()
            if relation not in self.graph.class_relations
        ]
        return {
            "node_count": len(adjacency.names),
            "triple_count": int(edge_counts.sum()),
            "classes": sorted(classes, key=lambda item: -item["count"]),
            "relations": sorted(relations, key=lambda item: -item["count"]),
        }

    def find_names(self, text: str, count: int) -> list[str]:
        return self._linker.suggest_names(text, count)

    def generate_candidates(self, count: int) -> dict[str, list[str]]:
        """Return question -> gold answers, for enough answerable questions to select `count` examples from.

        Those that keep closest to the graph's own words come first.
        """
        candidates = {}
        for text, query in generate_questions(self.graph, _CANDIDATES_PER_QUESTION * count, _SEED):
            # The generator also writes questions in lower case and without punctuation, for training.
            if query and text[0].isupper() and text.endswith("?"):
                with suppress(LimitExceededError):
                    candidates[text] = format_result(self.graph, self.executor.execute(query))
        ranked_texts = sorted(candidates, key=self._count_paraphrased_words)
        return {text: candidates[text] for text in ranked_texts if candidates[text]}

    def _count_paraphrased_words(self, text: str) -> int:
        """Count the content words that are neither part of a name or a value, nor a word of the schema."""
        words = [word.text for word in split_words(text) if word.text.islower() and not is_function_word(word)]
        return sum(remove_s_suffix(word) not in self._schema_words for word in words)

    @cached_property
    def _schema_words(self) -> set[str]:
        class_names = self.adjacency.names.take(self._schema.class_nodes).to_pylist()
        phrases = [*self.adjacency.relations["phrases"], *class_names]
        return {remove_s_suffix(token) for phrase in phrases for token in tokenize_name(phrase)}

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self.graph)

    @cached_property
    def _linker(self) -> EntityLinker:
        return EntityLinker(self.graph)

    def _list_tail_types(self, relation: int) -> list[str]:
        """Return the most frequent classes of the tails of `relation`, or else the name of their literal type."""
        _, items, fractions = self._schema.list_type_items(np.array([relation]))
        class_items = [item for item in items[np.argsort(-fractions)].tolist() if self._schema.is_class(item)]
        class_nodes = map(self._schema.get_class_node, class_items[:_MAX_LISTED_CLASSES])
        tail_kind = self._schema.get_profile(relation).tail_kind
        literal_types = [] if tail_kind == NodeKind.ENTITY else [tail_kind.name.lower()]
        return [self.adjacency.names[node].as_py() for node in class_nodes] or literal_types
