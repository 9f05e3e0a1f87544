"""A description of a set of nodes: a noun with conditions. It converts to a query and to a noun phrase."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....base.inflection import add_indefinite_article
from .. import query as q
from .clauses import Agreement, Condition, render_condition
from .context import GenerationContext
from .entity_phrases import NounPhrase
from .nouns import Noun
from .templates import SamplingError

_PREMODIFIER_PROBABILITY = 0.75
_POSSESSOR_PROBABILITY = 0.3
_DEFINITE_PLURAL_PROBABILITY = 0.6
_SOFT_ADJECTIVE_PROBABILITY = 0.06
_NEGATION_PATTERN = re.compile(r"never |\w+(?:n't| not?) ")
_RELATIVE_PRONOUNS = ("that ", "which ", "who ", "whose ")


@dataclass
class Description:
    node: int  # a likely member of the set
    noun: Noun
    conditions: list[Condition]
    requires_noun: bool = False  # whether "who" or "what" cannot replace the noun
    excludes_start: bool = False

    @property
    def is_single(self) -> bool:
        """Whether the set is expected to have one member."""
        return any(condition.is_single or condition.is_superlative for condition in self.conditions)

    @property
    def superlative(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.is_superlative), None)

    @property
    def anchor(self) -> Condition | None:
        """The condition whose source starts the query."""
        with_sources = [condition for condition in self.conditions if condition.source]
        return min(with_sources, key=lambda condition: bool(condition.filters), default=None)


class Nominal(NamedTuple):
    """A noun with its modifiers, and with no determiner."""

    text: str
    possessor: str = ""  # as in "Ann's"

    def add_definite_article(self) -> str:
        return f"{self.possessor or 'the'} {self.text}"


def build_query(context: GenerationContext, description: Description, has_noun: bool = True) -> q.Query:
    """Return the steps in the order that the search requires. Without `has_noun`, the noun filters nothing."""
    anchor = description.anchor
    steps = list(anchor.source) if anchor else [_choose_start(context, description, has_noun)]
    filters = [description.noun.filter] if anchor and has_noun and description.noun.filter else []
    for condition in description.conditions:
        if condition.source and not condition.filters and condition is not anchor:
            raise SamplingError
        filters += condition.filters[condition is anchor :]
    filters += [q.ExcludeStart()] * description.excludes_start
    step_ranks = {q.FilterClass: 0, q.ExcludeStart: 1, q.Superlative: 3}
    return (*steps, *sorted(filters, key=lambda step: step_ranks.get(type(step), 2)))


def get_agreement(context: GenerationContext, description: Description, is_plural: bool) -> Agreement:
    return Agreement(is_plural, context.vocabulary.get_category(description.node) == "person")


def render_nominal(
    context: GenerationContext,
    description: Description,
    conditions: Sequence[Condition],
    is_plural: bool,
    allows_possessor: bool = False,
) -> Nominal:
    """Render the noun of `description` with `conditions`, which are some or all of its own."""
    agreement = get_agreement(context, description, is_plural)
    possessor = ""
    premodifiers: list[str] = []
    modifiers: list[tuple[bool, str]] = []
    for condition in conditions:
        if condition.table == "category_noun":  # the noun states it
            continue
        if allows_possessor and not possessor and context.sample_boolean(_POSSESSOR_PROBABILITY):
            possessor = render_condition(context, condition, "possessor", agreement) or ""
            if possessor:
                continue
        premodifier = render_condition(context, condition, "premodifier", agreement)
        modifier = None
        if not (premodifier and context.sample_boolean(_PREMODIFIER_PROBABILITY)):
            modifier = render_condition(
                context, condition, "modifier", agreement, is_sole=len(description.conditions) == 1
            )
        if modifier:
            modifiers.append((condition.is_nested, modifier))
        elif premodifier:
            premodifiers.insert(0 if condition.is_superlative else len(premodifiers), premodifier)
            if complement := render_condition(context, condition, "complement", agreement):
                modifiers.append((False, complement))
        else:
            raise SamplingError
    if not premodifiers:
        is_role = any(condition.table == "link_role" and condition.is_single for condition in conditions)
        list_name = "role_adjectives" if is_role else "soft_adjectives"
        premodifiers.append(context.sample_neutral_word(list_name, _SOFT_ADJECTIVE_PROBABILITY))
    # A modifier after a nested noun phrase would attach to that phrase.
    modifiers.sort(key=lambda item: (item[0], not item[1].startswith("of "), item[1].startswith(_RELATIVE_PRONOUNS)))
    parts = [
        *premodifiers,
        description.noun.inflect(is_plural),
        _join_modifiers(context, [text for _, text in modifiers]),
    ]
    return Nominal(" ".join(filter(None, parts)), possessor)


def render_noun_phrase(context: GenerationContext, description: Description, is_plural: bool) -> NounPhrase:
    """Render the whole `description`, with a determiner, for use inside a clause."""
    is_definite = description.is_single or (is_plural and context.sample_boolean(_DEFINITE_PLURAL_PROBABILITY))
    nominal = render_nominal(context, description, description.conditions, is_plural, allows_possessor=is_definite)
    if is_definite:
        text = nominal.add_definite_article()
    else:
        text = nominal.text if is_plural else add_indefinite_article(nominal.text)
        text = re.sub("^an other ", "another ", text)
    is_name = bool(nominal.possessor) and not is_plural and nominal.text == description.noun.text  # "Ann's manager's"
    return NounPhrase(text, build_query(context, description), is_plural, is_name, is_nested=True)


def choose_conjunction(context: GenerationContext, second_predicate: str) -> str:
    is_negative = bool(_NEGATION_PATTERN.match(second_predicate))
    return "but" if is_negative and context.sample_boolean(0.6) else "and"


def _choose_start(context: GenerationContext, description: Description, has_noun: bool) -> q.Step:
    """A noun without a start step is a guess, and stands for the nodes that have the first condition's link."""
    start = description.noun.start
    if start and (has_noun or isinstance(start, q.StartAtClass)):
        return start
    if not description.conditions:
        raise SamplingError
    links = [condition.link for condition in description.conditions if condition.requires_link]
    node_type = context.sampler.get_type(description.node)
    if not links and (node_type >= 0 or ~node_type == description.conditions[0].link):
        raise SamplingError
    return q.StartAtTails(context.sampler.invert_link(links[0] if links else ~node_type))


def _join_modifiers(context: GenerationContext, modifiers: list[str]) -> str:
    parts = modifiers[:1]
    for previous, modifier in zip(modifiers, modifiers[1:], strict=False):
        first_word, _, rest = modifier.partition(" ")
        is_parallel = previous.startswith(f"{first_word} ") and first_word in ("that", "which", "who", "with")
        if is_parallel and context.sample_boolean(0.6):
            parts += [choose_conjunction(context, rest), rest]
        elif is_parallel or previous.startswith(_RELATIVE_PRONOUNS):
            parts += ["and", modifier]
        else:
            parts.append(modifier)
    return " ".join(parts)
