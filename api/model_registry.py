"""The trained models in a work directory."""

import time
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError, convert_os_errors
from ..base.file_io import read_json
from ..base.progress import console
from ..model.metadata import METADATA_FILE, ModelMetadata, parse_metadata
from ..model.settings import ModelSettings, TrainSettings
from ..pipeline.engine.latest_model import read_latest_model
from ..pipeline.engine.store import StageManifest


@convert_os_errors
def models(workdir: str | Path = "work") -> list[dict[str, Any]]:
    """Return {directory, task, data, settings, scores, age_seconds, latest} for each model, the newest first.

    `settings` are those that differ from the defaults, and `scores` are from the model's latest evaluation.
    """
    workdir = Path(workdir)
    evaluations = [StageManifest.read(directory) for directory in _list_newest_first(workdir, "evaluate", "stage.json")]
    latest_model = _find_latest_model(workdir)
    rows = []
    for directory in _list_newest_first(workdir, "train", METADATA_FILE):
        metadata = parse_metadata(directory / METADATA_FILE)
        manifest = StageManifest.read(directory)
        evaluation_scores = [
            evaluation.stats
            for evaluation in evaluations
            if evaluation and manifest and manifest.build_id in evaluation.built_from
        ]
        rows.append(
            {
                "directory": str(directory.absolute()),
                "task": metadata.input_spec.task,
                "data": _find_training_file_names(workdir, metadata.bundle),
                "settings": _get_changed_settings(metadata),
                "scores": evaluation_scores[0] if evaluation_scores else metadata.dev or {},
                "age_seconds": round(time.time() - (directory / METADATA_FILE).stat().st_mtime),
                "latest": directory == latest_model,
            }
        )
    return rows


def resolve_model(model: str | Path, workdir: str | Path) -> str | Path:
    """Resolve `latest` to the model of the last `run` or `train` with `workdir`, unless a directory has that name."""
    if str(model) != "latest" or Path(model).exists():
        return model
    latest_model = _find_latest_model(Path(workdir))
    if latest_model is None:
        raise KgebertError(f"{workdir}: holds no trained model; `kgebert run` trains one")
    if not (latest_model / METADATA_FILE).is_file():
        raise KgebertError(
            f"latest: {latest_model}, the model of the last `run` or `train`, no longer exists; "
            "run again, or name a model that `kgebert models` lists"
        )
    console.print(f"latest: {latest_model}")
    return latest_model


def _find_latest_model(workdir: Path) -> Path | None:
    """Return the recorded latest model. A `workdir` of an earlier release records none, so its newest one is used.

    That is never a model without training questions, which `--graph` trains implicitly and does not record.
    """
    models_with_questions = (
        directory
        for directory in _list_newest_first(workdir, "train", METADATA_FILE)
        if parse_metadata(directory / METADATA_FILE).figures.get("examples") != 0
    )
    return read_latest_model(workdir) or next(models_with_questions, None)


def _list_newest_first(workdir: Path, stage: str, file_name: str) -> list[Path]:
    """Return the finished directories of `stage` that contain `file_name`, by that file's modification time."""
    paths = workdir.glob(f"{stage}/*/{file_name}")
    directories = [path.parent for path in paths if ".partial-" not in path.parent.name]
    return sorted(directories, key=lambda directory: -(directory / file_name).stat().st_mtime_ns)


def _get_changed_settings(metadata: ModelMetadata) -> dict[str, Any]:
    """Return the encoder, the variant, and each other fingerprinted setting that differs from its default."""
    return {
        f"{section.name}.{key}": value
        for section, defaults in ((metadata.settings, ModelSettings()), (metadata.training, TrainSettings()))
        for key, value in section.get_fingerprint_fields().items()
        if value != getattr(defaults, key) or key in ("encoder", "variant")
    }


def _find_training_file_names(workdir: Path, bundle_fingerprint: str) -> list[str]:
    """Return the names of a bundle's training files, or [] if the bundle is no longer in `workdir`."""
    for path in workdir.glob("bundle/*/bundle.json"):
        header = read_json(path)
        if header["fingerprint"] == bundle_fingerprint:
            return header.get("made_with", {}).get("data.train.names", [])
    return []
