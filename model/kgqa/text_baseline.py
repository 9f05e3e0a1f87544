"""The `text` control: it repeats the answers of the most similar training question, and never reads an edge."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...base.errors import KgebertError
from ...base.file_io import read_json, write_json
from ...bundle.shard import Shard
from ...bundle.typed_graph import TypedGraph
from ..device import set_torch_threads
from ..tasks.base import Prediction
from ..tasks.graph import resolve_gold_name
from ..text_encoder import TextEncoder
from .examples import Example
from .predictor_base import GraphPredictor, PredictionPair

_QUESTIONS_FILE = "training_questions.json"


def fit_text_baseline(graph: TypedGraph, examples: Sequence[Example], output_directory: Path) -> dict[str, Any]:
    if not examples:
        raise KgebertError("model.variant text repeats the answers of training questions, so it needs data.train")
    records = [{"question": example.text, "answers": _get_display_names(graph, example)} for example in examples]
    write_json(output_directory / _QUESTIONS_FILE, records)
    return {"examples": len(examples)}


class TextBaselinePredictor(GraphPredictor):
    def __init__(self, model_directory: Path, encoder: str, graph: TypedGraph, jobs: int) -> None:
        super().__init__(graph)
        self.jobs = jobs
        self.records = read_json(model_directory / _QUESTIONS_FILE)
        self.text_encoder = TextEncoder(encoder)
        with set_torch_threads(jobs):
            self.embeddings = self.text_encoder([record["question"] for record in self.records])

    def answer_questions(self, shard: Shard, always_answer: bool, page: slice | None) -> list[PredictionPair]:
        with set_torch_threads(self.jobs):
            embeddings = self.text_encoder(shard["questions"]["text"].to_pylist())
        pairs = []
        for question_id, cosines in zip(
            shard["questions"]["id"].to_pylist(), embeddings @ self.embeddings.T, strict=True
        ):
            names = self.records[cosines.argmax()]["answers"]
            score = float(cosines.max().clip(0, 1))
            details = {"answers": [{"name": name, "score": score} for name in names]}
            prediction = Prediction(question_id, names, None, None, score, details)
            pairs.append(PredictionPair(prediction, prediction))
        return pairs


def _get_display_names(graph: TypedGraph, example: Example) -> list[str]:
    return [
        resolve_gold_name(answer, [graph.adjacency.names[node].as_py() for node in nodes], ())
        for answer, nodes in zip(example.answers or (), example.answer_nodes, strict=True)
    ]
