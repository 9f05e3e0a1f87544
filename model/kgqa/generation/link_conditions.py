"""Conditions on a link to other nodes: named ones, a number of them, the most extreme one, or one that is shared."""

from dataclasses import replace

from ....base.inflection import add_indefinite_article, pluralize_noun
from ....bundle.typed_graph import NodeKind
from .. import query as q
from .amounts import AmountWriter
from .attribute_conditions import AttributeConditions
from .clauses import Agreement, Condition, render_condition
from .context import GenerationContext
from .entity_phrases import NounPhrase, mention_node, mention_pair
from .graph_sampler import Edge
from .nouns import choose_target_noun
from .templates import SamplingError, choose_item
from .wordings import CLAUSE_FORMS, Form, Source, Wording

POSSESSION = Wording(Form.VERB, "have")

_PEER_PROBABILITY = 0.25  # of naming any node of the target's type, which may leave the set empty
_NEGATED_PAIR_PROBABILITY = 0.1
_UNION_WITH_AND_PROBABILITY = 0.4
_IMPLICIT_POSSESSION_PROBABILITY = 0.85
_GENERIC_VERB_PROBABILITY = 0.55
_IMPLICIT_COUNT_PROBABILITY = 0.25  # of preferring a wording that names no relation
_OUTSIDE_PROBABILITY = 0.4  # of negating "is in", which can become "outside"
_ABSENCE_PROBABILITY = 0.65
_MAXIMUM_PROBABILITY = 0.7


