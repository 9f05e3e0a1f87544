"""The asynchronous operations that HTTP and MCP share. Each raises only RequestError."""

from collections.abc import Callable, Hashable, Sequence
from http import HTTPStatus
from typing import Any

from ..base.progress import console
from .backend import Backend
from .errors import RequestError, convert_model_error
from .messages import AskBody, FactsBody, QuestionBody
from .scheduler import Operation, Scheduler


class Service:
    def __init__(self, backends: Sequence[Backend], timeout: float, log_questions: bool = False) -> None:
        self.timeout = timeout
        self.question_fields = backends[0].question_fields
        self.has_facts = backends[0].facts is not None
        self.schema = backends[0].describe_schema()
        self._model_name = str(backends[0].reader.model)
        self._log_questions = log_questions
        self._scheduler = Scheduler(backends, timeout)

    def get_schema(self) -> dict[str, Any]:
        if self.schema is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "the model does not answer from a graph, so it has no schema")
        return self.schema

    async def ask_question(self, body: AskBody) -> dict[str, Any]:
        self._log_question("ask", body.question)
        batch_key = (body.context, tuple(body.choices), body.always_answer, body.max_answers, body.offset)
        return await self._run_job(Backend.iter_answers, body, batch_key)

    async def find_facts(self, body: FactsBody) -> list[Any]:
        self._log_question("facts", body.question)
        return await self._call_backend(lambda backend: backend.find_facts(body))

    async def find_names(self, text: str, count: int) -> list[str]:
        self._log_question("names", text)
        return await self._call_backend(lambda backend: backend.reader.find_names(text, count))

    async def build_view(self, body: QuestionBody) -> dict[str, Any]:
        self._log_question("page", body.question)
        return await self._call_backend(lambda backend: backend.build_view(body))

    async def _call_backend(self, function: Callable[[Backend], Any]) -> Any:
        return await self._run_job(lambda backend, _: [function(backend)], None)

    async def _run_job(self, operation: Operation, argument: Any, batch_key: Hashable | None = None) -> Any:
        try:
            return await self._scheduler.run_job(operation, argument, batch_key)
        except Exception as error:
            raise convert_model_error(error, self._model_name) from None

    def _log_question(self, operation_name: str, question: str) -> None:
        if self._log_questions:
            console.print(f"{operation_name}: {question!r}")
