"""A loaded reader, for questions on a paragraph and for multiple choice."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import KgebertError
from ..bundle.shard import Shard
from ..model.metadata import ModelMetadata, read_ranker_metadata
from ..model.reader.features.registry import get_required_tables
from ..model.tasks.registry import validate_same_task
from ..pipeline.artifact_lookup import PACKED_PARSER_DIRECTORY, find_graph, find_parser
from ..pipeline.inference_features import FeatureExtractor
from ..pipeline.questions.reader import Questions, build_single_question
from .options import CommonOptions, DataSource
from .session import AskRequest, FactRanker, Session, map_packed_stages

if TYPE_CHECKING:
    from ..model.reader.predictor import Predictor

_MAX_EVIDENCE_PATHS = 20


class ReaderSession(Session):
    features: FeatureExtractor | None

    def __init__(
        self, model: str | Path, metadata: ModelMetadata | None, options: CommonOptions, graph: DataSource
    ) -> None:
        super().__init__(model, metadata, options)
        if graph is not None:
            raise KgebertError(
                f"{model}: --graph is for a model trained with --config graph-qa; a reader needs its own graph"
            )
        if not metadata:
            return
        self._check_model_overrides(metadata)
        self._check_graph_overrides(metadata, "train with it first")
        required_tables = get_required_tables(self.input_spec.inputs)
        if required_tables != FeatureExtractor.input_tables:
            graph_directories = find_graph(Path(model), metadata.graph, options.workdir)
            parser_directory = find_parser(Path(model), metadata.graph, options.settings.data)
            self.features = FeatureExtractor(graph_directories, parser_directory, metadata.graph, required_tables)

    @cached_property
    def predictor(self) -> "Predictor":
        from ..model.reader.predictor import Predictor

        settings = self.options.settings
        return Predictor(self.model, settings.model, self.options.jobs, settings.train.precision)

    def ask(self, question: str, request: AskRequest) -> dict[str, Any]:
        parsed_question = build_single_question(question, request.context, request.choices, graph=False)
        shard = self._build_shard(parsed_question, request.once)
        (prediction,) = self.predictor.predict(shard, request.always_answer)
        result = {
            "answer": prediction.text,
            "start": prediction.start,
            "end": prediction.end,
            "confidence": prediction.confidence,
        }
        row_index = 0
        if request.choices:
            row_index = shard["questions"]["choice"].to_pylist().index(prediction.text)
            result |= {"answer": request.choices[row_index], "label": prediction.text}
        if self.predictor.reports_facts:
            result |= next(self.predictor.attach_facts(shard, [prediction])).details
        result |= self._get_evidence(shard, row_index, None if request.html else _MAX_EVIDENCE_PATHS)
        self._write_page(question, request, result)
        return result | {"paths": result["paths"][:_MAX_EVIDENCE_PATHS]}

    def load_fact_ranker(self) -> FactRanker:
        from ..model.retrieval.path_features import MAX_HOPS
        from ..model.retrieval.path_scorer import PathScorer

        read_ranker_metadata(self.model)  # raises for a reader without a path scorer
        assert self.features
        features = self.features.restrict_to(get_required_tables(["facts"]), MAX_HOPS)
        path_scorer = PathScorer(self.input_spec).load(Path(self.model))
        return FactRanker(features, partial(path_scorer.rank_facts, templates=self.options.settings.facts.wording))

    def list_packed_directories(self) -> dict[Path, Path]:
        if not self.features:
            return {}
        return map_packed_stages(self.features.directories) | {Path(PACKED_PARSER_DIRECTORY): self.features.parser}

    def _build_shard(self, question: Questions, once: bool) -> Shard:
        """Return the shard of a single question. With `once`, the model loads while a subprocess parses it."""
        features = self.features
        if once and self.options.jobs > 1 and features:
            validate_same_task(self.input_spec.task, question.task, self.model)
            shard = next(question.iter_shards())
            return features.add_features_concurrently(shard, lambda: (self.predictor, features.graph))
        with self.open_shards(question) as shards:
            return next(shards)

    def _get_evidence(self, shard: Shard, row_index: int, max_paths: int | None) -> dict[str, Any]:
        """Return the `entities` and `paths` of one row of the shard's `questions` table."""
        evidence: dict[str, Any] = {"entities": [], "paths": []}
        if "question_entities" in shard.tables:
            evidence["entities"] = shard["question_entities"]["entities"][row_index].as_py()
        if self.features and "paths" in shard.tables:
            row_paths = shard["paths"].filter(shard["paths"]["question"].to_numpy() == row_index)
            evidence["paths"] = self.features.graph.decode_paths(row_paths.slice(0, max_paths))
        return evidence