class LinkConditions:
    def __init__(self, context: GenerationContext, amounts: AmountWriter, attributes: AttributeConditions) -> None:
        self._context = context
        self._sampler = context.sampler
        self._vocabulary = context.vocabulary
        self._amounts = amounts
        self._attributes = attributes

    def build_clause(self, edge: Edge, wording: Wording, other: NounPhrase) -> Condition:
        """Return the English of a condition on `edge`. The caller adds its steps."""
        if wording.is_inverse and wording.form in (Form.POSSESSIVE, Form.COMPOUND):
            raise SamplingError
        table = f"link_{wording.form.name.lower()}{'_inverse' * wording.is_inverse}"
        target_category = self._vocabulary.get_category(edge.target)
        slots = {
            "is_place": self._vocabulary.get_category(edge.subject) == "place",
            "other_is_place": target_category == "place",
            "other_is_value": other.is_name and target_category == "thing" and self._sampler.is_leaf(edge.target),
            "demonym": self._vocabulary.lexicon.demonyms.get(other.text.lower(), False),
        }
        return Condition(
            "link_have" if wording.key == POSSESSION.key else table, (), edge.path[0], wording, slots, other
        )

    def build_named(self, edge: Edge, wordings: list[Wording] | None = None, allows_peer: bool = True) -> Condition:
        """Return "written by X"."""
        is_peer = allows_peer and self._context.sample_boolean(_PEER_PROBABILITY)
        target = self._sampler.sample_peer(edge.target) if is_peer else edge.target
        wording = self._context.choose_wording(wordings or self._vocabulary.get_edge_wordings(edge))
        allows_apposition = wording.form is not Form.NOUN or wording.is_inverse  # not "whose city is the city X"
        condition = self._build_positive(edge, mention_node(self._context, target, allows_apposition), wording)
        return replace(condition, is_single=self._sampler.is_functional(self._sampler.invert_path(edge.path)))

    def build_union(self, edge: Edge) -> Condition:
        """Return "written by X or Y". "And" means the same only where no node can have both targets."""
        uses_and = self._sampler.is_functional(edge.path) and self._context.sample_boolean(_UNION_WITH_AND_PROBABILITY)
        other = mention_pair(self._context, edge.target, self._sample_other_target(edge), "and" if uses_and else "or")
        return self._build_positive(edge, other)

    def build_intersection(self, edge: Edge) -> Condition:
        """Return "written by both X and Y"."""
        second_target = edge.subject
        for link in edge.path:
            second_target = self._sampler.sample_edge_from(second_target, link).target
        first, second = (mention_node(self._context, node, False) for node in (edge.target, second_target))
        text = self._context.grammar.expand_rule("entity", "both", {"first": first.text, "second": second.text})
        condition = self._build_positive(edge, NounPhrase(text, first.query, is_plural=True))
        return replace(condition, filters=(*condition.filters, q.FilterLinked(edge.path, second.nodes)))

    def build_negated(self, edge: Edge) -> Condition:
        """Return "not written by X"."""
        context, target = self._context, self._sample_other_target(edge)
        if context.sample_boolean(_NEGATED_PAIR_PROBABILITY):
            other = mention_pair(context, target, self._sample_other_target(edge), "or")
        else:
            other = mention_node(context, target)
        step = q.FilterLinked(edge.path, other.nodes, is_negated=True)
        is_outside = self._vocabulary.get_category(edge.target) == "place" and context.sample_boolean(
            _OUTSIDE_PROBABILITY
        )
        wordings = self._vocabulary.get_edge_wordings(edge) if is_outside else []
        wording = next((wording for wording in wordings if wording.key == (Form.COPULA, "in", False)), None)
        return replace(self._build_positive(edge, other, wording), filters=(step,), source=(), is_negated=True)

    def build_existence(self, edge: Edge) -> Condition:
        """Return "has a manager", "has no manager" or "does not have a manager"."""
        context = self._context
        wording, noun = self._choose_counted_wording(edge)
        is_absent = context.sample_boolean(_ABSENCE_PROBABILITY)
        is_negated = is_absent and not wording.has_target_subject and context.sample_boolean(0.5)
        is_plural = not self._sampler.is_functional(edge.path) and context.sample_boolean(0.7)
        slots = {"noun": noun, "nouns": is_plural and pluralize_noun(noun), "indefinite": add_indefinite_article(noun)}
        text = context.grammar.expand_rule(
            "quantifier", "any" if is_negated else "none" if is_absent else "some", slots
        )
        condition = self.build_clause(edge, wording, NounPhrase(text, (), is_plural))
        step = q.FilterLinked(edge.path, None, is_absent)
        return replace(condition, filters=(step,), is_negated=is_negated, requires_link=not is_absent)

    def build_count(self, edge: Edge) -> Condition:
        """Return "has at least 3 authors"."""
        link = edge.path[0]
        wording, noun = self._choose_counted_wording(edge)
        subjects = edge.subject, self._sampler.sample_subject(link)
        count, peer_count = (float(self._sampler.count_targets(subject, link)) for subject in subjects)
        comparison = self._amounts.sample_comparison("number", NodeKind.NUMBER, count, peer_count)
        if comparison.is_negated:
            raise SamplingError
        text = self._amounts.write_amount("count_amount", comparison, f"# {pluralize_noun(noun)}")
        condition = self.build_clause(edge, wording, NounPhrase(text, (), is_plural=not text.endswith(f" {noun}")))
        return replace(condition, filters=(q.FilterCount(link, comparison.comparator, comparison.intervals),))

    def build_extreme_count(self, edge: Edge) -> Condition:
        """Return "has the most authors"."""
        wording, noun = self._choose_counted_wording(edge)
        is_maximum = self._context.sample_boolean(_MAXIMUM_PROBABILITY)
        rule = "most" if is_maximum else "fewest"
        text = self._context.grammar.expand_rule("quantifier", rule, {"nouns": pluralize_noun(noun)})
        condition = self.build_clause(edge, wording, NounPhrase(text, (), is_plural=True))
        return replace(condition, filters=(q.Superlative(edge.path, is_maximum, by_count=True),))

    def build_extreme_target(self, edge: Edge) -> Condition:
        """Return "has the oldest author"."""
        wording, noun = self._choose_counted_wording(edge)
        links = self._sampler.list_links(edge.target)
        links = [link for link in links if self._vocabulary.get_section(link) in ("number", "date")]
        attribute = self._attributes.read_attribute(edge.target, choose_item(self._context.rng, links))
        inner = self._attributes.build_superlative(attribute)
        superlative = render_condition(self._context, inner, "premodifier", Agreement(False, False))
        step = inner.filters[0]
        if inner.table == "superlative_noun":
            raise SamplingError  # its premodifier needs a complement
        if not (superlative and attribute.is_ordered and isinstance(step, q.Superlative)):
            raise SamplingError
        condition = self.build_clause(edge, wording, NounPhrase(f"the {superlative} {noun}", ()))
        return replace(condition, filters=(replace(step, path=edge.path + step.path),))

    def build_same_target(self, edge: Edge) -> Condition:
        """Return "has the same author as X"."""
        wordings = self._vocabulary.get_edge_wordings(edge)
        wordings = [wording for wording in wordings if wording.form in CLAUSE_FORMS and not wording.is_inverse]
        wording = self._context.choose_wording(wordings)
        if wording.form is Form.NOUN:
            return self._build_same(edge.subject, edge.path[0], POSSESSION, wording.text)
        role_nouns = [other.text for other in wordings if other.form is Form.NOUN]
        has_role_noun = role_nouns and not self._sampler.list_classes(edge.target)
        noun = role_nouns[0] if has_role_noun else choose_target_noun(self._context, edge)
        return self._build_same(edge.subject, edge.path[0], wording, noun)

    def build_same_value(self, node: int, link: int) -> Condition:
        """Return "costs the same as X" or "was born in the same year as X"."""
        attribute = self._attributes.read_attribute(node, link)
        if attribute.section == "boolean" or self._sampler.is_functional((self._sampler.invert_link(link),)):
            raise SamplingError
        wording = self._context.choose_wording(attribute.list_wordings(Form.NOUN, Form.VERB, Form.COPULA))
        if wording.form is Form.NOUN:
            return self._build_same(node, link, POSSESSION, wording.text)
        if attribute.section == "number":
            return self._build_same(node, link, wording, "")
        unit_phrases = {NodeKind.TIME: ("at", "time"), NodeKind.NUMBER: ("in", "year"), NodeKind.DATE: ("on", "day")}
        preposition, noun = unit_phrases[attribute.kind]
        return self._build_same(node, link, wording._replace(text=f"{wording.text} {preposition}"), noun)

    def _build_same(self, node: int, link: int, wording: Wording, noun: str) -> Condition:
        other = mention_node(self._context, node)
        source = (*other.query, q.Follow(link), q.Follow(self._sampler.invert_link(link)))
        slots = {
            "noun": noun,
            "nouns": not self._sampler.is_functional((link,)) and pluralize_noun(noun),
            "indefinite_noun": bool(noun) and add_indefinite_article(noun),
            "is_possession": wording.key == POSSESSION.key,
        }
        return Condition("same", (), link, wording, slots, other, source)

    def _build_positive(self, edge: Edge, other: NounPhrase, wording: Wording | None = None) -> Condition:
        wording = wording or self._context.choose_wording(self._vocabulary.get_edge_wordings(edge))
        source = (*other.query, *map(q.Follow, self._sampler.invert_path(edge.path)))
        step = q.FilterLinked(edge.path, other.nodes)
        return replace(self.build_clause(edge, wording, other), filters=(step,), source=source)

    def _sample_other_target(self, edge: Edge) -> int:
        return self._sampler.sample_peer(edge.target, self._sampler.invert_link(edge.path[-1]))

    def _choose_counted_wording(self, edge: Edge) -> tuple[Wording, str]:
        """Return a wording, and the noun for the targets that a quantifier will count."""
        context = self._context
        wordings = [wording for wording in self._vocabulary.get_edge_wordings(edge) if wording.form in CLAUSE_FORMS]
        if self._sampler.list_classes(edge.target) and context.sample_boolean(_IMPLICIT_COUNT_PROBABILITY):
            wordings = [wording for wording in wordings if wording.source is Source.IMPLICIT] or wordings
        wording = context.choose_wording(wordings)
        if wording.has_target_subject:  # a second sample makes "that the most people wrote" rarer
            wording = context.choose_wording(wordings)
        if wording.form is Form.NOUN and not wording.is_inverse:
            return POSSESSION, wording.text
        if wording.source is Source.IMPLICIT:
            if not self._sampler.list_classes(edge.target):
                raise SamplingError  # nothing would name the relation
            if context.sample_boolean(_IMPLICIT_POSSESSION_PROBABILITY):
                is_owner = not self._sampler.is_functional(edge.path)
                verb = context.sample_neutral_word("ownership_verbs", _GENERIC_VERB_PROBABILITY * is_owner)
                wording = Wording(
                    Form.VERB,
                    verb or "have",
                    is_past=bool(verb) and context.sample_boolean(0.5),
                    source=Source.IMPLICIT,
                )
        return wording, choose_target_noun(context, edge)
