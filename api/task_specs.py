"""The task specifications: the only place in the API that tells spans, choices and graph questions apart.

A method imports its code when it is called, so that `check` and `score` load no heavy library.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ..base.errors import KgebertError
from ..model.metadata import ModelMetadata
from ..model.settings import DEFAULT_TEXT_ENCODER, KGQA_SETTING_KEYS
from ..model.tasks.graph import resolve_gold_name
from ..model.tasks.registry import get_task
from ..pipeline.io.graph_sources import build_graph_overrides
from ..pipeline.questions.reader import Questions
from ..pipeline.settings import DataSettings
from ..pipeline.stored_settings import select_graph_keys
from .options import CommonOptions, DataSource

if TYPE_CHECKING:
    from .project import Project
    from .session import FactRanker, Session

Predictions = dict[str, Any]  # question id -> answer

_COVERAGE_KEYS = ("questions_without_concepts", "share_in_graph", "share_in_reach", "share_of_questions_in_reach")


class TaskSpec:
    """The base class is the specification of span questions."""

    is_about_graph: ClassVar[bool] = False
    question_fields: ClassVar[tuple[str, ...]] = ("context",)  # the arguments of `ask` that belong to a question

    def open_session(
        self, model: str | Path, metadata: ModelMetadata | None, options: CommonOptions, graph: DataSource
    ) -> "Session":
        from .reader_session import ReaderSession

        return ReaderSession(model, metadata, options, graph)

    def load_fact_ranker(self, project: "Project", options: CommonOptions, graph: DataSource) -> "FactRanker":
        """Return the ranker for a command that names no model. `project` builds `graph`, or that of the settings."""
        from ..model.retrieval.retriever import FactRetriever
        from ..pipeline.inference_features import MentionExtractor
        from .session import FactRanker

        return FactRanker(MentionExtractor(project.build_graph_directories()), FactRetriever(options.settings.facts))

    def select_graph_qa_settings(self, options: CommonOptions) -> dict[str, Any]:
        """Return those of the settings of this task that also apply to questions about a graph.

        A reader's preset names ConceptNet, an encoder and a schedule, so those apply only if they are overrides.
        """
        flat_settings = options.settings.to_flat_dict()
        keys = {*select_graph_keys(flat_settings, DataSettings(answers="graph")), *KGQA_SETTING_KEYS}
        keys.remove("data.conceptnet")
        keys |= {".".join(key.split(".")[:2]) for key in options.override_keys} - {"data.answers"}
        return {key: flat_settings[key] for key in keys}

    def measure_coverage(self, questions: Questions, options: CommonOptions) -> dict[str, Any]:
        """Return the additional counts of `check`."""
        return {}

    def normalize_labels(
        self, questions: Questions, predictions: Predictions, location: str, options: CommonOptions
    ) -> tuple[Mapping[str, Any], Predictions]:
        """Return the gold answers and `predictions` in the form that the task's metrics compare."""
        return questions.get_gold_answers(), predictions


class ChoiceSpec(TaskSpec):
    question_fields = ("context", "choices")

    def normalize_labels(
        self, questions: Questions, predictions: Predictions, location: str, options: CommonOptions
    ) -> tuple[Mapping[str, Any], Predictions]:
        key_base = options.settings.data.columns.get("key_base", "")
        return questions.get_gold_answers(), questions.resolve_predicted_labels(predictions, location, key_base)


