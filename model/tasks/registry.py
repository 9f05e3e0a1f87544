"""The tasks by name."""

from ...base.errors import KgebertError
from . import choice, graph, span
from .base import Task

TASKS: dict[str, Task] = {"span": span.TASK, "choice": choice.TASK, "graph": graph.TASK}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise KgebertError(f"this release knows no questions of the kind {name!r}")
    return TASKS[name]


def validate_same_task(model_task: str, question_task: str, model_name: object) -> None:
    if model_task != question_task:
        expected, actual = get_task(model_task), get_task(question_task)
        raise KgebertError(f"{model_name}: answers {expected.description}, not {actual.description}{expected.hint}")
