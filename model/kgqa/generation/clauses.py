"""A condition on a set of nodes, and its English forms: a predicate, a modifier or a whole question."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ....base.inflection import add_indefinite_article, conjugate_verb, pluralize_noun, singularize_noun
from ...retrieval.relation_phrases import PREPOSITIONS
from .. import query as q
from .context import GenerationContext
from .entity_phrases import NounPhrase
from .templates import Slots
from .wordings import Form, Wording

_PERFECT_PROBABILITY = 0.12
_PAST_PROBABILITY = 0.07  # for a wording in the present tense
_CONTRACTION_PROBABILITY = 0.3
_NEVER_PROBABILITY = 0.2
_ADVERB_PROBABILITY = 0.035
_LIGHT_VERB_PROBABILITY = 0.5
_GENERIC_NOUN_PROBABILITY = 0.16
# By table, the word list of verbs that mean no more than "have".
_LIGHT_VERB_LISTS = {
    "flag_noun": "flag_verbs", "flag_have": "flag_verbs", "link_noun": "light_verbs", "link_compound": "light_verbs",
    "value_noun": "light_verbs", "value_have": "light_verbs", "superlative_noun": "light_verbs",
    "superlative_have": "light_verbs", "lookup_noun": "light_verbs", "lookup_have": "light_verbs",
    "link_role": "light_verbs",
}  # fmt: skip


@dataclass(frozen=True)
class Condition:
    table: str  # of the grammar
    filters: tuple[q.Step, ...]  # the steps that apply the condition to a set; empty if only `source` can
    link: int  # the first link from the set
    wording: Wording | None = None
    slots: Slots = field(default_factory=dict)
    other: NounPhrase | None = None  # the clause's other noun phrase
    source: q.Query = ()  # a query for the nodes that satisfy the condition; it replaces the first of `filters`
    is_negated: bool = False
    is_single: bool = False  # whether one node at most is expected to satisfy the condition
    requires_link: bool = True  # false if a node without `link` can satisfy the condition
    adverb: str = ""  # precedes the main verb unless `is_negated`

    @property
    def is_superlative(self) -> bool:
        return bool(self.filters) and isinstance(self.filters[0], q.Superlative)

    @property
    def is_nested(self) -> bool:
        return self.other is not None and self.other.is_nested


class Agreement(NamedTuple):
    """The grammatical features of the set that a condition describes."""

    is_plural: bool
    is_person: bool


def render_condition(
    context: GenerationContext, condition: Condition, rule: str, agreement: Agreement, **frame_slots: str | bool
) -> str | None:
    """Expand `rule` of the condition's table, or return None if the condition has no such form.

    With the slot `subject`, a predicate is inverted into a yes/no question.
    """
    wording, other = condition.wording, condition.other
    agrees_with_other = wording is not None and wording.has_target_subject
    is_plural = other.is_plural if other and agrees_with_other else agreement.is_plural
    subject = "" if agrees_with_other else str(frame_slots.get("subject", ""))
    adverb = (
        ""
        if condition.is_negated
        else condition.adverb or context.sample_neutral_word("soft_adverbs", _ADVERB_PROBABILITY)
    )
    light_verb = ""
    if list_name := _LIGHT_VERB_LISTS.get(condition.table):
        is_personal = agreement.is_person and list_name == "light_verbs"
        light_verb = context.sample_neutral_word("person_verbs" if is_personal else list_name, _LIGHT_VERB_PROBABILITY)
    if wording and wording.form is Form.NOUN:
        wording = _add_generic_noun(context, condition, wording)
    slots: dict[str, str | bool] = {
        "is_plural": agreement.is_plural,
        "is_person": agreement.is_person,
        "is_negated": condition.is_negated,
        "not": "not" if condition.is_negated else adverb,
        "with": "without" if condition.is_negated else "with",
        "its": "their" if agreement.is_plural or agreement.is_person else "its",
        **_build_verb_slots(context, wording, is_plural, condition.is_negated, subject, adverb, light_verb),
        **condition.slots,
        **frame_slots,
    }
    if other:
        slots |= {"other": other.text, "other_is_name": other.is_name, "other_is_nested": other.is_nested}
        slots["other_is_plural"] = other.is_plural
    return context.grammar.try_rule(condition.table, rule, slots)


def _add_generic_noun(context: GenerationContext, condition: Condition, wording: Wording) -> Wording:
    """Sometimes extend the noun `wording` by words that add no condition: "parking option", "kind of cuisine"."""
    if condition.table == "flag_noun":
        list_name = "flag_noun_patterns"
    elif condition.slots.get("number"):
        list_name = "number_noun_patterns"
    elif condition.table == "link_noun":
        list_name = "value_noun_patterns" if condition.slots.get("other_is_value") else "role_noun_patterns"
    else:
        return wording
    pattern = context.sample_neutral_word(list_name, _GENERIC_NOUN_PROBABILITY)
    is_compatible = pattern and " of " not in wording.text and set(pattern.split()).isdisjoint(wording.text.split())
    return wording._replace(text=pattern.replace("#", wording.text)) if is_compatible else wording


def _build_verb_slots(
    context: GenerationContext,
    wording: Wording | None,
    is_plural: bool,
    is_negated: bool,
    subject: str,
    adverb: str,
    light_verb: str,
) -> dict[str, str | bool]:
    """Return the inflected verbs. `be`, `have` and `verb` are negated, and inverted around a `subject`."""
    is_verbal = wording is not None and wording.form in (Form.VERB, Form.COPULA)
    is_past = bool(wording and wording.is_past) or (is_verbal and context.sample_boolean(_PAST_PROBABILITY))
    present_auxiliary = "do" if is_plural else "does"
    has = "have" if is_plural else "has"
    auxiliary = "did" if is_past else present_auxiliary
    copula = ("were" if is_plural else "was") if is_past else ("are" if is_plural else "is")
    is_contracted = is_negated and not subject and context.sample_boolean(_CONTRACTION_PROBABILITY)

    def add_auxiliary(word: str, rest: str = "") -> str:
        return f"{word}n't {rest}" if is_contracted else f"{word} {subject} {'not' * is_negated} {adverb} {rest}"

    needs_auxiliary = is_negated or bool(subject)
    slots: dict[str, str | bool] = {
        "auxiliary": auxiliary,
        "copula": copula,
        "has": has,
        "be": add_auxiliary(copula),
        "have": add_auxiliary(present_auxiliary, "have") if needs_auxiliary else f"{adverb} {has}",
        "is_past": is_past,
    }
    if light_verb:
        base, _, particle = light_verb.partition(" ")
        forms = conjugate_verb(base)
        finite = f"{adverb} {base if is_plural else forms.third_person} {particle}"
        slots["light_verb"] = add_auxiliary(present_auxiliary, light_verb) if needs_auxiliary else finite
        slots |= {"light_base": light_verb, "light_gerund": f"{forms.gerund} {particle}"}
    if wording is None:
        return slots
    stem, _, last_word = wording.text.rpartition(" ")
    slots |= {"text": wording.text, "stem": stem, "preposition": is_verbal and last_word in PREPOSITIONS and last_word}
    slots |= {"is_locative": is_verbal and last_word in ("in", "at"), "is_short": not stem}
    slots["is_ablative"] = is_verbal and last_word == "from"
    if wording.form is Form.NOUN:
        singular = singularize_noun(wording.text)
        slots["texts"] = pluralize_noun(singular)
        slots["indefinite"] = add_indefinite_article(singular) if singular == wording.text else wording.text
    if wording.form is Form.VERB:
        base, space, rest = wording.text.partition(" ")
        forms = conjugate_verb(base)
        finite = forms.past if is_past else base if is_plural else forms.third_person
        participle = forms.participle + space + rest
        if is_past and wording.is_past and context.sample_boolean(_PERFECT_PROBABILITY):
            verb = add_auxiliary(has, participle)
        elif is_negated and not subject and context.sample_boolean(_NEVER_PROBABILITY * is_past):
            verb = f"never {finite} {rest}"
        else:
            verb = add_auxiliary(auxiliary, wording.text) if needs_auxiliary else f"{adverb} {finite} {rest}"
        slots |= {"verb": verb, "participle": wording.is_past and participle, "gerund": f"{forms.gerund} {rest}"}
        slots["finite"] = f"{finite} {rest}"
        slots["verb_stem"] = verb.rstrip().removesuffix(f" {last_word}")
    return slots
