"""The reader's tasks by name."""

from .base import ReaderTask
from .choice import ChoiceReaderTask
from .span import SpanReaderTask

_READER_TASKS: dict[str, ReaderTask] = {"span": SpanReaderTask(), "choice": ChoiceReaderTask()}


def get_reader_task(name: str) -> ReaderTask:
    return _READER_TASKS[name]
