"""Reads and writes the weights of kgebert's own modules."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from ..base.errors import KgebertError
from .device import summarize_error


def load_weights(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise KgebertError(f"{path}: missing or damaged ({summarize_error(error)})") from None


@contextmanager
def convert_write_errors(directory: Path) -> Iterator[None]:
    """Convert the SafetensorError that a full disk causes into a KgebertError."""
    try:
        yield
    except SafetensorError as error:
        raise KgebertError(f"{directory}: cannot write the weights ({error})") from None
