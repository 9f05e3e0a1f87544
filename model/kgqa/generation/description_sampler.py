"""Samples descriptions around a node of the graph, so that most described sets are not empty."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ....base.inflection import singularize_noun
from ....bundle.typed_graph import NodeKind
from .. import query as q
from .amounts import AmountWriter
from .attribute_conditions import AttributeConditions
from .clauses import Condition, render_condition
from .context import GenerationContext
from .descriptions import Description, get_agreement, render_noun_phrase
from .entity_phrases import mention_node
from .graph_sampler import Edge
from .junctions import skip_junction
from .link_conditions import POSSESSION, LinkConditions
from .nouns import Noun, choose_noun
from .templates import SamplingError, choose_key
from .wordings import Form, Source, Wording

_CONDITION_COUNT_WEIGHTS = {1: 6.5, 2: 3.2, 3: 0.3}
_NESTED_CONDITION_COUNT_WEIGHTS = {1: 8.5, 2: 1.5}
_MAX_DEPTH = 2
_MAX_OPTIONAL_FRACTION = 0.97  # of a type's nodes that have a link, below which its absence is worth asking for
_PEER_PROBABILITY = 0.6  # of taking a further condition from another node, which often leaves the set empty
_SAME_VALUE_PROBABILITY = 0.05
_ROLE_HEAD_PROBABILITY = 0.9
_NESTED_PLURAL_PROBABILITY = 0.7
_NESTED_NEGATION_PROBABILITY = 0.06
_SAME_TYPE_PROBABILITY = 0.15  # of searching for a link whose two ends have one type
_MAX_SAME_TYPE_ATTEMPTS = 10
_CATEGORY_NOUN_PROBABILITY = 0.4
_EXCEPTION_PROBABILITY = 0.02
_EXCLUSION_PROBABILITY = 0.7
_EXPLICIT_SAME_EXCLUSION_PROBABILITY = 0.3


class DescriptionSampler:
    def __init__(self, context: GenerationContext) -> None:
        self._context = context
        self._sampler = context.sampler
        self._vocabulary = context.vocabulary
        amounts = AmountWriter(context)
        self.attributes = AttributeConditions(context, amounts)
        self.links = LinkConditions(context, amounts, self.attributes)

    def sample_subject_link(self) -> tuple[int, int]:
        """Return an entity or a string that a question can ask for, and one of its links."""
        is_same_type_preferred = self._context.sample_boolean(_SAME_TYPE_PROBABILITY)
        for _ in range(_MAX_SAME_TYPE_ATTEMPTS if is_same_type_preferred else 1):
            node, (link,), target = self._sampler.sample_edge()
            if self._sampler.get_type(node) == self._sampler.get_type(target):
                break
        if self._sampler.get_kind(node) > NodeKind.STRING:
            node, link = target, self._sampler.invert_link(link)
        if self._sampler.get_kind(node) > NodeKind.STRING:
            raise SamplingError
        return node, link

    def sample_description(self, node: int, link: int, depth: int = 0, allows_superlative: bool = True) -> Description:
        """Describe `node` with a first condition on `link`. `depth` counts the enclosing descriptions."""
        context, sampler = self._context, self._sampler
        first = self.sample_condition(node, link, depth, allows_superlative, is_first=True)
        description = self.start_description(node, first)
        if first.is_single:
            return description
        count_weights = _NESTED_CONDITION_COUNT_WEIGHTS if depth else _CONDITION_COUNT_WEIGHTS
        for _ in range(choose_key(context.rng, count_weights) - 1):
            used_links = [condition.link for condition in description.conditions]
            if set(sampler.list_links(node)) <= set(used_links):
                break
            link = sampler.choose_link(node, used_links)
            is_nested = any(condition.is_nested for condition in description.conditions)
            condition = self.sample_condition(
                sampler.sample_peer(node, link) if context.sample_boolean(_PEER_PROBABILITY) else node,
                link,
                _MAX_DEPTH if is_nested else depth,
                allows_superlative and not description.superlative,
            )
            description.conditions.append(condition)
        self._add_exclusion(description)
        return description

    def start_description(self, node: int, condition: Condition) -> Description:
        """Choose the noun for `node`. A condition like "is the author of X" usually becomes "author of X"."""
        wording = condition.wording
        is_role = condition.table == "link_noun_inverse"
        can_be_head = is_role and condition.source and len(condition.filters) < 2
        if wording and can_be_head and self._context.sample_boolean(_ROLE_HEAD_PROBABILITY):
            conditions = [replace(condition, table="link_role", filters=())]
            return Description(node, Noun(wording.text), conditions, requires_noun=True)
        if (name := self._get_category_name(condition)) and self._context.sample_boolean(_CATEGORY_NOUN_PROBABILITY):
            conditions = [replace(condition, table="category_noun")]
            return Description(node, Noun(singularize_noun(name.lower())), conditions, requires_noun=True)
        noun = choose_noun(self._context, node, condition)
        repeats_role = noun.start is not None and noun.filter is None
        if wording and is_role and (repeats_role or wording.text.endswith(noun.text)):
            raise SamplingError  # "Which author is the author of X?"
        is_implicit = wording is not None and wording.source is Source.IMPLICIT
        if is_implicit and noun.start is None and self._sampler.is_leaf(node):
            raise SamplingError  # nothing would name the relation
        return Description(node, noun, [condition], requires_noun=is_implicit)

    def _get_category_name(self, condition: Condition) -> str:
        """Return the name in `condition` if it can be the noun for the set, as in "how many laptops", and else ""."""
        other = condition.other
        if not (other and other.is_name and not other.is_nested) or len(condition.source) != 2:
            return ""
        is_category = self._vocabulary.has_head_noun(condition.link, "category_nouns")
        return other.text if is_category and len(other.text.split()) < 3 else ""

    def sample_condition(
        self, node: int, link: int, depth: int = _MAX_DEPTH, allows_superlative: bool = False, is_first: bool = False
    ) -> Condition:
        """Return a condition on `link` that `node` satisfies. Only one that `is_first` may lack filter steps."""
        context, sampler, links = self._context, self._sampler, self.links
        if self._vocabulary.get_section(link) != "link":
            if is_first and not depth and context.sample_boolean(_SAME_VALUE_PROBABILITY):
                return links.build_same_value(node, link)
            attribute = self.attributes.read_attribute(node, link)
            return self.attributes.sample_condition(attribute, node, allows_superlative)
        if not self._vocabulary.is_node_link(link):
            raise SamplingError  # `node` is a string among the values of an attribute

        edge = skip_junction(context, sampler.sample_edge_from(node, link))
        is_direct = len(edge.path) == 1
        is_multivalued = not sampler.is_functional(edge.path)
        is_shared = not sampler.is_functional(sampler.invert_path(edge.path))
        is_optional = sampler.subject_counts[link] < _MAX_OPTIONAL_FRACTION * sampler.count_members(
            sampler.get_type(node)
        )
        allows_count = is_direct and is_multivalued
        allows_nesting = sampler.get_kind(edge.target) == NodeKind.ENTITY and depth < _MAX_DEPTH
        builder_weights: dict[Callable[[Edge], Condition], float] = {
            links.build_named: 10.0,
            partial(self._sample_nested, depth=depth): allows_nesting * (4.2 if is_first else 0.9) / (1 + depth),
            links.build_negated: (1.1 if is_first else 2.4) * (1 if is_shared else 0.15) / (1 + 2 * bool(depth)),
            links.build_union: 0.6,
            links.build_intersection: 0.35 * (is_first and is_multivalued and is_shared),
            links.build_existence: is_direct * (1.5 if is_optional else 0.1),
            links.build_count: 1.3 * allows_count,
            links.build_extreme_count: 1.7 * (allows_count and allows_superlative),
            links.build_extreme_target: 0.8
            * (allows_count and allows_superlative and not sampler.is_leaf(edge.target)),
            links.build_same_target: 0.9 * (is_first and is_direct and is_shared and depth < _MAX_DEPTH),
        }
        return choose_key(context.rng, builder_weights)(edge)

    def _sample_nested(self, edge: Edge, depth: int) -> Condition:
        """Return a condition whose other end is itself described: "written by an author born in Lyon"."""
        context, sampler = self._context, self._sampler
        inverse_path = sampler.invert_path(edge.path)
        # The inverse link describes the target by another subject: "written by the author of X".
        is_shared = len(edge.path) == 1 and not sampler.is_functional(inverse_path)
        link = sampler.choose_link(edge.target, [] if is_shared else [inverse_path[0]])
        inner = self.sample_description(edge.target, link, depth + 1)
        condition = self.build_nested(edge, inner)
        match condition.filters:
            case [q.FilterLinked() as step] if context.sample_boolean(_NESTED_NEGATION_PROBABILITY):
                return replace(
                    condition, filters=(replace(step, is_negated=True),), source=(), is_negated=True, is_single=False
                )
        return condition

    def build_nested(self, edge: Edge, inner: Description, wordings: list[Wording] | None = None) -> Condition:
        """Return the condition that `edge` leads to a member of `inner`."""
        context, sampler = self._context, self._sampler
        inverse_path = sampler.invert_path(edge.path)
        is_plural = not inner.is_single and context.sample_boolean(_NESTED_PLURAL_PROBABILITY)
        wordings = wordings or self._vocabulary.get_edge_wordings(edge)
        wording = context.choose_wording([wording for wording in wordings if wording.form is not Form.COMPOUND])

        slots: dict[str, str | bool] = {}
        keeps_noun = inner.requires_noun or inner.superlative or (inner.is_single and context.sample_boolean(0.4))
        if wording.form is Form.NOUN and not wording.is_inverse and not keeps_noun:
            # The relation's noun replaces that of the target: "with a supplier in France".
            inner.noun = Noun(wording.text, q.StartAtTails(edge.path[-1]))
            is_plural &= not sampler.is_functional(edge.path)
            if len(inner.conditions) == 1:
                predicate = render_condition(
                    context, inner.conditions[0], "predicate", get_agreement(context, inner, False)
                )
                slots = {"target_noun": wording.text, "target_predicate": predicate or False}
            wording = POSSESSION
        other = render_noun_phrase(context, inner, is_plural)
        condition = self.links.build_clause(edge, wording, other)
        condition = replace(condition, slots={**condition.slots, **slots})

        step = self._convert_to_filter(edge, inner)
        return replace(
            condition,
            filters=(step,) if step else (),
            source=(*other.query, *map(q.Follow, inverse_path)),
            is_single=inner.is_single and sampler.is_functional(inverse_path),
        )

    def _convert_to_filter(self, edge: Edge, inner: Description) -> q.FilterLinked | None:
        """Return the step that follows `edge` and then the only condition of `inner`, if two links suffice."""
        filters = [step for condition in inner.conditions for step in condition.filters]
        if len(edge.path) > 1 or len(inner.conditions) > 1 or len(filters) != 1:
            return None
        step, noun_step = filters[0], inner.noun.filter
        if not isinstance(step, q.FilterLinked) or len(step.path) != 1 or step.is_negated or step.nodes is None:
            return None
        if step.path[0] == self._sampler.invert_link(edge.path[0]):
            return None
        is_redundant = isinstance(noun_step, q.FilterClass) and self._sampler.is_class_of_all_targets(
            noun_step.class_node, edge.path[0]
        )
        return q.FilterLinked(edge.path + step.path, step.nodes) if noun_step is None or is_redundant else None

    def _add_exclusion(self, description: Description) -> None:
        """Add "other" where the query returns along the link by which it left its start, and sometimes "except X"."""
        context, anchor = self._context, description.anchor
        if anchor and isinstance(anchor.source[0], q.StartAtNodes):
            links = [step.relation for step in anchor.source if isinstance(step, q.Follow)]
            is_round_trip = len(links) == 2 and links[0] == self._sampler.invert_link(links[1])
            is_same = anchor.table == "same"
            is_sole = len(description.conditions) == 1  # without "other", a chain question would exclude its start
            if is_round_trip and (is_same or is_sole or context.sample_boolean(_EXCLUSION_PROBABILITY)):
                description.excludes_start = True
                if not is_same or context.sample_boolean(_EXPLICIT_SAME_EXCLUSION_PROBABILITY):
                    description.conditions.append(Condition("other", (), anchor.link))
                return
        if context.sample_boolean(_EXCEPTION_PROBABILITY) and context.names.list_typable(description.node):
            other = mention_node(context, description.node, allows_apposition=False)
            step = q.FilterLinked((), other.nodes, is_negated=True)
            description.conditions.append(Condition("exception", (step,), description.conditions[0].link, other=other))
