"""Unit vectors for words, names and questions, from a small sentence encoder."""

from collections.abc import Sequence

import numpy as np
import torch

from ..base.errors import KgebertError
from .device import summarize_error
from .encoders.loading import silence_transformers
from .encoders.token_encoder import MAX_TOKENS, TokenEncoder
from .text_encoder_config import is_mean_pooled

_MAX_CACHED_TEXTS = 200_000


class TextEncoder:
    def __init__(self, encoder: str) -> None:
        self._encoder: TokenEncoder | _SentenceTransformerEncoder
        try:
            if is_mean_pooled(encoder, MAX_TOKENS):
                self._encoder = TokenEncoder(encoder)
            else:
                self._encoder = _SentenceTransformerEncoder(encoder)
        except Exception as error:  # the hub, safetensors and tokenizers each have their own exception types
            raise KgebertError(f"facts.encoder: {encoder} cannot be loaded: {summarize_error(error)}") from None
        self._cache: dict[str, np.ndarray] = {}

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return (texts, dim) unit vectors. Words and names recur, so each text is encoded once."""
        if len(self._cache) > _MAX_CACHED_TEXTS:
            self._cache.clear()
        if uncached_texts := sorted({text for text in texts if text not in self._cache}):
            self._cache.update(zip(uncached_texts, self._encoder.encode_texts(uncached_texts), strict=True))
        return np.array([self._cache[text] for text in texts], np.float32).reshape(-1, self._encoder.dimension)


class _SentenceTransformerEncoder:
    """Applies the model's own pooling, further modules and prompt."""

    def __init__(self, encoder: str) -> None:
        from sentence_transformers import SentenceTransformer

        model_options = {"dtype": torch.float32, "use_kernels": False}
        with silence_transformers():
            self.model = SentenceTransformer(encoder, device="cpu", trust_remote_code=False, model_kwargs=model_options)
        # Words are compared with words, and equal texts must have a cosine of 1, so all texts get the same prompt.
        self.prompt = self.model.prompts.get(self.model.default_prompt_name or "query")
        self.dimension = self.encode_texts(["probe"]).shape[1]

    def encode_texts(self, texts: list[str]) -> np.ndarray:
        return self.model.encode(texts, prompt=self.prompt, normalize_embeddings=True, show_progress_bar=False)
