"""The `model` and `train` tables of the settings. The defaults are the `full` preset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from ..base.errors import KgebertError
from ..base.settings import Section, setting

MAX_SPECIAL_TOKENS = 4  # RoBERTa's <s> question </s></s> paragraph </s>

Variant = Literal["text", "match", "parse", "kge-bert", "full", "shuffled"]
VARIANTS: tuple[str, ...] = get_args(Variant)
DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FEATURE_NAMES = ("match", "syntax", "nearness", "roles", "vectors", "paths", "embeddings", "facts", "entities")
KGQA_SETTING_KEYS = ("model.vocabulary", "train.generated_questions")  # a reader reads none of these


@dataclass(frozen=True)
class ModelSettings(Section):
    name = "model"

    encoder: str = "google-bert/bert-base-uncased"  # a Hugging Face name or directory
    variant: Variant = "full"
    without: tuple[str, ...] = ()  # features to disable
    fusion: Literal["dot", "product"] = "dot"  # how the entity vector is combined with each token's output
    window: int = setting(384, low=16)  # tokens, including the question and the special tokens
    stride: int = setting(128, low=0)  # tokens that neighbouring windows share, as in transformers
    decoder: Literal["best", "greedy"] = "best"
    longest_answer: int = setting(30, low=1)  # tokens, for the `best` decoder
    vocabulary: dict[str, str] = field(default_factory=dict)  # a relation or class -> its comma-separated synonyms

    def __post_init__(self) -> None:
        if isinstance(self.vocabulary, Mapping):
            object.__setattr__(self, "vocabulary", {name: _join_list(value) for name, value in self.vocabulary.items()})
        super().__post_init__()
        if not self.encoder.strip():
            raise KgebertError("model.encoder is empty; give a Hugging Face name or a directory")
        for name in self.without:
            if name not in FEATURE_NAMES:
                raise KgebertError(f"model.without takes names from {', '.join(FEATURE_NAMES)}, not {name!r}")
        max_stride = self.window - self.quarter_window - MAX_SPECIAL_TOKENS
        if self.stride >= max_stride:
            raise KgebertError(
                f"model.stride is the overlap between windows, and must be under {max_stride} "
                f"when model.window is {self.window}, not {self.stride}"
            )

    @property
    def quarter_window(self) -> int:
        """The tokens of a window that a long question must leave to its paragraph, passage or choice."""
        return self.window // 4

    @property
    def synonyms(self) -> dict[str, list[str]]:
        """`vocabulary`, with each value split at its commas."""
        return {
            name: [phrase.strip() for phrase in phrases.split(",") if phrase.strip()]
            for name, phrases in self.vocabulary.items()
        }


def _join_list(value: object) -> object:
    """Join a list of strings with commas. Any other `value` is returned unchanged, for the section to validate."""
    is_string_list = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return ", ".join(value) if is_string_list else value  # type: ignore[arg-type]


@dataclass(frozen=True)
class TrainSettings(Section):
    name = "train"

    epochs: int = setting(2, low=0)  # 0 keeps the starting checkpoint
    seed: int = setting(0, low=0, high=2**32 - 1)
    batch_size: int = setting(24, low=1)  # windows (or multiple-choice questions) per step, over all processes
    empty_windows: int = setting(2, low=0)  # maximum windows without the answer, per question and epoch; 0 for all
    learning_rate: float = setting(0.0, low=0, high=1)  # 0 scales BERT-base's 5e-5 to the encoder's hidden size
    input_learning_rate: float = setting(3e-3, low=0, high=1)  # for the weights that embed the features
    warmup: float = setting(0.1, low=0, high=1)  # fraction of the optimizer steps
    weight_decay: float = setting(0.01, low=0, high=1)
    clip: float = setting(1.0, low=0)  # the maximum gradient norm; 0 for no limit
    dropout: float = setting(0.1, low=0, high=0.9)
    freeze_embeddings: bool = False  # the word embeddings only
    held_out: float = setting(0.05, low=0, high=0.5)  # fraction of the questions used to select epoch and threshold
    unanswerable: float = setting(0.0, low=0, high=0.99)  # the fraction to select those for; 0 is the held-out one
    generated_questions: int = setting(0, low=0, high=10_000_000)  # generated from the graph; 0 is automatic
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    micro_batch_pieces: int = setting(0, low=0, speed_only=True)  # tokens per micro-batch; 0 is automatic
    compile: Literal["auto", "on", "off"] = setting("auto", speed_only=True)
    checkpoint_seconds: float = setting(300.0, low=0, speed_only=True)
