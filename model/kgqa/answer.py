"""What the model returns for one question."""

from dataclasses import dataclass, field
from typing import Literal

from .executor import Result
from .query import Query

Status = Literal["answered", "empty", "not_understood", "ambiguous", "limit_exceeded"]


@dataclass(frozen=True)
class Answer:
    """`query` and `result` are the best guess even if `status` is not_understood, and None if there is no guess."""

    status: Status
    confidence: float  # the calibrated probability that `result` is exactly the correct answer
    query: Query | None = None
    result: Result | None = None
    texts: list[str] = field(default_factory=list)  # `result` as distinct names, a number, or yes or no
    unused_words: list[str] = field(default_factory=list)  # the content words that no step explains
    suggestions: list[str] = field(default_factory=list)  # similar names, or the namesakes of an ambiguous name
    reason: str = ""  # one clause that explains any status but answered

    @property
    def is_refusal(self) -> bool:
        return self.status in ("not_understood", "limit_exceeded")