class GraphSpec(TaskSpec):
    is_about_graph = True
    question_fields = ()

    def open_session(
        self, model: str | Path, metadata: ModelMetadata | None, options: CommonOptions, graph: DataSource
    ) -> "Session":
        from .graph_session import GraphSession

        assert metadata
        return GraphSession.open_model(Path(model), metadata, options, graph)

    def open_default_session(self, options: CommonOptions, graph: DataSource) -> "Session":
        """Open the model of a command that names none.

        It is trained on `graph` at its first use. A graph that only the settings name, or that includes ConceptNet,
        gets the pretrained scorer.
        """
        from .graph_session import GraphSession

        project = self._open_project(options, graph)
        if project is None:
            raise KgebertError("give a model, or a graph to answer from as --graph")
        if graph is None or project.settings.data.conceptnet:
            return GraphSession.open_pretrained(project, project.settings.model.encoder, options)
        return GraphSession.open_project_model(project, options)

    def load_fact_ranker(self, project: "Project", options: CommonOptions, graph: DataSource) -> "FactRanker":
        from .graph_session import GraphSession

        if graph is None:
            return GraphSession.open_pretrained(project, options.settings.facts.encoder, options).load_fact_ranker()
        return self.open_default_session(options, graph).load_fact_ranker()

    def select_graph_qa_settings(self, options: CommonOptions) -> dict[str, Any]:
        return options.settings.to_flat_dict()

    def measure_coverage(self, questions: Questions, options: CommonOptions) -> dict[str, Any]:
        if not (project := self._open_project(options)):
            return {}
        from ..pipeline.linking.answer_linker import AnswerLinker, add_answer_fractions

        linker = AnswerLinker(project.directory("index"), project.directory("links"), options.settings.paths.hops)
        counts = sum((linker(shard)[1] for shard in questions.iter_shards()), Counter[str]())
        stats = add_answer_fractions(counts)
        return {key: stats.get(key, 0) for key in _COVERAGE_KEYS}

    def normalize_labels(
        self, questions: Questions, predictions: Predictions, location: str, options: CommonOptions
    ) -> tuple[Mapping[str, Any], Predictions]:
        """Rewrite each gold answer, which may be an alias, as the display name that a prediction would have."""
        gold_answers = questions.get_gold_answers()
        if not (project := self._open_project(options)):
            return gold_answers, predictions
        graph = project.graph
        concept_ids, offsets = graph.lexicon.find_concepts([text for texts in gold_answers.values() for text in texts])
        display_names = graph.display.take(concept_ids).to_pylist()
        name_lists = (display_names[start:end] for start, end in pairwise(offsets.tolist()))  # for each gold answer
        predicted_names = {question_id: names for question_id, names in predictions.items() if isinstance(names, list)}
        gold_names = {
            question_id: [
                resolve_gold_name(text, next(name_lists), predicted_names.get(question_id, ())) for text in texts
            ]
            for question_id, texts in gold_answers.items()
        }
        return gold_names, predictions

    def _open_project(self, options: CommonOptions, graph: DataSource = None) -> "Project | None":
        """Return the graph-qa project of `graph`, or else of the graph that the settings name, if they name one."""
        settings = get_default_task_spec(options).select_graph_qa_settings(options) | {"data.dev": ""}
        if options.settings.facts.encoder != DEFAULT_TEXT_ENCODER and "model.encoder" not in options.override_keys:
            settings["model.encoder"] = options.settings.facts.encoder
        if graph is not None:
            settings |= select_graph(graph, options)
        if not any(settings.get(f"data.{name}") for name in ("conceptnet", "triples", "tables")):
            return None
        from .project import Project

        return Project("graph-qa", settings, options.workdir, options.jobs)


GRAPH_SPEC = GraphSpec()
_TASK_SPECS = {"span": TaskSpec(), "choice": ChoiceSpec(), "graph": GRAPH_SPEC}
_DEFAULT_TASK_NAMES = {"text": "span", "graph": "graph"}  # by data.answers


def get_task_spec(task_name: str) -> TaskSpec:
    get_task(task_name)  # raises for a task of a later release
    return _TASK_SPECS[task_name]


def get_default_task_spec(options: CommonOptions) -> TaskSpec:
    """Return the specification that the settings imply before any question is read."""
    return _TASK_SPECS[_DEFAULT_TASK_NAMES[options.settings.data.answers]]


def select_graph(graph: DataSource, options: CommonOptions) -> dict[str, Any]:
    """Return the overrides with which `graph` replaces the graph of the settings. An overridden ConceptNet stays."""
    conceptnet_overrides = {} if "data.conceptnet" in options.override_keys else {"data.conceptnet": ""}
    return build_graph_overrides(graph) | conceptnet_overrides
