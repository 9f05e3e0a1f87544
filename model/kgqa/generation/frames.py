"""Builds whole questions from descriptions: selections, counts, attribute lookups, totals and yes/no questions."""

from typing import NamedTuple

from ....base.inflection import add_indefinite_article
from ....bundle.typed_graph import NodeKind
from .. import query as q
from .attribute_conditions import Attribute
from .clauses import Agreement, Condition, render_condition
from .context import GenerationContext
from .description_sampler import DescriptionSampler
from .descriptions import (
    Description,
    build_query,
    choose_conjunction,
    get_agreement,
    render_nominal,
    render_noun_phrase,
)
from .entity_phrases import NounPhrase, mention_node, mention_pair
from .lexicon import Section
from .nouns import choose_noun
from .templates import SamplingError, Slots, choose_item, choose_key
from .wordings import ADJECTIVE_FORMS, CLAUSE_FORMS, Form, grade_adjective

_WH_PROBABILITY = 0.55  # of "Which X <predicate>?" rather than "List the X that ..."
_ROLE_WH_PROBABILITY = 0.18  # of "What genre does X have?"
_PRONOUN_PROBABILITIES = {"person": 0.55, "organization": 0.25, "place": 0.03, "thing": 0.12}
_UNCONDITIONAL_PROBABILITY = 0.04
_FALSE_SUBJECT_PROBABILITY = 0.85
_TWO_NAMES_PROBABILITY = 0.3
_MODIFIER_TABLES = (
    "link_role", "link_compound", "link_possessive", "category_noun", "other", "exception", "unknown_adjective",
)  # fmt: skip


class Draft(NamedTuple):
    text: str
    query: q.Query


