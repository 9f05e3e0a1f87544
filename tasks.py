"""The pipeline as Luigi tasks: `luigi --module kgebert.tasks Evaluate --config demo --local-scheduler`.

    download -> merge -> index -+-> glove -> transe --+
                                +-> deepwalk ---------+-> entities -+
    questions -> ground --------+---------------------+-> paths ----+-> bundle -> train -> evaluate -> report

Questions about the graph use fewer stages, with no embeddings and no parse. The questions are optional:

    merge -> index -> links --+
    questions ----------------+-> ground -> bundle -> train -> evaluate -> report

A `Workflow` holds all that differs between the two. Each task imports its code when it runs, so checking that
everything is built loads no heavy library.
"""

import shutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import luigi

from .model.settings import KGQA_SETTING_KEYS, ModelSettings
from .model.training.fingerprint import compute_training_fingerprint, get_decoding_settings, reset_decoding_settings
from .pipeline.engine import cleaning, memory
from .pipeline.engine import stage as engine
from .pipeline.engine.latest_model import record_latest_model
from .pipeline.engine.stage import Stats, StatusCache
from .pipeline.engine.store import MANIFEST_NAME
from .pipeline.io import input_paths
from .pipeline.settings import INPUTS, DataSettings
from .settings import Settings, load_cached_settings

if TYPE_CHECKING:
    from .pipeline.engine.shards import Step
    from .pipeline.linking.entity_linker import EntityLinker

_LUIGI_FAILURES = ("already_running", "missing_data", "not_run", "task_failed", "scheduling_error")
_FIRST_FAILURE_EXIT_CODE = 10


def _configure_exit_codes() -> None:
    """Give each failure a non-zero exit code, unless the user has configured one. Luigi's default is 0."""
    config = luigi.configuration.get_config()
    for exit_code, failure in enumerate(_LUIGI_FAILURES, _FIRST_FAILURE_EXIT_CODE):
        if not config.has_option("retcode", failure):
            config.set("retcode", failure, str(exit_code))


if "luigi.cmdline" in sys.modules:  # this process is the `luigi` command
    _configure_exit_codes()

StageClasses = tuple[type[engine.Stage], ...]


class Task(engine.Task):
    @property
    def settings(self) -> Settings:
        # Luigi reuses task objects for the lifetime of the process, so nothing is cached on them.
        return load_cached_settings(self.config, self.set)

    @property
    def data(self) -> DataSettings:
        return self.settings.data

    @property
    def workflow(self) -> "Workflow":
        return get_workflow(self.data)


class Download(Task):
    """Downloads those of `inputs` that name a manifest entry into the cache that all work directories share."""

    inputs = luigi.ListParameter(default=INPUTS)

    def complete(self) -> bool:
        return not input_paths.find_missing_downloads(self.data, self.inputs)

    def run(self) -> None:
        input_paths.download_missing(self.data, self.inputs)


class Stage(Task, engine.Stage):
    def get_fingerprint_fields(self) -> Mapping[str, object]:
        section = getattr(self.settings, self.name, None)
        return section.get_fingerprint_fields() if section else {}

    def requires(self) -> list[engine.Task]:
        return [
            *self.list_input_stages(),
            *map(self.clone, self.order_only_dependencies),
            self.clone(Download, inputs=self.get_input_names()),
        ]


class SplitStage(Stage, engine.SplitStage):
    pass


class Merge(Stage):
    def get_input_names(self) -> tuple[str, ...]:
        """Unset tables are omitted, so that the fingerprint of ConceptNet alone stays that of version 2."""
        return ("conceptnet", "triples", "names", *(("tables",) if self.data.tables else ()))

    @property
    def has_user_files(self) -> bool:
        return bool(self.data.has_user_graph or self.data.names)

    @property
    def version(self) -> int:  # type: ignore[override]
        """Later versions change nothing for ConceptNet alone, whose embeddings and models therefore stay cached."""
        return 4 if self.has_user_files else 2

    def get_fingerprint_fields(self) -> Mapping[str, object]:
        fields = self.settings.graph.get_fingerprint_fields() | {"columns": self.data.graph_columns}
        if not self.has_user_files:
            del fields["merge_user_relations"]
        if self.data.tables:
            fields |= self.data.table_schema
        return fields

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.graph.merge import build_merged_graph

        expected_row_count = input_paths.get_expected_row_count(self.data.conceptnet)
        return build_merged_graph(
            output_directory,
            self.resolve_file("conceptnet"),
            self.settings.graph,
            self.resolve_files("triples"),
            expected_row_count,
            self.resolve_files("names"),
            self.data.graph_columns,
            tables=self.resolve_files("tables"),
            table_schema=self.data.table_schema,
        )


