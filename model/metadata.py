"""The metadata file that makes a Hugging Face checkpoint directory a finished kgebert model. Needs no torch."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError
from ..base.file_io import check_format_version, read_json, write_json
from .input_spec import InputSpec
from .settings import ModelSettings, TrainSettings

# Version 3 replaces the route model for questions about a graph. A reader is the same in versions 2 and 3.
FORMAT_VERSION = 3
_LAST_ROUTE_MODEL_VERSION = 2
METADATA_FILE = "kgebert.json"
METRICS_FILE = "metrics.jsonl"
CHECKPOINT_DIRECTORY = "checkpoint"  # a subdirectory that exists only until training ends


@dataclass(frozen=True)
class ModelMetadata:
    """The field names are the JSON keys, except that the fields of `input_spec` are stored at the top level."""

    settings: ModelSettings
    training: TrainSettings
    bundle: str  # the fingerprint of the training bundle
    graph: dict[str, Any]  # a copy of Bundle.graph
    input_spec: InputSpec
    threshold: float | None  # the margin over "no answer" that a span needs; None never abstains
    figures: dict[str, Any]  # the training and validation metrics
    dev: dict[str, Any] | None = None  # the dev metrics
    run: dict[str, Any] | None = None  # Checkpoint.run_fingerprint; None if the run began in format version 1
    format_version: int = FORMAT_VERSION

    @property
    def is_route_model(self) -> bool:
        return self.input_spec.task == "graph" and self.format_version <= _LAST_ROUTE_MODEL_VERSION

    def write(self, model_directory: Path) -> None:
        fields = dataclasses.asdict(self)
        header = {"format_version": fields.pop("format_version"), **fields.pop("input_spec")}
        write_json(model_directory / METADATA_FILE, header | fields)


def read_metadata(model_directory: str | Path) -> ModelMetadata | None:
    """Return the metadata of a kgebert model, or None for a plain Hugging Face name or directory."""
    path = Path(model_directory) / METADATA_FILE
    if not path.is_file():
        if (Path(model_directory) / CHECKPOINT_DIRECTORY / "run.json").is_file():
            raise KgebertError(
                f"{model_directory}: its training has not finished; run the same `kgebert train` again to resume"
            )
        return None
    return parse_metadata(path)


def read_ranker_metadata(model_directory: str | Path) -> ModelMetadata:
    """Return the metadata of a model that can rank facts. Raises for any other model."""
    metadata = read_metadata(model_directory)
    if (
        metadata
        and metadata.settings.variant == "full"
        and (metadata.input_spec.wording or metadata.input_spec.task == "graph")
    ):
        return metadata
    raise KgebertError(
        f"{model_directory}: only a `full` model of graph-qa or multiple-choice questions ranks facts; "
        "leave --model out"
    )


def read_graph_digests(model_directory: Path) -> list[str]:
    """Return the digests of the graph stages that a finished model needs, or [] for any other directory."""
    path = model_directory / METADATA_FILE
    return list(parse_metadata(path).graph["stages"].values()) if path.is_file() else []


def parse_metadata(path: Path) -> ModelMetadata:
    fields = read_json(path)
    try:
        check_format_version(path, fields.get("format_version"), FORMAT_VERSION)
        fields["settings"] = ModelSettings().with_overrides(fields["settings"])
        fields["training"] = TrainSettings().with_overrides(fields["training"])
        fields["input_spec"] = InputSpec.from_stored(fields, fields["settings"])
        fields.setdefault("run", None)
        return ModelMetadata(**{field.name: fields[field.name] for field in dataclasses.fields(ModelMetadata)})
    except (AttributeError, KeyError, TypeError) as error:
        raise KgebertError(f"{path}: damaged ({type(error).__name__}: {error})") from None
