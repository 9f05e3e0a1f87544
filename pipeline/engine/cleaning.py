"""Finds and removes the stage directories that the current settings do not use."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...base.errors import KgebertError
from ...base.file_io import read_json
from ...base.temporary_directories import remove_stale_directories
from .store import DIRECTORY_NAME_PATTERN, StageManifest, read_content_hash, remove_stage

# Holds an empty file for each graph stage that a bundle was built from, named by the stage's content hash. The bundle
# may have been copied elsewhere and trained on there, and that model needs these stages after the bundle is removed.
_BUNDLED_MARKER_DIRECTORY = ".bundled"


def find_unused_directories(
    workdir: Path,
    stage_names: Iterable[str],
    used_directories: Collection[Path],
    include_models: bool,
    read_graph_hashes: Callable[[Path], Iterable[str]],
) -> list[dict[str, Any]]:
    """Return a row of `stage`, `directory` and `bytes` for each stage directory that can be removed.

    Unless `include_models` is set, trained models are kept, and so is every graph stage that a model may need for
    prediction. A kept model keeps its evaluations, which hold its scores. `read_graph_hashes` returns the content
    hashes of the graph stages that the model in a directory needs.
    """
    directories = [
        directory
        for stage_name in stage_names
        for directory in sorted(workdir.glob(f"{stage_name}/*"))
        if DIRECTORY_NAME_PATTERN.fullmatch(directory.name) and not directory.is_symlink()
        if ".partial-" in directory.name or StageManifest.read(directory)
    ]
    # A killed stage resumes from its partial directory.
    pending_fingerprints = {directory.name for directory in used_directories if not directory.exists()}
    kept_directories = {
        directory
        for directory in directories
        if directory in used_directories
        or (".partial-" in directory.name and directory.stem in pending_fingerprints)
        or (directory.parent.name == "train" and not include_models)
    }
    kept_directories |= _find_evaluations(directories, kept_directories)

    required_hashes = {content_hash for directory in kept_directories for content_hash in read_graph_hashes(directory)}
    if not include_models:
        required_hashes |= {marker.name for marker in workdir.glob(f"{_BUNDLED_MARKER_DIRECTORY}/*")}
        for directory in directories:
            required_hashes.update(_read_bundled_stages(directory).values())
    # A stage with the same content as a kept one is redundant.
    required_hashes -= {read_content_hash(directory) for directory in kept_directories}
    return [
        {"stage": directory.parent.name, "directory": str(directory), "bytes": _measure_directory_bytes(directory)}
        for directory in directories
        if directory not in kept_directories and read_content_hash(directory) not in required_hashes
    ]


def _find_evaluations(directories: Iterable[Path], kept_directories: Iterable[Path]) -> set[Path]:
    """Return the evaluate stages among `directories` that scored a model in `kept_directories`."""
    models = [StageManifest.read(directory) for directory in kept_directories if directory.parent.name == "train"]
    model_build_ids = {manifest.build_id for manifest in models if manifest}
    evaluations = {
        directory: StageManifest.read(directory) for directory in directories if directory.parent.name == "evaluate"
    }
    return {
        directory
        for directory, manifest in evaluations.items()
        if manifest and not model_build_ids.isdisjoint(manifest.built_from)
    }


def describe_files(stage: str, paths: Iterable[Path]) -> list[dict[str, Any]]:
    """Return rows like those of `find_unused_directories` for single files that `remove_unused` is to delete."""
    return [{"stage": stage, "directory": str(path), "bytes": path.stat().st_size} for path in paths]


def mark_stages_bundled(workdir: Path, content_hashes: Mapping[str, str]) -> None:
    """Record that a bundle was built from the stages with `content_hashes`, which are keyed by stage name."""
    for content_hash in content_hashes.values():
        (workdir / _BUNDLED_MARKER_DIRECTORY).mkdir(exist_ok=True)
        (workdir / _BUNDLED_MARKER_DIRECTORY / content_hash).touch()


def remove_unused(workdir: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Remove the paths in `rows`, and the temporary directories that killed commands left."""
    for row in rows:
        path = Path(row["directory"])
        if path.is_file():
            path.unlink()
        else:
            mark_stages_bundled(workdir, _read_bundled_stages(path))  # earlier releases wrote no markers
            remove_stage(path)
    remove_stale_directories()


@contextmanager
def lock_all_stages(workdir: Path) -> Iterator[None]:
    """Hold every stage lock in `workdir`, or raise KgebertError: a running stage may be reading unused directories."""
    with ExitStack() as locks:
        for path in workdir.glob("*/*.lock"):
            if DIRECTORY_NAME_PATTERN.fullmatch(path.stem):
                try:
                    locks.enter_context(FileLock(path, blocking=False))
                except Timeout:
                    raise KgebertError(f"{workdir}: a run is building {path.parent.name}; clean when it ends") from None
        yield


def _read_bundled_stages(directory: Path) -> dict[str, str]:
    """Return the content hashes of the graph stages of the bundle in `directory`, or {} if it is not a bundle."""
    try:
        return read_json(directory / "bundle.json")["graph"]["stages"]
    except (KgebertError, KeyError, TypeError):
        return {}


def _measure_directory_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
