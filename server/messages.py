"""The bodies of requests, which are validated, and of responses, which only document the API in OpenAPI."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MAX_QUESTION_LENGTH = 10_000  # characters
MAX_CHOICE_COUNT = 100
MAX_PAGE_SIZE = 10_000
MAX_FACT_COUNT = 1000  # the upper limit of the setting facts.top
_MAX_OFFSET = 2**31 - 1

QuestionText = Annotated[str, Field(max_length=MAX_QUESTION_LENGTH, description="One question, in English.")]
Context = Annotated[str | None, Field(description="The paragraph to answer from, or the passage of the choices.")]
Choices = Annotated[
    list[str], Field(max_length=MAX_CHOICE_COUNT, description="The choices of a multiple-choice question.")
]
Offset = Annotated[int, Field(ge=0, le=_MAX_OFFSET, description="The index of the first item to return.")]


class QuestionBody(BaseModel):
    """A question about a graph has no `context` and no `choices`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    question: QuestionText
    context: Context = None
    choices: Choices = []


class AskBody(QuestionBody):
    always_answer: bool = Field(default=False, description="Return the best guess in place of an abstention.")
    max_answers: int = Field(default=MAX_PAGE_SIZE, ge=0, le=MAX_PAGE_SIZE, description="The page size, for a graph.")
    offset: Offset = 0


class FactsBody(QuestionBody):
    top: int | None = Field(default=None, ge=1, le=MAX_FACT_COUNT, description="The most facts; by default facts.top.")


class AskResult(BaseModel):
    """The JSON of `kgebert ask --json`. The optional keys depend on the model."""

    model_config = ConfigDict(extra="allow")

    answer: str = Field(description="The first answer, or an empty string.")
    confidence: float
    status: str = Field(default="", description="answered, empty, not_understood, ambiguous or limit_exceeded.")
    reason: str = Field(default="", description="Explains any status but answered.")
    interpretation: str | None = Field(default=None, description="The query, in plain English.")
    query: list[dict[str, Any]] | None = Field(default=None, description="The steps of the query.")
    answers: list[dict[str, Any]] = Field(default=[], description="Each has a `name`, and its evidence as `path`.")
    members: list[dict[str, Any]] = Field(
        default=[], description="What a count, sum, average, yes or no was computed from."
    )
    total: int = Field(default=0, description="For a page, the length of the whole of `members`, or else of `answers`.")
    unused_words: list[str] = []
    suggestions: list[str] = Field(default=[], description="Similar names, or the nodes that share an ambiguous name.")


class FactResult(BaseModel):
    text: str
    triples: list[tuple[str, str, str]]
    score: float


class ErrorResult(BaseModel):
    error: str