class Index(Stage):
    dependencies = (Merge,)
    version = 2

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.graph.index_builder import build_index

        return build_index(output_directory, self.get_directory(Merge), self.settings.graph)


class Links(Stage):
    dependencies = (Index,)
    version = 2

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.graph.adjacency import build_adjacency_index

        return build_adjacency_index(output_directory, self.get_directory(Index))


class GloVe(Stage):
    dependencies = (Index,)
    input_names = ("word_vectors", "corpus")
    is_resumable = True
    version = 3

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.embeddings.glove import build_embeddings

        vectors_path = self.resolve_file("word_vectors")
        corpus_path = self.resolve_file("corpus")
        return build_embeddings(
            output_directory, self.get_directory(Index), vectors_path, corpus_path, self.settings.glove, self.core_count
        )


class TransE(Stage):
    dependencies = (Index, GloVe)
    is_resumable = True

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.embeddings.transe import build_embeddings
        from .pipeline.paths.edge_scores import build_scored_edges

        stats = build_embeddings(
            output_directory,
            self.get_directory(Index),
            self.get_directory(GloVe),
            self.settings.transe,
            self.core_count,
        )
        build_scored_edges(output_directory, self.get_directory(Index))
        return stats


class DeepWalk(Stage):
    dependencies = (Index,)
    is_resumable = True
    version = 2

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.embeddings.deepwalk import build_embeddings

        return build_embeddings(output_directory, self.get_directory(Index), self.settings.deepwalk, self.core_count)


class Questions(SplitStage):
    priority = 1  # report an error in a user's file before the long stages start

    @property
    def version(self) -> int:  # type: ignore[override]
        return self.workflow.questions_version

    def get_input_names(self) -> tuple[str, ...]:
        return (self.split,)

    def get_fingerprint_fields(self) -> Mapping[str, object]:
        return {"columns": self.data.columns, "answers": self.data.answers}

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.questions.stage import build_questions

        question_files = self.resolve_files(self.split)
        return build_questions(output_directory, question_files, self.data.columns, self.data.has_graph_answers)


class Ground(SplitStage):
    is_resumable = True
    version = 4
    priority = 1  # report a graph that matches no text before its embeddings are trained

    @property
    def dependencies(self) -> StageClasses:
        return self.workflow.ground_dependencies

    def get_input_names(self) -> tuple[str, ...]:
        return self.workflow.ground_input_names

    def get_fingerprint_fields(self) -> Mapping[str, object]:
        return self.workflow.get_ground_fields(self.settings)

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.linking.answer_linker import add_answer_fractions
        from .pipeline.linking.entity_linker import add_coverage, check_mention_rate

        create_linker = self.workflow.get_linker_factory(self)
        stats = self.map_shards(create_linker, output_directory, holds_gil=self.workflow.linker_holds_gil)
        if self.split == self.data.splits[0]:
            check_mention_rate(stats, self.get_directory(Index))
        return add_answer_fractions(add_coverage(stats))


class Entities(SplitStage):
    dependencies = (Questions, Ground, Index, GloVe, DeepWalk)
    is_resumable = True

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.linking.entity_ranker import EntityRanker

        create_ranker = partial(
            EntityRanker,
            self.get_directory(Index),
            self.get_directory(GloVe),
            self.get_directory(DeepWalk),
            self.settings.entities,
        )
        return self.map_shards(create_ranker, output_directory, holds_gil=True)


class Paths(SplitStage):
    dependencies = (Questions, Ground, Index, TransE)
    is_resumable = True

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.paths.path_finder import PathFinder

        create_finder = partial(PathFinder, self.get_directory(Index), self.get_directory(TransE), self.settings.paths)
        return self.map_shards(create_finder, output_directory, holds_gil=False)


class Bundled(Stage):
    """A stage that depends on every stage that goes into the bundle."""

    @property
    def dependencies(self) -> StageClasses:
        return self.workflow.bundled_stages

    def get_graph_directories(self) -> dict[str, Path]:
        graph_stages = [stage for stage in self.dependencies if stage in GRAPH_STAGES]
        return {stage.__name__.lower(): self.get_directory(stage) for stage in graph_stages}


