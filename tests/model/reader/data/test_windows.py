"""Compares windows with the tokenizers' own, and decoding with reference loops, for several encoder families."""

import itertools
import random
import unicodedata

import numpy as np
import pytest
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from kgebert.base.errors import KgebertError
from kgebert.model.encoders.bert_inference import load_bert
from kgebert.model.encoders.cpu_dropout import set_dropout
from kgebert.model.encoders.loading import load_encoder
from kgebert.model.input_spec import InputSpec
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.network import Network, _EmbeddingBagSum
from kgebert.model.reader.predictor import Predictor, build_shard_outcomes
from kgebert.model.reader.preflight import check_reader
from kgebert.model.reader.tasks.base import CANDIDATE_DTYPE, UNTRAINABLE
from kgebert.model.reader.tasks.registry import get_reader_task
from kgebert.model.reader.token_sides import PARAGRAPH, QUESTION
from kgebert.model.reader.trainer import train
from kgebert.model.settings import ModelSettings
from kgebert.model.training.threshold import find_best_threshold

SPAN_TASK = get_reader_task("span")
CPU = torch.device("cpu")
EDGE_CASE_WORDS = [
    "café",
    "cafe\u0301",
    "İstanbul",
    "ΟΔΟΣ",
    "中文",
    "😀😀",
    "ﬁn",
    "a\u00a0b",
    " ",
    "the",
    "w7",
    "[SEP]",
    "x-ray",
    ".",
]


