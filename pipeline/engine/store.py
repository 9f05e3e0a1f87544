"""Stage directories in the work directory. A stage counts as built only once its directory is committed.

STAGE/FINGERPRINT/                  finished, with a stage.json
STAGE/FINGERPRINT.partial-INPUTS/   being built; a killed stage resumes from it
STAGE/FINGERPRINT.old-RANDOM/       replaced by a different result; a trained model may still need it
STAGE/FINGERPRINT.lock
"""

import dataclasses
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...base.digests import hash_files, hash_value, list_files
from ...base.errors import KgebertError
from ...base.file_io import check_format_version, read_json, write_json
from ...base.progress import console

FORMAT_VERSION = 1
MANIFEST_NAME = "stage.json"
DIRECTORY_NAME_PATTERN = re.compile(r"[0-9a-f]{16}(\.(partial|old)-[0-9a-f]{16})?")


@dataclass(frozen=True)
class StageManifest:
    """The content of stage.json. The field names are its keys."""

    stage: str
    recipe: dict[str, Any]  # the values that the fingerprint is the digest of
    built_from: list[str]  # the `build_id` of each stage that it read
    seconds: float
    peak_rss_mb: int
    stats: dict[str, Any]
    run: str = ""  # the id of the run that built it
    forced: str = ""  # the id of the run that last forced it
    files: dict[str, int] = dataclasses.field(default_factory=dict)  # relative path -> size in bytes
    content: str = ""  # the content hash of `files`

    @property
    def build_id(self) -> str:
        """The id that dependent stages store. Repairing a stage to the same bytes keeps it; forcing one changes it."""
        return hash_value([self.content, self.forced, self.built_from])

    @classmethod
    def read(cls, directory: Path) -> "StageManifest | None":
        """Return None if `directory` has no readable manifest."""
        try:
            fields = dict(read_json(directory / MANIFEST_NAME))
            version = fields.pop("format_version")
        except (KgebertError, KeyError, TypeError, ValueError, NotADirectoryError):
            return None
        check_format_version(directory / MANIFEST_NAME, version, FORMAT_VERSION)
        with suppress(TypeError):
            return cls(**fields)
        return None

    def is_intact(self, directory: Path) -> bool:
        """Whether each of `files` exists in `directory` with its recorded size."""
        try:
            # Strings are faster than Path objects, and a stage may have ten thousand files.
            return all(os.stat(f"{directory}/{name}").st_size == size for name, size in self.files.items())  # noqa: PTH116
        except OSError:
            return False


def read_content_hash(directory: Path) -> str | None:
    """Return the digest of a finished stage's files, or None if `directory` has no manifest."""
    manifest = StageManifest.read(directory)
    return manifest.content if manifest else None


@contextmanager
def lock_stage(directory: Path) -> Iterator[None]:
    """Hold the lock file of `directory`, waiting for any other run that holds it."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        console.print(f"{directory.parent.name}: waiting for another run that is building it")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def prepare_partial_directory(directory: Path, built_from: list[str], resume: bool) -> Path:
    """Return the directory in which to build `directory`. With `resume`, it keeps the files of an earlier attempt."""
    partial_directory = directory.with_suffix(f".partial-{hash_value(built_from)}")
    if not resume and partial_directory.exists():
        shutil.rmtree(partial_directory)
    partial_directory.mkdir(exist_ok=True)
    return partial_directory


def finalize_stage(partial_directory: Path, manifest: StageManifest) -> None:
    """Write `manifest` with the sizes and the content hash of the files, which marks the stage as finished."""
    # Left by `atomic_write` in a killed process. Earlier releases used the second pattern.
    for stale_path in [*partial_directory.glob(".kgebert-scratch-*"), *partial_directory.glob(".[0-9]*.*")]:
        if stale_path.is_dir():
            shutil.rmtree(stale_path)
        else:
            stale_path.unlink()
    names = [name for name in list_files(partial_directory) if name != MANIFEST_NAME]
    sizes = {name: (partial_directory / name).stat().st_size for name in names}
    manifest = dataclasses.replace(manifest, files=sizes, content=hash_files(partial_directory, names))
    write_json(partial_directory / MANIFEST_NAME, {"format_version": FORMAT_VERSION, **dataclasses.asdict(manifest)})


def commit_stage(partial_directory: Path, directory: Path) -> None:
    """Rename a finalized `partial_directory` to `directory`. An earlier result is removed only if it is identical."""
    has_same_content = read_content_hash(directory) == read_content_hash(partial_directory)
    backup_directory = directory.with_suffix(f".old-{uuid.uuid4().hex[:16]}")
    if directory.exists():
        directory.rename(backup_directory)
    partial_directory.rename(directory)
    if has_same_content:
        remove_stage(backup_directory)


def remove_stage(directory: Path) -> None:
    """Remove a stage directory, except for any file that a user has added to a finished one."""
    manifest = StageManifest.read(directory)
    if manifest is None:
        shutil.rmtree(directory)
        return
    for name in list_files(directory):
        if name in manifest.files:
            (directory / name).unlink()
    remaining_files = {path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir()}
    # macOS's Finder creates .DS_Store files.
    if any(path != directory / MANIFEST_NAME and path.name != ".DS_Store" for path in remaining_files):
        console.print(f"kept {directory}: it holds files that kgebert did not make")
    else:
        shutil.rmtree(directory)
