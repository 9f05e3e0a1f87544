"""Multiple-choice questions as MHGRN and QA-GNN represent them: a statement for each choice, with its concepts."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...bundle.shard import Shard
from ..engine.shards import list_shard_names

_WH_WORD = re.compile(r"\b(?:what|which|where|when|who|whom|why|how)\b(?: of (?:these|the following))?", re.IGNORECASE)
_BLANK = re.compile("__+")


class Statement(NamedTuple):
    text: str
    choice: str
    is_correct: bool
    question_concepts: list[int]  # ascending, without those in `answer_concepts`
    answer_concepts: list[int]  # ascending


class ChoiceQuestion(NamedTuple):
    id: str
    stem: str
    statements: list[Statement]

    def build_record(self) -> dict[str, Any]:
        """The loaders compute the answer's index as ord(answerKey) - ord("A"), so choices are labelled by position."""
        labelled = [(chr(ord("A") + index), statement) for index, statement in enumerate(self.statements)]
        # At most one choice is correct.
        answer_key = {"answerKey": label for label, statement in labelled if statement.is_correct}  # noqa: B035
        return {
            **answer_key,
            "id": self.id,
            "question": {
                "stem": self.stem,
                "choices": [{"label": label, "text": statement.choice} for label, statement in labelled],
            },
            "statements": [
                {"label": statement.is_correct, "statement": statement.text} for statement in self.statements
            ],
        }

    def pad_choices(self, choice_count: int) -> "ChoiceQuestion":
        """The loaders require the same number of choices for every question."""
        padding = Statement(self.stem, "", False, [], [])
        return self._replace(statements=self.statements + [padding] * (choice_count - len(self.statements)))


def read_questions(questions_directory: Path, ground_directory: Path) -> Iterator[ChoiceQuestion]:
    for shard_name in list_shard_names(questions_directory):
        shard = Shard.read(questions_directory / shard_name, "questions", "paragraphs")
        shard |= Shard.read(ground_directory / shard_name, "question_parses", "paragraph_parses")
        choices = shard["paragraphs"]["text"].to_pylist()
        concepts_by_choice = _get_concept_sets(shard, "paragraph_parses")
        concepts_by_row = _get_concept_sets(shard, "question_parses")
        rows = zip(shard["questions"].to_pylist(), concepts_by_row, strict=True)
        for (question_id, stem), group in itertools.groupby(rows, lambda pair: (pair[0]["id"], pair[0]["text"])):
            statements = []
            for row, question_concepts in group:
                choice = choices[row["paragraph"]]
                answer_concepts = concepts_by_choice[row["paragraph"]]
                statement = Statement(
                    text=build_statement_text(stem, choice),
                    choice=choice,
                    is_correct=bool(row["answers"]),
                    question_concepts=sorted(question_concepts - answer_concepts),
                    answer_concepts=sorted(answer_concepts),
                )
                statements.append(statement)
            yield ChoiceQuestion(question_id, stem, statements)


def build_statement_text(stem: str, choice: str) -> str:
    """Substitute `choice` for the last blank in `stem`, or else for its last wh-word, or else append it."""
    stem = stem.strip()
    matches = list(_BLANK.finditer(stem))
    if not matches and stem.endswith("?"):
        matches = list(_WH_WORD.finditer(stem))
    if not matches:
        return f"{stem.rstrip('?')} {choice}"
    start, end = matches[-1].span()
    return stem[:start] + choice + re.sub(r"\?$", ".", stem[end:])


def _get_concept_sets(shard: Shard, table_name: str) -> list[set[int]]:
    return [{mention["concept"] for mention in row} for row in shard[table_name]["mentions"].to_pylist()]