class Bundle(Bundled):
    version = 3

    def build(self, output_directory: Path) -> Stats:
        from .pipeline.artifact_lookup import describe_features
        from .pipeline.bundle import build_bundle
        from .pipeline.stored_settings import QUESTION_KEYS, select_graph_keys, serialize_settings

        sharded_stages = [stage for stage in self.dependencies if issubclass(stage, SplitStage)]
        split_directories = {
            split: [self.get_directory(stage, split=split) for stage in sharded_stages] for split in self.data.splits
        }
        graph_directories = self.get_graph_directories()
        flat_settings = self.settings.to_flat_dict()

        description = describe_features(graph_directories, self.data, self.settings.entities, self.settings.paths)
        graph_keys = select_graph_keys(flat_settings, self.data)
        description["settings"] = serialize_settings(flat_settings, self.data, graph_keys)
        cleaning.mark_stages_bundled(Path(self.workdir), description["stages"])

        question_settings = serialize_settings(flat_settings, self.data, QUESTION_KEYS)
        for split in self.data.splits:
            question_settings[f"data.{split}.names"] = [Path(file).name for file in self.data.get_entries(split)]
        return build_bundle(output_directory, graph_directories, split_directories, description, question_settings)


class Train(Bundled):
    """Reads the bundle, but its fingerprint omits the dev questions, so changing them does not retrain the model."""

    order_only_dependencies = (Bundle,)
    splits = ("train",)
    is_resumable = True
    loads_encoder = True
    plain = luigi.BoolParameter(default=False, description="with the default decoder")
    keep_latest = luigi.BoolParameter(default=False, significant=False, description="do not make it the latest model")

    @property
    def version(self) -> int:  # type: ignore[override]
        return self.workflow.train_version

    @property
    def dependencies(self) -> StageClasses:
        stages = super().dependencies
        return stages if self.data.train else tuple(stage for stage in stages if stage in GRAPH_STAGES)

    @property
    def only_tunes_threshold(self) -> bool:
        """With non-default decoding settings, the stage copies the `plain` model and only tunes its threshold again."""
        return not self.plain and self.settings.model != reset_decoding_settings(self.settings.model)

    def list_input_stages(self) -> list[engine.Stage]:
        stages = super().list_input_stages()
        if self.only_tunes_threshold:
            stages.append(self.clone(Train, plain=True))
        return stages

    def get_fingerprint_fields(self) -> Mapping[str, object]:
        decoding_settings = get_decoding_settings(self.settings.model) if self.only_tunes_threshold else {}
        training_fields = compute_training_fingerprint(self.settings.model, self.settings.train)
        for key in self.workflow.unused_training_settings:
            del training_fields[key]
        return training_fields | decoding_settings | {"bundle": Bundle.version}

    def run(self) -> None:
        super().run()
        if not (self.plain or self.keep_latest):
            record_latest_model(Path(self.workdir), StatusCache().get_directory(self))

    def build(self, output_directory: Path) -> Stats:
        from .bundle.bundle import Bundle as StoredBundle
        from .model.registry import get_model_spec

        if self.only_tunes_threshold:
            plain_directory = StatusCache().get_directory(self.clone(Train, plain=True))
            ignore_manifest = shutil.ignore_patterns(MANIFEST_NAME)
            shutil.copytree(plain_directory, output_directory, ignore=ignore_manifest, dirs_exist_ok=True)
        bundle = StoredBundle.open(self.get_directory(Bundle))
        model_settings = reset_decoding_settings(self.settings.model) if self.plain else self.settings.model
        model_spec = get_model_spec(bundle.task)
        return model_spec.train(bundle, output_directory, model_settings, self.settings.train, self.core_count, False)


class Evaluate(Stage):
    dependencies = (Train, Bundle)
    loads_encoder = True
    version = 2

    def build(self, output_directory: Path) -> Stats:
        from .model.evaluation import evaluate

        return evaluate(self.get_directory(Train), self.get_directory(Bundle), output_directory, self.core_count)


class Report(Bundled):
    input_names = ("ablation",)
    version = 4

    @property
    def dependencies(self) -> StageClasses:
        return (*(stage for stage in super().dependencies if stage in GRAPH_STAGES), Bundle, Train, Evaluate)

    def build(self, output_directory: Path) -> Stats:
        from .model.report_data import build_model_summary
        from .pipeline.report.stage import build_report

        status = StatusCache()
        status_rows = [status.get_status_row(stage) | {"stage": stage.label} for stage in self.list_upstream_stages()]
        embedding_directories = {
            name: directory
            for name, directory in self.get_graph_directories().items()
            if name not in ("index", "links")
        }
        model_summary = build_model_summary(
            self.get_directory(Train), self.get_directory(Bundle), self.resolve_file("ablation")
        )
        return build_report(
            output_directory,
            status_rows,
            self.get_directory(Index),
            embedding_directories,
            self.get_directory(Bundle),
            self.get_directory(Evaluate),
            model_summary,
        )


