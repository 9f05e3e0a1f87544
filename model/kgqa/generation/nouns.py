"""Chooses the noun for a set of nodes: from a class, from a relation, or as a guess."""

from typing import NamedTuple

from ....base.inflection import pluralize_noun
from .. import query as q
from .clauses import Condition
from .context import GenerationContext
from .graph_sampler import Edge
from .templates import choose_item
from .wordings import Source

_OTHER_ROLE_PROBABILITY = 0.1  # of a noun from another link than the condition's: "Which authors were born in X?"
_ROLE_PROBABILITY_WITH_CLASS = 0.15
_ROLE_PROBABILITY_WITH_GUESS = 0.7


class Noun(NamedTuple):
    text: str  # singular
    start: q.Step | None = None  # the step for all the nodes that the noun denotes; None for a guess
    filter: q.Step | None = None  # the step that keeps those nodes of a set; None if the noun adds no constraint

    def inflect(self, is_plural: bool) -> str:
        return pluralize_noun(self.text) if is_plural else self.text


def choose_noun(context: GenerationContext, node: int, condition: Condition | None = None) -> Noun:
    """Return a noun for a set that contains `node` and satisfies `condition`."""
    sampler, vocabulary = context.sampler, context.vocabulary
    is_implied = condition is not None and condition.requires_link
    if condition and is_implied and not context.sample_boolean(_OTHER_ROLE_PROBABILITY):
        role_link = condition.link
    else:
        role_link = sampler.choose_link(node)
        is_implied = condition is not None and condition.link == role_link
    role_nouns = vocabulary.list_role_nouns(role_link)
    classes = sampler.list_classes(node)
    if classes or not is_implied:
        role_nouns = [noun for noun in role_nouns if noun.source is Source.NAME]
        role_nouns = [noun for noun in role_nouns if noun.text not in vocabulary.class_nouns]
    guessed_nouns = [] if classes else vocabulary.get_guessed_nouns(node)
    role_probability = _ROLE_PROBABILITY_WITH_CLASS if classes else _ROLE_PROBABILITY_WITH_GUESS if guessed_nouns else 1

    if role_nouns and context.sample_boolean(role_probability):
        role_filter = None if is_implied else q.FilterLinked((role_link,), None)
        start = q.StartAtTails(sampler.invert_link(role_link))
        return Noun(context.choose_wording(role_nouns).text, start, role_filter)
    if classes:
        class_node = context.rng.choice(classes)
        return Noun(_choose_class_noun(context, class_node), q.StartAtClass(class_node), q.FilterClass(class_node))
    return Noun(_guess_noun(context, node))


def choose_target_noun(context: GenerationContext, edge: Edge) -> str:
    """Return a noun that is true of all the targets of the link of `edge`, or else raise SamplingError."""
    classes = context.sampler.list_classes(edge.target)
    if not classes:
        return _guess_noun(context, edge.target)
    classes = [
        class_node for class_node in classes if context.sampler.is_class_of_all_targets(class_node, edge.path[0])
    ]
    return _choose_class_noun(context, choose_item(context.rng, classes))


def _choose_class_noun(context: GenerationContext, class_node: int) -> str:
    return context.choose_wording(context.vocabulary.get_class_nouns(class_node)).text


def _guess_noun(context: GenerationContext, node: int) -> str:
    guessed_nouns = context.vocabulary.get_guessed_nouns(node)
    if guessed_nouns:
        return context.rng.choice(guessed_nouns)
    return "person" if context.vocabulary.get_category(node) == "person" else context.choose_word("generic_nouns")
