"""Answers with a stored route model, from its own graph or from any graph with the same relations."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....base.file_io import read_json
from ....base.progress import console
from ....bundle.adjacency import AdjacencyIndex
from ....bundle.shard import Shard
from ....bundle.typed_graph import TypedGraph
from ...device import set_torch_threads
from ...kgqa.predictor_base import GraphPredictor, PredictionPair, format_paths, select_variant_graph
from ...metadata import ModelMetadata
from ...retrieval.verbalizer import Fact, Hop, Verbalizer
from ...tasks.base import Prediction
from .answer_ranking import NO_ANSWERS, RankedAnswers, rank_answers
from .beam_search import Candidate, search_routes
from .nearest_neighbor_baseline import NearestNeighborPredictor
from .network import FIRST_RELATION, RouteNetwork
from .question_encoding import encode_questions
from .route_executor import Execution, find_path
from .stored_files import build_damaged_model_error, load_weights_and_tokenizer

_BATCH_SIZE = 512
_LOG_ODDS_EPSILON = 1e-4
_MAX_LISTED_RELATIONS = 20


def load_route_predictor(model_directory: Path, metadata: ModelMetadata, graph: TypedGraph) -> GraphPredictor:
    if metadata.settings.variant == "text":
        return NearestNeighborPredictor(model_directory, graph)
    return RoutePredictor(model_directory, metadata, graph)


class RoutePredictor(GraphPredictor):
    table_names = ("questions", "question_parses")

    def __init__(self, model_directory: Path, metadata: ModelMetadata, graph: TypedGraph) -> None:
        super().__init__(graph)
        self.adjacency = select_variant_graph(graph, metadata.settings, metadata.training).adjacency
        self.max_hops = metadata.graph["paths"]["hops"]
        self.threshold = metadata.threshold or 0
        self.action_relations = _map_actions(read_json(model_directory / "relations.json"), self.adjacency)
        weights, self.tokenizer = load_weights_and_tokenizer(model_directory)
        try:
            self.platt_slope, self.platt_offset = weights.pop("calibration").tolist()
            self.network = RouteNetwork.from_stored_weights(weights)
        except (KeyError, RuntimeError) as error:
            raise build_damaged_model_error(model_directory, error) from None

        unknown_ids = np.setdiff1d(self.adjacency.used_relation_ids, self.action_relations)
        self.unknown_relations = [self.adjacency.labels[relation] for relation in unknown_ids]
        if self.unknown_relations:
            listed_names = ", ".join(self.unknown_relations[:_MAX_LISTED_RELATIONS])
            if len(unknown_ids) > _MAX_LISTED_RELATIONS:
                listed_names += f" and {len(unknown_ids) - _MAX_LISTED_RELATIONS:,} more"
            console.print(f"{model_directory}: never saw these relations, and does not follow them: {listed_names}")

    def answer_questions(self, shard: Shard, always_answer: bool, page: slice | None) -> list[PredictionPair]:
        pairs = []
        for question_id, ranked in zip(shard["questions"]["id"].to_pylist(), self._rank_answers(shard), strict=True):
            forced = self._build_prediction(question_id, ranked, page)
            is_answered = always_answer or ranked.null_log_odds <= self.threshold
            pairs.append(PredictionPair(forced if is_answered else self._build_abstention(question_id, ranked), forced))
        return pairs

    def retrieve_facts(self, shard: Shard, top: int, verbalizer: Verbalizer) -> list[list[Fact]]:
        facts_by_question = []
        for ranked in self._rank_answers(shard):
            facts = []
            if ranked.execution and ranked.null_log_odds <= self.threshold:
                path_lists = self._trace_paths(ranked.execution, ranked.order[:top])
                for paths, score in zip(path_lists, self._calibrate_scores(ranked), strict=False):
                    facts.append(verbalizer.verbalize_path([hop for path in paths for hop in path], score))
            facts_by_question.append(facts)
        return facts_by_question

    @set_torch_threads(1)  # the matrices are so small that more threads only add synchronization
    def _rank_answers(self, shard: Shard) -> list[RankedAnswers]:
        questions = encode_questions(shard, self.tokenizer, self.adjacency.names)
        results = [NO_ANSWERS] * len(questions)
        rows = [row for row, question in enumerate(questions) if len(question.concepts)]
        rows.sort(key=lambda row: len(questions[row].token_ids))
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE]
            batch = [questions[row] for row in batch_rows]
            candidate_lists = search_routes(self.network, self.adjacency, self.action_relations, batch, self.max_hops)
            for row, candidates in zip(batch_rows, candidate_lists, strict=True):
                results[row] = rank_answers(self.adjacency, candidates)
        return results

    def _calibrate_scores(self, ranked: RankedAnswers) -> list[float]:
        """Apply Platt scaling to the probabilities of `ranked`."""
        complements = np.maximum(1 - ranked.probabilities, 0)
        log_odds = np.log(ranked.probabilities + _LOG_ODDS_EPSILON) - np.log(complements + _LOG_ODDS_EPSILON)
        return (1 / (1 + np.exp(-self.platt_slope * log_odds - self.platt_offset))).tolist()

    def _build_prediction(self, question_id: str, ranked: RankedAnswers, page: slice | None) -> Prediction:
        if ranked.execution is None:
            return self._build_abstention(question_id, ranked)
        names = self.adjacency.names.take(ranked.execution.answer_set[ranked.order]).to_pylist()
        scores = self._calibrate_scores(ranked)
        answers: list[dict[str, Any]] = []
        if page:
            answers = [{"name": name, "score": score} for name, score in zip(names, scores, strict=True)]
            path_lists = self._trace_paths(ranked.execution, ranked.order[page])
            for answer, paths in zip(answers[page], path_lists, strict=True):
                for key, path in zip(("path", "also"), format_paths(self.adjacency, paths), strict=False):
                    answer[key] = path | {"score": answer["score"]}
        details = {"answers": answers, "unknown_relations": self.unknown_relations}
        return Prediction(question_id, list(dict.fromkeys(names)), None, None, scores[0], details)

    def _build_abstention(self, question_id: str, ranked: RankedAnswers) -> Prediction:
        confidence = 1 / (1 + math.exp(-ranked.null_log_odds))
        reason = _describe_abstention(self.adjacency, ranked.empty_candidate)
        details = {"answers": [], "reason": reason, "unknown_relations": self.unknown_relations}
        return Prediction(question_id, [], None, None, confidence, details)

    def _trace_paths(self, execution: Execution, answer_indices: np.ndarray) -> list[list[list[Hop]]]:
        """Return each answer's path, followed by the path from any second topic entity to the intersection."""
        first_chain, *other_chains = execution.route.chains
        path_lists = []
        for concepts in execution.trace_paths(answer_indices).tolist():
            paths = [list(map(Hop, concepts, first_chain.relations + execution.route.projection, concepts[1:]))]
            for chain in other_chains:
                chain_concepts = find_path(self.adjacency, chain, concepts[len(first_chain.relations)])
                paths.append(list(map(Hop, chain_concepts, chain.relations, chain_concepts[1:])))
            path_lists.append(paths)
        return path_lists


def _map_actions(relation_names: Sequence[str], adjacency: AdjacencyIndex) -> np.ndarray:
    """Return the relation id in `adjacency`, or -1, for each action of a network trained on `relation_names`."""
    relation_ids = {name: relation for relation, name in enumerate(adjacency.relations["names"])}
    forward_ids = np.array([relation_ids.get(name, -1) for name in relation_names], np.int64)
    inverse_ids = np.where(forward_ids < 0, -1, forward_ids + adjacency.relation_count)
    return np.r_[[-1] * FIRST_RELATION, forward_ids, inverse_ids]


def _describe_abstention(adjacency: AdjacencyIndex, candidate: Candidate | None) -> str:
    if not (candidate and candidate.mention_indices):
        return "the question is about no concept that the graph has"
    if not (route := candidate.route):
        return "the question asks for no relation that the model knows in this graph"

    def format_hops(relations: Sequence[int]) -> str:
        return "".join(f" -[{adjacency.labels[relation]}]->" for relation in relations)

    chains = " and ".join(adjacency.names[chain.start].as_py() + format_hops(chain.relations) for chain in route.chains)
    projection = f" and then{format_hops(route.projection)}" if route.projection else ""
    return f"the graph has nothing at the end of {chains}{projection}"
