"""Loads a Hugging Face encoder with a span head, and switches it to packed attention where it supports that."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ...base.errors import KgebertError
from ..device import summarize_error
from .packed_attention import PackedLayout, attend

# These take token positions from `position_ids` alone, and take their attention from AttentionInterface.
_PACKABLE_MODEL_TYPES = {"bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"}
_PACKED_ATTENTION = "kgebert_packed"
_PROBE_LENGTH = 64
_PROBE_FIRST_ID = 1000
_PROBE_ID_STEP = 37


@contextmanager
def silence_transformers() -> Iterator[None]:
    from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
    from transformers import logging

    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    had_hub_progress_bars = not are_progress_bars_disabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()  # also the hub's
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
        (enable_progress_bars if had_hub_progress_bars else disable_progress_bars)()


@silence_transformers()
def load_pretrained(
    auto_class: Any, source: str | Path, dtype: torch.dtype = torch.float32
) -> tuple[Any, Any, set[str]]:
    """Return the model, its tokenizer, and the names of the weights that the checkpoint lacks. Runs no remote code."""
    from transformers import AutoTokenizer

    model, loading_info = auto_class.from_pretrained(
        source, dtype=dtype, trust_remote_code=False, use_kernels=False, output_loading_info=True
    )
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    return model, tokenizer, set(loading_info["missing_keys"])


@silence_transformers()
def load_encoder(source: str | Path, window_size: int) -> tuple[Any, Any, bool]:
    """Return the encoder with a span head, its tokenizer, and whether the checkpoint had weights for that head."""
    from transformers import AttentionInterface, AutoModelForQuestionAnswering

    try:
        model, tokenizer, missing_weights = load_pretrained(AutoModelForQuestionAnswering, source)
    except Exception as error:  # the hub, safetensors and tokenizers each have their own exception types
        raise KgebertError(
            f"{source}: cannot be loaded as a Hugging Face encoder, by name or directory: {summarize_error(error)}"
        ) from None
    if not getattr(tokenizer, "is_fast", False) or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise KgebertError(f"{source}: has no fast tokenizer, which answers need for their character offsets")
    if not isinstance(get_span_head(model), nn.Linear) or model.config.is_encoder_decoder:
        raise KgebertError(f"{source}: a {model.config.model_type} model is not an encoder with a linear span head")
    max_length = getattr(model.config, "max_position_embeddings", window_size) - get_first_position(model)
    if window_size > max_length:
        raise KgebertError(f"model.window is {window_size}, but {source} reads at most {max_length} tokens")
    if is_packed(model):
        AttentionInterface.register(_PACKED_ATTENTION, torch.compiler.disable(attend))
        model.set_attn_implementation(_PACKED_ATTENTION)
        if model.config._attn_implementation != _PACKED_ATTENTION:  # packed windows would attend to each other
            raise KgebertError(
                f"{source}: transformers did not switch the attention of this {model.config.model_type} model; "
                "upgrade it to 5.7 or later"
            )
    else:
        _check_padded_forward(model, source)
    return model, tokenizer, f"{_get_span_head_name(model)}.weight" not in missing_weights


def get_span_head(model: Any) -> Any:
    return getattr(model, _get_span_head_name(model), None)


def build_probe_ids(model: Any) -> torch.Tensor:
    """Return (1, _PROBE_LENGTH) assorted token ids, for measuring the magnitudes of `model`'s activations."""
    token_ids = _PROBE_FIRST_ID + _PROBE_ID_STEP * torch.arange(_PROBE_LENGTH)
    return token_ids[None] % model.get_input_embeddings().num_embeddings


def run_probe(model: Any) -> None:
    """Run a packed encoder's layers on `build_probe_ids`."""
    ids = build_probe_ids(model)
    inputs = {"position_ids": torch.arange(ids.shape[1])[None] + get_first_position(model)}
    inputs |= {"token_type_ids": 0 * ids} if hasattr(model.config, "type_vocab_size") else {}
    model.base_model(
        inputs_embeds=model.get_input_embeddings()(ids), layout=PackedLayout([ids.shape[1]], ids.device), **inputs
    )


def is_packed(model: Any) -> bool:
    return model.config.model_type in _PACKABLE_MODEL_TYPES


def _get_span_head_name(model: Any) -> str:
    return "classifier" if model.config.model_type == "modernbert" else "qa_outputs"


def _check_padded_forward(model: Any, source: str | Path) -> None:
    """Some models need more than text, such as a page's layout, or do not accept `inputs_embeds`."""
    try:
        ids = torch.ones(2, 16, dtype=torch.int64)
        with torch.no_grad():
            hidden = model.base_model(inputs_embeds=model.get_input_embeddings()(ids), attention_mask=ids)[0]
            get_span_head(model)(hidden).view(*ids.shape, 2)
    except Exception as error:
        model_type = model.config.model_type
        raise KgebertError(
            f"{source}: a {model_type} model cannot read word embeddings alone: {summarize_error(error)}"
        ) from None


def get_first_position(model: Any) -> int:
    """RoBERTa counts positions from just after its padding id."""
    padding_index = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    return 0 if padding_index is None else padding_index + 1
