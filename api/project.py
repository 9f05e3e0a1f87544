"""A work directory and its settings: builds stages, and answers queries about the graph."""

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import tasks
from ..base.errors import KgebertError, convert_os_errors
from ..base.file_io import get_cache_directory
from ..base.output_validation import check_output_file
from ..base.parallel import resolve_job_count
from ..model.metadata import read_graph_digests
from ..pipeline.engine import cleaning, store
from ..pipeline.engine.latest_model import record_latest_model
from ..pipeline.engine.runner import run_tasks
from ..pipeline.engine.stage import SplitStage, Stage, StatusCache, Task
from ..pipeline.io import input_paths
from ..pipeline.io.in_memory_tables import find_cached_tables, normalize_source
from ..pipeline.settings import INPUTS, PathSettings
from ..settings import load_settings
from .protected_paths import get_protected_paths

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

    from ..pipeline.graph.index import Graph
    from ..pipeline.linking.entity_linker import EntityLinker
    from ..pipeline.paths.pair_queries import PairFinder

_STAGE_CLASSES = {stage.__name__.lower(): stage for stage in tasks.STAGES}


class _CacheEntry(NamedTuple):
    """A loaded object, which is valid while `watched_paths` have these `file_signatures`."""

    watched_paths: list[Path]
    file_signatures: list[object]
    value: Any