class QuestionFrames:
    def __init__(self, context: GenerationContext, descriptions: DescriptionSampler) -> None:
        self._context = context
        self._sampler = context.sampler
        self._grammar = context.grammar
        self._descriptions = descriptions

    def sample_selection(self) -> Draft:
        description = self._sample_description(_UNCONDITIONAL_PROBABILITY, allows_superlative=True)
        return self.render_selection(description)

    def render_selection(self, description: Description) -> Draft:
        context = self._context
        is_plural = context.sample_boolean(0.06 if description.is_single else 0.78)
        is_role = any(condition.table == "link_role" for condition in description.conditions)
        if is_role and len(description.conditions) == 1 and context.sample_boolean(_ROLE_WH_PROBABILITY):
            slots: dict[str, str | bool] = {
                "nominal": description.noun.inflect(is_plural),
                "is_value": self._is_value(description.node),
            }
            agreement = get_agreement(context, description, is_plural)
            slots["other_auxiliary"] = (
                "do" if (other := description.conditions[0].other) and other.is_plural else "does"
            )
            if text := render_condition(context, description.conditions[0], "possession_wh", agreement, **slots):
                return Draft(text, build_query(context, description))
        if self._list_predicates(description) and context.sample_boolean(_WH_PROBABILITY):
            return self._render_wh_question(description, is_plural, is_count=False)
        nominal = render_nominal(context, description, description.conditions, is_plural, allows_possessor=True)
        slots = {
            "nominal": not nominal.possessor and nominal.text,
            "definite": nominal.add_definite_article(),
            "indefinite": not (nominal.possessor or description.is_single) and add_indefinite_article(nominal.text),
            "copula": "are" if is_plural else "is",
            "is_plural": is_plural,
            "is_single": description.is_single,
            "is_role": is_role,
            "has_entities": self._sampler.get_kind(description.node) == NodeKind.ENTITY,
            context.vocabulary.get_category(description.node): True,
        }
        return Draft(self._grammar.expand_rule("frame", "selection", slots), build_query(context, description))

    def sample_count(self) -> Draft:
        return self.render_count(self._sample_description(3 * _UNCONDITIONAL_PROBABILITY, allows_superlative=False))

    def render_count(self, description: Description) -> Draft:
        context = self._context
        if description.is_single:
            raise SamplingError
        if self._list_predicates(description) and context.sample_boolean(0.6):
            text, query = self._render_wh_question(description, is_plural=True, is_count=True)
            return Draft(text, (*query, q.Aggregate("count")))
        slots = {"nominal": render_nominal(context, description, description.conditions, is_plural=True).text}
        text = self._grammar.expand_rule("frame", "count", slots)
        first = description.conditions[0] if len(description.conditions) == 1 else None
        if first and first.other and first.table in ("link_role", "link_possessive") and context.sample_boolean(0.7):
            auxiliary = "do" if first.other.is_plural else "does"
            slots = {"nouns": description.noun.inflect(True), "other": first.other.text, "auxiliary": auxiliary}
            text = self._grammar.expand_rule("frame", "possession_count", slots)
        return Draft(text, (*build_query(context, description), q.Aggregate("count")))

    def sample_lookup(self) -> Draft:
        """Ask for a number, a date or a time of a named or a described node."""
        node, attribute = self.sample_attribute("number", "date", "time")
        return self.render_lookup(self.sample_subject(node, attribute.link), attribute)

    def sample_subject(self, node: int, excluded_link: int) -> NounPhrase:
        context = self._context
        match choose_key(context.rng, {"name": 6.0, "description": 3.5, "pair": 0.25, "located": 0.3}):
            case "name":
                return mention_node(context, node)
            case "pair":
                return mention_pair(context, node, self._sampler.sample_peer(node), "and")
            case "located":
                return self._mention_with_place(node)
        is_extreme = context.sample_boolean(0.15)  # "How long is the longest river?"
        link = excluded_link if is_extreme else self._sampler.choose_link(node, [excluded_link])
        description = self._descriptions.sample_description(node, link, depth=1)
        if is_extreme and not description.superlative:
            raise SamplingError
        return render_noun_phrase(context, description, is_plural=not description.is_single)

    def _mention_with_place(self, node: int) -> NounPhrase:
        """Return a name like "Springfield, Illinois"."""
        edge = self._sampler.sample_edge_from(node, self._sampler.choose_link(node))
        if not self._sampler.is_forward(edge.path[0]) or not self._context.vocabulary.is_node_link(edge.path[0]):
            raise SamplingError
        is_implicit = any(wording.form is Form.COMPOUND for wording in self._context.vocabulary.get_edge_wordings(edge))
        if not is_implicit or self._context.vocabulary.get_category(edge.target) != "place":
            raise SamplingError
        name, place = (mention_node(self._context, end, allows_apposition=False) for end in (node, edge.target))
        text = self._grammar.expand_rule("entity", "located", {"name": name.text, "place": place.text})
        return NounPhrase(text, (*name.query, q.FilterLinked(edge.path, place.nodes)))

    def sample_idiom(self) -> Draft:
        """Ask for the target of a link with a whole question from the lexicon: "What does X do?"."""
        edge = self._sampler.sample_edge()
        wordings = self._context.vocabulary.get_link_wordings(edge.path[0])
        idioms = [wording for wording in wordings if wording.form is Form.QUESTION and not wording.is_inverse]
        idiom = choose_item(self._context.rng, idioms)
        subject = mention_node(self._context, edge.subject)
        return Draft(idiom.text.replace("{}", subject.text), (*subject.query, q.Follow(edge.path[0])))

    def render_lookup(self, subject: NounPhrase, attribute: Attribute) -> Draft:
        forms = (*CLAUSE_FORMS, Form.QUESTION, *[Form.HIGH_ADJECTIVE] * (attribute.section == "number"))
        wordings = attribute.list_wordings(*forms)
        if subject.is_plural:  # "How many pages do the books have?" asks for a sum
            wordings = [wording for wording in wordings if wording.form not in (Form.HAVE, Form.QUESTION)]
        wording = self._context.choose_wording(wordings)
        unit = self._descriptions.attributes.choose_unit(attribute)
        slots = {
            attribute.section: True,
            "temporal": attribute.section != "number",
            "is_year": attribute.section == "date" and attribute.kind == NodeKind.NUMBER,
            "positive": grade_adjective(wording.text)[0],
            "unit": unit.startswith("# ") and unit[2:],
            "question": wording.text.replace("{}", subject.text),
        }
        condition = Condition(f"lookup_{wording.form.name.lower()}", (), attribute.link, wording, slots, subject)
        text = render_condition(self._context, condition, "lookup", Agreement(subject.is_plural, False))
        return _build_draft(text, (*subject.query, q.Follow(attribute.link)))

    def sample_total(self) -> Draft:
        """Ask for the sum, the average or the extreme of an attribute over a set."""
        attribute, slots, query = self.sample_measured_set()
        intensive_nouns = self._context.vocabulary.lexicon.word_lists["intensive_nouns"]
        is_additive = not any(wording.text.rpartition(" ")[2] in intensive_nouns for wording in attribute.wordings)
        link = attribute.link
        last_steps: dict[str, q.Query] = {
            "sum": (q.Aggregate("sum", link),),
            "average": (q.Aggregate("average", link),),
            "maximum": (q.Superlative((link,), is_maximum=True), q.Follow(link)),
            "minimum": (q.Superlative((link,), is_maximum=False), q.Follow(link)),
        }
        rule = choose_key(self._context.rng, {"sum": 4.0 * is_additive, "average": 4.0, "maximum": 1.8, "minimum": 1.3})
        return Draft(self._grammar.expand_rule("total", rule, slots), query + last_steps[rule])

    def sample_overall_value(self) -> Draft:
        """Ask for the extreme or the average of an attribute without naming a set: "What is the highest price?"."""
        context, vocabulary = self._context, self._context.vocabulary
        _, attribute = self.sample_attribute("number", "date")
        link, is_number = attribute.link, attribute.section == "number"
        wording = context.choose_wording(attribute.list_wordings(Form.NOUN))
        rivals = (other for other in vocabulary.list_section_links(attribute.section) if other != link)
        if not attribute.is_ordered or any(
            rival.text.endswith(wording.text) for other in rivals for rival in vocabulary.get_link_wordings(other)
        ):
            raise SamplingError
        is_maximum, is_average = context.sample_boolean(0.55), is_number and context.sample_boolean(0.2)
        slots: dict[str, str | bool] = {"noun": wording.text, "is_maximum": is_maximum, "is_average": is_average}
        slots |= {attribute.section: True, "temporal": not is_number}
        steps = (q.Aggregate("average", link),) if is_average else (q.Superlative((link,), is_maximum), q.Follow(link))
        start = q.StartAtTails(self._sampler.invert_link(link))
        return Draft(self._grammar.expand_rule("total", "overall", slots), (start, *steps))

    def sample_measured_set(self) -> tuple[Attribute, Slots, q.Query]:
        """Return a numeric attribute, the slots of the grammar's `total` table, and the query for a set that has it."""
        context = self._context
        node, attribute = self.sample_attribute("number")
        if not attribute.is_ordered:
            raise SamplingError
        if context.sample_boolean(0.25):
            description = Description(node, choose_noun(self._context, node), [])
        else:
            link = self._sampler.choose_link(node, [attribute.link])
            description = self._descriptions.sample_description(node, link, depth=1, allows_superlative=False)
        if description.is_single:
            raise SamplingError
        wording = context.choose_wording(attribute.list_wordings(Form.NOUN, Form.VERB, Form.HAVE))
        slots = {
            wording.form.name.lower(): wording.text,
            "nominal": render_nominal(context, description, description.conditions, is_plural=True).text,
        }
        return attribute, slots, build_query(context, description)

    def sample_choice(self) -> Draft:
        """Ask which of two named nodes has the greater or the smaller value."""
        context = self._context
        node, attribute = self.sample_attribute("number", "date")
        pair = mention_pair(context, node, self._sampler.sample_peer(node, attribute.link), "plain_or")
        wording = context.choose_wording(attribute.list_wordings(*CLAUSE_FORMS, *ADJECTIVE_FORMS))
        is_maximum = {Form.HIGH_ADJECTIVE: True, Form.LOW_ADJECTIVE: False}.get(
            wording.form, context.sample_boolean(0.6)
        )
        slots: dict[str, str | bool] = {
            "is_maximum": is_maximum,
            "number": attribute.section == "number",
            "comparative": grade_adjective(wording.text)[1],
            wording.form.name.lower().rpartition("_")[2] + "_form": True,
        }
        condition = Condition("choice", (), attribute.link, wording, slots, pair)
        agreement = Agreement(False, context.vocabulary.get_category(node) == "person")
        text = render_condition(context, condition, "choice", agreement) if attribute.is_ordered else None
        return _build_draft(text, (*pair.query, q.Superlative((attribute.link,), is_maximum)))

    def sample_verification(self) -> Draft:
        """Ask whether a named node satisfies a condition."""
        node, link = self._descriptions.sample_subject_link()
        if self._context.vocabulary.is_node_link(link) and self._context.sample_boolean(_TWO_NAMES_PROBABILITY):
            condition = self._descriptions.links.build_named(self._sampler.sample_edge_from(node, link))
        else:
            condition = self._descriptions.sample_condition(node, link)
        if condition.is_negated:
            raise SamplingError
        if self._context.sample_boolean(_FALSE_SUBJECT_PROBABILITY):
            node = self._sampler.sample_peer(node)
        return self.render_verification(node, condition)

    def render_verification(self, node: int, condition: Condition) -> Draft:
        if self._sampler.get_kind(node) != NodeKind.ENTITY:
            raise SamplingError
        subject = mention_node(self._context, node)
        agreement = Agreement(False, self._context.vocabulary.get_category(node) == "person")
        if self._context.sample_boolean(0.88):
            text = render_condition(self._context, condition, "verification", agreement, subject=subject.text)
        else:
            text = render_condition(self._context, condition, "embedded_verification", agreement, topic=subject.text)
        return _build_draft(text, (*subject.query, *condition.filters, q.Aggregate("exists")))

    def sample_membership(self) -> Draft:
        """Ask whether a named node fits a description."""
        context = self._context
        description = self._sample_description(0.2, allows_superlative=True)
        node = description.node
        if not description.conditions and context.sample_boolean(0.5):
            node = self._descriptions.sample_subject_link()[0]
        elif context.sample_boolean(0.6):
            node = self._sampler.sample_peer(node)
        subject = mention_node(context, node, allows_apposition=False)
        is_plural = not description.is_single and bool(description.conditions) and context.sample_boolean(0.3)
        complement = render_noun_phrase(context, description, is_plural)
        slots: dict[str, str | bool] = {"subject": subject.text, "complement": complement.text, "is_plural": is_plural}
        query = (*complement.query, q.FilterLinked((), subject.nodes), q.Aggregate("exists"))
        return Draft(self._grammar.expand_rule("frame", "membership", slots), query)

    def sample_existence(self) -> Draft:
        """Ask whether any node fits a description. A condition from another node makes the answer "no" likelier."""
        context = self._context
        description = self._sample_description(0, allows_superlative=False)
        if description.is_single:
            raise SamplingError
        if len(description.conditions) == 1 and not description.conditions[0].is_nested and context.sample_boolean(0.8):
            peer = self._sampler.sample_peer(description.node)
            link = self._sampler.choose_link(peer, [description.conditions[0].link])
            description.conditions.append(self._descriptions.sample_condition(peer, link))
        is_plural = context.sample_boolean(0.65)
        nominal = render_nominal(context, description, description.conditions, is_plural).text
        slots: dict[str, str | bool] = {
            "nominal": nominal,
            "indefinite": add_indefinite_article(nominal),
            "is_plural": is_plural,
        }
        query = (*build_query(context, description), q.Aggregate("exists"))
        return Draft(self._grammar.expand_rule("frame", "existence", slots), query)

    def _sample_description(self, unconditional_probability: float, allows_superlative: bool) -> Description:
        node, link = self._descriptions.sample_subject_link()
        if not self._context.names.list_typable(node):
            raise SamplingError  # nobody asks for a list of identifiers
        if self._context.sample_boolean(unconditional_probability):
            return Description(node, choose_noun(self._context, node), [])
        return self._descriptions.sample_description(node, link, allows_superlative=allows_superlative)

    def sample_attribute(self, *sections: Section) -> tuple[int, Attribute]:
        links = [link for section in sections for link in self._context.vocabulary.list_section_links(section)]
        link = choose_item(self._context.rng, links)
        node = self._sampler.sample_subject(link)
        return node, self._descriptions.attributes.read_attribute(node, link)

    def _is_value(self, node: int) -> bool:
        """Whether `node` is like a genre, so that "what kind of genre" asks for `node` itself."""
        return self._sampler.is_leaf(node) and self._context.vocabulary.get_category(node) == "thing"

    def _list_predicates(self, description: Description) -> list[Condition]:
        """Return the conditions that can be the main predicate. A superlative applies last, so it must be that."""
        if description.superlative:
            return [description.superlative]
        return [condition for condition in description.conditions if condition.table not in _MODIFIER_TABLES]

    def _render_wh_question(self, description: Description, is_plural: bool, is_count: bool) -> Draft:
        context = self._context
        predicates = self._list_predicates(description)
        predicate = context.rng.choice(predicates)
        others = [condition for condition in description.conditions if condition is not predicate]
        category = context.vocabulary.get_category(description.node)
        only_other = [condition.table for condition in others] == ["other"]
        is_sole_type = len(self._sampler.get_target_types(self._sampler.invert_link(predicate.link))) == 1
        is_classless = not self._sampler.list_classes(description.node)
        pronoun_probability = _PRONOUN_PROBABILITIES[category] + 0.2 * (is_classless and category != "place")
        allows_pronoun = not (is_count or description.requires_noun) and (only_other or not others)
        allows_pronoun &= bool(predicate.source) or (is_sole_type and predicate.requires_link and category == "person")
        has_noun = not (allows_pronoun and context.sample_boolean(pronoun_probability))

        is_plural &= has_noun
        agreement = get_agreement(context, description, is_plural)
        second_predicate = None
        if len(predicates) > 1 and not predicate.is_nested and context.sample_boolean(0.35):
            second = context.rng.choice([condition for condition in predicates if condition is not predicate])
            second_predicate = render_condition(context, second, "predicate", agreement)
            if second_predicate:
                second_predicate = f"{choose_conjunction(context, second_predicate)} {second_predicate}"
                others = [condition for condition in others if condition is not second]
        slots = {
            "nominal": has_noun and render_nominal(context, description, others, is_plural).text,
            "is_count": is_count,
            "is_plural": is_plural,
            "is_other": only_other,
            "is_value": self._is_value(description.node) and not others,
            category: True,
        }
        wh_phrase = self._grammar.expand_rule("frame", "wh_phrase", slots)

        rule = "coordinated_wh" if second_predicate else "wh"
        is_where = category == "place" and bool(predicate.source) and not others and not is_count
        is_where &= not second_predicate and context.sample_boolean(0.45)
        if is_where and (text := render_condition(context, predicate, "where", agreement)):
            return Draft(text, build_query(context, description, has_noun=False))
        text = render_condition(
            context, predicate, rule, agreement, wh=wh_phrase, second=second_predicate or False, has_noun=has_noun
        )
        return _build_draft(text, build_query(context, description, has_noun))


def _build_draft(text: str | None, query: q.Query) -> Draft:
    if not text:
        raise SamplingError
    return Draft(text, query)
