"""What a task defines. Importing a task loads neither torch nor Arrow, so `score` starts quickly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ...base.errors import KgebertError
from ...base.progress import ProgressCallback, no_op_progress
from ..settings import VARIANTS

if TYPE_CHECKING:
    from ...bundle.bundle import Bundle
    from ...bundle.shard import Shard

Row = dict[str, Any]  # of `questions`, with the paragraph's text under `paragraph`


class Prediction(NamedTuple):
    id: str
    text: Any  # as in the predictions file: a span, or "" for no answer; a choice's label; a list of names
    start: int | None
    end: int | None
    confidence: float
    details: Any = None  # task-specific fields of the answer


class Outcome(NamedTuple):
    answer: Prediction
    forced: Prediction  # the best non-null prediction
    gold: Any  # as `Task.compute_metrics` takes it, or None without a label
    row_count: int = 1  # the number of choices


class PredictorProtocol(Protocol):
    """A loaded model."""

    def predict(
        self, shard: Shard, always_answer: bool = False, advance: ProgressCallback = no_op_progress
    ) -> list[Prediction]:
        """`advance` receives the number of newly completed questions, which may be fractional."""

    def predict_split(self, bundle: Bundle, split: str) -> list[Outcome]: ...


class Task:
    """The metrics and prompts for one type of question."""

    description: ClassVar[str]
    hint: ClassVar[str] = ""  # appended to the error for questions that were parsed as another task
    metric: ClassVar[str]  # the metric that selects the epoch, and that an ablation compares
    metric_label: ClassVar[str]
    logged_metrics: ClassVar[tuple[str, ...]]  # the validation metrics that are logged as learning curves
    variants: ClassVar[tuple[str, ...]] = VARIANTS
    control_variant: ClassVar[str] = "parse"  # the variant that lacks the knowledge graph and nothing else

    def get_gold(self, rows: Sequence[Row]) -> Any:
        """Return the gold answer from one question's `rows`, or None if it is unlabelled."""
        return None if rows[0]["answers"] is None else [answer["text"] for answer in rows[0]["answers"]]

    def score_example(self, gold: Any, answer: Any) -> float:
        """Return one answer's contribution to `metric`, from 0 to 1."""
        raise NotImplementedError

    def compute_metrics(self, gold: Mapping[str, Any], predictions: Mapping[str, Any]) -> dict[str, float]:
        """Return percentages and counts. Both mappings are keyed by question id."""
        raise NotImplementedError

    def compute_baseline_metrics(self, labelled: Sequence[Outcome]) -> dict[str, Any]:
        """Return the metrics of a trivial baseline, keyed by the baseline's name."""
        return {}

    def build_record(self, outcome: Outcome) -> dict[str, Any]:
        """Return a row of answers.parquet."""
        answer, forced, gold, _ = outcome
        scored_texts = {"f1": answer.text, "forced_f1": forced.text} if gold is not None else {}
        return (
            answer._asdict()
            | (answer.details or {})
            | {name: self.score_example(gold, text) for name, text in scored_texts.items()}
        )

    def build_prompt(self, rows: Sequence[Row]) -> str:
        """Format the question for a language model."""
        return f"Question: {rows[0]['text']}"

    def score_generated_text(self, rows: Sequence[Row], gold: Any, generated_text: str) -> float:
        """`score_example` for a language model's free text."""
        return self.score_example(gold, generated_text)

    def get_group_keys(self, shard: Shard, first_rows: np.ndarray) -> tuple[list[str], list[str]]:
        """Return a coarse and a fine key for each question that starts at `first_rows`.

        Questions with equal keys depend on the same facts.
        """
        texts = shard["questions"]["text"].take(first_rows).to_pylist()
        return texts, texts

    def compute_slices(self, answers: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return the extra slices of an ablation: name -> (mask over the rows of answers.parquet, row scores)."""
        return {}


def check_predictions(
    gold: Mapping[str, object], predictions: Mapping[str, Any], expected_type: type, type_description: str
) -> None:
    if not gold:
        raise KgebertError("there are no labelled questions to score")
    if missing_ids := [id for id in gold if id not in predictions]:
        raise KgebertError(
            f"{len(missing_ids):,} of {len(gold):,} questions have no prediction; the first is {missing_ids[0]}"
        )
    for id in gold:
        if not isinstance(predictions[id], expected_type):
            raise KgebertError(f"the prediction for {id} must be {type_description}, not {predictions[id]!r:.80}")
