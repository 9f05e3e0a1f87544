"""The interface of every model that answers questions about a graph, and the logic that they share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from ...base.progress import ProgressCallback, no_op_progress, show_progress
from ...bundle.adjacency import AdjacencyIndex
from ...bundle.bundle import Bundle
from ...bundle.shard import Shard
from ...bundle.typed_graph import TypedGraph
from ..retrieval.verbalizer import Fact, Hop, Verbalizer
from ..settings import ModelSettings, TrainSettings
from ..tasks.base import Outcome, Prediction
from ..tasks.graph import resolve_gold_name

_MAX_STORED_EVIDENCE = 1000  # answers with evidence, for each dev question
_CLASS_TEMPLATE = "{head} is a {tail}"


class PredictionPair(NamedTuple):
    answer: Prediction
    forced: Prediction  # the best guess, even if `answer` is a refusal


class GraphPredictor:
    table_names: ClassVar[tuple[str, ...]] = ("questions",)  # the tables of a shard that it reads

    def __init__(self, graph: TypedGraph) -> None:
        self.graph = graph

    def answer_questions(self, shard: Shard, always_answer: bool, page: slice | None) -> Iterable[PredictionPair]:
        """With a `page`, the predictions' `details` list all `answers`, and those in `page` have their evidence."""
        raise NotImplementedError

    def retrieve_facts(self, shard: Shard, top: int, verbalizer: Verbalizer) -> list[list[Fact]]:
        """Return at most `top` facts for each question: the evidence for its answers."""
        raise NotImplementedError

    def build_verbalizer(self, templates: Mapping[str, str]) -> Verbalizer:
        """`templates` is facts.wording."""
        adjacency = self.graph.adjacency
        class_templates = {adjacency.labels[relation]: _CLASS_TEMPLATE for relation in self.graph.class_relations}
        return Verbalizer(adjacency.names, adjacency.relations, {**class_templates, **templates})

    def predict(
        self, shard: Shard, always_answer: bool = False, advance: ProgressCallback = no_op_progress
    ) -> list[Prediction]:
        predictions = [pair.answer for pair in self.answer_questions(shard, always_answer, None)]
        advance(len(predictions))
        return predictions

    def predict_split(self, bundle: Bundle, split: str) -> list[Outcome]:
        outcomes: list[Outcome] = []
        with show_progress("evaluate", bundle.count_questions(split)) as advance:
            for shard in bundle.iter_shards(split, *self.table_names, "question_answers"):
                pairs = list(self.answer_questions(shard, False, slice(_MAX_STORED_EVIDENCE)))
                gold_answers = get_gold_names(shard, self.graph.adjacency, [pair.forced.text for pair in pairs])
                outcomes += [Outcome(*pair, gold) for pair, gold in zip(pairs, gold_answers, strict=True)]
                advance(len(pairs))
        return outcomes


def select_variant_graph(graph: TypedGraph, model_settings: ModelSettings, train_settings: TrainSettings) -> TypedGraph:
    """Return the graph that the model's variant executes its queries on."""
    return graph.shuffle_edges(train_settings.seed) if model_settings.variant == "shuffled" else graph


def get_gold_names(
    shard: Shard, adjacency: AdjacencyIndex, predictions: Sequence[Sequence[str]]
) -> list[list[str] | None]:
    """Return each question's gold answers under their display names, or None for an unlabelled question."""
    node_lists = shard["question_answers"]["concepts"].combine_chunks().flatten()
    name_lists = iter(pa.ListArray.from_arrays(node_lists.offsets, adjacency.names.take(node_lists.values)).to_pylist())
    gold_names: list[list[str] | None] = []
    for answers, predicted_names in zip(shard["questions"]["answers"].to_pylist(), predictions, strict=True):
        names = [resolve_gold_name(answer["text"], next(name_lists), predicted_names) for answer in answers or ()]
        gold_names.append(None if answers is None else names)
    return gold_names


def format_paths(adjacency: AdjacencyIndex, paths: Sequence[Sequence[Hop]]) -> list[dict[str, Any]]:
    """Return each of the non-empty `paths` as {concepts, relations}, with display names and relation labels."""
    return [
        {
            "concepts": [adjacency.names[node].as_py() for node in (path[0].head, *(hop.tail for hop in path))],
            "relations": [[adjacency.labels[hop.relation]] for hop in path],
        }
        for path in paths
    ]
