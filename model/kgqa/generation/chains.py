"""Builds questions whose query follows two or three relations from a name. The last relation leads to the answer."""

from dataclasses import replace

from ....base.inflection import pluralize_noun
from ....bundle.typed_graph import NodeKind
from .. import query as q
from ..grammar import MAX_STEPS
from .clauses import Condition, render_condition
from .context import GenerationContext
from .description_sampler import DescriptionSampler
from .descriptions import Description, build_query, get_agreement, render_noun_phrase
from .entity_phrases import NounPhrase, mention_node
from .frames import Draft, QuestionFrames
from .graph_sampler import Edge
from .junctions import skip_junction
from .nouns import Noun, choose_noun, choose_target_noun
from .templates import SamplingError, choose_item, choose_key
from .wordings import Form, Source, Wording

_ROUND_TRIP_PROBABILITIES = {2: 0.3, 3: 0.45}  # by the number of relations
_ROUND_TRIP_WEIGHTS = {"nested": 5.0, "same": 3.0, "joint": 6.0}  # few links allow "joint"
_EXCLUSION_MARKER_WEIGHTS = {"other": 3.5, "also": 2.5, "inner_also": 1.5, "none": 2.0}
_REPEATED_LINK_WEIGHT = 2.5
_RETURN_LINK_WEIGHT = 0.3
_ATTRIBUTE_PROBABILITY = 0.15
_NOUN_CHAIN_PROBABILITY = 0.25
_DEFINITE_PROBABILITY = 0.35  # of "the author of X" although X may have several
_IN_SITU_PROBABILITY = 0.25  # twice that for a place
_COUNT_PROBABILITY = 0.06
_MAX_NOUN_ATTEMPTS = 3  # to avoid naming one relation twice, as in "the author who wrote X"