@pytest.fixture(scope="module", params=["bert", "distilbert", "roberta", "modernbert", "deberta-v2"])
def checkpoint(request, tiny_encoder, tmp_path_factory):
    """A random question-answering checkpoint. DeBERTa represents the encoders that are padded rather than packed."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_encoder)
    config_values = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
    config_values |= {"hidden_dim": 16} if request.param == "distilbert" else {"intermediate_size": 16}
    if request.param == "roberta":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
        tokenizer = transformers.RobertaTokenizer(vocab={token: id for id, token in enumerate(tokens)}, merges=[])
        config_values["type_vocab_size"] = 1
    if request.param == "modernbert":
        special = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
        config_values |= {"local_attention": 6, **special}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(request.param, vocab_size=len(tokenizer), **config_values)
    directory = tmp_path_factory.mktemp(request.param)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def _build_windower(checkpoint, **settings):
    return Windower(transformers.AutoTokenizer.from_pretrained(checkpoint), ModelSettings(**settings), InputSpec())


def test_no_token_is_skipped_at_any_accepted_stride(checkpoint, texts):
    rng = random.Random(0)
    items = [(" ".join(rng.choices("abc", k=size)), " ".join(rng.choices(EDGE_CASE_WORDS, k=30))) for size in (1, 2, 4)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    for stride in range(20):
        windows, tokens = _build_windower(checkpoint, window=32, stride=stride)(texts(*items))
        assert windows["length"].max() <= 32
        tokens_by_window = np.split(tokens, windows["length"].cumsum()[:-1])
        for question_index, (_, paragraph) in enumerate(items):
            paragraph_ids = [
                window_tokens["id"][window_tokens["side"] == PARAGRAPH]
                for window_tokens in itertools.compress(tokens_by_window, windows["question"] == question_index)
            ]
            joined = np.concatenate([paragraph_ids[0], *(ids[stride:] for ids in paragraph_ids[1:])])
            assert joined.tolist() == tokenizer(paragraph, add_special_tokens=False)["input_ids"]
    with pytest.raises(KgebertError, match="model.stride"):
        ModelSettings(window=32, stride=20)


def test_window_equals_the_tokenizers_pair_encoding(checkpoint, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    _, tokens = _build_windower(checkpoint)(texts(("who is w1?", "the café of w2")))
    pair = tokenizer("who is w1?", "the café of w2", return_token_type_ids=True)
    assert (tokens["id"].tolist(), tokens["type"].tolist()) == (pair["input_ids"], pair["token_type_ids"])


def test_whitespace_tokens_are_dropped_from_a_question(checkpoint, texts):
    _, tokens = _build_windower(checkpoint)(texts((" " * 500 + "who" + " " * 500, "w1")))
    question_tokens = tokens[tokens["side"] == QUESTION]
    assert (question_tokens["start"].min(), question_tokens["end"].max()) == (500, 503)


def test_targets_decode_to_the_gold_answer_in_unicode_text(checkpoint, texts):
    rng = random.Random(1)
    items = []
    for _ in range(60):
        before, after = (" ".join(rng.choices(EDGE_CASE_WORDS, k=rng.randrange(15))) for _ in range(2))
        answer = rng.choice([word for word in EDGE_CASE_WORDS if word.strip()])
        items.append(("what", f"{before} {answer} {after}", [{"text": answer, "start": len(before) + 1}]))
    shard = texts(*items)
    windows, tokens = _build_windower(checkpoint, window=32, stride=12)(shard)
    window_starts = windows["length"].cumsum() - windows["length"]
    candidates = np.zeros(len(windows), CANDIDATE_DTYPE)
    candidates["question"] = windows["question"]
    candidates["score"] = windows["start"] > 0
    for field in ("start", "end"):
        candidates[field] = tokens[window_starts + windows[field]][field]
    merged = SPAN_TASK.merge_candidates(candidates, ModelSettings())
    answers = [outcome.answer for outcome in build_shard_outcomes(SPAN_TASK, shard, merged, 0.5)]
    assert [{"text": answer.text, "start": answer.start} for answer in answers] == [item[2][0] for item in items]


def test_unaligned_answer_is_not_labelled_as_no_answer(tiny_encoder, texts):
    labels = [None, [], [{"text": "w9", "start": None}], [{"text": "w9", "start": None}, {"text": "w2", "start": 3}]]
    windows, _ = _build_windower(tiny_encoder)(texts(*(("what", "w1 w2", answers) for answers in labels)))
    assert windows["start"].tolist() == [UNTRAINABLE, 0, UNTRAINABLE, 4]


@pytest.mark.parametrize("simulate_gpu", [False, True])
def test_untrained_full_reader_matches_transformers_scores(checkpoint, planted, simulate_gpu, every_input, monkeypatch):
    settings, shard = ModelSettings(), planted("path", 5, 0)
    encoder, tokenizer, _ = load_encoder(checkpoint, settings.window)
    batch = Examples.from_shard(shard, Windower(tokenizer, settings, every_input)).build_batch(np.arange(5), CPU)
    monkeypatch.setattr("kgebert.model.encoders.packed_attention.attends_per_window", lambda _: not simulate_gpu)
    monkeypatch.setattr("kgebert.model.encoders.packed_attention._WIDTH_STEP", 4)
    scores = Network(encoder, settings, every_input).eval()(batch)
    reference_model = transformers.AutoModelForQuestionAnswering.from_pretrained(checkpoint)
    pairs = zip(shard["questions"]["text"].to_pylist(), shard["paragraphs"]["text"].to_pylist(), strict=True)
    for row, pair in enumerate(pairs):
        expected = torch.stack(reference_model(**tokenizer(*pair, return_tensors="pt"))[:2], dim=2)[0]
        allowed = batch.allowed[row, : len(expected)]
        torch.testing.assert_close(scores[row, : len(expected)][allowed], expected[allowed], atol=1e-4, rtol=1e-4)


def test_each_family_trains_and_answers_edge_case_questions(checkpoint, bundles, quick, texts, tmp_path):
    settings = ModelSettings(encoder=str(checkpoint), variant="match", window=64, stride=8)
    train(
        bundles["text"], tmp_path, settings, quick.with_overrides({"epochs": 1, "batch_size": 100}), 1, score_dev=False
    )
    items = [("what", ""), ("", " \u00a0"), ("what " * 8, "w1 w2"), ("", " ".join(EDGE_CASE_WORDS * 9))]
    answers = Predictor(tmp_path, settings, 1).predict(texts(*items), always_answer=True)
    assert [answer.text for answer in answers[:2]] == ["", ""]
    for answer, (_, paragraph) in zip(answers[2:], items[2:], strict=True):
        assert answer.text == paragraph[answer.start : answer.end] and 0 <= answer.confidence <= 1
        assert not unicodedata.combining(paragraph[answer.end : answer.end + 1] or " ")
    assert answers[2].text


def test_prediction_reports_progress_within_a_shard(bundles, model, quick, texts, tmp_path):
    train(
        bundles["text"],
        tmp_path,
        model.with_overrides({"variant": "text"}),
        quick.with_overrides({"epochs": 0}),
        1,
        score_dev=False,
    )
    increments = []
    Predictor(tmp_path, model, 1).predict(texts(*[("what", "w1 " * 3000)] * 3), advance=increments.append)
    assert len(increments) > 3 and sum(increments) == pytest.approx(3)


def test_load_bert_matches_transformers_scores(checkpoint, texts):
    if not (loaded := load_bert(checkpoint)):
        assert not checkpoint.name.startswith(("bert", "roberta"))
        return
    settings, shard = (
        ModelSettings(window=32, stride=8),
        texts(("what w1", " ".join(EDGE_CASE_WORDS * 4)), ("who", "w2 w3")),
    )
    scores = []
    for encoder, tokenizer, _ in (loaded, load_encoder(checkpoint, 32)):
        examples = Examples.from_shard(shard, Windower(tokenizer, settings, InputSpec()))
        scores.append(
            Network(encoder, settings, InputSpec()).eval()(examples.build_batch(np.arange(len(examples.sizes)), CPU))
        )
    assert torch.equal(*scores)


@pytest.mark.parametrize("decoder", ["best", "greedy"])
def test_decoders_match_reference_loops(decoder):
    scores = torch.randn(200, 14, 2, generator=torch.Generator().manual_seed(0))
    scores[:, 1:3] = scores[:, 12:] = -torch.inf
    candidates = SPAN_TASK.decode_scores(scores, ModelSettings(decoder=decoder, longest_answer=4))
    for (starts, ends), candidate in zip(scores.transpose(1, 2).tolist(), candidates.tolist(), strict=True):
        if decoder == "best":
            spans = [(start, end) for start in range(3, 12) for end in range(start, min(start + 4, 12))]
            start, end = max(spans, key=lambda span: starts[span[0]] + ends[span[1]])
            margin = starts[start] + ends[end] - starts[0] - ends[0]
        else:
            start = max(range(3, 12), key=starts.__getitem__)
            end, margin = max(range(start, 12), key=ends.__getitem__), starts[start] - starts[0]
        assert (*candidate[:2], candidate[2] - candidate[3]) == pytest.approx((start, end, margin), abs=1e-5)


def test_selected_threshold_maximizes_the_gain():
    rng = np.random.default_rng(0)
    for _ in range(50):
        margins, gains = rng.integers(-5, 5, 20).astype(float), rng.normal(size=20)
        max_gain = max(gains[margins > threshold].sum() for threshold in range(-6, 6))
        assert gains[margins > find_best_threshold(margins, gains)].sum() == pytest.approx(max_gain)


def test_cpu_dropout_drops_at_its_rate_and_preserves_the_mean():
    layers = torch.nn.Sequential(torch.nn.Dropout(0.5))
    set_dropout(layers, 0.2, eager_cpu=True)
    torch.manual_seed(0)
    first, second = layers(torch.ones(100_001)), layers(torch.ones(100_001))
    assert ((first == 0).float().mean(), first.mean()) == pytest.approx((0.2, 1), abs=0.01)
    assert not first.equal(second) and layers.eval()(torch.ones(99)).all()


def test_embedding_bag_sum_passes_gradcheck():
    table = torch.randn(9, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(_EmbeddingBagSum.apply, (table, torch.tensor([[1, 4], [1, 7], [2, 4]])))


def test_unusable_checkpoints_are_rejected(tiny_encoder, tmp_path):
    with pytest.raises(KgebertError, match="without a trained span head"):
        Predictor(tiny_encoder, ModelSettings(), 1)
    with pytest.raises(KgebertError, match="at most 512"):
        load_encoder(tiny_encoder, 513)
    with pytest.raises(KgebertError, match="cannot be loaded"):
        Predictor(tmp_path, ModelSettings(), 1)


@pytest.mark.parametrize(
    ("family", "config_values", "message"),
    [
        ("bert", {"vocab_size": 9}, "its weights 9"),
        ("t5", {"d_ff": 8, "d_kv": 4}, "not an encoder"),
        ("bros", {"intermediate_size": 8}, "cannot be loaded"),
        ("xmod", {"intermediate_size": 8}, "cannot read word embeddings alone"),
    ],
)
def test_preflight_rejects_an_unusable_encoder(family, config_values, message, tiny_encoder, tmp_path):
    config_values = {
        "vocab_size": 300,
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    } | config_values
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **config_values)).save_pretrained(
        tmp_path
    )
    transformers.AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(tmp_path)
    with pytest.raises(KgebertError, match=message):
        check_reader(ModelSettings(encoder=str(tmp_path)))
    check_reader(ModelSettings(encoder=str(tiny_encoder)))


def test_longformer_attends_to_the_question_as_in_transformers(tiny_encoder, texts):
    tokenizer, settings = transformers.AutoTokenizer.from_pretrained(tiny_encoder), ModelSettings()
    config_values = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.LongformerConfig(
        attention_window=4,
        sep_token_id=3,
        pad_token_id=0,
        vocab_size=len(tokenizer),
        initializer_range=0.3,
        **config_values,
    )
    reference_model = transformers.LongformerForQuestionAnswering(config).eval()
    windower = Windower(tokenizer, settings, InputSpec())
    batch = Examples.from_shard(texts(("what w1", "w1 w2 w3 w4 w5 w6 w7")), windower).build_batch(np.arange(1), CPU)
    scores = Network(reference_model, settings, InputSpec())(batch)
    question = (batch.positions < 3).long()
    expected = reference_model(batch.ids[None], token_type_ids=batch.types[None], global_attention_mask=question[None])
    torch.testing.assert_close(scores[batch.allowed], torch.stack(expected[:2], dim=2)[batch.allowed])
    scores[batch.allowed].sum().backward()
    assert all(weight.grad is not None for weight in reference_model.parameters())


def test_question_at_the_limit_is_kept_and_a_longer_one_is_rejected(tiny_encoder, texts):
    windower = Windower(transformers.AutoTokenizer.from_pretrained(tiny_encoder), ModelSettings(), InputSpec())
    windows, tokens = windower(texts(("w1 " * 284 + "who", "w2 " * 300)))
    assert (tokens["side"] == QUESTION).sum() == 285 * len(windows)
    assert len(windows) == 6  # 96 paragraph tokens each, overlapping by half
    with pytest.raises(KgebertError, match="question 1 has 286 tokens.*at most 285"):
        windower(texts(("who", "w2"), ("w1 " * 285 + "who", "w2")))


def test_encoder_whose_attention_was_not_switched_is_rejected(tiny_encoder, monkeypatch):
    monkeypatch.setattr(transformers.PreTrainedModel, "set_attn_implementation", lambda *_: None)
    with pytest.raises(KgebertError, match="did not switch the attention"):
        load_encoder(tiny_encoder, 32)
