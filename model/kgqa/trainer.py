"""Trains a model for questions about a graph into a model directory. A run takes minutes, so it does not resume."""

import dataclasses
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from ...base.errors import KgebertError
from ...bundle.bundle import Bundle
from ..dev_metrics import get_dev_metrics
from ..device import scoped_torch_state
from ..input_spec import InputSpec
from ..metadata import ModelMetadata
from ..settings import ModelSettings, TrainSettings
from ..tasks.graph import TASK
from ..training.checkpoint import Checkpoint
from ..training.metrics_logger import MetricsLogger
from .examples import Example
from .fitting import fit_model
from .predictor import load_predictor
from .predictor_base import select_variant_graph
from .text_baseline import fit_text_baseline


def train(
    bundle: Bundle,
    output_directory: Path,
    model_settings: ModelSettings,
    train_settings: TrainSettings,
    jobs: int,
    score_dev: bool,
) -> dict[str, Any]:
    """Return the training metrics, and with `score_dev` the dev metrics. A finished model is not trained again."""
    if model_settings.variant not in TASK.variants or model_settings.without:
        raise KgebertError(
            f"questions about the graph take model.variant {', '.join(TASK.variants)}, and no model.without"
        )
    checkpoint = Checkpoint(output_directory, bundle, model_settings, train_settings)
    with scoped_torch_state(jobs, torch.device("cpu")), checkpoint.lock_directory():
        stored_metadata = checkpoint.read_finished_metadata()
        if stored_metadata and stored_metadata.is_route_model:
            raise KgebertError(
                f"{output_directory}: holds a graph model of an earlier release; choose another directory, or delete it"
            )
        metadata = checkpoint.refresh_metadata(stored_metadata) if stored_metadata else _fit_and_save(checkpoint)
        checkpoint.remove()
        if score_dev and metadata.dev is None and bundle.count_questions("dev"):
            predictor = load_predictor(output_directory, metadata, bundle.typed_graph, jobs)
            dev_metrics = get_dev_metrics(bundle, predictor.predict_split(bundle, "dev"))
            metadata = dataclasses.replace(metadata, dev=dev_metrics)
            if not (output_directory / "stage.json").exists():  # a finished stage is immutable
                metadata.write(output_directory)
    return {**(metadata.dev or {}), **metadata.figures}


def _fit_and_save(checkpoint: Checkpoint) -> ModelMetadata:
    model_settings, train_settings = checkpoint.model_settings, checkpoint.train_settings
    examples = _read_labelled_examples(checkpoint.bundle)
    graph = select_variant_graph(checkpoint.bundle.typed_graph, model_settings, train_settings)
    input_spec = InputSpec(checkpoint.bundle.task)
    checkpoint.start_run(input_spec)
    with (
        closing(MetricsLogger(checkpoint.output_directory, 0, 0)) as logger,
        checkpoint.stage_model_files() as staging_directory,
    ):

        def log_metrics(record: dict[str, Any]) -> None:
            logger.log_metrics(**record)

        if model_settings.variant == "text":
            metrics = fit_text_baseline(graph, examples, staging_directory)
        else:
            metrics = fit_model(graph, examples, model_settings, train_settings, staging_directory, log_metrics)
    metadata = checkpoint.build_metadata(input_spec, None, metrics)
    metadata.write(checkpoint.output_directory)
    return metadata


def _read_labelled_examples(bundle: Bundle) -> list[Example]:
    """Return [] for a bundle without a train split. Raises if it has one, but without any answers."""
    if not bundle.count_questions("train"):
        return []
    examples = []
    for shard in bundle.iter_shards("train", "questions", "question_answers"):
        node_lists = shard["question_answers"]["concepts"].to_pylist()
        for row, answer_nodes in zip(shard["questions"].to_pylist(), node_lists, strict=True):
            if (answers := TASK.get_gold([row])) is not None:
                examples.append(Example(row["id"], row["text"], answers, answer_nodes))
    if not examples:
        raise KgebertError(
            f"{bundle.directory}: its training questions have no answers; add them to data.train, or set it to "
            '"" to train on generated questions alone'
        )
    return examples
