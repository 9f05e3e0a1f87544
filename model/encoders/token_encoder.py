"""A frozen encoder's hidden states for short texts, in int8 where possible."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn import functional

from ..precision import select_inference_precision
from .bert_inference import find_plain_bert_files, load_plain_bert
from .loading import build_probe_ids, load_pretrained, silence_transformers
from .quantization import quantize_to_int8

MAX_TOKENS = 128
_BATCH_SIZE = 128


class TokenEncoder:
    """A cached BERT loads without importing transformers."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.model: Any
        self.tokenizer: Tokenizer
        plain_bert = load_plain_bert(source)
        self._is_plain_bert = plain_bert is not None
        if plain_bert:
            self.model, self.tokenizer = plain_bert
        else:
            self.model, tokenizer = _load_with_transformers(source)
            self.tokenizer = tokenizer.backend_tokenizer
        self.dimension = self.model.config.hidden_size
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        if select_inference_precision("auto", torch.device("cpu"), self.model.config) == "int8":
            quantize_to_int8(self.model, lambda: self._compute_hidden_states(build_probe_ids(self.model)))

    def save(self, directory: Path) -> None:
        """Copy the encoder, as it was before quantization, into the new `directory`."""
        directory.mkdir()
        if self._is_plain_bert:
            for path in find_plain_bert_files(self.source):
                shutil.copyfile(path, directory / path.name)
            return
        with silence_transformers():
            for component in _load_with_transformers(self.source):
                component.save_pretrained(directory)

    def encode_texts(self, texts: list[str]) -> np.ndarray:
        """Return (texts, dimension) unit vectors: the means of the last layer's outputs."""
        token_ids = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        embeddings = np.empty((len(texts), self.dimension), np.float32)
        for rows, hidden_states in self.iter_hidden_states(token_ids):
            embeddings[rows] = functional.normalize(hidden_states[-1].mean(1)).numpy()
        return embeddings

    def iter_hidden_states(self, token_ids: Sequence[list[int]]) -> Iterator[tuple[list[int], Sequence[torch.Tensor]]]:
        """Yield batches: indices into `token_ids`, and the (texts, tokens, dimension) states of every layer."""
        rows_by_length: dict[int, list[int]] = {}  # texts of one length need no padding
        for row, ids in enumerate(token_ids):
            rows_by_length.setdefault(len(ids), []).append(row)
        for rows in rows_by_length.values():
            for start in range(0, len(rows), _BATCH_SIZE):
                batch_rows = rows[start : start + _BATCH_SIZE]
                yield batch_rows, self._compute_hidden_states(torch.tensor([token_ids[row] for row in batch_rows]))

    @torch.no_grad()
    def _compute_hidden_states(self, ids: torch.Tensor) -> Sequence[torch.Tensor]:
        if self._is_plain_bert:
            return self.model.compute_hidden_states(ids)
        return self.model(ids, output_hidden_states=True).hidden_states


def _load_with_transformers(source: str) -> tuple[Any, Any]:
    from transformers import AutoModel

    model, tokenizer, _ = load_pretrained(AutoModel, source)
    return model, tokenizer
