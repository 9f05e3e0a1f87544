"""Generates questions in English, each with its query, from a graph alone."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from ....bundle.typed_graph import TypedGraph
from ..grammar import MAX_STEPS
from ..linking.number_words import MAGNITUDE_WORDS
from ..query import Query
from .chains import ChainQuestions
from .context import GenerationContext
from .description_sampler import DescriptionSampler
from .entity_phrases import add_typo
from .frames import Draft, QuestionFrames
from .grammar_errors import add_grammar_error
from .templates import SamplingError, choose_key
from .unanswerable import UnanswerableQuestions

_MAX_WORDS = 30
_MAX_ATTEMPTS_PER_FRAME = 12  # retrying within a frame keeps the frames' proportions close to their weights
_MAX_FRAMES_PER_QUESTION = 4
_TYPO_PROBABILITY = 0.03
_GRAMMAR_ERROR_PROBABILITY = 0.085
_CHAIN_FACTOR_WITHOUT_VALUES = 1.25  # for a graph that has no numbers or dates
_LOWER_CASE_PROBABILITY = 0.45
_PUNCTUATION_PROBABILITIES = {True: 0.25, False: 0.8}  # by whether the question is in lower case
_QUESTION_PATTERN = re.compile(
    r"(?:(?:\w+ )?(?:wh(?:at|ich|o|om|ose|ere|en|y)|how)|is|are|was|were|do|does|did|has|have|can|could|any)\b"
    r"|.* (?:what|which|where|who|whom)(?: \w+)?$"
)


class GeneratedQuestion(NamedTuple):
    text: str
    query: Query | None  # None if the graph cannot answer the question


def generate_questions(
    graph: TypedGraph,
    count: int,
    seed: int,
    vocabulary: Mapping[str, Sequence[str]] = MappingProxyType({}),
    near_miss_factor: float = 1,
) -> list[GeneratedQuestion]:
    """Return `count` distinct questions, or fewer if `graph` is too small for that many.

    `vocabulary` maps the name of a relation or a class to more words or phrases for it. They may be plain, or in the
    notation of `lexicon.toml`. `near_miss_factor` multiplies the weight of the questions about a missing relation.
    """
    context = GenerationContext(graph, seed, vocabulary)
    frame_weights = _build_frame_weights(context, near_miss_factor)
    questions: dict[str, GeneratedQuestion] = {}
    for _ in range(_MAX_FRAMES_PER_QUESTION * count):
        if len(questions) == count:
            break
        question = _sample_question(context, choose_key(context.rng, frame_weights))
        if question and question.text not in questions:
            questions[question.text] = question._replace(text=_add_surface_noise(context, question.text))
    return list(questions.values())


def list_missing_verbs(graph: TypedGraph, vocabulary: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the common verbs, such as "publish", that name a relation which `graph` does not have."""
    context = GenerationContext(graph, 0, vocabulary)
    descriptions = DescriptionSampler(context)
    return UnanswerableQuestions(context, descriptions, QuestionFrames(context, descriptions)).list_missing_verbs()


def _build_frame_weights(context: GenerationContext, near_miss_factor: float) -> dict[Callable[[], Draft | str], float]:
    """Return the functions that sample each kind of question, with its approximate percentage of all questions."""
    descriptions = DescriptionSampler(context)
    frames = QuestionFrames(context, descriptions)
    unanswerable = UnanswerableQuestions(context, descriptions, frames)
    chains = ChainQuestions(context, descriptions, frames)
    has_values = any(map(context.vocabulary.list_section_links, ("number", "date")))
    chain_factor = 1 if has_values else _CHAIN_FACTOR_WITHOUT_VALUES
    return {
        frames.sample_selection: 32.0,
        partial(chains.sample_chain, 2): 17.5 * chain_factor,
        partial(chains.sample_chain, 3): 10.0 * chain_factor,
        frames.sample_count: 8.0,
        frames.sample_lookup: 7.0,
        frames.sample_idiom: 0.5,
        frames.sample_total: 3.8,
        frames.sample_overall_value: 1.0,
        frames.sample_choice: 1.0,
        frames.sample_verification: 4.5,
        frames.sample_membership: 1.2,
        frames.sample_existence: 1.3,
        unanswerable.sample_unknown_relation: 2.6 * near_miss_factor,
        unanswerable.sample_unknown_attribute: 2.5 * near_miss_factor,
        unanswerable.sample_unknown_modifier: 2.0,
        unanswerable.sample_unknown_class: 0.8,
        unanswerable.sample_unknown_name: 2.3,
        unanswerable.sample_unknown_operator: 0.7,
        unanswerable.sample_explanation_request: 0.7,
        unanswerable.sample_off_topic: 0.4,
    }


def _sample_question(context: GenerationContext, sample_frame: Callable[[], Draft | str]) -> GeneratedQuestion | None:
    for _ in range(_MAX_ATTEMPTS_PER_FRAME):
        context.mentioned_names.clear()
        try:
            draft = sample_frame()
        except SamplingError:
            continue
        question = GeneratedQuestion(draft, None) if isinstance(draft, str) else GeneratedQuestion(*draft)
        if len(question.query or ()) <= MAX_STEPS and len(question.text.split()) <= _MAX_WORDS:
            return question
    return None


def _add_surface_noise(context: GenerationContext, text: str) -> str:
    """Add filler words, and vary the case and the final punctuation."""
    if context.sample_boolean(_TYPO_PROBABILITY):
        text = _misspell_word(context, text)
    if context.sample_boolean(_GRAMMAR_ERROR_PROBABILITY):
        text = add_grammar_error(context.rng, text, set(" ".join(context.mentioned_names.values()).lower().split()))
    is_question = bool(_QUESTION_PATTERN.match(text))
    text = context.grammar.expand_rule("frame", "filler", {"text": text, "is_question": is_question})
    is_lower_case = context.sample_boolean(_LOWER_CASE_PROBABILITY)
    text = text.lower() if is_lower_case else text[0].upper() + text[1:]
    if context.sample_boolean(_PUNCTUATION_PROBABILITIES[is_lower_case]):
        text += "?" if is_question else context.rng.choice((".", ""))
    return text


def _misspell_word(context: GenerationContext, text: str) -> str:
    """Add a typo to one word that is no part of a name or a value."""
    names = " ".join(context.mentioned_names.values())
    words = text.split()
    index = context.rng.randrange(len(words))
    word = words[index]
    if (
        word.islower()
        and word not in names
        and word not in (*MAGNITUDE_WORDS, "between", "through", "eleven", "twelve")
    ):
        words[index] = add_typo(context.rng, word)
    return " ".join(words)