class Project:
    """`settings` maps dotted keys to values, such as {"paths.hops": 2}. `jobs=0` uses every core."""

    @convert_os_errors
    def __init__(
        self,
        config: str | Path = "full",
        settings: Mapping[str, Any] | None = None,
        workdir: str | Path = "work",
        jobs: int = 0,
    ) -> None:
        self.settings = load_settings(config, settings)
        self._workflow = tasks.get_workflow(self.settings.data)
        self._cache: dict[Callable[..., Any], _CacheEntry] = {}
        self.protected_paths = get_protected_paths(config, self.settings)
        self.workdir = Path(workdir).absolute()
        self.jobs = resolve_job_count(jobs)

    @convert_os_errors
    def run(self, *stages: str, force: bool = False, scheduler: str = "") -> list[dict[str, Any]]:
        """Build `stages` (by default all) and their dependencies. Return their rows of `status`, each with `built`."""
        names = [name.lower() for name in stages] or self._list_buildable_stages()
        options: dict[str, Any] = {"force": names if force else [], "run_id": uuid.uuid4().hex, "cluster": scheduler}
        targets = [stage for name in names if name != "download" for stage in self._create_stages(name, **options)]
        required_stages = {stage for target in targets for stage in [*target.list_upstream_stages(), target]}
        ordered_stages = [
            stage
            for name in _STAGE_CLASSES
            if not self._find_missing_setting(name)
            for stage in self._create_stages(name, **options)
            if stage in required_stages
        ]

        status_cache = StatusCache()
        download_row_before = self._get_download_row()
        download_tasks = [self._create_task(tasks.Download)] if "download" in names else []
        pending_tasks = download_tasks + [stage for stage in targets if not status_cache.get_manifest(stage)]
        if pending_tasks:
            self._check_encoder(required_stages, status_cache)
            run_tasks(pending_tasks)
            status_cache = StatusCache()

        rows = []
        for stage in ordered_stages:
            row = status_cache.get_status_row(stage)
            builder_run_id = getattr(status_cache.get_manifest(stage), "run", "")
            rows.append(row | {"built": builder_run_id == stage.run_id})
        for stage in ordered_stages:
            if isinstance(stage, tasks.Train):  # also if it was cached
                record_latest_model(self.workdir, status_cache.get_directory(stage))
        download_row = self._get_download_row()
        has_downloaded = download_row != download_row_before
        if download_tasks or has_downloaded or not stages:
            return [download_row | {"built": has_downloaded}, *rows]
        return rows

    @convert_os_errors
    def status(self) -> list[dict[str, Any]]:
        """Return a row for each stage, and for each split of the stages that are built per split."""
        status_cache = StatusCache()
        rows = [self._get_download_row()]
        for name in self._list_buildable_stages():
            rows += [status_cache.get_status_row(stage) for stage in self._create_stages(name)]
        return rows

    @convert_os_errors
    def directory(self, stage: str, split: str | None = None) -> Path:
        """Return the output directory of `stage`, which is built first if it is not up to date."""
        task, *_ = self._create_stages(stage, split=split)
        return self._build_stage(task)

    @convert_os_errors
    def build_model(self) -> Path:
        """As `directory("train")`, but the model does not become `latest`."""
        (task,) = self._create_stages("train", keep_latest=True)
        return self._build_stage(task)

    def build_graph_directories(self) -> dict[str, Path]:
        """Return the directories of the stages that questions are answered from, by stage name."""
        return {stage: self.directory(stage) for stage in ("index", "links")}

    @convert_os_errors
    def unused(self, models: bool = False) -> list[dict[str, Any]]:
        """Return the stage directories and cached tables that `clean` would remove, as {stage, directory, bytes}."""
        used_directories = {Path(row["directory"]) for row in self.status()}
        stage_rows = cleaning.find_unused_directories(
            self.workdir, _STAGE_CLASSES, used_directories, models, read_graph_digests
        )
        protected_paths = {path.resolve() for path in self.protected_paths}
        cached_tables = [path for path in find_cached_tables() if path.resolve() not in protected_paths]
        return stage_rows + cleaning.describe_files("tables", cached_tables)

    @convert_os_errors
    def clean(self, models: bool = False) -> list[dict[str, Any]]:
        """Remove the outputs that these settings do not use. Trained models and their graphs need `models=True`."""
        with cleaning.lock_all_stages(self.workdir):
            rows = self.unused(models)
            cleaning.remove_unused(self.workdir, rows)
        return rows

    @property
    def graph(self) -> "Graph":
        from ..pipeline.graph.index import Graph

        return self._load_cached(Graph.open, "index")

    @convert_os_errors
    def ground(self, text: str) -> list[dict[str, Any]]:
        """Return the concept mentions in `text`, as {concept, name, start, end}."""
        return self._entity_linker.find_mentions(text)

    @convert_os_errors
    def paths(self, source: str, target: str, hops: int | None = None, top: int | None = None) -> list[dict[str, Any]]:
        """Return paths as {concepts, relations, score}, by length and then score. `top=0` gives every simple path."""
        path_settings = self._get_path_settings(hops, top)
        return self._pair_finder.find_paths(source, target, path_settings)

    @convert_os_errors
    def write_paths(
        self, pairs: str | Path, out: str | Path, hops: int | None = None, top: int | None = None
    ) -> dict[str, int]:
        """Write the paths for each pair of concepts in a two-column file to Parquet, and return counts."""
        pair_source = normalize_source(pairs)
        pair_files = [pair_source] if isinstance(pair_source, Path) else []
        check_output_file(Path(out), [*pair_files, *self.protected_paths])
        path_settings = self._get_path_settings(hops, top)
        columns = self.settings.data.graph_columns
        return self._pair_finder.write_paths(pair_source, Path(out), path_settings, self.jobs, columns)

    @convert_os_errors
    def export(
        self, peer: str, out: str | Path, dataset: str = "csqa", test: str | Path | None = None
    ) -> dict[str, Any]:
        """Write the files that MHGRN or QA-GNN load into `out`, which substitutes for their `data` directory."""
        from ..pipeline.export.write import Exporter

        # exported split name -> (the project that builds it, its split name in that project)
        splits = {split: (self, split) for split in self.settings.data.splits}
        protected_paths = list(self.protected_paths)
        if test:
            test_project = Project("full", self._flat_settings | {"data.dev": test}, self.workdir, self.jobs)
            splits["test"] = test_project, "dev"
            protected_paths.append(Path(test))
        exporter = Exporter(peer, Path(out), dataset, splits, self.settings.export, protected_paths)
        task_names = {
            row["stats"]["task"] for project, _ in splits.values() for row in project.run("questions") if row["split"]
        }
        if task_names != {"choice"}:
            raise KgebertError("an export needs multiple-choice questions: use --config csqa, or set data.train")
        graph_directories = {stage: self.directory(stage) for stage in ("merge", "index", "glove", "transe")}
        split_directories = {
            name: (project.directory("questions", split), project.directory("ground", split))
            for name, (project, split) in splits.items()
        }
        return exporter.write(graph_directories, split_directories, self.jobs)

    @convert_os_errors
    def to_gensim(self, space: str) -> "KeyedVectors":
        """Return the "transe", "deepwalk" or "glove" vectors by concept id. Concepts without a vector are omitted."""
        from .gensim_export import build_keyed_vectors, validate_gensim_request

        validate_gensim_request(space)
        return build_keyed_vectors(self.graph, self.directory(space))

    @property
    def _entity_linker(self) -> "EntityLinker":
        return self._load_cached(self._workflow.load_entity_linker, "index", extra_arguments=(self.settings.data,))

    @property
    def _pair_finder(self) -> "PairFinder":
        from ..pipeline.paths.pair_queries import PairFinder

        return self._load_cached(PairFinder, "index", "transe")

    def _load_cached[T](self, loader: Callable[..., T], *stages: str, extra_arguments: tuple[object, ...] = ()) -> T:
        """Call `loader` with the directories of `stages`, followed by `extra_arguments`.

        The result is cached until an input file changes or one of `stages` is rebuilt.
        """
        entry = self._cache.get(loader)
        if entry is None or entry.file_signatures != _get_file_signatures(entry.watched_paths):
            directories = [self.directory(stage) for stage in stages]
            watched_paths = [*self.protected_paths, *(directory / store.MANIFEST_NAME for directory in directories)]
            file_signatures = _get_file_signatures(watched_paths)
            entry = _CacheEntry(watched_paths, file_signatures, loader(*directories, *extra_arguments))
            self._cache[loader] = entry
        return entry.value

    def _build_stage(self, task: Stage) -> Path:
        status_cache = StatusCache()
        if not status_cache.get_manifest(task):
            self._check_encoder([*task.list_upstream_stages(), task], status_cache)
            run_tasks([task])
        return status_cache.get_directory(task)

    def _check_encoder(self, stages: Iterable[Stage], status_cache: StatusCache) -> None:
        """Raise for an unusable encoder or GPU before the pipeline runs, instead of after it."""
        pending_names = {stage.name for stage in stages if not status_cache.get_manifest(stage)}
        if {"bundle", "train"} <= pending_names:
            self._workflow.check_model(self.settings.model)

    def _get_path_settings(self, hops: int | None, top: int | None) -> PathSettings:
        """Return the `paths` settings with `hops` and `top` overridden. `top=0` also disables pruning."""
        overrides = {name: value for name, value in (("hops", hops), ("top", top)) if value is not None}
        settings = self.settings.paths.with_overrides(overrides)
        return settings if settings.top else dataclasses.replace(settings, min_score=0, max_degree=0)

    def _list_buildable_stages(self) -> list[str]:
        return [
            name
            for name, stage_class in _STAGE_CLASSES.items()
            if stage_class in self._workflow.stages and not self._find_missing_setting(name)
        ]

    def _find_missing_setting(self, stage_name: str) -> str:
        return self._workflow.find_missing_setting(_STAGE_CLASSES[stage_name], self.settings.data)

    def _create_stages(self, name: str, split: str | None = None, **options: Any) -> Sequence[Stage]:
        """Return the Luigi tasks of the stage `name`. A per-split stage has one for `split`, or else for each split."""
        if name not in _STAGE_CLASSES:
            raise KgebertError(f"unknown stage {name}; choose from download, {', '.join(_STAGE_CLASSES)}")
        if missing_setting := self._find_missing_setting(name):
            raise KgebertError(f"the {name} stage needs {missing_setting}")
        stage_class = _STAGE_CLASSES[name]
        if not issubclass(stage_class, SplitStage):
            return [self._create_task(stage_class, **options)]
        split_names = [split] if split else self.settings.data.splits
        return [self._create_task(stage_class, split=split_name, **options) for split_name in split_names]

    def _create_task(self, task_class: Callable[..., Task], **options: Any) -> Any:
        # The task gets the values instead of the settings file's path, so editing that file does not affect a run.
        return task_class(set=self._flat_settings, workdir=str(self.workdir), jobs=self.jobs, **options)

    @cached_property
    def _flat_settings(self) -> dict[str, Any]:
        return self.settings.to_flat_dict()

    def _get_download_row(self) -> dict[str, Any]:
        missing_names = [source.name for source, _ in input_paths.find_missing_downloads(self.settings.data, INPUTS)]
        missing_stats = {"missing": missing_names} if missing_names else {}
        return {
            "stage": "download",
            "split": None,
            "state": "pending" if missing_names else "done",
            "directory": str(get_cache_directory()),
            "seconds": None,
            "peak_rss_mb": None,
            "stats": missing_stats | input_paths.read_download_receipts(self.settings.data),
        }


def _get_file_signatures(paths: Sequence[Path]) -> list[object]:
    """Return (inode, size, change time) for each of `paths`, or False for one that does not exist."""
    return [path.exists() and ((stat := path.stat()).st_ino, stat.st_size, stat.st_ctime_ns) for path in paths]
