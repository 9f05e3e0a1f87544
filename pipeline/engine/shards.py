"""Runs one step over every shard through dask, locally or on a cluster, and resumes at shard granularity."""

import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...base.errors import KgebertError
from ...base.file_io import read_json, write_json
from ...base.process_pool import open_process_pool
from ...base.process_setup import initialize_worker
from ...base.progress import show_progress
from ...bundle.shard import Shard

MIN_SHARDS_PER_PROCESS = 2  # starting a process takes about as long as running one shard
_CONNECT_TIMEOUT_SECONDS = 10
_TEMPORARY_DIRECTORY_NAME = "scratch"
_step_cache = threading.local()  # each worker thread's `step`, and the `key` of the job that it was created for


class Step(Protocol):
    """Computes new tables from a shard's `input_tables`, and counts that are summed over shards."""

    @property
    def input_tables(self) -> tuple[str, ...]: ...

    def __call__(self, shard: Shard) -> tuple[Shard, Counter[str]]: ...


@dataclass(frozen=True)
class Executor:
    """Where shards run: on `jobs` local cores, or through the dask `scheduler`. It never changes a result."""

    jobs: int = 1
    scheduler: str = ""


@dataclass(frozen=True)
class _ShardJob:
    """Small enough to send with each shard, because a worker calls `create_step` itself, once per job."""

    create_step: Callable[[], Step]
    input_directories: tuple[Path, ...]
    output_directory: Path
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, shard_name: str) -> None:
        if not self.output_directory.is_dir():
            raise KgebertError(
                f"a worker cannot see {self.output_directory}; every machine needs the work directory at that path"
            )
        if getattr(_step_cache, "key", None) != self.key:
            _step_cache.step = self.create_step()
            _step_cache.key = self.key
        input_shard = Shard({})
        for table_name in _step_cache.step.input_tables:
            input_shard |= Shard.read(_find_table_directory(self.input_directories, shard_name, table_name), table_name)
        output_shard, stats = _step_cache.step(input_shard)
        temporary_directory = self.output_directory / _TEMPORARY_DIRECTORY_NAME / uuid.uuid4().hex
        output_shard.write(temporary_directory)
        write_json(temporary_directory / "stats.json", stats)
        try:
            temporary_directory.rename(self.output_directory / shard_name)
        except OSError:
            if not (self.output_directory / shard_name).is_dir():  # a cluster may run a shard twice
                raise


def _find_table_directory(input_directories: Sequence[Path], shard_name: str, table_name: str) -> Path:
    """Return the shard's directory in the first of `input_directories` that has the table, or else in the first."""
    for directory in input_directories:
        if (directory / shard_name / f"{table_name}.parquet").exists():
            return directory / shard_name
    return input_directories[0] / shard_name


def list_shard_names(directory: Path) -> list[str]:
    return sorted(path.name for path in directory.iterdir() if path.name.isdigit())


def map_shards(
    label: str,
    create_step: Callable[[], Step],
    input_directories: Sequence[Path],
    output_directory: Path,
    executor: Executor,
    holds_gil: bool,
) -> dict[str, int]:
    """Run the step on each input shard that `output_directory` lacks, and return the counts summed over all shards.

    Locally, a step that `holds_gil` runs in processes, and any other in threads.
    """
    shard_names = list_shard_names(input_directories[0])
    pending_names = [name for name in shard_names if not (output_directory / name).is_dir()]
    job = _ShardJob(create_step, tuple(path.absolute() for path in input_directories), output_directory.absolute())
    with show_progress(label, len(shard_names), len(shard_names) - len(pending_names)) as advance:
        if executor.scheduler:
            _run_on_cluster(job, pending_names, executor.scheduler, advance)
        else:
            _run_locally(job, pending_names, executor.jobs, holds_gil, advance)
    shutil.rmtree(output_directory / _TEMPORARY_DIRECTORY_NAME, ignore_errors=True)
    stats = Counter({"shards": len(shard_names)})
    for name in shard_names:
        stats.update(read_json(output_directory / name / "stats.json"))
    return dict(stats)


def _run_locally(
    job: _ShardJob, shard_names: list[str], jobs: int, holds_gil: bool, advance: Callable[[], None]
) -> None:
    import dask
    from dask.callbacks import Callback
    from threadpoolctl import threadpool_limits

    tasks = [dask.delayed(job, name="shard", pure=False)(name, dask_key_name=f"shard-{name}") for name in shard_names]
    worker_count = min(jobs, len(shard_names) // MIN_SHARDS_PER_PROCESS if holds_gil else len(shard_names))
    # BLAS always uses one thread, so that its rounding cannot depend on the number of jobs.
    with Callback(posttask=lambda key, *_: advance(str(key).startswith("shard-"))), threadpool_limits(1):  # type: ignore[call-arg]
        if worker_count <= 1:
            try:
                dask.compute(*tasks, scheduler="synchronous")
            finally:
                vars(_step_cache).clear()
        elif holds_gil:
            with open_process_pool(worker_count, initialize_worker) as pool:
                dask.compute(*tasks, scheduler="processes", pool=pool, chunksize=1)
        else:
            # dask's own threads would outlive this call, and keep their cached steps in memory.
            with ThreadPoolExecutor(worker_count) as pool:
                dask.compute(*tasks, scheduler="threads", pool=pool)


def _run_on_cluster(job: _ShardJob, shard_names: list[str], address: str, advance: Callable[[], None]) -> None:
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KgebertError(f"no dask scheduler answers at {address} ({error})") from None
    with client:
        try:
            for future in as_completed(client.map(job, shard_names, pure=False), loop=client.loop):
                future.result()
                advance()
        except KilledWorker:
            raise KgebertError("one shard keeps killing its workers; give them more memory, and run again") from None
