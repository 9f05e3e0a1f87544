"""`facts.encoder` follows a model's sentence-transformers configuration, or rejects it."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

from kgebert.base.errors import KgebertError
from kgebert.model.retrieval.settings import FactSettings
from kgebert.model.text_encoder import TextEncoder

TEXTS = ["who", "where is the w2", "w4 w5 w6 w7 w8 w9 w10 w11"]
DENSE_WEIGHT = torch.randn(8, 32, generator=torch.Generator().manual_seed(0))
PROMPTS = {"query": "what ", "document": "the ", "similarity": "which "}


def write_config(path, config):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(config))


@pytest.fixture
def create_encoder(tiny_encoder, tmp_path):
    def create(pooling="mean_tokens", activation=None, max_length=256, **model_config):
        directory = shutil.copytree(tiny_encoder, tmp_path / "encoder")
        module_paths = {"Transformer": "", "Pooling": "1_Pooling"}
        pooling_config = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": False}
        write_config(directory / "1_Pooling/config.json", pooling_config | {f"pooling_mode_{pooling}": True})
        if activation:
            module_paths["Dense"] = "2_Dense"
            dense_config = {"in_features": 32, "out_features": 8, "bias": False, "activation_function": activation}
            write_config(directory / "2_Dense/config.json", dense_config)
            save_file({"linear.weight": DENSE_WEIGHT}, directory / "2_Dense/model.safetensors")
        modules = [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{name}"}
            for index, (name, path) in enumerate(module_paths.items())
        ]
        write_config(directory / "modules.json", modules)
        write_config(directory / "sentence_bert_config.json", {"max_seq_length": max_length, "do_lower_case": False})
        write_config(directory / "config_sentence_transformers.json", model_config)
        return directory

    return create


@pytest.fixture
def cache_encoder(tmp_path, monkeypatch):
    """Put a model directory into an empty Hugging Face cache under a name."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def cache(directory, name):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        revision = "0" * 40
        shutil.copytree(directory, repository / "snapshots" / revision)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(revision)
        return name

    return cache


def pool_mean(hidden_states):
    return hidden_states.mean(0)


@torch.no_grad()
def compute_embeddings(encoder, pool=pool_mean, prompt="", max_length=128):
    model = AutoModel.from_pretrained(encoder)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    inputs = [tokenizer(prompt + text, truncation=True, max_length=max_length, return_tensors="pt") for text in TEXTS]
    embeddings = [pool(model(**text_inputs).last_hidden_state[0]) for text_inputs in inputs]
    return torch.nn.functional.normalize(torch.stack(embeddings))


@pytest.mark.parametrize(
    ("config", "reference"),
    [
        ({"pooling": "cls_token"}, {"pool": lambda states: states[0]}),
        ({"pooling": "lasttoken"}, {"pool": lambda states: states[-1]}),
        ({"activation": "torch.nn.Tanh"}, {"pool": lambda states: torch.tanh(DENSE_WEIGHT @ states.mean(0))}),
        ({"prompts": PROMPTS, "default_prompt_name": "similarity"}, {"prompt": "which "}),
        ({"prompts": PROMPTS}, {"prompt": "what "}),
        ({"truncate_dim": 4}, {"pool": lambda states: states.mean(0)[:4]}),
        ({"max_length": 5}, {"max_length": 5}),
    ],
    ids=["cls", "last-token", "dense", "default-prompt", "query-prompt", "truncate-dim", "max-length"],
)
def test_an_encoder_uses_its_own_pooling_layers_and_prompts(create_encoder, tiny_encoder, config, reference):
    embed_texts = TextEncoder(str(create_encoder(**config)))
    expected = compute_embeddings(tiny_encoder, **reference)
    np.testing.assert_allclose(embed_texts(TEXTS), expected, atol=1e-5)
    assert embed_texts([]).shape == (0, expected.shape[1])


@pytest.mark.parametrize(
    ("config", "message"),
    [({"activation": "custom.Swish"}, "custom.Swish is custom code"), ({"model_type": "SparseEncoder"}, "SparseEnc")],
)
def test_an_unsupported_configuration_is_rejected(create_encoder, config, message):
    with pytest.raises(KgebertError, match=f"facts.encoder: .*{message}"):
        TextEncoder(str(create_encoder(**config)))


def test_an_offline_cache_without_the_configuration_does_not_imply_mean_pooling(cache_encoder, tiny_encoder):
    with pytest.raises(KgebertError, match="modules.json is not cached"):
        TextEncoder(cache_encoder(tiny_encoder, "tests/encoder"))


def test_mean_pooling_needs_neither_sentence_transformers_nor_a_network(
    create_encoder, cache_encoder, tiny_encoder, monkeypatch
):
    expected = compute_embeddings(tiny_encoder)
    names = [cache_encoder(create_encoder(), "tests/encoder"), cache_encoder(tiny_encoder, FactSettings().encoder)]
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    for name in names:
        np.testing.assert_allclose(TextEncoder(name)(TEXTS), expected, atol=1e-5)
