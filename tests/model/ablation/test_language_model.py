"""`ablate --language-model` with tiny models whose next token is a fixed function of the previous one."""

import json
from types import SimpleNamespace

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from kgebert.base.errors import KgebertError
from kgebert.model.ablation import language_model
from kgebert.model.ablation.language_model import AnswerGenerator
from kgebert.model.tasks.registry import get_task

MARKERS = ["<think>", "</think>", "[THINK]", "[/THINK]", "<|channel|>", "<|message|>"]
TOKENS = ["<pad>", "<eos>", "<unk>", "Answer:", "assistant", "direct", "hmm", "Paris", "Rome", *MARKERS]
SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
    "tie_word_embeddings": False,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": None,
}
CHAT_TEMPLATE = "{{ messages[0].content }} assistant "
PROMPTS = ["Question: Where is Paris Answer:", "Question: Where Answer:"]


def save_tokenizer(directory, chat_template=None, special_markers=False):
    backend = Tokenizer(models.WordLevel({token: index for index, token in enumerate(TOKENS)}, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", eos_token="<eos>")
    tokenizer.add_tokens(MARKERS, special_tokens=special_markers)
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained(directory)


@torch.no_grad()
def save_bigram_model(directory, next_tokens, config=None):
    """The model writes next_tokens[previous token], or else <eos>. Its second choice is always "Rome"."""
    model = transformers.AutoModelForCausalLM.from_config(config or transformers.LlamaConfig(**SIZES))
    for name, parameter in model.named_parameters():
        if "norm" not in name:
            parameter.zero_()
    model.get_input_embeddings().weight.copy_(torch.eye(len(TOKENS), SIZES["hidden_size"]))
    output_weight = model.get_output_embeddings().weight
    output_weight[TOKENS.index("Rome")] = 0.9
    for index, token in enumerate(TOKENS):
        output_weight[TOKENS.index(next_tokens.get(token, "<eos>")), index] = 1
    model.save_pretrained(directory)


@pytest.mark.parametrize(
    ("template_suffix", "opening", "closing", "special_markers"),
    [
        ("{% if enable_thinking is false %}direct{% endif %}", "<think>", "direct", False),
        ("<think>\n", "<think>", "</think>", False),
        ("", "<think>", "</think>", False),
        ("", "<think>", "</think>", True),
        ("", "[THINK]", "[/THINK]", True),
        ("", "<|channel|>", "<|message|>", True),
    ],
    ids=["template-switch", "opened-by-template", "opened-by-model", "special-token", "brackets", "channels"],
)
def test_a_reasoning_model_is_scored_on_its_answer(tmp_path, template_suffix, opening, closing, special_markers):
    save_tokenizer(tmp_path, CHAT_TEMPLATE + template_suffix, special_markers)
    save_bigram_model(tmp_path, {"assistant": opening, opening: "hmm", "hmm": "hmm", closing: "Paris"})
    assert AnswerGenerator(str(tmp_path))(PROMPTS, "test") == ["Paris", "Paris"]


def test_a_model_that_never_stops_reasoning_is_rejected(tmp_path):
    save_tokenizer(tmp_path, CHAT_TEMPLATE)
    save_bigram_model(tmp_path, {"assistant": "<think>", "</think>": "<think>"})
    with pytest.raises(KgebertError, match="writes <think> instead of an answer"):
        AnswerGenerator(str(tmp_path))(PROMPTS, "test")


def test_a_nested_text_config_is_read(tmp_path):
    vision_config = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(
        text_config=SIZES | {"head_dim": 16},
        vision_config=vision_config | {"image_size": 4, "patch_size": 2},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
    )
    save_tokenizer(tmp_path)
    save_bigram_model(tmp_path, {"Answer:": "Paris"}, config)
    generator = AnswerGenerator(str(tmp_path))
    assert generator(PROMPTS, "test") == ["Paris", "Paris"]
    assert generator.max_prompt_tokens == 64 - 24


@pytest.mark.parametrize(
    "options", [{"repetition_penalty": 1.5}, {"no_repeat_ngram_size": 1}, {"min_new_tokens": 3}], ids=str
)
def test_the_checkpoints_decoding_options_are_ignored(tmp_path, options):
    save_tokenizer(tmp_path)
    save_bigram_model(tmp_path, {"Answer:": "Paris"})
    (tmp_path / "generation_config.json").write_text(json.dumps(options | {"eos_token_id": 1}))
    assert AnswerGenerator(str(tmp_path))(PROMPTS, "test") == ["Paris", "Paris"]


@pytest.fixture
def score_model(monkeypatch, tmp_path):
    """The `full` score of a function from prompt to completion, on one question with two facts."""
    facts = [{"text": "The capital of France is Paris."}, {"text": "The capital of Italy is Rome."}]
    rows = [{"text": "Is Paris or Lyon the capital?", "paragraph": "Owls hunt.", "answers": []}]

    def score(task, gold, complete):
        dev = SimpleNamespace(task=get_task(task), compare=lambda runs: runs)
        monkeypatch.setattr(language_model, "DevSet", lambda *_, **__: dev)
        monkeypatch.setattr(language_model, "load_dev_facts", lambda *_: ([rows], [gold], [facts]))
        monkeypatch.setattr(
            language_model, "AnswerGenerator", lambda _: lambda prompts, _: list(map(complete, prompts))
        )
        monkeypatch.setattr(language_model, "write_ablation", lambda _, runs: runs["full"][0].column(0)[0].as_py())
        return language_model.ablate_language_model(None, tmp_path, "model", None, None, 1)

    return score


@pytest.mark.parametrize(
    ("complete", "expected"),
    [
        (lambda prompt: prompt, 0),
        (lambda prompt: prompt[:38].lower(), 0),
        (lambda prompt: prompt.removeprefix("Facts: "), 0),
        (lambda prompt: prompt.removeprefix("Facts: ")[:40], 0),
        (lambda _: "Is Paris or Lyon the capital?", 0),
        (lambda _: "Paris", 1),
        (lambda _: "The capital of France is Paris.", 1),
        (lambda _: "Answer: it is Paris, as the facts say.", 1),
    ],
    ids=["prompt", "first-fact", "no-label", "truncated", "question", "name", "sentence", "paraphrase"],
)
def test_an_echo_of_the_prompt_scores_zero(score_model, complete, expected):
    assert score_model("graph", ["Paris"], complete) == expected


def test_an_echo_of_the_instruction_is_not_an_abstention(score_model):
    assert score_model("span", [], lambda prompt: prompt.splitlines()[-2]) == 0
    assert score_model("span", [], lambda _: "unanswerable") == 1
