"""Linear layers in int8, on oneDNN's kernels, for inference on an x86 CPU."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import nn

from ..precision import has_cpu_extension

_SYMMETRIC_ZERO_POINT = 128
_GELU_ZERO_POINT = 16  # a GELU's output is hardly ever negative
_GELU_LOWER_BOUND = -0.2
_UINT8_MAX = 255
_ROUNDING_OFFSET = 2.0**23  # adding it to a float32 leaves the rounded value in the lowest byte
_SMOOTHING_EXPONENT = 0.6
_NEGLIGIBLE_SMOOTHING = 0.3  # smoothing is skipped if every factor is above this
_EPSILON = 1e-20
_THREAD_CACHE = threading.local()


def quantize_to_int8(module: nn.Module, run_probe: Callable[[], object]) -> None:
    """Replace the linear layers of `module` in place.

    `run_probe` runs the module once, which shows the range of each layer's input, and which layers share an input.
    """
    inputs: dict[nn.Module, torch.Tensor] = {}

    def record_input(layer: nn.Module, arguments: tuple) -> None:
        if arguments:
            inputs[layer] = arguments[0]

    with ExitStack() as stack, torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                stack.enter_context(layer.register_forward_pre_hook(record_input))
        run_probe()
    quantizers = {id(sample): ActivationQuantizer(sample) for sample in inputs.values()}
    for parent in list(module.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and layer in inputs:
                setattr(parent, name, Int8Linear(layer, quantizers[id(inputs[layer])]))


class ActivationQuantizer:
    """Quantizes to uint8. Each token has its own scale, so that no result depends on the rest of the batch."""

    def __init__(self, sample: torch.Tensor) -> None:
        sample = sample.flatten(0, -2)  # (tokens, features)
        self.zero_point = _GELU_ZERO_POINT if sample.min() > _GELU_LOWER_BOUND else _SYMMETRIC_ZERO_POINT
        self.is_symmetric = self.zero_point == _SYMMETRIC_ZERO_POINT
        self.offset = torch.full(sample.shape[1:], _ROUNDING_OFFSET + self.zero_point)
        self.smoothing = _compute_smoothing_factors(sample) if self.is_symmetric else None

    def __call__(self, activations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (..., features) quantized values and the (..., 1) scales.

        The last result is cached, because the query, key and value layers quantize the same input in turn.
        """
        if getattr(_THREAD_CACHE, "activations", None) is not activations:
            values = activations if self.smoothing is None else activations * self.smoothing
            positive_scales = values.amax(-1, keepdim=True) / (_UINT8_MAX - self.zero_point)
            negative_scales = values.amin(-1, keepdim=True) / -self.zero_point
            scales = torch.maximum(positive_scales, negative_scales).clamp_(min=_EPSILON)
            quantized = torch.addcmul(self.offset, values, scales.reciprocal()).view(torch.int32).to(torch.uint8)
            _THREAD_CACHE.activations = activations if self.is_symmetric else None
            _THREAD_CACHE.result = quantized, scales
        return _THREAD_CACHE.result


def _compute_smoothing_factors(sample: torch.Tensor) -> torch.Tensor | None:
    """Return (features,) powers of two to multiply the activations by, or None if there are no outlier features.

    A few features are always far larger than the rest, and would set the scale. The weights absorb half of that.
    """
    magnitudes = sample.abs().mean(0).clamp(min=_EPSILON)
    exponents = ((magnitudes / magnitudes.median()).log2() * _SMOOTHING_EXPONENT).floor().clamp(min=0)
    factors = 2**-exponents
    return None if factors.min() > _NEGLIGIBLE_SMOOTHING else factors


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear, quantizer: ActivationQuantizer) -> None:
        super().__init__()
        weight = layer.weight.detach()  # (out_features, in_features)
        if quantizer.smoothing is not None:
            weight = weight / quantizer.smoothing
        # Without VNNI a CPU adds pairs of products in 16 bits, which only 7-bit weights cannot overflow.
        max_quantized = 127 if has_cpu_extension("avx512_vnni") else 63
        self.weight_scales = weight.abs().amax(1).clamp(min=_EPSILON) / max_quantized
        quantized_weight = (weight / self.weight_scales[:, None]).round_().to(torch.int8)
        self.packed_weight = torch.ops.onednn.qlinear_prepack(quantized_weight, None)
        self.weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self.quantizer = quantizer
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        quantized, token_scales = self.quantizer(values)
        weight_arguments = self.packed_weight, self.weight_scales, self.weight_zero_points, None
        products = torch.ops.onednn.qlinear_pointwise(
            quantized, 1.0, self.quantizer.zero_point, *weight_arguments, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, products, token_scales, out=products)
