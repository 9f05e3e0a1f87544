"""BERT's and RoBERTa's forward pass, for inference with a model that kgebert trained, and for sentence encoders.

Importing transformers takes longer than all the rest of `kgebert ask`. These modules have the few attributes of its
models that reader/encoder_forward.py uses, and compute the same outputs.
"""

from collections.abc import Container
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional

from ...base.errors import KgebertError
from ...base.file_io import read_json
from ..device import summarize_error
from .packed_attention import PackedLayout, attend

_BASE_MODEL_PREFIXES = {"bert": "bert", "camembert": "roberta", "roberta": "roberta", "xlm-roberta": "roberta"}
_FILE_NAMES = ("config.json", "tokenizer.json", "model.safetensors")


def load_bert(model_directory: Path) -> tuple[Any, Any, bool] | None:
    """As `load_encoder`, or None for another architecture."""
    try:
        checkpoint = _read_checkpoint(str(model_directory), _BASE_MODEL_PREFIXES)
        if checkpoint is None:
            return None
        factory, tokenizer = checkpoint
        return _BertForQuestionAnswering(factory), SimpleNamespace(backend_tokenizer=tokenizer), True
    except KgebertError:
        raise
    except Exception as error:  # safetensors and tokenizers each have their own exception types
        raise KgebertError(f"{model_directory}: its encoder is missing or damaged ({summarize_error(error)})") from None


def load_plain_bert(source: str) -> tuple["_BertModel", Tokenizer] | None:
    """Load a BERT from a directory or Hugging Face's cache. None leaves loading, and its errors, to transformers."""
    try:
        checkpoint = _read_checkpoint(source, ["bert"])
        if checkpoint is None:
            return None
        factory, tokenizer = checkpoint
        return _BertModel(factory), tokenizer
    except Exception:
        return None


def find_plain_bert_files(source: str) -> list[Path]:
    """Return the configuration, tokenizer and weights of `source`. Raises TypeError if one is not in the cache."""
    if Path(source).is_dir():
        return [Path(source, name) for name in _FILE_NAMES]
    from huggingface_hub import try_to_load_from_cache

    return [Path(cast(str, try_to_load_from_cache(source, name))) for name in _FILE_NAMES]


def _read_checkpoint(source: str, model_types: Container[str]) -> tuple["_LayerFactory", Tokenizer] | None:
    """Return None unless `source` is one of `model_types`, with GELU and absolute position embeddings."""
    config_path, tokenizer_path, weights_path = find_plain_bert_files(source)
    config = SimpleNamespace(**read_json(config_path))
    has_absolute_positions = getattr(config, "position_embedding_type", "absolute") == "absolute"
    if config.model_type not in model_types or config.hidden_act != "gelu" or not has_absolute_positions:
        return None
    prefix = f"{_BASE_MODEL_PREFIXES[config.model_type]}."
    tensors = {name.removeprefix(prefix): tensor.float() for name, tensor in load_file(weights_path).items()}
    return _LayerFactory(config, tensors), Tokenizer.from_file(str(tokenizer_path))


class _LayerFactory:
    """Builds layers from stored tensors, which avoids the cost of a random initialization."""

    def __init__(self, config: Any, tensors: dict[str, torch.Tensor], prefix: str = "") -> None:
        self.config, self.tensors, self.prefix = config, tensors, prefix

    def with_prefix(self, name: str) -> "_LayerFactory":
        return _LayerFactory(self.config, self.tensors, f"{self.prefix}{name}.")

    def build_embedding(self, name: str) -> nn.Embedding:
        return nn.Embedding.from_pretrained(self.tensors[f"{self.prefix}{name}.weight"])

    def build_linear(self, name: str) -> nn.Module:
        return self._assign_parameters(nn.Linear(1, 1), name)

    def build_layer_norm(self, name: str) -> nn.Module:
        return self._assign_parameters(nn.LayerNorm(self.config.hidden_size, self.config.layer_norm_eps), name)

    def _assign_parameters(self, layer: Any, name: str) -> nn.Module:
        layer.weight, layer.bias = (
            nn.Parameter(self.tensors[f"{self.prefix}{name}.{part}"]) for part in ("weight", "bias")
        )
        layer.out_features, layer.in_features = layer.weight.shape[0], layer.weight.shape[-1]
        return layer


class _BertForQuestionAnswering(nn.Module):
    def __init__(self, factory: _LayerFactory) -> None:
        super().__init__()
        self.config = factory.config
        self.qa_outputs = factory.build_linear("qa_outputs")
        self.base_model = _BertModel(factory)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.base_model.word_embeddings


class _BertModel(nn.Module):
    def __init__(self, factory: _LayerFactory) -> None:
        super().__init__()
        config = factory.config
        embedding_factory = factory.with_prefix("embeddings")
        self.config = config
        self.embeddings = SimpleNamespace(padding_idx=None if config.model_type == "bert" else config.pad_token_id)
        self.word_embeddings, self.position_embeddings, self.type_embeddings = (
            embedding_factory.build_embedding(f"{name}_embeddings") for name in ("word", "position", "token_type")
        )
        self.norm = embedding_factory.build_layer_norm("LayerNorm")
        self.layers = nn.ModuleList(
            _BertLayer(factory.with_prefix(f"encoder.layer.{index}")) for index in range(config.num_hidden_layers)
        )

    def get_input_embeddings(self) -> nn.Embedding:
        return self.word_embeddings

    def compute_hidden_states(self, ids: torch.Tensor) -> list[torch.Tensor]:
        """Map unpadded (texts, tokens) `ids` to the (texts, tokens, hidden_size) embeddings and layer outputs."""
        positions = self.position_embeddings(torch.arange(ids.shape[1]))
        hidden_states = [self.norm(self.word_embeddings(ids) + self.type_embeddings(torch.zeros_like(ids)) + positions)]
        for layer in self.layers:
            hidden_states.append(layer(hidden_states[-1], None))
        return hidden_states

    def forward(
        self,
        inputs_embeds: torch.Tensor,
        position_ids: torch.Tensor,
        token_type_ids: torch.Tensor,
        layout: PackedLayout | None,
    ) -> tuple[torch.Tensor]:
        embeddings = inputs_embeds + self.type_embeddings(token_type_ids) + self.position_embeddings(position_ids)
        hidden = self.norm(embeddings)
        for layer in self.layers:
            hidden = layer(hidden, layout)
        return (hidden,)


class _BertLayer(nn.Module):
    def __init__(self, factory: _LayerFactory) -> None:
        super().__init__()
        self.head_count = factory.config.num_attention_heads
        self.projections = nn.ModuleList(
            factory.build_linear(f"attention.self.{part}") for part in ("query", "key", "value")
        )
        self.attention_output = factory.build_linear("attention.output.dense")
        self.attention_norm = factory.build_layer_norm("attention.output.LayerNorm")
        self.intermediate = factory.build_linear("intermediate.dense")
        self.output = factory.build_linear("output.dense")
        self.norm = factory.build_layer_norm("output.LayerNorm")

    def forward(self, hidden: torch.Tensor, layout: PackedLayout | None) -> torch.Tensor:
        # Each is (batch, heads, tokens, head_dim).
        query, key, value = (
            projection(hidden).unflatten(-1, (self.head_count, -1)).transpose(1, 2) for projection in self.projections
        )
        if layout:
            context = attend(self, query, key, value, None, layout=layout)[0]
        else:
            context = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        hidden = self.attention_norm(self.attention_output(context.flatten(2)) + hidden)
        return self.norm(self.output(functional.gelu(self.intermediate(hidden))) + hidden)
