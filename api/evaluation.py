"""Validates users' question files and scores predictions for them. Needs no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError, convert_os_errors
from ..base.file_io import read_json
from ..model.tasks.registry import get_task
from ..pipeline.questions.reader import Questions
from .options import CommonOptions, DataSource
from .question_files import load_questions
from .task_specs import get_default_task_spec, get_task_spec


@convert_os_errors
def check(
    data: DataSource,
    config: str | Path = "full",
    settings: Mapping[str, Any] | None = None,
    workdir: str | Path = "work",
    jobs: int = 0,
) -> dict[str, Any]:
    """Return counts of the questions that would be read, repaired and skipped, with `notes` on each repair and skip.

    For questions about a graph that the settings name, also return the fractions of the answers that are in the graph,
    and that are within `paths.hops` of their question's concepts.
    """
    options = CommonOptions(config, settings, workdir, jobs)
    questions = _load_questions(data, options)
    coverage = get_task_spec(questions.task).measure_coverage(questions, options)
    return {"task": questions.task, **questions.compute_stats(), **coverage, "notes": list(questions.notes)}


@convert_os_errors
def score(
    data: DataSource,
    predictions: str | Path | Mapping[str, Any],
    config: str | Path = "full",
    settings: Mapping[str, Any] | None = None,
    workdir: str | Path = "work",
    jobs: int = 0,
) -> dict[str, float]:
    """Return the official SQuAD 2.0 metrics and AvNA; `accuracy`; or `hits_at_1`, `f1` and `exact_match`.

    If the settings name the graph that the questions are about, an answer matches by any of its names.
    """
    options = CommonOptions(config, settings, workdir, jobs)
    questions = _load_questions(data, options)
    answers = predictions if isinstance(predictions, Mapping) else read_json(Path(predictions))
    if not isinstance(answers, Mapping):
        raise KgebertError(f"{predictions}: must be one JSON object from question ids to answers")
    answers = {str(question_id): answer for question_id, answer in answers.items()}
    location = "the predictions" if isinstance(predictions, Mapping) else str(predictions)
    gold_answers, answers = get_task_spec(questions.task).normalize_labels(questions, answers, location, options)
    return get_task(questions.task).compute_metrics(gold_answers, answers)


def _load_questions(data: DataSource, options: CommonOptions) -> Questions:
    return load_questions(data, options.settings, graph=get_default_task_spec(options).is_about_graph or None)
