"""The prediction for every dev question, with the evidence that the bundle holds for it."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ...bundle.bundle import Bundle
from ...bundle.shard import Shard, compute_question_offsets
from ..graph.index import Graph
from ..questions.question import Answer, Question
from .examples import ReportExamples, select_displayed_paths

_READ_BATCH_SIZE = 1024  # rows of answers.parquet; predictions for graph questions are large


def load_examples(bundle: Bundle, evaluation_directory: Path, graph: Graph) -> ReportExamples:
    answers_file = pq.ParquetFile(evaluation_directory / "answers.parquet")
    examples = ReportExamples()
    # The file and the bundle list the questions in the same order.
    batches = answers_file.iter_batches(_READ_BATCH_SIZE, use_threads=False)
    all_predictions = (row for batch in batches for row in batch.to_pylist())
    get_name = functools.cache(lambda concept: graph.display[concept].as_py())
    for directory in bundle.list_shard_directories("dev"):
        shard = Shard.read(directory, "paragraphs", "questions")
        paragraphs = shard["paragraphs"].to_pylist()
        rows = [row | {"paragraph": paragraphs[row["paragraph"]]} for row in shard["questions"].to_pylist()]
        row_ranges = list(itertools.pairwise(compute_question_offsets(shard).tolist()))
        predictions = list(itertools.islice(all_predictions, len(row_ranges)))
        if bundle.task != "graph":
            # For multiple choice, the evidence is that of the predicted choice's row.
            row_indices = [
                next((index for index in range(start, end) if rows[index]["choice"] == prediction["text"]), start)
                for (start, end), prediction in zip(row_ranges, predictions, strict=True)
            ]
            evidence_rows = _read_evidence(directory, row_indices, get_name, graph.relation_labels)
            for prediction, evidence in zip(predictions, evidence_rows, strict=True):
                prediction |= {"answer": prediction["text"], "label": prediction["text"], **evidence}
        for (start, end), prediction in zip(row_ranges, predictions, strict=True):
            examples.add_example(_build_question(rows[start:end]), prediction)
    return examples


def _read_evidence(
    shard_directory: Path, row_indices: list[int], get_name: Callable[[int], str], relation_labels: list[str]
) -> list[dict[str, Any]]:
    """Return the entities and the displayed paths for `row_indices` of the shard's `questions` table."""
    shard = Shard.read(shard_directory, "question_entities", "paths")
    entities = shard["question_entities"]["entities"].to_pylist()
    paths = pl.DataFrame(shard["paths"].select(["question", "concepts", "relations", "score"]))
    path_counts = np.bincount(paths["question"].to_numpy(), minlength=len(entities)).tolist()
    evidence = {row: {"entities": entities[row], "paths": [], "found": path_counts[row]} for row in row_indices}
    displayed_paths = select_displayed_paths(paths.filter(pl.col("question").is_in(row_indices)))
    for row, concepts, hops, score in displayed_paths.iter_rows():
        relations = [[relation_labels[relation] for relation in hop] for hop in hops]
        names = list(map(get_name, concepts))
        evidence[row]["paths"].append({"concepts": names, "relations": relations, "score": score})
    return list(evidence.values())


def _build_question(rows: list[dict[str, Any]]) -> Question:
    """Rebuild a question from its rows of the `questions` table: one for each choice, or else a single one."""
    row = rows[0]
    if row["choice"] is not None:
        choices = {row["choice"]: row["paragraph"]["text"] for row in rows}
        gold_label = next((row["choice"] for row in rows if row["answers"]), None)
        text = row["text"]
        passage_start = row.get("passage")
        question_text, passage = (text[: passage_start - 1], text[passage_start:]) if passage_start else (text, "")
        return Question(row["id"], question_text, context=passage, choices=choices, gold_label=gold_label)
    answers = None if row["answers"] is None else [Answer(**answer) for answer in row["answers"]]
    return Question(row["id"], row["text"], row["paragraph"]["title"] or "", row["paragraph"]["text"], answers)
