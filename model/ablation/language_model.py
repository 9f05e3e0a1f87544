"""Do facts help a language model? It answers dev with none, with another question's, and with its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, GenerationConfig

from ...base.errors import KgebertError
from ...base.progress import show_progress
from ...bundle.bundle import Bundle
from ..device import convert_out_of_memory_errors, scoped_torch_state, select_device, summarize_error
from ..encoders.loading import load_pretrained, silence_transformers
from ..precision import select_training_precision
from ..retrieval.settings import FactSettings
from ..retrieval.verbalizer import Fact
from ..tasks.base import Row, Task
from .comparison import DevSet
from .completions import score_completion
from .dev_facts import load_dev_facts
from .results_io import open_output_directory, write_ablation

_MAX_NEW_TOKENS = 24
_MAX_BATCH_TOKENS = 4096
_MAX_BATCH_SIZE = 64
_CHARACTERS_PER_TOKEN = 4  # an estimate
_DEFAULT_CONTEXT_LENGTH = 2048
# All that is kept of a checkpoint's generation config. Its penalties and length limits would change greedy decoding.
_SPECIAL_TOKEN_FIELDS = ("bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id")
# The marker that opens a model's reasoning -> the text after it that skips to the answer.
_REASONING_ENDINGS = {"<think>": "\n\n</think>\n\n", "[THINK]": "[/THINK]", "<|channel|>": "final<|message|>"}


def ablate_language_model(
    bundle: Bundle,
    output_directory: Path,
    model_name: str,
    ranker_directory: Path | None,
    settings: FactSettings,
    jobs: int,
) -> list[dict[str, Any]]:
    """The model in `ranker_directory`, if any, ranks the facts. Its training questions are then not counted."""
    dev_set = DevSet(bundle, is_trained=ranker_directory is not None)
    output = open_output_directory(output_directory, model_name)
    with scoped_torch_state(jobs, select_device()), silence_transformers():
        generator = AnswerGenerator(model_name)
        questions, gold_answers, facts = load_dev_facts(bundle, settings, ranker_directory, jobs)
        order = np.random.default_rng(0).permutation(len(facts))
        shuffled_facts = list(facts)
        for row, source_row in zip(order, np.roll(order, 1), strict=True):
            shuffled_facts[row] = facts[source_row]
        runs = {}
        facts_by_variant = {
            "text": [question_facts[:0] for question_facts in facts],
            "shuffled": shuffled_facts,
            "full": facts,
        }
        for variant, variant_facts in facts_by_variant.items():
            prompts = [
                build_prompt(dev_set.task, rows, prompt_facts)
                for rows, prompt_facts in zip(questions, variant_facts, strict=True)
            ]
            completions = generator(prompts, variant)
            scores = [
                np.nan if gold is None else score_completion(dev_set.task, rows, prompt_facts, gold, text)
                for rows, prompt_facts, gold, text in zip(
                    questions, variant_facts, gold_answers, completions, strict=True
                )
            ]
            runs[variant] = {0: pa.table({"f1": scores})}
    overrides = {
        "encoder": model_name,
        "language_model": model_name,
        "control": "text",
        "complete_control": True,
        "questions_with_facts": sum(map(bool, facts)),
    }
    return write_ablation(output, dev_set.compare(runs) | overrides)


def build_prompt(task: Task, rows: Sequence[Row], facts: Sequence[Fact]) -> str:
    return f"Facts: {' '.join(fact['text'] for fact in facts)}\n" * bool(facts) + f"{task.build_prompt(rows)}\nAnswer:"


class AnswerGenerator:
    """Decodes greedily, so the same prompt always gets the same answer."""

    def __init__(self, model_name: str) -> None:
        self.name = model_name
        self.device = select_device()
        try:
            config = AutoConfig.from_pretrained(model_name, trust_remote_code=False)
            text_config = config.get_text_config(decoder=True)
            uses_bf16 = select_training_precision("auto", self.device, text_config) == "bf16"
            model_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
            dtype = torch.bfloat16 if uses_bf16 else torch.float32
            self.model, self.tokenizer, _ = load_pretrained(model_class, model_name, dtype)
            self.model.to(self.device)
            self.tokenizer.truncation_side = "left"
        except Exception as error:  # the hub, safetensors and tokenizers each have their own exception types
            raise KgebertError(
                f"{model_name}: cannot be loaded as a generative model: {summarize_error(error)}"
            ) from None
        self.is_decoder_only = not config.is_encoder_decoder
        self.tokenizer.padding_side = "left" if self.is_decoder_only else "right"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.uses_chat_template = bool(self.is_decoder_only and self.tokenizer.chat_template)
        self.max_prompt_tokens = (
            getattr(text_config, "max_position_embeddings", _DEFAULT_CONTEXT_LENGTH) - _MAX_NEW_TOKENS
        )
        special_token_ids = {field: getattr(self.model.generation_config, field) for field in _SPECIAL_TOKEN_FIELDS}
        # Replaced, not passed to generate(), which fills unset fields from the model's own config.
        self.model.generation_config = GenerationConfig(
            max_new_tokens=_MAX_NEW_TOKENS,
            do_sample=False,
            pad_token_id=self.tokenizer.pad_token_id,
            **special_token_ids,
        )
        self._answer_cache: dict[str, str] = {}

    def __call__(self, prompts: Sequence[str], label: str) -> list[str]:
        pending_prompts = sorted(set(prompts) - self._answer_cache.keys(), key=lambda text: (-len(text), text))
        with (
            show_progress(label, len(pending_prompts)) as advance,
            convert_out_of_memory_errors("use a smaller --language-model"),
        ):
            while pending_prompts:
                batch_size = _CHARACTERS_PER_TOKEN * _MAX_BATCH_TOKENS // len(pending_prompts[0])
                batch = pending_prompts[: max(1, min(_MAX_BATCH_SIZE, batch_size))]
                self._answer_cache.update(zip(batch, self._generate_answers(batch), strict=True))
                pending_prompts = pending_prompts[len(batch) :]
                advance(len(batch))
        return [self._answer_cache[text] for text in prompts]

    def _generate_answers(self, prompts: list[str]) -> list[str]:
        """The first line of each completion. One that starts with reasoning is retried after an empty block of it."""
        texts = [self._apply_chat_template(text) for text in prompts] if self.uses_chat_template else prompts
        completions = self._generate_tokens(texts)
        markers = {row: marker for row, ids in enumerate(completions) if (marker := self._find_reasoning_marker(ids))}
        if markers and self.is_decoder_only:
            prefilled_texts = [texts[row] + marker + _REASONING_ENDINGS[marker] for row, marker in markers.items()]
            for row, token_ids in zip(markers, self._generate_tokens(prefilled_texts), strict=True):
                completions[row] = token_ids
        for row in markers:
            if marker := self._find_reasoning_marker(completions[row]):
                raise KgebertError(
                    f"{self.name}: writes {marker} instead of an answer, and its reasoning cannot be disabled; "
                    "use another --language-model"
                )
        answers = self.tokenizer.batch_decode(completions, skip_special_tokens=True)
        return [answer.strip().partition("\n")[0] for answer in answers]

    def _generate_tokens(self, texts: list[str]) -> list[list[int]]:
        """The token ids of each text's completion."""
        inputs = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=self.max_prompt_tokens,
            add_special_tokens=not self.uses_chat_template,
            return_tensors="pt",
            return_token_type_ids=False,
        )
        sequences = self.model.generate(**inputs.to(self.device))
        prompt_length = inputs["input_ids"].shape[1] if self.is_decoder_only else 0
        return sequences[:, prompt_length:].tolist()

    def _find_reasoning_marker(self, token_ids: list[int]) -> str | None:
        # Other special tokens are kept, since a marker can be one. Padding also starts an encoder-decoder's output.
        unpadded_ids = [token_id for token_id in token_ids if token_id != self.tokenizer.pad_token_id]
        text = str(self.tokenizer.decode(unpadded_ids)).lstrip()
        return next((marker for marker in _REASONING_ENDINGS if text.startswith(marker)), None)

    def _apply_chat_template(self, text: str) -> str:
        message = {"role": "user", "content": f"Answer in as few words as you can.\n{text}"}
        chat = str(
            self.tokenizer.apply_chat_template(
                [message], tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        )
        for marker, ending in _REASONING_ENDINGS.items():
            if chat.rstrip().endswith(marker):  # the template itself opens the reasoning block
                return chat.rstrip() + ending
        return chat
