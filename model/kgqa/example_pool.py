"""The user's examples as training questions. They are built on demand, and only some are cached."""

from collections.abc import Iterator, Sequence
from itertools import batched

from .examples import Example
from .learner import TrainingQuestion
from .question_builder import QuestionBuilder
from .supervision import AnswerTarget

_MAX_CACHED_QUESTIONS = 12_000
_BUILD_BATCH_SIZE = 512


class ExamplePool:
    def __init__(self, builder: QuestionBuilder, examples: Sequence[Example]) -> None:
        self.builder = builder
        self.examples = examples
        self._cache: dict[int, TrainingQuestion | None] = {}

    def __len__(self) -> int:
        return len(self.examples)

    def get_questions(self, indices: Sequence[int]) -> list[TrainingQuestion | None]:
        """An example whose question is empty or too long gives None."""
        missing_indices = sorted(set(indices).difference(self._cache))
        questions = self.builder.build_questions([self.examples[index].text for index in missing_indices])
        built: dict[int, TrainingQuestion | None] = dict.fromkeys(missing_indices)
        for index, question in zip(missing_indices, questions, strict=True):
            if question:
                built[index] = TrainingQuestion(question, AnswerTarget(self.builder.schema.graph, self.examples[index]))
        if len(self._cache) < _MAX_CACHED_QUESTIONS:
            self._cache |= built
        return [built[index] if index in built else self._cache[index] for index in indices]

    def iter_questions(self, indices: Sequence[int]) -> Iterator[TrainingQuestion | None]:
        for batch in batched(indices, _BUILD_BATCH_SIZE):
            yield from self.get_questions(batch)

    def discard_questions(self, words: set[str]) -> None:
        """Drop the cached questions that have one of the lower-case `words`, so that they are built again."""
        for index, cached in list(self._cache.items()):
            if cached and any(word.text.lower() in words for word in cached.question.encoded.words):
                del self._cache[index]

    def list_cached_questions(self) -> list[TrainingQuestion]:
        return list(filter(None, self._cache.values()))
