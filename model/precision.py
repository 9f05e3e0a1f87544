"""Resolves `train.precision = auto` for an encoder and a device, in training and in inference."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

import torch

BF16_EXTENSIONS = ("avx512_bf16", "amx_bf16")
_MIN_BF16_HIDDEN_SIZE = 128  # below this, the conversions cost as much as they save
_MIN_INT8_HIDDEN_SIZE = 256
# These normalise after every sublayer, which keeps their activations within the range of int8.
_INT8_MODEL_TYPES = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}


def select_training_precision(precision: str, device: torch.device, config: Any) -> str:
    if precision != "auto":
        return precision
    if device.type == "cpu":
        is_bf16_faster = config.hidden_size >= _MIN_BF16_HIDDEN_SIZE and has_cpu_extension(*BF16_EXTENSIONS)
        return "bf16" if is_bf16_faster else "fp32"
    return "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"


def select_inference_precision(precision: str, device: torch.device, config: Any) -> str:
    if precision == "auto" and device.type == "cpu":
        if config.hidden_size < _MIN_INT8_HIDDEN_SIZE:
            return "fp32"
        if config.model_type in _INT8_MODEL_TYPES and has_onednn():
            return "int8"
    return select_training_precision(precision, device, config)


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def has_cpu_extension(*extensions: str) -> bool:
    """Whether the CPU has any of these AVX-512 `extensions`, and ATEN_CPU_CAPABILITY permits AVX-512."""
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and any(map(capabilities.get, extensions))


def autocast(device: torch.device, precision: str) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if precision == "bf16" else nullcontext()


def run_in_fp32(method: Callable) -> Callable:
    """Disable autocast in `method`, whose last argument is the batch.

    This is for the small layers around the encoder. In bf16, close scores would tie.
    """

    @wraps(method)
    def wrapper(*arguments: Any) -> Any:
        device_type = arguments[-1].ids.device.type
        with (
            torch.autocast(device_type, enabled=False)
            if torch.amp.is_autocast_available(device_type)
            else nullcontext()
        ):
            return method(*arguments)

    return wrapper
