"""Loads the files of a route model."""

from pathlib import Path

from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from ....base.errors import KgebertError
from ...device import summarize_error


def load_weights_and_tokenizer(model_directory: Path) -> tuple[dict[str, Tensor], Tokenizer]:
    try:
        weights = load_file(model_directory / "routes.safetensors")
        return weights, Tokenizer.from_file(str(model_directory / "tokenizer.json"))
    except Exception as error:  # safetensors and tokenizers each have their own exception types
        raise build_damaged_model_error(model_directory, error) from None


def build_damaged_model_error(model_directory: Path, error: Exception) -> KgebertError:
    return KgebertError(
        f"{model_directory}: its weights or tokenizer are missing or damaged ({summarize_error(error)})"
    )
