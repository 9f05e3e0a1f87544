"""Validation of every file and directory that a user names as an output. Commands run it before they start work.

A named file may be replaced, unless it is an input, read-only, or part of a model, a bundle or a stage. Symbolic links
and pipes are written through. In a named directory, only the files that kgebert wrote are replaced. The same holds for
a companion file, whose name kgebert derives from the one that the user gave.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .digests import hash_file, list_files
from .errors import KgebertError
from .file_io import atomic_write_many, is_stream, read_json, write_json

MODEL_FILES = (
    *("kgebert.json", "metrics.jsonl", "tensorboard", "checkpoint", "config.json", "generation_config.json"),
    *("model*.safetensors*", "inputs.safetensors", "facts.safetensors", "pytorch_model*.bin*", "chat_template.jinja"),
    *("routes.safetensors", "relations.json", "scorer.safetensors", "scorer.json", "encoder", "training_errors.jsonl"),
    "training_questions.json",
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "tokenizer.model", "sp*.model", "sentencepiece*.model"),
)
_BUNDLE_FILES = (
    *("bundle.json", "train", "dev", "graph", "concepts.parquet"),
    *("transe.npy", "deepwalk.npy", "glove.npy", "relations.npy", "words.parquet", "words.npy"),
)
# The artifact's type, the JSON file that marks its directory, a key in that file, and the patterns of its files.
# A stage's marker lists its other files.
_ARTIFACT_LAYOUTS = (
    ("model", "kgebert.json", "format_version", (*MODEL_FILES, "graph/spacy_model")),
    ("model", "checkpoint/run.json", "format_version", MODEL_FILES),
    ("model", "config.json", "model_type", MODEL_FILES),
    ("bundle", "bundle.json", "format_version", _BUNDLE_FILES),
    ("stage", "stage.json", "format_version", ("stage.json",)),
)
_MAX_NAME_CHARACTERS = 200  # of a companion file's name in its manifest's name
_WRITE_PERMISSION_BITS = 0o222


def check_output_file(output_path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise KgebertError if `output_path` must not or cannot be written. `inputs` are protected paths."""
    if output_path.is_dir():
        raise KgebertError(f"{output_path}: is a directory; name a file")
    _check_output_path(output_path, inputs)


