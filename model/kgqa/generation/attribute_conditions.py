"""Conditions on a number, a date, a time or a boolean."""

import math
from dataclasses import dataclass, replace

from ....base.inflection import conjugate_verb, singularize_noun
from ....bundle.typed_graph import NodeKind
from .. import query as q
from .amounts import AmountWriter, Comparison, get_comparator_rule
from .clauses import Condition
from .context import GenerationContext
from .entity_phrases import mention_node
from .lexicon import Section
from .templates import SamplingError, choose_key
from .wordings import ADJECTIVE_FORMS, CLAUSE_FORMS, Form, Source, Wording, grade_adjective

_OPERATION_WEIGHTS = {"value": 5.0, "superlative": 4.0, "compared": 1.7}
_COMPARED_WEIGHTS: dict[q.Comparator, float] = {"<": 3.0, ">": 3.0, "<=": 1.0, ">=": 1.0}
_MIRRORED_COMPARATORS: dict[q.Comparator, q.Comparator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_COMPLEMENT_PROBABILITY = 0.15  # of "the largest city by area"
_OTHER_REFERENCE_PROBABILITY = 0.7  # of trying "after the end time of X"; most attributes have no similar one
_UNIT_PROBABILITY = 0.5
_GENERIC_UNIT_PROBABILITY = 0.6
_NEGATED_FLAG_PROBABILITY = 0.3
_TRUE_INTERVALS = ((1.0, 1.0),)


@dataclass(frozen=True)
class Attribute:
    """A relation to values, as one node has it."""

    link: int
    section: Section
    kind: NodeKind
    wordings: list[Wording]
    value: float
    peer_value: float  # that of another node
    is_implied: bool = False  # whether a value alone identifies the attribute, as in "2004 books"
    is_ordered: bool = True  # false for an identifier, such as a postal code

    def list_wordings(self, *forms: Form) -> list[Wording]:
        return [wording for wording in self.wordings if wording.form in forms]


class AttributeConditions:
    def __init__(self, context: GenerationContext, amounts: AmountWriter) -> None:
        self._context = context
        self._amounts = amounts

    def read_attribute(self, node: int, link: int) -> Attribute:
        sampler, vocabulary, values = self._context.sampler, self._context.vocabulary, self._context.graph.values
        target = sampler.sample_edge_from(node, link).target
        peer_target = sampler.sample_edge_from(sampler.sample_subject(link), link).target
        kind = sampler.get_target_kind(link)
        if sampler.get_kind(target) != kind or sampler.get_kind(peer_target) != kind:
            raise SamplingError
        section = vocabulary.get_section(link)
        node_type = sampler.get_type(node)
        wordings = vocabulary.get_attribute_wordings(link, node_type)
        is_person = vocabulary.get_category(node) == "person"
        if section == "date" and not any(wording.text == "born" for wording in wordings):
            has_age = any(vocabulary.has_head_noun(other, "age_nouns") for other in sampler.get_type_links(node_type))
            if is_person or has_age:  # "oldest" is not by the date of hire
                wordings = [wording for wording in wordings if wording.text not in ("old", "young")]
        sibling_count = sum(vocabulary.get_section(other) == section for other in sampler.get_type_links(node_type))
        is_identifier = wordings[0].form is Form.NOUN and wordings[0].text.endswith(
            tuple(vocabulary.lexicon.word_lists["identifier_nouns"])
        )
        value, peer_value = float(values[target]), float(values[peer_target])
        if not math.isfinite(value + peer_value):
            raise SamplingError
        is_implied = sibling_count == 1 and not is_person
        return Attribute(link, section, kind, wordings, value, peer_value, is_implied, not is_identifier)

    def sample_condition(self, attribute: Attribute, node: int, allows_superlative: bool) -> Condition:
        if attribute.section == "boolean":
            return self._build_flag(attribute)
        weights = _OPERATION_WEIGHTS | {"superlative": _OPERATION_WEIGHTS["superlative"] * allows_superlative}
        match choose_key(self._context.rng, weights) if attribute.is_ordered else "value":
            case "superlative":
                return self.build_superlative(attribute)
            case "compared":
                return self._build_compared(attribute, node)
        return self._build_value(attribute)

    def build_superlative(self, attribute: Attribute) -> Condition:
        adjectives = attribute.list_wordings(*ADJECTIVE_FORMS)
        is_maximum = self._context.sample_boolean(0.6)
        if adjectives and self._context.sample_boolean(0.55):
            wording = self._context.choose_wording(adjectives)
            positive, _, superlative = grade_adjective(wording.text)
            is_reversed = superlative.startswith("most ") and self._context.sample_boolean(0.25)
            is_maximum = (wording.form is Form.HIGH_ADJECTIVE) != is_reversed
            slots = {"superlative": f"least {positive}" if is_reversed else superlative}
            slots |= self._get_noun_slot(attribute)
            step = q.Superlative((attribute.link,), is_maximum)
            return Condition("superlative_adjective", (step,), attribute.link, wording, slots)
        wording = self._context.choose_wording(attribute.list_wordings(*CLAUSE_FORMS))
        flags = {"is_maximum": is_maximum, attribute.section: True, "temporal": attribute.section != "number"}
        flags["has_complement"] = self._context.sample_boolean(_COMPLEMENT_PROBABILITY)
        step = q.Superlative((attribute.link,), is_maximum)
        return Condition(f"superlative_{wording.form.name.lower()}", (step,), attribute.link, wording, flags)

    def choose_unit(self, attribute: Attribute) -> str:
        units = attribute.list_wordings(Form.UNIT)
        return self._context.choose_wording(units).text if units else "#"

    def _sample_generic_unit(self, attribute: Attribute) -> str:
        """Return "#", or a unit that the lexicon ties to no attribute of the same subjects."""
        sampler, vocabulary = self._context.sampler, self._context.vocabulary
        unit = self._context.sample_neutral_word("generic_units", _GENERIC_UNIT_PROBABILITY)
        links = sampler.get_type_links(sampler.get_type(sampler.sample_subject(attribute.link)))
        is_taken = any(wording.text == unit for link in links for wording in vocabulary.get_link_wordings(link))
        return unit if unit and not is_taken else "#"

    def _get_noun_slot(self, attribute: Attribute) -> dict[str, str]:
        nouns = attribute.list_wordings(Form.NOUN)
        return {"noun": nouns[0].text} if nouns and attribute.section == "number" else {}

    def _build_flag(self, attribute: Attribute) -> Condition:
        wording = self._context.choose_wording(attribute.list_wordings(*CLAUSE_FORMS, *ADJECTIVE_FORMS))
        selects_false = self._context.sample_boolean(_NEGATED_FLAG_PROBABILITY * (2 if attribute.value == 0 else 0.5))
        is_antonym = wording.form is Form.LOW_ADJECTIVE
        step = q.FilterValue((attribute.link,), "=", _TRUE_INTERVALS, selects_false or is_antonym)
        table = "flag_adjective" if wording.form in ADJECTIVE_FORMS else f"flag_{wording.form.name.lower()}"
        is_negated = selects_false and not is_antonym
        return Condition(table, (step,), attribute.link, wording, is_negated=is_negated)

    def _build_value(self, attribute: Attribute) -> Condition:
        context, section = self._context, attribute.section
        comparison = self._amounts.sample_comparison(
            section, attribute.kind, attribute.value, attribute.peer_value, attribute.is_ordered
        )
        unit = self.choose_unit(attribute)
        wordings = attribute.list_wordings(*CLAUSE_FORMS)
        if section == "number" and comparison.comparator != "=" and context.sample_boolean(0.3 + 0.5 * (unit != "#")):
            wordings += attribute.list_wordings(*ADJECTIVE_FORMS)
        if unit != "#" or (attribute.is_implied and section != "number"):
            wordings.append(Wording(Form.UNIT, "", source=Source.LEXICON))  # no word but the value and its unit
        wording = context.choose_wording(wordings)
        if wording.form is Form.HAVE:
            unit = f"# {wording.text}"
        elif wording.form not in (Form.UNIT, *ADJECTIVE_FORMS) and not context.sample_boolean(_UNIT_PROBABILITY):
            unit = "#"
        elif unit == "#" and section == "number" and attribute.is_ordered and wording.form in CLAUSE_FORMS:
            unit = self._sample_generic_unit(attribute)

        step = q.FilterValue((attribute.link,), comparison.comparator, comparison.intervals, comparison.is_negated)
        slots = self._build_value_slots(attribute, comparison, unit)
        table = f"value_{wording.form.name.lower()}"
        if wording.form in ADJECTIVE_FORMS:
            table = "comparative_adjective"
            slots |= _build_adjective_slots(wording, comparison.comparator) | {"standard": slots["value"]}
        return Condition(table, (step,), attribute.link, wording, slots, is_negated=comparison.is_negated)

    def _build_value_slots(self, attribute: Attribute, comparison: Comparison, unit: str) -> dict[str, str | bool]:
        is_number = attribute.section == "number"
        value = self._amounts.write_amount("number_amount", comparison._replace(rule="bare"), unit)
        is_equality = comparison.rule == "equal"
        amount = self._amounts.write_amount("number_amount" if is_number else "date_amount", comparison, unit)
        attributive = singularize_noun(value) if is_number else value.removeprefix("the ")  # "3 star", "1990s"
        return {
            attribute.section: True,
            "temporal": not is_number,
            "amount": amount,
            "value": value,
            "is_equality": is_equality,
            "has_unit": unit != "#",
            "attributive": is_equality and attributive,
        }

    def _build_compared(self, attribute: Attribute, node: int) -> Condition:
        context = self._context
        other = mention_node(context, context.sampler.sample_peer(node, attribute.link))
        comparator = choose_key(context.rng, _COMPARED_WEIGHTS)
        reference = self._sample_reference(attribute, node)
        step = q.FilterCompared((attribute.link,), comparator, other.nodes, (reference.link,))
        if reference is not attribute:
            other = replace(other, text=self._write_reference(reference, other.text), is_name=False)
        wording = context.choose_wording(attribute.list_wordings(*CLAUSE_FORMS, *ADJECTIVE_FORMS))
        condition = Condition(f"compared_{wording.form.name.lower()}", (step,), attribute.link, wording, other=other)
        if wording.form in ADJECTIVE_FORMS:
            slots = _build_adjective_slots(wording, comparator) | {"standard": other.text}
            return replace(condition, table="comparative_adjective", slots=slots)
        is_number = attribute.section == "number"
        flags = {get_comparator_rule(comparator): True, "number": is_number, "temporal": not is_number}
        return replace(condition, slots=flags | {"has_reference": reference is not attribute})

    def _sample_reference(self, attribute: Attribute, node: int) -> Attribute:
        """Return the attribute of the other node: usually `attribute`, and else one with similar values."""
        context = self._context
        if not context.sample_boolean(_OTHER_REFERENCE_PROBABILITY):
            return attribute
        links = [
            link
            for link in context.sampler.list_links(node)
            if link != attribute.link and context.vocabulary.get_section(link) == attribute.section
        ]
        if not links:
            return attribute
        reference = self.read_attribute(node, context.rng.choice(links))
        low, high = sorted((attribute.value, attribute.peer_value))
        reference_low, reference_high = sorted((reference.value, reference.peer_value))
        is_similar = attribute.section != "number" or (low <= reference_high and reference_low <= high)
        return reference if is_similar and reference.is_ordered else attribute

    def _write_reference(self, reference: Attribute, name: str) -> str:
        """Return "the end time of X", "X's end time" or "X ends"."""
        forms = (Form.NOUN,) if reference.section == "number" else (Form.NOUN, Form.VERB)
        wording = self._context.choose_wording(reference.list_wordings(*forms))
        slots = {"name": name, "noun": wording.text}
        if wording.form is Form.VERB:
            base, space, rest = wording.text.partition(" ")
            verb_forms = conjugate_verb(base)
            slots = {
                "name": name,
                "verb": (verb_forms.past if wording.is_past else verb_forms.third_person) + space + rest,
            }
        return self._context.grammar.expand_rule("compared_noun", "reference", slots)


def _build_adjective_slots(wording: Wording, comparator: q.Comparator) -> dict[str, str | bool]:
    """The flag says how `comparator` relates to the adjective: "cheaper" is `above` for "cheap", and means "<"."""
    if wording.form is Form.LOW_ADJECTIVE:
        comparator = _MIRRORED_COMPARATORS[comparator]
    positive, comparative, _ = grade_adjective(wording.text)
    return {
        "positive": positive,
        "comparative": comparative,
        "is_dimension": positive in ("long", "tall", "high", "wide", "deep", "old", "thick"),
        "is_periphrastic": comparative.startswith("more "),
        get_comparator_rule(comparator): True,
    }
