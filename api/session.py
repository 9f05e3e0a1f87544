"""The base class of a loaded model together with the source of its features. Each task has a subclass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..base.errors import KgebertError
from ..bundle.shard import Shard
from ..model.input_spec import InputSpec
from ..model.metadata import ModelMetadata
from ..model.tasks.base import PredictorProtocol
from ..model.tasks.registry import validate_same_task
from ..pipeline.inference_features import FeatureExtractor, MentionExtractor
from ..pipeline.questions.reader import Questions
from ..pipeline.stored_settings import check_settings_unchanged
from .options import CommonOptions

if TYPE_CHECKING:
    from ..model.kgqa.graph_summary import GraphSummary
    from ..model.retrieval.verbalizer import Fact

FeatureSource = FeatureExtractor | MentionExtractor | None


@dataclass(frozen=True)
class AskRequest:
    """The arguments of `Reader.ask` other than the question."""

    context: str | None
    choices: Sequence[str]
    always_answer: bool
    html: Path | None = None
    once: bool = False
    max_answers: int | None = None
    offset: int = 0

    def __post_init__(self) -> None:
        validate_count("offset", self.offset)
        if self.max_answers is not None:
            validate_count("max_answers", self.max_answers)


class FactRanker(NamedTuple):
    features: FeatureSource
    rank_facts: Callable[[Shard, int], list[list["Fact"]]]  # (shard, top) -> the facts of each question


class Session:
    def __init__(self, model: str | Path, metadata: ModelMetadata | None, options: CommonOptions) -> None:
        """`metadata` is None for a model that kgebert did not train."""
        self.model = model
        self.metadata = metadata
        self.options = options
        self.input_spec = metadata.input_spec if metadata else InputSpec()
        self._is_shuffled = bool(metadata and metadata.settings.variant == "shuffled")
        self.features: FeatureSource = None
        self.protected_paths = list(options.protected_paths)

    @property
    def predictor(self) -> PredictorProtocol:
        """The model, which is loaded at its first use."""
        raise NotImplementedError

    def ask(self, question: str, request: AskRequest) -> dict[str, Any]:
        raise NotImplementedError

    def iter_answers(self, questions: Sequence[str], request: AskRequest) -> Iterator[dict[str, Any]]:
        return (self.ask(question, request) for question in questions)

    def load_fact_ranker(self) -> FactRanker:
        raise NotImplementedError

    def list_packed_directories(self) -> dict[Path, Path]:
        """Return what a self-contained copy of the model needs: a path under PACKED_DIRECTORY -> its source."""
        raise NotImplementedError

    @property
    def graph_summary(self) -> "GraphSummary":
        raise KgebertError(f"{self.model}: does not answer questions about a graph, so it has no schema or names")

    def open_shards(self, questions: Questions) -> AbstractContextManager[Iterator[Shard]]:
        """Return a context manager for the shards of `questions`, with the features that the model reads."""
        validate_same_task(self.input_spec.task, questions.task, self.model)
        _ = self.predictor  # an invalid model raises before the slow parsing starts
        return open_feature_shards(self.features, questions, self.options.jobs)

    def encode_answer(
        self, question: str, context: str | None, choices: Sequence[str], result: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return `result`, a result of `ask`, as the data from which the report's scripts draw it."""
        from ..pipeline.report.page import encode_answer

        return encode_answer(question, context, choices, result, self.input_spec.inputs, self._is_shuffled)

    def _check_model_overrides(self, metadata: ModelMetadata) -> None:
        """Raise if an override contradicts a `model` setting that the model was trained with."""
        model_settings = {
            f"model.{key}": list(value) if isinstance(value, tuple) else value
            for key, value in metadata.settings.get_fingerprint_fields().items()
        }
        # A local encoder is identified by its content, and its directory may have moved.
        if Path(metadata.settings.encoder).is_absolute():
            del model_settings["model.encoder"]
        self._check_overrides(model_settings, "train with it first")

    def _check_graph_overrides(self, metadata: ModelMetadata, advice: str) -> None:
        """Raise if an override contradicts a setting that the model's graph or features were built with."""
        graph_settings = {
            f"{section}.{key}": value
            for section in ("entities", "paths")
            for key, value in metadata.graph.get(section, {}).items()
        }
        self._check_overrides(graph_settings | metadata.graph.get("settings", {}), advice)

    def _check_overrides(self, stored_settings: Mapping[str, Any], advice: str) -> None:
        settings = self.options.settings
        check_settings_unchanged(
            self.options.override_keys, settings.to_flat_dict(), settings.data, stored_settings, self.model, advice
        )

    def _write_page(self, question: str, request: AskRequest, result: Mapping[str, Any]) -> None:
        if request.html:
            from ..pipeline.report.page import write_answer_page

            inputs = self.input_spec.inputs
            write_answer_page(
                request.html, question, request.context, request.choices, result, inputs, self._is_shuffled
            )


def open_feature_shards(
    features: FeatureSource, questions: Questions, jobs: int
) -> AbstractContextManager[Iterator[Shard]]:
    shards = questions.iter_shards()
    return features.add_features(shards, jobs) if features else nullcontext(shards)


def map_packed_stages(stage_directories: Mapping[str, Path]) -> dict[Path, Path]:
    """Return the items of `Session.list_packed_directories` for `stage_directories`, keyed by stage name."""
    return {Path(name, directory.stem): directory for name, directory in stage_directories.items()}


def validate_count(name: str, value: object) -> None:
    if type(value) is not int or value < 0:
        raise KgebertError(f"{name} must be a whole number from 0 up, not {value!r:.80}")
