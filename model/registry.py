"""Which model trains on, and answers, the questions of each task.

The models are imported at their first use, because they load torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .metadata import METADATA_FILE, parse_metadata
from .settings import ModelSettings, TrainSettings
from .tasks.base import PredictorProtocol
from .tasks.registry import get_task

if TYPE_CHECKING:
    from ..bundle.bundle import Bundle
    from ..bundle.typed_graph import TypedGraph
    from .kgqa.predictor_base import GraphPredictor


@dataclass(frozen=True)
class ModelSpec:
    # (bundle, output_directory, model_settings, train_settings, jobs, score_dev) -> metrics. It resumes if it can.
    train: Callable[["Bundle", Path, ModelSettings, TrainSettings, int, bool], dict[str, Any]]
    # (model_directory, bundle, jobs) -> a predictor for the questions of that bundle
    load_predictor: Callable[[Path, "Bundle", int], PredictorProtocol]


def get_model_spec(task_name: str) -> ModelSpec:
    get_task(task_name)  # raises for a task of a later release
    return _MODEL_SPECS[task_name]


def load_graph_predictor(model_directory: Path, graph: "TypedGraph", jobs: int) -> "GraphPredictor":
    """Load a model of any format version that answers from `graph`, which need not be the graph of its training."""
    metadata = parse_metadata(model_directory / METADATA_FILE)
    if metadata.is_route_model:
        from .migrations.route_model.predictor import load_route_predictor

        return load_route_predictor(model_directory, metadata, graph)
    from .kgqa.predictor import load_predictor

    return load_predictor(model_directory, metadata, graph, jobs)


def _train_reader(bundle: "Bundle", *arguments: Any) -> dict[str, Any]:
    from .reader.trainer import train

    return train(bundle.directory, *arguments)


def _load_reader(model_directory: Path, bundle: "Bundle", jobs: int) -> PredictorProtocol:
    from .reader.predictor import Predictor

    return Predictor(model_directory, ModelSettings(), jobs)


def _train_kgqa(bundle: "Bundle", *arguments: Any) -> dict[str, Any]:
    from .kgqa.trainer import train

    return train(bundle, *arguments)


def _load_kgqa(model_directory: Path, bundle: "Bundle", jobs: int) -> PredictorProtocol:
    return load_graph_predictor(model_directory, bundle.typed_graph, jobs)


_READER_SPEC = ModelSpec(_train_reader, _load_reader)
_MODEL_SPECS = {"span": _READER_SPEC, "choice": _READER_SPEC, "graph": ModelSpec(_train_kgqa, _load_kgqa)}
