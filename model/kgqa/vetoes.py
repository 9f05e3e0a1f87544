"""Finds the words that rule out a query however well it scores: an unknown name, number or verb, and "when"."""

import re
from collections.abc import Sequence, Set

import numpy as np

from ...base.inflection import conjugate_verb
from ..retrieval.relation_phrases import split_name
from .grammar import SLOT_COUNT
from .item_features import SPELLING_FEATURE
from .linking.words import FUNCTION_WORDS
from .parser import Candidate
from .query import Follow
from .question_builder import Question
from .schema import ORDERED_KINDS
from .symbols import FIRST_ITEM

_MIN_SPELLING_COSINE = 0.6  # for a word to be part of a relation's or a class's name
_TIME_QUESTION_PATTERN = re.compile(r"when\b|(in )?(what|which) (year|month)\b")
_TIME_WORDS = frozenset(("date", "day", "weekday", "time", "month", "season", "year", "period", "era", "term", "when"))


def find_vetoed_positions(
    question: Question, candidate: Candidate, doubtful_anchors: Sequence[int], missing_verbs: Set[str]
) -> list[int]:
    """Return the positions of the words that rule out `candidate`."""
    texts = _list_unmatched_words(question, candidate)
    anchors = np.setdiff1d(candidate.hypothesis.anchors, doubtful_anchors)
    positions = [position for position in texts if position not in anchors and _is_name(question, position)]
    if not _reads_values(question, candidate):  # "published after 2006" needs no publisher
        missing_forms = _list_verb_forms(question, missing_verbs)
        positions += [position for position, text in texts.items() if text.lower() in missing_forms]
    return [1, *positions] if _lacks_requested_time(question, candidate) else positions


def _list_unmatched_words(question: Question, candidate: Candidate) -> dict[int, str]:
    """Return, by position, the content words that are neither in the query's arguments nor in a name of the schema."""
    symbols = question.symbols
    is_matched = (
        question.pair_features[: len(symbols.items), :, SPELLING_FEATURE].max(0, initial=0) >= _MIN_SPELLING_COSINE
    )
    for symbol in question.steps.symbols[list(candidate.hypothesis.step_ids), SLOT_COUNT - 1].tolist():
        if symbol >= symbols.first_argument:
            is_matched[list(symbols.get_argument(symbol).positions)] = True
    return {
        position: word.text
        for position, word in enumerate(question.encoded.words, 1)
        if not is_matched[position] and word.text.lower() not in FUNCTION_WORDS
    }


def _is_name(question: Question, position: int) -> bool:
    """A capital marks a name only inside a sentence, in a question that also has a content word without one."""
    text, words = question.encoded.text, question.encoded.words
    word = words[position - 1]
    starts_sentence = text[: word.start].rstrip()[-1:] in ".!?:"
    has_lower_case = any(other.text.islower() and other.text not in FUNCTION_WORDS for other in words)
    return any(map(str.isdigit, word.text)) or (has_lower_case and word.text[0].isupper() and not starts_sentence)


def _list_verb_forms(question: Question, verbs: Set[str]) -> set[str]:
    """A base form may be a noun, so it counts only in a question that has a form of "do"."""
    has_auxiliary = any(word.text.lower() in ("do", "does", "did") for word in question.encoded.words)
    past_forms = {form for forms in map(conjugate_verb, verbs) for form in (forms.past, forms.participle)}
    return past_forms.union(verbs) if has_auxiliary else past_forms


def _reads_values(question: Question, candidate: Candidate) -> bool:
    symbols = question.steps.symbols[list(candidate.hypothesis.step_ids), 0].tolist()
    items = [question.symbols.get_item(symbol) for symbol in symbols if symbol >= FIRST_ITEM]
    return any(question.schema.get_profile(item).tail_kind in ORDERED_KINDS for item in items)


def _lacks_requested_time(question: Question, candidate: Candidate) -> bool:
    """Whether the question asks for a time, and neither the answers nor their relation can be one."""
    result, adjacency = candidate.result, question.schema.adjacency
    if not (_TIME_QUESTION_PATTERN.match(question.encoded.text.lower().lstrip()) and isinstance(result, np.ndarray)):
        return False
    labels = [adjacency.labels[step.relation] for step in candidate.query if isinstance(step, Follow)]
    if not len(result) or not _TIME_WORDS.isdisjoint(split_name(labels[-1]) if labels else ()):
        return False
    return np.isnan(question.schema.graph.values[result[0]]) and not re.search(
        r"\d", adjacency.names[result[0]].as_py()
    )
