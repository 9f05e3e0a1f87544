"""The base classes of the Luigi tasks in tasks.py: their parameters, directories and completion checks."""

import dataclasses
import functools
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import luigi
from luigi.parameter import ParameterVisibility

from ...base.digests import hash_value
from ...base.errors import KgebertError, format_os_error
from ...base.parallel import resolve_job_count
from ...base.progress import console
from ..io.input_paths import get_identities, resolve_paths
from ..settings import DataSettings
from . import store
from .memory import track_peak_memory
from .store import StageManifest

if TYPE_CHECKING:
    from .shards import Step

Stats = Mapping[str, Any]


class Task(luigi.Task):
    config = luigi.Parameter(default="full", description="a preset or a TOML file")
    set: Any = luigi.DictParameter(default={}, description='settings as JSON, such as {"paths.hops": 2}')
    workdir = luigi.Parameter(default="work")
    jobs = luigi.IntParameter(default=0, significant=False, description="0 uses every core")
    cluster = luigi.Parameter(default="", significant=False, description="the address of a dask scheduler")
    force = luigi.ListParameter(default=(), description='stages to rebuild, such as ["paths"]')
    run_id = luigi.Parameter(default=uuid.uuid4().hex, significant=False, visibility=ParameterVisibility.PRIVATE)

    @property
    def name(self) -> str:
        return self.task_family.lower()

    @property
    def data(self) -> DataSettings:
        raise NotImplementedError

    @property
    def core_count(self) -> int:
        return resolve_job_count(self.jobs)


class Stage(Task):
    """A task whose result is one directory, named by the fingerprint of everything that determines it."""

    version: ClassVar[int] = 1  # increment it when the same inputs and settings give a different result
    order_only_dependencies: ClassVar[tuple[type["Stage"], ...]] = ()  # built first, but not in the fingerprint
    splits: ClassVar[tuple[str, ...]] = ()  # those of the per-split stages in `dependencies`; by default all
    input_names: ClassVar[tuple[str, ...]] = ()  # the `data` settings whose files it reads
    is_resumable: ClassVar[bool] = False  # whether `build` continues from the files that a killed run left
    loads_encoder: ClassVar[bool] = False  # whether its peak memory includes the libraries of the encoder check

    @property
    def dependencies(self) -> tuple[type["Stage"], ...]:
        return ()

    def build(self, output_directory: Path) -> Stats:
        """Write the stage's files to `output_directory`, and return the stats for its manifest."""
        raise NotImplementedError

    def get_fingerprint_fields(self) -> Mapping[str, object]:
        """Return the settings that can change the result."""
        raise NotImplementedError

    def get_directory(self, stage_class: type["Stage"], **parameters: str) -> Path:
        """Return the directory of the dependency `stage_class`, with Luigi `parameters` such as `split`."""
        assert stage_class in (*self.dependencies, *self.order_only_dependencies)
        return StatusCache().get_directory(self.clone(stage_class, **parameters))

    @property
    def label(self) -> str:
        return self.name

    def list_input_stages(self) -> list["Stage"]:
        """Instantiate `dependencies`: a per-split one for each split, unless this stage is itself per-split."""
        stages = []
        for stage_class in self.dependencies:
            if issubclass(stage_class, SplitStage) and not isinstance(self, SplitStage):
                stages += [self.clone(stage_class, split=split) for split in self.splits or self.data.splits]
            else:
                stages.append(self.clone(stage_class))
        return stages

    def list_upstream_stages(self) -> list["Stage"]:
        """Return all transitive dependencies, in topological order."""
        visited: dict[Stage, None] = {}  # an ordered set

        def visit_dependencies(stage: Stage) -> None:
            for dependency in [*stage.list_input_stages(), *map(stage.clone, stage.order_only_dependencies)]:
                if dependency not in visited:
                    visit_dependencies(dependency)
                    visited[dependency] = None

        visit_dependencies(self)
        return list(visited)

    def get_input_names(self) -> tuple[str, ...]:
        """Return `input_names`. A stage whose inputs depend on its settings overrides this."""
        return self.input_names

    def resolve_files(self, input_name: str) -> list[Path]:
        return resolve_paths(self.data, input_name)

    def resolve_file(self, input_name: str) -> Path | None:
        """Return the path of a single-file input, or None if it is not set."""
        return next(iter(self.resolve_files(input_name)), None)

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(StatusCache().get_directory(self))

    def complete(self) -> bool:
        return StatusCache().get_manifest(self) is not None

    def run(self) -> None:
        try:
            with store.lock_stage(StatusCache().get_directory(self)):
                # Another run may have built it in the meantime, or a repaired input may have kept its `build_id`.
                status = StatusCache()
                if status.get_manifest(self) is None:
                    self._build_and_commit(status)
        except OSError as error:
            raise KgebertError(f"{self.label}: {format_os_error(error, self.workdir)}") from error

    def _build_and_commit(self, status: "StatusCache") -> None:
        directory = status.get_directory(self)
        input_manifests = [status.get_manifest(stage) for stage in self.list_input_stages()]
        built_from = [manifest.build_id for manifest in input_manifests if manifest]
        inputs_changed_error = KgebertError(f"{self.label}: an input or a setting changed during the run; run again")
        if None in input_manifests:
            raise inputs_changed_error

        partial_directory = store.prepare_partial_directory(directory, built_from, self.is_resumable)
        forced_run_id = self.run_id if self.name in self.force else getattr(StageManifest.read(directory), "forced", "")
        # A run that was killed between finalizing and committing has left a complete result.
        manifest = StageManifest.read(partial_directory)
        if not (manifest and manifest.is_intact(partial_directory)):
            start_time = time.perf_counter()
            with track_peak_memory(self.loads_encoder) as sample_peak:
                stats = self.build(partial_directory)
                seconds = round(time.perf_counter() - start_time, 2)
                fingerprint_inputs = status.get_fingerprint_inputs(self)
                manifest = StageManifest(self.name, fingerprint_inputs, built_from, seconds, sample_peak(), dict(stats))
            if StatusCache().get_directory(self) != directory:
                store.remove_stage(partial_directory)
                raise inputs_changed_error

        store.finalize_stage(partial_directory, dataclasses.replace(manifest, run=self.run_id, forced=forced_run_id))
        store.commit_stage(partial_directory, directory)
        console.print(f"{self.label}: built in {manifest.seconds:.1f} s")


