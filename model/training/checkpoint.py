"""An unfinished run: its fingerprint, its latest state and its best epoch. Each is one file, replaced atomically.

The order of the data, the learning rate and the random state all follow from the seed and the step, so the step is
all that is stored of them.
"""

import dataclasses
import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ...base.errors import KgebertError
from ...base.file_io import atomic_write, check_format_version, read_json, write_json
from ...base.output_validation import MODEL_FILES, OutputDirectory, check_no_unmanaged_files, check_output_directory
from ...base.temporary_directories import create_temporary_directory, remove_stale_directories
from ...bundle.bundle import Bundle
from ..input_spec import InputSpec
from ..metadata import CHECKPOINT_DIRECTORY, FORMAT_VERSION, METADATA_FILE, ModelMetadata, parse_metadata
from ..safetensors_io import convert_write_errors
from ..settings import ModelSettings, TrainSettings
from .fingerprint import (
    compute_bundle_digests,
    compute_training_fingerprint,
    get_fingerprint_settings,
    has_same_training_data,
)

# Includes the temporary file names of format version 1.
_STATE_FILE_PATTERNS = [
    f"{prefix}{name}.safetensors" for prefix in ("", ".[0-9]*.") for name in ("latest", "best", "start")
]
_MANIFEST_NAME = "written.json"
_RUN_FILE = "run.json"


