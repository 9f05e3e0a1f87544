"""The epoch loop that every trainer runs: progress, the divergence check, and checkpoints."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...base.errors import KgebertError
from ...base.progress import console, show_progress

# Repeating less work than this costs less than a checkpoint.
MIN_CHECKPOINT_INTERVAL_SECONDS = 1.0
CHECKPOINT_NAME = "checkpoint"
_PARTIAL_CHECKPOINT_NAME = "checkpoint.partial"
CHECKPOINT_FILES = (CHECKPOINT_NAME, _PARTIAL_CHECKPOINT_NAME)
_TRAIN_TO_SAVE_RATIO = 20  # seconds of training for each second that the last checkpoint took to write
_ASSUMED_BYTES_PER_SECOND = 1e9  # write speed, until the first checkpoint is measured
_MAX_ABSOLUTE_VALUE = 1e6  # a saturated sigmoid keeps the loss finite while the vectors grow without bound


def split_into_chunks(item_count: int, max_size: int) -> list[slice]:
    """Split `item_count` items into nearly equal slices of at most `max_size`.

    Kernels get small chunks, because Ctrl-C cannot interrupt compiled code.
    """
    chunk_count = -(-item_count // max(max_size, 1))
    return [
        slice(item_count * index // chunk_count, item_count * (index + 1) // chunk_count)
        for index in range(chunk_count)
    ]


@contextmanager
def open_scratch_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a directory that is removed on success, and kept after a failure so that the next attempt can resume."""
    scratch_directory = output_directory / "scratch"
    scratch_directory.mkdir(exist_ok=True)
    yield scratch_directory
    shutil.rmtree(scratch_directory)


def run_epochs(
    trainer_name: str,
    epoch_count: int,
    train_epoch: Callable[[int], float | None],
    state: Sequence[np.ndarray],
    checkpoint_directory: Path | None,
) -> tuple[int, float]:
    """Call `train_epoch(epoch)`, which returns its loss, or None to stop early. Returns (epochs run, last loss).

    `state` holds every array that training changes, the vectors first, and an epoch seeds its random numbers from its
    index. A run that resumes from `checkpoint_directory` therefore ends with the same bytes.
    """
    header = np.zeros(2)  # completed epochs, last loss
    arrays = [header, *state]
    if checkpoint_directory:
        _load_checkpoint(checkpoint_directory / CHECKPOINT_NAME, arrays)
    if header[0]:
        console.print(f"{trainer_name}: resuming after {header[0]:.0f} of {epoch_count} passes")
    next_save_time = _compute_next_save_time(sum(array.nbytes for array in arrays) / _ASSUMED_BYTES_PER_SECOND)
    with show_progress(trainer_name, epoch_count, header[0]) as report_progress:
        for epoch in range(int(header[0]), epoch_count):
            loss = train_epoch(epoch)
            if loss is None:
                break
            header[:] = epoch + 1, loss
            _check_bounded(trainer_name, [header])
            if checkpoint_directory and epoch + 1 < epoch_count and (start_time := time.monotonic()) >= next_save_time:
                _save_checkpoint(checkpoint_directory / CHECKPOINT_NAME, arrays)
                next_save_time = _compute_next_save_time(time.monotonic() - start_time)
            report_progress(1, f"loss {loss:.4f}")
    _check_bounded(trainer_name, arrays)
    _check_bounded(trainer_name, state[:1], _MAX_ABSOLUTE_VALUE)
    return int(header[0]), float(header[1])


def _compute_next_save_time(write_seconds: float) -> float:
    return time.monotonic() + MIN_CHECKPOINT_INTERVAL_SECONDS * max(1, _TRAIN_TO_SAVE_RATIO * write_seconds)


def _check_bounded(trainer_name: str, arrays: Sequence[np.ndarray], bound: float = np.inf) -> None:
    if not all(-bound < array.min() and array.max() < bound for array in arrays):  # false for a NaN too
        raise KgebertError(
            f"{trainer_name}: training diverged, and its loss or vectors blew up; lower {trainer_name}.rate"
        )


def _save_checkpoint(path: Path, arrays: Sequence[np.ndarray]) -> None:
    # A fixed temporary name, so that killed attempts cannot accumulate files of this size.
    partial_path = path.with_name(_PARTIAL_CHECKPOINT_NAME)
    with partial_path.open("wb") as file:
        for array in arrays:
            file.write(array.data)
    partial_path.replace(path)


def _load_checkpoint(path: Path, arrays: Sequence[np.ndarray]) -> None:
    """Read `arrays` in place. A missing file, or one of another size, is ignored."""
    if path.exists() and path.stat().st_size == sum(array.nbytes for array in arrays):
        with path.open("rb") as file:
            for array in arrays:
                file.readinto(array.data)