class ChainQuestions:
    """Each edge of a walk is stored reversed: its subject is the node reached, and its target is the previous node."""

    def __init__(self, context: GenerationContext, descriptions: DescriptionSampler, frames: QuestionFrames) -> None:
        self._context = context
        self._sampler = context.sampler
        self._vocabulary = context.vocabulary
        self._descriptions = descriptions
        self._frames = frames

    def sample_chain(self, relation_count: int) -> Draft:
        context = self._context
        is_round_trip = context.sample_boolean(_ROUND_TRIP_PROBABILITIES[relation_count])
        edges = self._sample_round_trip() if is_round_trip else [self._sample_first_edge()]
        while len(edges) < relation_count:
            if len(edges) == relation_count - 1 and context.sample_boolean(_ATTRIBUTE_PROBABILITY):
                return self._remove_redundant_filters(self._render_lookup(edges, is_round_trip))
            edges.append(self._sample_next_edge(edges))
        if not context.names.list_typable(edges[-1].subject):
            raise SamplingError
        if not is_round_trip and context.sample_boolean(_NOUN_CHAIN_PROBABILITY):
            return self._render_noun_chain(edges)
        return self._remove_redundant_filters(self._render_question(self._describe_walk(edges, is_round_trip)))

    def _sample_first_edge(self) -> Edge:
        node, link = self._descriptions.sample_subject_link()
        if not (self._vocabulary.is_node_link(link) and self._context.names.list_typable(node)):
            raise SamplingError
        return self._follow_link(node, link)

    def _sample_round_trip(self) -> list[Edge]:
        """Return an edge and its inverse, which leads to another node than the start."""
        first = self._sample_first_edge()
        if len(first.path) > 1:
            raise SamplingError
        second = self._follow_link(first.subject, first.path[0])
        if second.subject == first.target or len(second.path) > 1:
            raise SamplingError
        return [first, second]

    def _sample_next_edge(self, edges: list[Edge]) -> Edge:
        sampler, previous = self._sampler, edges[-1]
        return_link = previous.path[0]
        weights = {
            link: sampler.get_link_weight(link)
            for link in sampler.list_links(previous.subject)
            if self._vocabulary.is_node_link(link)
        }
        if (repeated_link := sampler.invert_link(return_link)) in weights:
            weights[repeated_link] *= _REPEATED_LINK_WEIGHT
        if return_link in weights and len(edges) > 1 and not sampler.is_functional((return_link,)):
            weights[return_link] *= _RETURN_LINK_WEIGHT
        else:
            weights.pop(return_link, None)
        return self._follow_link(previous.subject, choose_key(self._context.rng, weights))

    def _follow_link(self, node: int, link: int) -> Edge:
        edge = skip_junction(self._context, self._sampler.sample_edge_from(node, link))
        if self._sampler.get_kind(edge.target) > NodeKind.STRING:
            raise SamplingError
        return Edge(edge.target, self._sampler.invert_path(edge.path), node)

    def _describe_walk(self, edges: list[Edge], is_round_trip: bool) -> Description:
        description = self._describe_round_trip(*edges[:2]) if is_round_trip else self._describe_first_edge(edges[0])
        for edge in edges[1 + is_round_trip :]:
            description = self._start_description(edge, self._descriptions.build_nested(edge, description))
        return description

    def _describe_first_edge(self, edge: Edge) -> Description:
        return self._start_description(edge, self._descriptions.links.build_named(edge, allows_peer=False))

    def _start_description(self, edge: Edge, condition: Condition) -> Description:
        is_single = condition.is_single or self._context.sample_boolean(_DEFINITE_PROBABILITY)
        for _ in range(_MAX_NOUN_ATTEMPTS):
            description = self._descriptions.start_description(edge.subject, replace(condition, is_single=is_single))
            if not isinstance(description.noun.start, q.StartAtTails):
                break
        is_implicit = condition.wording is not None and condition.wording.source is Source.IMPLICIT
        if isinstance(description.noun.filter, q.FilterLinked) or (is_implicit and not description.noun.start):
            raise SamplingError  # the noun would add a condition, or nothing would name the relation
        return description

    def _describe_round_trip(self, first: Edge, second: Edge) -> Description:
        context = self._context
        outward_edge = Edge(first.target, second.path, first.subject)
        marker = choose_key(context.rng, _EXCLUSION_MARKER_WEIGHTS)
        match choose_key(context.rng, _ROUND_TRIP_WEIGHTS):
            case "same":
                condition = self._descriptions.links.build_same_target(outward_edge)
                description = Description(second.subject, self._choose_unfiltered_noun(second, condition), [condition])
                marker = marker if marker == "other" and context.sample_boolean(0.5) else "none"
            case "joint":
                return self._describe_joint_subjects(outward_edge)
            case _:
                inner = self._describe_first_edge(first)
                if marker == "inner_also":
                    inner.conditions[0] = replace(inner.conditions[0], adverb="also")
                condition = replace(self._descriptions.build_nested(second, inner), adverb="also" * (marker == "also"))
                description = self._start_description(second, condition)
                description.conditions[0] = replace(description.conditions[0], is_single=False)
        description.excludes_start = True
        if marker == "other":
            description.conditions.append(Condition("other", (), second.path[0]))
        return description

    def _choose_unfiltered_noun(self, edge: Edge, condition: Condition) -> Noun:
        noun = choose_noun(self._context, edge.subject, condition)
        if isinstance(noun.filter, q.FilterLinked):
            raise SamplingError
        return noun

    def _describe_joint_subjects(self, edge: Edge) -> Description:
        """Return "co-authors of X" or "people who wrote books with X"."""
        context, link = self._context, edge.path[0]
        is_agent = self._vocabulary.get_category(edge.subject) in ("person", "organization")
        if not is_agent:
            raise SamplingError
        if self._sampler.get_type(edge.subject) == self._sampler.get_type(edge.target):
            raise SamplingError
        wording = context.choose_wording(
            [
                wording
                for wording in self._vocabulary.get_edge_wordings(edge)
                if wording.source < Source.FALLBACK
                and (wording.form, wording.is_inverse) in ((Form.NOUN, True), (Form.VERB, False))
            ]
        )
        other = mention_node(context, edge.subject)
        source = (*other.query, q.Follow(link), q.Follow(self._sampler.invert_link(link)))
        if wording.form is Form.VERB and (self._sampler.is_functional(edge.path) or self._sampler.is_leaf(edge.target)):
            raise SamplingError  # nobody "lives in cities with X"
        if wording.form is Form.NOUN:
            noun = Noun(context.grammar.expand_rule("chain", "joint_noun", {"noun": wording.text}))
            condition = Condition("link_possessive", (), link, wording, {"other_is_name": other.is_name}, other, source)
            return Description(edge.subject, noun, [condition], requires_noun=True, excludes_start=True)
        slots = {"nouns": pluralize_noun(choose_target_noun(context, edge))}
        condition = Condition("joint", (), link, wording, slots, other, source)
        return Description(edge.subject, self._choose_unfiltered_noun(edge, condition), [condition], False, True)

    def _render_question(self, description: Description) -> Draft:
        context = self._context
        condition = description.conditions[0]
        is_marked = len(description.conditions) > 1
        allows_count = not description.is_single and (is_marked or not description.excludes_start)
        if allows_count and context.sample_boolean(_COUNT_PROBABILITY):
            return self._frames.render_count(description)
        category = self._vocabulary.get_category(description.node)
        if context.sample_boolean(_IN_SITU_PROBABILITY * (1 + (category == "place"))):
            has_noun = description.requires_noun or context.sample_boolean(0.3)
            is_plural = has_noun and not description.is_single and context.sample_boolean(0.6)
            nominal = "other " * is_marked + description.noun.inflect(is_plural)
            slots: dict[str, str | bool] = {"nominal": has_noun and nominal, "is_other": is_marked, category: True}
            slots |= {
                "wh": context.grammar.expand_rule("frame", "wh_phrase", slots),
                "allows_where": category == "place" and not (has_noun or is_marked),
            }
            agreement = get_agreement(context, description, is_plural)
            if text := render_condition(context, condition, "in_situ", agreement, **slots):
                return Draft(text, build_query(context, description, has_noun))
        return self._frames.render_selection(description)

    def _render_lookup(self, edges: list[Edge], is_round_trip: bool) -> Draft:
        context, node = self._context, edges[-1].subject
        links = [
            link
            for link in self._sampler.list_links(node)
            if self._vocabulary.get_section(link) in ("number", "date", "time")
        ]
        attribute = self._descriptions.attributes.read_attribute(node, choose_item(context.rng, links))
        description = self._describe_walk(edges, is_round_trip)
        subject = render_noun_phrase(context, description, is_plural=not description.is_single)
        return self._frames.render_lookup(subject, attribute)

    def _render_noun_chain(self, edges: list[Edge]) -> Draft:
        """Name every relation by a noun: "X's manager's office", "the office of the X manager"."""
        context = self._context
        phrase = mention_node(context, edges[0].target, allows_apposition=False)
        is_plural = False
        for index, edge in enumerate(edges):
            noun, filters = self._choose_role_noun(edge)
            path = self._sampler.invert_path(edge.path)
            is_plural = not self._sampler.is_functional(path) and context.sample_boolean(0.6)
            slots: dict[str, str | bool] = {
                "noun": pluralize_noun(noun) if is_plural else noun,
                "other": phrase.text,
                "possessor": not phrase.is_nested
                and phrase.text + ("'" if phrase.is_plural and phrase.text.endswith("s") else "'s"),
                "allows_compound": not index and phrase.is_name,
            }
            text = context.grammar.expand_rule("chain", "role", slots)
            is_nested = not text.endswith(f" {slots['noun']}") or text.endswith(phrase.text)
            phrase = NounPhrase(text, (*phrase.query, *map(q.Follow, path), *filters), is_plural, is_nested=is_nested)
        slots = {
            "definite": phrase.text,
            "copula": "are" if is_plural else "is",
            self._vocabulary.get_category(edges[-1].subject): True,
        }
        return self._remove_redundant_filters(
            Draft(context.grammar.expand_rule("chain", "question", slots), phrase.query)
        )

    def _choose_role_noun(self, edge: Edge) -> tuple[str, q.Query]:
        """Return the noun for the subject of `edge` as a possession of its target, with the filter that it implies."""
        wordings: list[Wording] = [
            wording
            for wording in self._vocabulary.get_edge_wordings(edge)
            if (wording.form, wording.is_inverse) in ((Form.NOUN, True), (Form.POSSESSIVE, False))
        ]
        wording = self._context.choose_wording(wordings)
        if wording.form is Form.NOUN:
            return wording.text, ()
        class_node = choose_item(self._context.rng, self._sampler.list_classes(edge.subject))
        noun = self._context.choose_wording(self._vocabulary.get_class_nouns(class_node))
        return noun.text, (q.FilterClass(class_node),)

    def _remove_redundant_filters(self, draft: Draft) -> Draft:
        """Shorten a query of more than MAX_STEPS by the class filters that every target of the previous step passes."""
        steps = list(draft.query)
        index = 1
        while len(steps) > MAX_STEPS and index < len(steps):
            match steps[index - 1 : index + 1]:
                case [q.Follow(link), q.FilterClass(class_node)] if self._sampler.is_class_of_all_targets(
                    class_node, link
                ):
                    del steps[index]
            index += 1
        return Draft(draft.text, tuple(steps))