def check_output_directory(output_directory: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise KgebertError if `output_directory` must not or cannot be written to. It may hold `inputs`, or not exist."""
    if output_directory.exists() and not output_directory.is_dir():
        raise KgebertError(f"{output_directory}: is a file; name a directory")
    _check_output_path(output_directory, inputs)


def check_no_unmanaged_files(output_directory: Path, patterns: Iterable[str]) -> None:
    """Raise KgebertError if one of `patterns` matches in `output_directory`, to which kgebert has not yet written."""
    for pattern in patterns:
        for path in sorted(output_directory.glob(pattern)):
            if not path.is_dir() or any(not child.name.startswith(".kgebert-") for child in path.iterdir()):
                raise _make_unmanaged_file_error(path)


class OutputDirectory:
    """A directory that the user names. A manifest inside it has the digests of the files that kgebert wrote there."""

    def __init__(self, path: Path, inputs: Iterable[Path] = (), manifest_name: str = ".kgebert-files.json") -> None:
        self.path = path
        self.inputs = list(inputs)
        self.manifest_path = path / manifest_name
        self.manifest: dict[str, list[Any]] = _read_json_object(self.manifest_path)  # file name -> accepted digests
        is_valid = self.manifest and all(isinstance(digests, list) for digests in self.manifest.values())
        if self.manifest_path.exists() and not is_valid:
            raise _make_unmanaged_file_error(self.manifest_path)

    def check_files(self, names: Iterable[str]) -> None:
        """Raise KgebertError unless each of `names` is absent, or unchanged since kgebert wrote it."""
        check_output_directory(self.path, self.inputs)
        check_output_file(self.manifest_path, self.inputs)
        for name in names:
            check_output_file(self.path / name, self.inputs)
            self._verify_digest(name)

    def register_files(self, names: Iterable[str]) -> None:
        """Add existing files to `manifest`: those that kgebert wrote in a release that recorded no digests."""
        self.manifest |= {name: [hash_file(self.path / name)] for name in names if (self.path / name).is_file()}

    def add_digests(self, new_contents: Mapping[str, Path]) -> None:
        """Add to `manifest` the digests of the files in `new_contents`, which are about to take their keys as names."""
        # The existing files are verified again, since the command may have run for hours. The manifest holds both the
        # old and the new digests, so it is valid if the process is killed at any point.
        self.manifest |= {name: [*self._verify_digest(name), hash_file(path)] for name, path in new_contents.items()}

    def commit_files(self, temporary_directory: Path) -> None:
        """Atomically move every file under `temporary_directory` to the same relative path in this directory."""
        names = list_files(temporary_directory)
        self.add_digests({name: temporary_directory / name for name in names})
        with atomic_write_many([self.path / name for name in names]) as destinations:
            for name, destination in zip(names, destinations, strict=True):
                shutil.move(temporary_directory / name, destination)
            write_json(self.manifest_path, self.manifest)

    def _verify_digest(self, name: str) -> list[str]:
        """Return [digest] for a file that matches `manifest` and [] for an absent one. Otherwise raise KgebertError."""
        path = self.path / name
        if not os.path.lexists(path):
            return []
        if path.is_file() and name in self.manifest and (digest := hash_file(path)) in self.manifest[name]:
            return [digest]
        raise _make_unmanaged_file_error(path)


class CompanionFile:
    """A file that is written beside a named output. A hidden manifest beside it has the digests of what was written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_name = f".{path.name[:_MAX_NAME_CHARACTERS]}.kgebert.json"

    def check_replaceable(self, inputs: Iterable[Path] = ()) -> None:
        """Raise KgebertError unless the file is absent, a stream, or unchanged since kgebert wrote it."""
        if is_stream(self.path):
            check_output_file(self.path, inputs)
        else:
            OutputDirectory(self.path.parent, inputs, self.manifest_name).check_files([self.path.name])

    def record_digest(self, new_content: Path) -> None:
        """Check the file again, and add the digest of `new_content`, which is about to replace it, to the manifest."""
        if not is_stream(self.path):
            directory = OutputDirectory(self.path.parent, manifest_name=self.manifest_name)
            directory.add_digests({self.path.name: new_content})
            write_json(directory.manifest_path, directory.manifest)


def _make_unmanaged_file_error(path: Path) -> KgebertError:
    return KgebertError(f"{path}: exists, and is not as kgebert wrote it; move it, or name another --out")


def _check_output_path(output_path: Path, inputs: Iterable[Path]) -> None:
    target = Path(os.path.realpath(output_path))
    if target.is_symlink():
        raise KgebertError(f"{output_path}: is a link that leads back to itself")
    if output_path.exists():
        existing_inputs = [path for path in inputs if path.exists()]
        candidates = (output_path, *target.parents)
        if any(path.exists() and path.samefile(input_path) for path in candidates for input_path in existing_inputs):
            raise KgebertError(
                f"{output_path}: is also an input, or a source in the settings; name another for the result"
            )
        if not _is_writable(output_path):
            raise KgebertError(f"{output_path}: is read-only; name another for the result")
    # A model in Hugging Face's cache consists of symbolic links, so both the link and its target are checked.
    for path in {target, Path(os.path.realpath(output_path.parent), output_path.name)}:
        if artifact := _find_enclosing_artifact(path):
            raise KgebertError(f"{output_path}: is part of {artifact}; name another for the result")
    if not (output_path.is_dir() or is_stream(output_path)):
        ancestor = next(parent for parent in target.parents if parent.exists())
        if not (ancestor.is_dir() and _is_writable(ancestor)):
            reason = "read-only" if ancestor.is_dir() else "a file"
            raise KgebertError(f"{output_path}: cannot be written, as {ancestor} is {reason}")


def _is_writable(path: Path) -> bool:
    # The mode is checked too, because `os.access` always succeeds for root.
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & _WRITE_PERMISSION_BITS)


def _find_enclosing_artifact(path: Path) -> str | None:
    """Return a description of the model, bundle or stage that `path` belongs to, or None."""
    for directory in path.parents:
        name = path.relative_to(directory).as_posix()
        for artifact_type, marker_name, marker_key, patterns in _ARTIFACT_LAYOUTS:
            marker = _read_json_object(directory / marker_name)
            if marker_key not in marker:
                continue
            matches_pattern = any(fnmatchcase(name, pattern) or name.startswith(f"{pattern}/") for pattern in patterns)
            if matches_pattern or (artifact_type == "stage" and name in marker.get("files", ())):
                return f"the {artifact_type} in {directory}"
    return None


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or {} if the file is absent, unreadable or holds anything else."""
    try:
        value = read_json(path) if path.is_file() else None
    except (KgebertError, OSError):
        return {}
    return value if isinstance(value, dict) else {}
