import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from kgebert.base.errors import KgebertError
from kgebert.model import text_encoder
from kgebert.model.encoders import token_encoder
from kgebert.model.encoders.bert_inference import load_plain_bert

TEXTS = ["who", "W1", "where is the w2", "what was the w3", "é?", "", "w4 " * 300]


@pytest.mark.parametrize("uses_plain_bert", [True, False])
def test_an_embedding_is_the_mean_of_the_outputs_of_transformers(tiny_encoder, monkeypatch, uses_plain_bert):
    assert load_plain_bert(str(tiny_encoder))
    if not uses_plain_bert:
        monkeypatch.setattr(token_encoder, "load_plain_bert", lambda _: None)
    model, tokenizer = AutoModel.from_pretrained(tiny_encoder), AutoTokenizer.from_pretrained(tiny_encoder)
    with torch.no_grad():
        encodings = (tokenizer(text, truncation=True, max_length=128, return_tensors="pt") for text in TEXTS)
        expected = torch.nn.functional.normalize(torch.cat([model(**encoding)[0].mean(1) for encoding in encodings]))
    np.testing.assert_allclose(text_encoder.TextEncoder(str(tiny_encoder))(TEXTS), expected, atol=1e-5)


def test_a_directory_without_an_encoder_is_rejected(tmp_path):
    with pytest.raises(KgebertError, match="facts.encoder: .* cannot be loaded"):
        text_encoder.TextEncoder(str(tmp_path))
