"""Learning curves, as JSON lines and for TensorBoard."""

import json
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from ..metadata import METRICS_FILE


class MetricsLogger:
    def __init__(self, output_directory: Path, step: int, file_size: int) -> None:
        """Resume from a checkpoint at `step`. Bytes after `file_size` are dropped, since those steps will rerun."""
        self.file = (output_directory / METRICS_FILE).open("ab", buffering=0)
        self.file_size = self.file.truncate(min(file_size, self.file.tell()))
        self.tensorboard_writer = SummaryWriter(str(output_directory / "tensorboard"), purge_step=step + 1)

    def log_metrics(self, step: int, epoch: float, **metrics: Any) -> None:
        record = {"step": step, "epoch": round(epoch, 4), **metrics}
        self.file_size += self.file.write(json.dumps(record).encode() + b"\n")
        for name, value in metrics.items():
            self.tensorboard_writer.add_scalar(name, value, step)

    def close(self) -> None:
        self.file.close()
        self.tensorboard_writer.close()
