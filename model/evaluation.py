"""The evaluate stage: answers a bundle's dev questions with a model, and stores the answers."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..base.errors import KgebertError
from ..base.file_io import atomic_write, write_json
from ..bundle.bundle import Bundle
from .dev_metrics import compute_dev_metrics
from .metadata import read_metadata
from .reader.features.registry import get_required_tables
from .registry import get_model_spec
from .tasks.registry import get_task, validate_same_task

_PATH_TYPE = pa.struct([("concepts", pa.list_(pa.string())), ("relations", pa.list_(pa.list_(pa.string())))])
_CONCEPT_TYPE = pa.struct(
    [
        ("name", pa.string()),
        ("score", pa.float32()),
        ("right", pa.bool_()),
        ("path", _PATH_TYPE),
        ("also", _PATH_TYPE),
        ("further", pa.list_(_PATH_TYPE)),
    ]
)
ANSWERS_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("text", pa.string()),
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("confidence", pa.float64()),
        ("f1", pa.float64()),  # from 0 to 1, and null without a label; 1 or 0 for multiple choice
        ("forced_f1", pa.float64()),  # of the best non-null prediction
        ("answers", pa.list_(_CONCEPT_TYPE)),  # only for questions about the graph
        ("reason", pa.string()),  # why a question about the graph got no answer
        ("facts", pa.list_(pa.struct([("text", pa.string()), ("score", pa.float32())]))),  # if the reader reads facts
        ("hits_at_1", pa.float64()),  # 1 or 0, and only for questions about the graph
        ("counted", pa.bool_()),  # false for a question excluded from the metrics: unlabelled, or also in training
        # The rest are only for questions about the graph, and are as in the result of `ask`.
        ("status", pa.string()),
        ("interpretation", pa.string()),
        ("unused_words", pa.list_(pa.string())),
        ("suggestions", pa.list_(pa.string())),
        ("members", pa.list_(_CONCEPT_TYPE)),
    ]
)


def evaluate(model_directory: Path, bundle_directory: Path, output_directory: Path, jobs: int) -> dict[str, Any]:
    """Write predictions.json and answers.parquet for the dev split, and return its metrics."""
    bundle = Bundle.open(bundle_directory)
    metadata = read_metadata(model_directory)
    validate_same_task(metadata.input_spec.task if metadata else "span", bundle.task, model_directory)
    task = get_task(bundle.task)
    if not bundle.count_questions("dev"):
        raise KgebertError(f"{bundle_directory}: has no dev questions; set data.dev and build it again")
    if metadata:
        uses_graph = get_required_tables(metadata.input_spec.inputs) != get_required_tables(())
        if uses_graph and _get_graph_identity(metadata.graph) != _get_graph_identity(bundle.graph):
            raise KgebertError(
                f"{model_directory}: was trained with another graph, or other graph settings, than {bundle_directory}"
            )
    predictor = get_model_spec(bundle.task).load_predictor(model_directory, bundle, jobs)
    outcomes = predictor.predict_split(bundle, "dev")
    counted_mask, metrics = compute_dev_metrics(bundle, outcomes)
    records = [
        task.build_record(outcome) | {"counted": is_counted}
        for outcome, is_counted in zip(outcomes, counted_mask, strict=True)
    ]
    with atomic_write(output_directory / "answers.parquet") as temporary_path:
        pq.write_table(pa.Table.from_pylist(records, ANSWERS_SCHEMA), temporary_path)
    write_json(output_directory / "predictions.json", {outcome.answer.id: outcome.answer.text for outcome in outcomes})
    return metrics


def _get_graph_identity(graph: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in graph.items() if key != "settings"}
