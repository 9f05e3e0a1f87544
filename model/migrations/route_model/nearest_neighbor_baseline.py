"""The `text` variant of a route model: a vote among the answers of the most similar training questions."""

from collections import Counter
from pathlib import Path

import torch
from torch.nn import functional

from ....bundle.shard import Shard
from ....bundle.typed_graph import TypedGraph
from ...device import set_torch_threads
from ...kgqa.predictor_base import GraphPredictor, PredictionPair
from ...tasks.base import Prediction
from .question_encoding import encode_questions
from .stored_files import load_weights_and_tokenizer

_NEIGHBOR_COUNT = 20
_INVERSE_TEMPERATURE = 30.0


class NearestNeighborPredictor(GraphPredictor):
    table_names = ("questions", "question_parses")

    def __init__(self, model_directory: Path, graph: TypedGraph) -> None:
        super().__init__(graph)
        self.weights, self.tokenizer = load_weights_and_tokenizer(model_directory)

    @set_torch_threads(1)
    def answer_questions(self, shard: Shard, always_answer: bool, page: slice | None) -> list[PredictionPair]:
        questions = encode_questions(shard, self.tokenizer, self.graph.adjacency.names)
        word_sums = [self.weights["words"][question.token_ids].float().sum(0) for question in questions]
        cosines = functional.normalize(torch.stack(word_sums)) @ self.weights["questions"].float().T
        nearest = cosines.topk(min(_NEIGHBOR_COUNT, cosines.shape[1]))
        neighbor_weights = (nearest.values * _INVERSE_TEMPERATURE).softmax(1).tolist()
        question_ids = shard["questions"]["id"].to_pylist()
        predictions = map(self._count_votes, question_ids, nearest.indices.tolist(), neighbor_weights)
        return [PredictionPair(prediction, prediction) for prediction in predictions]

    def _count_votes(self, question_id: str, neighbors: list[int], weights: list[float]) -> Prediction:
        """Predict the concepts that have at least half the votes of the best one."""
        concepts, offsets = self.weights["answers"], self.weights["bounds"]
        votes: Counter[int] = Counter()
        for neighbor, weight in zip(neighbors, weights, strict=True):
            votes.update(dict.fromkeys(concepts[offsets[neighbor] : offsets[neighbor + 1]].tolist(), weight))
        best_vote = max(votes.values(), default=1.0)
        answers = [
            {"name": self.graph.adjacency.names[concept].as_py(), "score": vote}
            for concept, vote in votes.most_common()
            if 2 * vote >= best_vote
        ]
        names = [answer["name"] for answer in answers]
        return Prediction(question_id, names, None, None, best_vote, {"answers": answers, "unknown_relations": []})
