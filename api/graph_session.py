"""A loaded model for questions about a graph, with the graph that it answers from."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..base.errors import KgebertError
from ..bundle.typed_graph import TypedGraph
from ..model.input_spec import InputSpec
from ..model.metadata import METADATA_FILE, ModelMetadata, parse_metadata, read_ranker_metadata
from ..model.registry import load_graph_predictor
from ..model.tasks.base import Prediction
from ..pipeline.artifact_lookup import GraphDirectories, find_graph, get_features_version
from ..pipeline.inference_features import MentionExtractor
from ..pipeline.questions.reader import Questions, build_single_question
from .options import CommonOptions, DataSource
from .session import AskRequest, FactRanker, Session, map_packed_stages

if TYPE_CHECKING:
    from ..model.kgqa.graph_summary import GraphSummary
    from ..model.kgqa.predictor_base import GraphPredictor
    from .project import Project


class GraphSession(Session):
    """Without `metadata`, `model` names the encoder of the pretrained scorer."""

    def __init__(
        self, model: str | Path, metadata: ModelMetadata | None, options: CommonOptions, directories: GraphDirectories
    ) -> None:
        super().__init__(model, metadata, options)
        self.input_spec = InputSpec("graph")
        self.directories = directories
        self.has_newer_graph = False
        if metadata and metadata.is_route_model:
            self.features = MentionExtractor(directories, get_features_version(metadata.graph))

    @classmethod
    def open_model(cls, model: Path, metadata: ModelMetadata, options: CommonOptions, graph: DataSource) -> Self:
        """Open a trained model with `graph`, or if that is None with the graph that it was trained with."""
        if graph is None:
            session = cls(model, metadata, options, find_graph(model, metadata.graph, options.workdir))
            session._check_graph_overrides(metadata, "give a newer graph as --graph")
        else:
            from .newer_graph import open_newer_graph

            with open_newer_graph(graph, model, metadata, options) as project:
                session = cls(model, metadata, options, project.build_graph_directories())
            session.protected_paths += project.protected_paths
            session.has_newer_graph = True
        session._check_model_overrides(metadata)
        return session

    @classmethod
    def open_project_model(cls, project: "Project", options: CommonOptions) -> Self:
        """Open the model of `project`, after training it if it is not up to date."""
        model = project.build_model()
        session = cls(model, parse_metadata(model / METADATA_FILE), options, project.build_graph_directories())
        session.protected_paths += project.protected_paths
        return session

    @classmethod
    def open_pretrained(cls, project: "Project", encoder: str, options: CommonOptions) -> Self:
        """Open the graph of `project` with the pretrained scorer. Nothing is trained."""
        session = cls(encoder, None, options, project.build_graph_directories())
        session.protected_paths += project.protected_paths
        return session

    @cached_property
    def predictor(self) -> "GraphPredictor":
        graph = TypedGraph.read(self.directories["links"])
        if self.metadata:
            return load_graph_predictor(Path(self.model), graph, self.options.jobs)
        from ..model.kgqa.predictor import load_pretrained_predictor

        return load_pretrained_predictor(
            graph, str(self.model), self.options.settings.model.synonyms, self.options.jobs
        )

    @cached_property
    def graph_summary(self) -> "GraphSummary":
        from ..model.kgqa.graph_summary import GraphSummary

        return GraphSummary(self.predictor.graph)

    def ask(self, question: str, request: AskRequest) -> dict[str, Any]:
        (result,) = self.iter_answers([question], request)
        self._write_page(question, request, result)
        return result

    def iter_answers(self, questions: Sequence[str], request: AskRequest) -> Iterator[dict[str, Any]]:
        if not questions:
            return
        items = [
            build_single_question(text, request.context, request.choices, graph=True).items[0] for text in questions
        ]
        page = slice(request.offset, None if request.max_answers is None else request.offset + request.max_answers)
        with self.open_shards(Questions(items)) as shards:
            for shard in shards:
                for prediction, _ in self.predictor.answer_questions(shard, request.always_answer, page):
                    yield _build_result(prediction, page)

    def load_fact_ranker(self) -> FactRanker:
        if self.metadata:
            read_ranker_metadata(self.model)  # raises for a control
        verbalizer = self.predictor.build_verbalizer(self.options.settings.facts.wording)
        return FactRanker(self.features, partial(self.predictor.retrieve_facts, verbalizer=verbalizer))

    def list_packed_directories(self) -> dict[Path, Path]:
        if self.has_newer_graph:
            raise KgebertError("pack copies the graph that the model was trained with; open the model without `graph`")
        return map_packed_stages(self.directories)


def _build_result(prediction: Prediction, page: slice) -> dict[str, Any]:
    """Return the result of `ask`. `page` selects from `members` for an aggregate, and else from `answers`."""
    result = {"answer": "".join(prediction.text[:1]), "confidence": prediction.confidence, **prediction.details}
    if page == slice(0, None):
        return result
    key = "members" if "members" in result else "answers"
    return result | {key: result[key][page], "total": len(result[key])}
