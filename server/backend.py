"""One loaded copy of the model. It is not thread-safe, so each worker thread has its own."""

from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ..api.facts import Facts
from ..api.options import DataSource
from ..api.reader import Reader
from ..base.errors import KgebertError
from .corrections import build_corrections
from .errors import RequestError
from .messages import AskBody, FactsBody, QuestionBody

_EXAMPLE_COUNT = 6
_MAX_DISPLAYED_ANSWERS = 1000
_WARM_UP_QUESTION = "Which word is first?"
_WARM_UP_FIELDS: dict[str, Any] = {"context": "This is a sentence.", "choices": ["this", "sentence"]}


class Backend:
    def __init__(self, model: str | Path | None, graph: DataSource, options: Mapping[str, Any]) -> None:
        """`options` are the keyword arguments that `Reader` and `Facts` share.

        One question is asked, so that an invalid model raises here, and so that the first request does not load it.
        """
        self.reader = reader = Reader(model, **options, graph=graph)
        self.question_fields = reader.task_spec.question_fields
        reader.ask(_WARM_UP_QUESTION, **{name: _WARM_UP_FIELDS[name] for name in self.question_fields})
        self.facts: Facts | None
        try:
            self.facts = Facts(reader, **options)
        except KgebertError:  # the model ranks no facts
            self.facts = None

    def describe_schema(self) -> dict[str, Any] | None:
        """Return the graph's schema with `example_questions`, or None if the model does not answer from a graph."""
        try:
            schema = self.reader.describe_schema()
        except KgebertError:
            return None
        return schema | {"example_questions": self.reader.generate_example_questions(_EXAMPLE_COUNT)}

    def iter_answers(self, bodies: Sequence[AskBody]) -> Iterator[dict[str, Any]]:
        """Yield the result of `ask` for each of `bodies`, which differ only in `question`."""
        options = bodies[0].model_dump(exclude={"question"})
        return self.reader.iter_answers([body.question for body in bodies], **options)

    def find_facts(self, body: FactsBody) -> list[Any]:
        if self.facts is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "only a `full` model of a graph or of multiple choice ranks facts")
        return self.facts.about(body.question, body.context, body.choices, body.top)

    def build_view(self, body: QuestionBody) -> dict[str, Any]:
        """Return what page.js renders for a question. `report` is the data of the report's drawing code."""
        result = self.reader.ask(body.question, body.context, body.choices, max_answers=_MAX_DISPLAYED_ANSWERS)
        corrections = build_corrections(body.question, result.get("unused_words", ()), result.get("suggestions", ()))
        if corrections:  # the page renders them as buttons, in place of the report's plain list
            result["suggestions"] = []
        total = result.get("total", 0)
        return {
            "report": self.reader.session.encode_answer(body.question, body.context, body.choices, result),
            "corrections": corrections,
            "page": {"size": _MAX_DISPLAYED_ANSWERS, "total": total} if total > _MAX_DISPLAYED_ANSWERS else None,
        }
