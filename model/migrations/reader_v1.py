"""Migrates a reader of format version 1 as it loads, so that it predicts and resumes as it did in that version."""

from dataclasses import dataclass
from typing import Any

import torch

from ..settings import TrainSettings


@dataclass(frozen=True)
class ReaderOptions:
    """The behaviour of a reader that depends on the format version in which its training began."""

    precision: str  # replaces train.precision
    empty_windows: int  # replaces train.empty_windows
    allows_warm_start: bool = True  # a fine-tuned initial checkpoint keeps its threshold, and competes as epoch 0
    stratifies_validation: bool = True  # the validation split has questions both with and without an answer
    uses_global_attention: bool = True  # in Longformer, every token attends to the question

    @classmethod
    def from_settings(cls, settings: TrainSettings) -> "ReaderOptions":
        return cls(settings.precision, settings.empty_windows)


def migrate_reader_options(
    settings: TrainSettings, run_fingerprint: dict[str, Any] | None, device: torch.device
) -> ReaderOptions:
    """Return the options of a run. Its `run_fingerprint` is None if it began in format version 1."""
    if run_fingerprint is not None:
        return ReaderOptions.from_settings(settings)
    is_automatic_on_cpu = settings.precision == "auto" and device.type == "cpu"
    return ReaderOptions(
        precision="fp32" if is_automatic_on_cpu else settings.precision,
        empty_windows=0,
        allows_warm_start=False,
        stratifies_validation=False,
        uses_global_attention=False,
    )
