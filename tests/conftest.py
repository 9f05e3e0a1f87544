"""Setup for all tests: a private cache, bounds-checked kernels and two encoders."""

import gc
import os
import string
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# Set before kgebert, numba or transformers is imported, since they read these once.
_CACHE = tempfile.TemporaryDirectory(prefix="kgebert-tests-")
os.environ["KGEBERT_CACHE"] = _CACHE.name
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / ".numba_cache")
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def sentence_encoder() -> str:
    """The name of the default sentence encoder. It is the tests' only download, and is kept in Hugging Face's cache."""
    from huggingface_hub import try_to_load_from_cache

    from kgebert.model.settings import DEFAULT_TEXT_ENCODER

    if not try_to_load_from_cache(DEFAULT_TEXT_ENCODER, "model.safetensors"):
        patterns = ["*.json", "vocab.txt", "model.safetensors"]
        script = (
            f"import huggingface_hub as hub; hub.snapshot_download({DEFAULT_TEXT_ENCODER!r}, allow_patterns={patterns})"
        )
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"HF_HUB_OFFLINE": "0"}, check=True)
    return DEFAULT_TEXT_ENCODER


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The directory of a very small BERT with random weights. It tokenizes all but a few words into characters."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    characters = string.ascii_lowercase + string.digits
    words = ["the", "an", "of", "in", "is", "was", "to", "and", "what", "who", "where", "when", "which", "how"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation, *words]
    tokens += [f"##{character}" for character in characters] + [f"w{number}" for number in range(100)]
    config = BertConfig(
        vocab_size=len(tokens), hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64
    )
    directory = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    BertModel(config).save_pretrained(directory)
    BertTokenizer(vocab={token: token_id for token_id, token in enumerate(tokens)}).save_pretrained(directory)
    return directory


def pytest_collection_finish():
    """Full collections would otherwise keep scanning the millions of objects that the imported libraries hold."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    """Without this, extension modules report the frozen objects as leaks at exit."""
    gc.unfreeze()