class SplitStage(Stage):
    """A stage that is built separately for each split. Splits with identical questions share one directory."""

    split = luigi.ChoiceParameter(default="train", choices=["train", "dev"])

    @property
    def label(self) -> str:
        return f"{self.name}:{self.split}"

    def map_shards(self, create_step: Callable[[], "Step"], output_directory: Path, holds_gil: bool) -> dict[str, int]:
        """Run a step over the shards of the per-split `dependencies`: in processes if it `holds_gil`."""
        from .shards import Executor, map_shards

        input_directories = [self.get_directory(stage) for stage in self.dependencies if issubclass(stage, SplitStage)]
        executor = Executor(self.core_count, self.cluster)
        return map_shards(self.label, create_step, input_directories, output_directory, executor, holds_gil)


class StatusCache:
    """Caches the fingerprints and manifests of stages. It is never invalidated, so use a new one after any change."""

    def __init__(self) -> None:
        self.get_fingerprint_inputs = functools.cache(self._collect_fingerprint_inputs)
        self.get_manifest = functools.cache(self._read_valid_manifest)

    def get_directory(self, stage: Stage) -> Path:
        return Path(stage.workdir).absolute() / stage.name / hash_value(self.get_fingerprint_inputs(stage))

    def get_status_row(self, stage: Stage) -> dict[str, Any]:
        """Return the row of `stage` in the output of `kgebert status`."""
        manifest = self.get_manifest(stage)
        return {
            "stage": stage.name,
            "split": getattr(stage, "split", None),
            "state": "done" if manifest else "pending",
            "directory": str(self.get_directory(stage)),
            "seconds": manifest and manifest.seconds,
            "peak_rss_mb": manifest and manifest.peak_rss_mb,
            "stats": manifest.stats if manifest else {},
        }

    def _collect_fingerprint_inputs(self, stage: Stage) -> dict[str, Any]:
        return {
            "stage": stage.name,
            "version": stage.version,
            "settings": stage.get_fingerprint_fields(),
            "files": [get_identities(stage.data, name) for name in stage.get_input_names()],
            "stages": [hash_value(self.get_fingerprint_inputs(dependency)) for dependency in stage.list_input_stages()],
        }

    def _read_valid_manifest(self, stage: Stage) -> StageManifest | None:
        """Return the manifest of `stage` if it is intact and was built from the current builds of its inputs."""
        directory = self.get_directory(stage)
        manifest = StageManifest.read(directory)
        if manifest is None or (stage.name in stage.force and manifest.forced != stage.run_id):
            return None
        input_manifests = [self.get_manifest(dependency) for dependency in stage.list_input_stages()]
        input_build_ids = [getattr(input_manifest, "build_id", None) for input_manifest in input_manifests]
        return manifest if input_build_ids == manifest.built_from and manifest.is_intact(directory) else None