GRAPH_STAGES = (Merge, Index, Links, GloVe, TransE, DeepWalk)
STAGES = (*GRAPH_STAGES, Questions, Ground, Entities, Paths, Bundle, Train, Evaluate, Report)


class Workflow:
    """The stages of one value of data.answers, and how the stages that all workflows share differ for it."""

    bundled_stages: ClassVar[StageClasses]
    questionless_stages: ClassVar[StageClasses] = GRAPH_STAGES  # those that can be built without any split
    required_splits: ClassVar[Mapping[type[engine.Stage], tuple[str, ...]]]
    ground_dependencies: ClassVar[StageClasses]
    ground_input_names: ClassVar[tuple[str, ...]] = ()
    linker_holds_gil: ClassVar[bool]
    questions_version: ClassVar[int]
    train_version: ClassVar[int]
    unused_training_settings: ClassVar[tuple[str, ...]] = ()

    @property
    def stages(self) -> StageClasses:
        """The stages that `run` builds by default. Any other is built only when it is requested by name."""
        return (Merge, *self.bundled_stages, Bundle, Train, Evaluate, Report)

    def find_missing_setting(self, stage_class: type[engine.Stage], data: DataSettings) -> str:
        """Return the key of an unset setting that `stage_class` requires, or "" if there is none."""
        if not data.splits and stage_class not in self.questionless_stages:
            return "data.train or data.dev"
        missing_splits = [split for split in self.required_splits.get(stage_class, ()) if split not in data.splits]
        return f"data.{missing_splits[0]}" if missing_splits else ""

    def get_ground_fields(self, settings: Settings) -> Mapping[str, object]:
        return {}

    def get_linker_factory(self, stage: Ground) -> Callable[[], "Step"]:
        """Return a picklable function that creates the step of the ground stage."""
        raise NotImplementedError

    def load_entity_linker(self, index_directory: Path, data: DataSettings) -> "EntityLinker":
        """Load a linker that finds the same mentions as the ground stage."""
        raise NotImplementedError

    def check_model(self, model_settings: ModelSettings) -> None:
        """Raise for an unusable encoder or GPU, if the stages before training take long."""


class TextWorkflow(Workflow):
    bundled_stages = (Index, GloVe, TransE, DeepWalk, Questions, Ground, Entities, Paths)
    required_splits = {Train: ("train",), Evaluate: ("train", "dev"), Report: ("train", "dev")}
    ground_dependencies = (Questions, Index)
    ground_input_names = ("spacy_model",)
    linker_holds_gil = True
    questions_version = 2
    train_version = 3
    unused_training_settings = KGQA_SETTING_KEYS

    def get_linker_factory(self, stage: Ground) -> Callable[[], "Step"]:
        from .pipeline.linking.entity_linker import SpacyEntityLinker

        return partial(SpacyEntityLinker, stage.get_directory(Index), input_paths.resolve_spacy_model(stage.data))

    def load_entity_linker(self, index_directory: Path, data: DataSettings) -> "EntityLinker":
        from .pipeline.linking.entity_linker import SpacyEntityLinker

        return SpacyEntityLinker(index_directory, input_paths.resolve_spacy_model(data))

    def check_model(self, model_settings: ModelSettings) -> None:
        with memory.track_preloading():
            from .model.reader.preflight import check_reader

            check_reader(model_settings)


class GraphWorkflow(Workflow):
    bundled_stages = (Index, Links, Questions, Ground)
    questionless_stages = (*GRAPH_STAGES, Bundle, Train)
    required_splits = {Evaluate: ("dev",), Report: ("dev",)}
    ground_dependencies = (Questions, Index, Links)
    linker_holds_gil = False
    questions_version = 3
    train_version = 4

    def get_ground_fields(self, settings: Settings) -> Mapping[str, object]:
        return {"hops": settings.paths.hops}

    def get_linker_factory(self, stage: Ground) -> Callable[[], "Step"]:
        from .pipeline.linking.answer_linker import AnswerLinker

        return partial(AnswerLinker, stage.get_directory(Index), stage.get_directory(Links), stage.settings.paths.hops)

    def load_entity_linker(self, index_directory: Path, data: DataSettings) -> "EntityLinker":
        from .pipeline.linking.entity_linker import EntityLinker

        return EntityLinker(index_directory)


_WORKFLOWS = {"text": TextWorkflow(), "graph": GraphWorkflow()}


def get_workflow(data: DataSettings) -> Workflow:
    return _WORKFLOWS[data.answers]
