"""Records which model `latest` names in a work directory: that of the last `run` or `train`."""

from pathlib import Path

from ...base.errors import KgebertError, format_os_error
from ...base.file_io import read_json, write_json
from ...base.progress import console

_RECORD_NAME = ".latest.json"


def read_latest_model(workdir: Path) -> Path | None:
    """Return the recorded model's directory, which may no longer exist, or None if there is no valid record."""
    try:
        return workdir / read_json(workdir / _RECORD_NAME)["model"]
    except (KgebertError, KeyError, NotADirectoryError, TypeError):
        return None


def record_latest_model(workdir: Path, model: Path) -> None:
    """Record `model`. A path inside `workdir` is stored relative to it, so that the directory can be moved."""
    workdir, model = workdir.absolute(), model.absolute()
    if read_latest_model(workdir) == model:
        return
    stored_path = model.relative_to(workdir) if model.is_relative_to(workdir) else model
    try:
        write_json(workdir / _RECORD_NAME, {"model": str(stored_path)})
    except OSError as error:  # the model is complete, so a read-only work directory does not fail the command
        console.print(f"`latest` does not name {model}: {format_os_error(error, workdir)}")