class Checkpoint:
    def __init__(
        self, output_directory: Path, bundle: Bundle, model_settings: ModelSettings, train_settings: TrainSettings
    ) -> None:
        self.output_directory = output_directory
        self.directory = output_directory / CHECKPOINT_DIRECTORY
        self._run_path = self.directory / _RUN_FILE
        self.bundle = bundle
        self.model_settings = model_settings
        self.train_settings = train_settings
        # Set to None if the directory holds a run of format version 1, which continues with that version's behaviour.
        self.run_fingerprint: dict[str, Any] | None = {
            "bundle": compute_bundle_digests(bundle),
            **compute_training_fingerprint(model_settings, train_settings),
        }

    def read_finished_metadata(self) -> ModelMetadata | None:
        """Return this run's metadata if it has finished. Raises if the directory holds another run or model."""
        if (self.output_directory / METADATA_FILE).is_file():
            metadata = parse_metadata(self.output_directory / METADATA_FILE)
            stored_fingerprint = metadata.run or {
                "bundle": metadata.bundle,
                **get_fingerprint_settings(metadata.settings, metadata.training),
            }
            self._check_same_run(stored_fingerprint, "a finished model")
            return metadata
        if self._run_path.is_file():
            run = read_json(self._run_path)
            check_format_version(self._run_path, run.pop("format_version", None), FORMAT_VERSION)
            self._check_same_run(run, "an unfinished run")
        elif (self.output_directory / "config.json").exists():
            raise KgebertError(
                f"{self.output_directory}: holds a model that kgebert did not train; choose another directory"
            )
        else:
            check_output_directory(self.output_directory)
            check_no_unmanaged_files(self.output_directory, MODEL_FILES)
        return None

    def build_metadata(self, input_spec: InputSpec, threshold: float | None, metrics: dict[str, Any]) -> ModelMetadata:
        bundle = self.bundle
        return ModelMetadata(
            self.model_settings,
            self.train_settings,
            bundle.fingerprint,
            bundle.graph,
            input_spec,
            threshold,
            metrics,
            run=self.run_fingerprint,
        )

    def refresh_metadata(self, metadata: ModelMetadata) -> ModelMetadata:
        """Return `metadata`, without its dev metrics if the bundle's dev questions have changed."""
        if (
            metadata.run is None
            or self.run_fingerprint is None
            or metadata.run["bundle"] == self.run_fingerprint["bundle"]
        ):
            return metadata
        return dataclasses.replace(metadata, bundle=self.bundle.fingerprint, run=self.run_fingerprint, dev=None)

    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Lock `output_directory` for this run. The OS releases the lock if the process dies."""
        if not self.output_directory.is_dir():
            check_output_directory(self.output_directory)
        self.output_directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.output_directory, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KgebertError(f"{self.output_directory}: another run is training into this directory") from None
            yield
        finally:
            os.close(descriptor)

    def read_input_spec(self) -> InputSpec | None:
        """Return the input spec of the run to be resumed, if there is one."""
        if not self._run_path.is_file():
            return None
        return InputSpec.from_stored(vars(self.bundle) | read_json(self._run_path), self.model_settings)

    def start_run(self, input_spec: InputSpec) -> None:
        if self.run_fingerprint and not self._run_path.is_file():
            write_json(self._run_path, {"format_version": FORMAT_VERSION, **self.run_fingerprint, **vars(input_spec)})

    @contextmanager
    def stage_model_files(self) -> Iterator[Path]:
        """Yield a temporary directory for the model's files, then commit them, unless an unmanaged file conflicts."""
        with (
            create_temporary_directory(self.output_directory) as staging_directory,
            convert_write_errors(self.output_directory),
        ):
            yield staging_directory
            output = OutputDirectory(self.output_directory, manifest_name=f"{CHECKPOINT_DIRECTORY}/{_MANIFEST_NAME}")
            if self.run_fingerprint is None:  # format version 1 had no manifest, and may have been killed mid-save
                output.register_files(path.name for path in staging_directory.iterdir())
            output.commit_files(staging_directory)

    def save(
        self,
        name: str,
        values: dict[str, Any],
        network: torch.nn.Module | None = None,
        optimizer: torch.optim.Optimizer | None = None,
    ) -> None:
        """Store the JSON-serializable `values`, the trainable weights and the optimizer state under `name`."""
        weights = network.named_parameters() if network else ()
        tensors = {f"weights/{key}": value.data for key, value in weights if value.requires_grad}
        for parameter_index, state in optimizer.state_dict()["state"].items() if optimizer else ():
            tensors |= {f"{parameter_index}/{key}": value for key, value in state.items()}
        with (
            atomic_write(self.directory / f"{name}.safetensors") as temporary_path,
            convert_write_errors(self.directory),
        ):
            save_file(tensors, temporary_path, {"facts": json.dumps(values)})

    def load(
        self, name: str, network: torch.nn.Module | None = None, optimizer: torch.optim.Optimizer | None = None
    ) -> dict[str, Any] | None:
        """Restore `network` and `optimizer` if given, and return the values saved under `name`, if any."""
        path = self.directory / f"{name}.safetensors"
        if not path.is_file():
            return None
        groups: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                values = json.loads(file.metadata()["facts"])
                for key in file.keys() if network else ():
                    group, _, tensor_name = key.partition("/")
                    groups.setdefault(group, {})[tensor_name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise KgebertError(f"{path}: damaged ({error}); delete {self.directory} to train anew") from None
        if network:
            network.load_state_dict(groups.pop("weights"), strict=False)  # frozen weights are not stored
        if optimizer:
            states = {int(parameter_index): state for parameter_index, state in groups.items()}
            optimizer.load_state_dict({**optimizer.state_dict(), "state": states})
        return values

    def remove(self) -> None:
        """Delete the checkpoint's files. Unmanaged files stay."""
        if self._run_path.is_file():
            patterns = (*_STATE_FILE_PATTERNS, _MANIFEST_NAME, _RUN_FILE)
            for path in [path for pattern in patterns for path in self.directory.glob(pattern)]:
                path.unlink()
            remove_stale_directories(self.directory)
            remove_stale_directories(self.output_directory)
            with suppress(OSError):
                self.directory.rmdir()

    def _check_same_run(self, stored_fingerprint: dict[str, Any], description: str) -> None:
        if self.run_fingerprint and isinstance(stored_fingerprint.get("bundle"), dict):
            is_same_bundle = has_same_training_data(stored_fingerprint["bundle"], self.run_fingerprint["bundle"])
            expected = self.run_fingerprint
        else:
            is_same_bundle = stored_fingerprint.get("bundle") == self.bundle.fingerprint
            expected = get_fingerprint_settings(self.model_settings, self.train_settings)
            self.run_fingerprint = None
        differences = [] if is_same_bundle else ["another bundle"]
        # A setting that is newer than the run had its default then.
        for key, default in get_fingerprint_settings(ModelSettings(), TrainSettings()).items():
            if (value := stored_fingerprint.get(key, default)) != expected[key]:
                is_local_encoder = isinstance(value, dict) or isinstance(expected[key], dict)
                encoder_difference = f"an encoder other than what {self.model_settings.encoder} holds now"
                differences.append(encoder_difference if is_local_encoder else f"{key} = {value}, not {expected[key]}")
        if differences:
            raise KgebertError(
                f"{self.output_directory}: holds {description} with {differences[0]}; "
                "choose another directory, or delete it"
            )
