"""Describes a query in English, and serializes it with names in place of ids."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ...base.inflection import add_indefinite_article, conjugate_verb, pluralize_noun
from ...bundle.literals import format_number
from ...bundle.typed_graph import NodeKind, TypedGraph
from ..retrieval.predicates import build_flag_predicate, inflect_copula, inflect_verb_phrase
from ..retrieval.relation_phrases import PhraseForm, RelationPhrase, parse_class_name
from . import query as q
from .relation_types import RelationType, get_relation_type
from .value_format import format_distinct_bounds

_MAX_LISTED_NAMES = 4
_GENERIC_NOUNS = {NodeKind.NUMBER: "value", NodeKind.DATE: "date", NodeKind.TIME: "time", NodeKind.CLASS: "class"}
_DEFAULT_NOUN = "thing"
_INDEFINITE_PRONOUNS = {"a thing": "something", "no thing": "nothing"}
_AMOUNT_COMPARISONS = {"<": "less than", "<=": "at most", ">": "more than", ">=": "at least"}
_COUNT_COMPARISONS = _AMOUNT_COMPARISONS | {"<": "fewer than"}
_TIME_COMPARISONS = {"<": "before", "<=": "no later than", ">": "after", ">=": "no earlier than"}
_TEMPORAL_PREPOSITIONS = ("in", "on", "at")
# The active voice of their passive participles is in the past: "written by" gives "wrote", but "owned by" gives "owns".
_COMPLETED_VERB_TEXT = """
    acquire author build buy compose create design develop direct discover draw edit find found illustrate invent
    paint place produce publish record sign sing translate win write
"""
_COMPLETED_VERBS = frozenset(_COMPLETED_VERB_TEXT.split())


class _Clause(NamedTuple):
    """A condition on a noun. The comments give the text of a clause of each form."""

    form: Literal[
        "possessive",  # country is France
        "verbal",  # wrote Emma
        "participial",  # written by Austen
        "relative",  # in which Austen was born
        "postposed",  # with the highest price
    ]
    text: str
    is_past: bool = False
    lead_in: str = ""  # of a relative clause, the sentence without its object: "Austen was born in"

    def build_modifier(self) -> str:
        return {"possessive": "whose ", "verbal": "that "}.get(self.form, "") + self.text

    def build_sentence(self, subject: str) -> str:
        if self.lead_in:
            return f"{self.lead_in} {subject}"
        copula = inflect_copula(is_plural=False, is_past=self.is_past)
        link = {"possessive": "'s", "verbal": "", "participial": f" {copula}"}.get(self.form, " is one")
        return f"{subject}{link} {self.text}"


class _Phrase(NamedTuple):
    text: str
    is_plural: bool = False


def describe_query(graph: TypedGraph, query: q.Query) -> str:
    """Return a noun phrase, or a clause with "whether", for the result of `query`."""
    return _Describer(graph, query[0]).describe(query)


def serialize_query(graph: TypedGraph, query: q.Query) -> list[dict[str, Any]]:
    """Return one JSON object for each step: its `step` type and its fields. An inverse relation starts with `*`."""
    return [_serialize_step(graph, step) for step in query]


def _serialize_step(graph: TypedGraph, step: q.Step) -> dict[str, Any]:
    adjacency = graph.adjacency
    fields: dict[str, Any] = {"step": re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(step).__name__).lower()}
    for field in dataclasses.fields(step):
        name, value = field.name, getattr(step, field.name)
        if value is None:
            continue
        if name == "nodes":
            value = [adjacency.names[node].as_py() for node in value]
        elif name == "class_node":
            name, value = "class", adjacency.names[value].as_py()
        elif name == "relation":
            value = adjacency.labels[value]
        elif name in ("path", "reference_path"):
            value = [adjacency.labels[relation] for relation in value]
        elif name == "intervals":
            path = step.path if isinstance(step, q.FilterValue) else ()
            kind = get_relation_type(graph, path[-1]).tail_kind if path else NodeKind.NUMBER
            if kind in (NodeKind.DATE, NodeKind.TIME):
                value = [list(bounds) for bounds in format_distinct_bounds(kind, value)]
            else:
                value = [[float(bound) if math.isfinite(bound) else None for bound in interval] for interval in value]
        fields[name] = value
    return fields


class _Describer:
    def __init__(self, graph: TypedGraph, start: q.Step) -> None:
        self._graph = graph
        self._start = start

    def describe(self, query: q.Query) -> str:
        last_step = query[-1]
        if not isinstance(last_step, q.Aggregate):
            return self._describe_set(query).text
        steps = query[:-1]
        if last_step.function == "count":
            return f"the number of {self._describe_set(steps, article='', is_plural=True).text}"
        if last_step.function == "exists":
            return f"whether {self._describe_existence(steps)}"
        assert last_step.relation is not None
        relation_type = self._get_type(last_step.relation)
        function = "total" if last_step.function == "sum" else "average"
        noun = relation_type.phrase.text if relation_type.names_tail else f'"{relation_type.phrase.text}" value'
        return f"the {function} {noun.removeprefix(f'{function} ')} of {self._describe_set(steps).text}"

    def _describe_existence(self, steps: q.Query) -> str:
        start, last_step = steps[0], steps[-1]
        if isinstance(start, q.StartAtNodes) and len(steps) > 1 and not any(isinstance(s, q.Follow) for s in steps):
            subject = self._join_names(start.nodes)
            return " and ".join(self._describe_filter(step, "", False).build_sentence(subject) for step in steps[1:])
        match last_step:
            case q.FilterLinked((), tuple(nodes), is_negated=False):
                members = self._describe_set(steps[:-1])
                return f"{self._join_names(nodes)} is {'among ' * members.is_plural}{members.text}"
        return f"there are any {self._describe_set(steps, article='', is_plural=True).text}"

    def _describe_set(self, steps: q.Query, article: str = "the ", is_plural: bool | None = None) -> _Phrase:
        """Describe the set that `steps` give. By default, its grammatical number follows from the steps."""
        source_index = max(index for index, step in enumerate(steps) if isinstance(step, q.Start | q.Follow))
        source, filters = steps[source_index], list(steps[source_index + 1 :])
        superlative_index = next((index for index, step in enumerate(filters) if isinstance(step, q.Superlative)), None)
        if superlative_index is not None and superlative_index + 1 < len(filters):
            # A condition after a superlative must not read as a restriction of the set that it compares.
            extreme = self._describe_set(steps[: source_index + superlative_index + 2])
            clauses = [self._describe_filter(step, "", True) for step in filters[superlative_index + 1 :]]
            return _Phrase(f"{'those' if article else 'ones'} among ({extreme.text}){_join_clauses(clauses)}", True)
        if isinstance(source, q.StartAtNodes):
            clauses = [self._describe_filter(step, "", False) for step in filters]
            return _Phrase(self._join_names(source.nodes) + _join_clauses(clauses))

        if isinstance(source, q.StartAtClass):
            relation_type, origin, noun = None, None, self._get_class_noun(source.class_node)
        else:
            assert isinstance(source, q.Follow | q.StartAtTails)
            relation_type = self._get_type(source.relation)
            origin = self._describe_set(steps[:source_index]) if source_index else None
            noun = _get_tail_noun(relation_type)
            if not relation_type.names_tail and filters and isinstance(filters[0], q.FilterClass):
                noun, filters = self._get_class_noun(filters[0].class_node), filters[1:]
            if origin and filters and isinstance(steps[source_index - 1], q.Filter):
                # Without the parentheses, a condition could read as one on the last noun of `origin`.
                origin = origin._replace(text=f"({origin.text})")
        if is_plural is None:
            is_single = relation_type and relation_type.is_functional and origin and not origin.is_plural
            is_plural = superlative_index is None and not is_single

        text = article + (pluralize_noun(noun) if is_plural else noun)
        clauses = []
        if relation_type and relation_type.names_tail:
            text += f" of {origin.text}" if origin else ""
        elif isinstance(source, q.Follow | q.StartAtTails):
            inverse = self._graph.adjacency.invert_relation(source.relation)
            if origin:
                clauses.append(self._describe_link((inverse,), origin, is_plural))
            else:
                clauses.append(self._describe_any_link((inverse,), is_plural, is_negated=False))
            if q.ExcludeStart() in filters:  # beside the noun, where it cannot read as a part of `origin`
                filters.remove(q.ExcludeStart())
                text += f" {self._describe_filter(q.ExcludeStart(), noun, is_plural).text}"
        clauses += [self._describe_filter(step, noun, is_plural) for step in filters]
        return _Phrase(text + _join_clauses(clauses, has_modifier=bool(origin)), is_plural)

    def _describe_filter(self, step: q.Step, noun: str, is_plural: bool) -> _Clause:
        """Describe the condition `step` on the members of a set, which are called `noun`."""
        match step:
            case q.FilterClass(class_node):
                class_noun = self._get_class_noun(class_node)
                complement = pluralize_noun(class_noun) if is_plural else add_indefinite_article(class_noun)
                return _Clause("verbal", f"{inflect_copula(is_plural)} {complement}")
            case q.ExcludeStart():
                return _Clause("participial", f"other than {self._describe_set((self._start,)).text}")
            case q.FilterLinked(path, None, is_negated):
                return self._describe_any_link(path, is_plural, is_negated)
            case q.FilterLinked(path, tuple(nodes), is_negated):
                truth_values = {self._graph.values[n] for n in nodes if self._graph.kinds[n] == NodeKind.BOOLEAN}
                if len(truth_values) == len(nodes) == 1:
                    return self._describe_flag(path, bool(truth_values.pop()), is_plural, is_negated)
                if not path and is_negated:
                    return _Clause("participial", f"other than {self._join_names(nodes, 'and')}")
                return self._describe_link(path, _Phrase(self._join_names(nodes)), is_plural, is_negated)
            case q.FilterValue():
                return self._describe_value(step, is_plural)
            case q.FilterCompared():
                return self._describe_comparison(step, is_plural)
            case q.FilterCount(relation, comparator, intervals):
                amount = _describe_intervals(NodeKind.NUMBER, comparator, intervals, _COUNT_COMPARISONS)
                is_one = all(interval == (1, 1) for interval in intervals)
                amount = f"exactly {amount}" if comparator == "=" and amount.isdigit() else amount
                return self._describe_amount((relation,), amount, not is_one, noun, is_plural)
            case q.Superlative(path, is_maximum, by_count=True):
                amount = "the most" if is_maximum else "the fewest"
                return self._describe_amount(path, amount, True, noun, is_plural, form="postposed")
            case q.Superlative():
                return self._describe_extreme(step, is_plural)
        raise ValueError(f"{step} is not a filter")

    def _describe_link(
        self, path: q.RelationPath, target: _Phrase, is_plural: bool, is_negated: bool = False, is_time: bool = False
    ) -> _Clause:
        """Say that `path` leads to `target`. With `is_time`, `target` starts with a preposition, as in "after 2006"."""
        if not path:
            return _Clause("verbal", f"{inflect_copula(is_plural, is_negated=is_negated)} {target.text}")
        relation_type = self._get_type(path[0])
        if len(path) > 1:
            inner_clause = self._describe_link(path[1:], target, False, is_time=is_time)
            if relation_type.names_tail and inner_clause.form == "possessive" and not is_negated:
                return _Clause("possessive", inner_clause.build_sentence(relation_type.phrase.text))
            return self._describe_indirect(path[0], inner_clause, is_plural, is_negated)

        phrase = relation_type.phrase
        if relation_type.names_tail:
            value = re.sub(r"^(?:on|at) (?!or |the same )", "", target.text) if is_time else target.text
            return _Clause("possessive", f"{phrase.text} {inflect_copula(False, phrase.is_past, is_negated)} {value}")
        if relation_type.names_head:
            role = pluralize_noun(phrase.text) if is_plural else f"the {phrase.text}"
            return _Clause("verbal", f"{inflect_copula(is_plural, phrase.is_past, is_negated)} {role} of {target.text}")
        if relation_type.is_inverse:
            return _describe_inverse_link(phrase, target, is_plural, is_negated)
        return _describe_forward_link(phrase, target, is_plural, is_negated, is_time)

    def _describe_indirect(self, relation: int, clause: _Clause, is_plural: bool, is_negated: bool) -> _Clause:
        """Say that `relation` leads to a node that satisfies `clause`."""
        relation_type = self._get_type(relation)
        neighbor = f"{add_indefinite_article(_get_tail_noun(relation_type))} {clause.build_modifier()}"
        if relation_type.names_tail:
            return _Clause("verbal", f"{inflect_verb_phrase('has', 'have', False, is_plural, is_negated)} {neighbor}")
        return self._describe_link((relation,), _Phrase(neighbor), is_plural, is_negated)

    def _describe_any_link(self, path: q.RelationPath, is_plural: bool, is_negated: bool) -> _Clause:
        if not path:
            return _Clause("verbal", inflect_verb_phrase("exists", "exist", False, is_plural, is_negated))
        if len(path) > 1:
            inner_clause = self._describe_any_link(path[1:], False, False)
            return self._describe_indirect(path[0], inner_clause, is_plural, is_negated)
        relation_type = self._get_type(path[0])
        if relation_type.tail_kind == NodeKind.BOOLEAN and self._has_only_true_tails(path[0]):
            return self._describe_flag(path, True, is_plural, is_negated)
        noun = _get_tail_noun(relation_type)
        target = f"no {noun}" if is_negated else add_indefinite_article(noun)
        if relation_type.names_tail:
            return _Clause("verbal", f"{'have' if is_plural else 'has'} {target}")
        return self._describe_link(path, _Phrase(_INDEFINITE_PRONOUNS.get(target, target)), is_plural)

    def _describe_flag(self, path: q.RelationPath, is_true: bool, is_plural: bool, is_negated: bool) -> _Clause:
        if len(path) > 1:
            inner_clause = self._describe_flag(path[1:], is_true, False, False)
            return self._describe_indirect(path[0], inner_clause, is_plural, is_negated)
        truth_value = "true" if is_true else "false"
        if not path:
            return self._describe_link(path, _Phrase(truth_value), is_plural, is_negated)
        phrase = self._get_type(path[0]).flag_phrase
        if predicate := build_flag_predicate(phrase, is_true != is_negated, is_plural):
            return _Clause("verbal", predicate)
        return _Clause("possessive", f"{phrase.text} {inflect_copula(False, is_negated=is_negated)} {truth_value}")

    def _describe_value(self, step: q.FilterValue, is_plural: bool) -> _Clause:
        relation_type = self._get_type(step.path[-1]) if step.path else None
        kind = relation_type.tail_kind if relation_type else NodeKind.NUMBER
        if kind == NodeKind.BOOLEAN and step.comparator == "=" and step.intervals in (((0, 0),), ((1, 1),)):
            return self._describe_flag(step.path, bool(step.intervals[0][0]), is_plural, step.is_negated)
        is_time = relation_type is not None and relation_type.is_temporal
        if is_time:
            has_day = any(re.match(r"\d\d? ", low) for low, _ in format_distinct_bounds(kind, step.intervals))
            preposition = "at" if kind == NodeKind.TIME else "on" if has_day else "in"
            comparisons = _TIME_COMPARISONS | {"<=": f"{preposition} or before", ">=": f"{preposition} or after"}
        else:
            preposition, comparisons = "", _AMOUNT_COMPARISONS
        text = _describe_intervals(kind, step.comparator, step.intervals, comparisons)
        is_year_noun = kind == NodeKind.NUMBER and relation_type is not None and relation_type.names_tail
        if is_time and step.comparator == "=" and not is_year_noun and not text.startswith(("between ", preposition)):
            text = f"{preposition} {text}"
        return self._describe_link(step.path, _Phrase(text), is_plural, step.is_negated, is_time)

    def _describe_comparison(self, step: q.FilterCompared, is_plural: bool) -> _Clause:
        relation_type = self._get_type(step.path[-1]) if step.path else None
        is_time = relation_type is not None and relation_type.is_temporal
        names = self._join_names(step.nodes)
        comparisons = {"=": "the same as"} | (_TIME_COMPARISONS if is_time else _AMOUNT_COMPARISONS)
        if step.reference_path != step.path:
            reference = self._describe_set((q.StartAtNodes(step.nodes), *map(q.Follow, step.reference_path)))
            text = f"{comparisons[step.comparator]} {reference.text}"
        elif relation_type is None or relation_type.names_tail:
            text = f"{comparisons[step.comparator]} {'that of ' * bool(step.path)}{names}"
        elif is_time:
            text = f"{_TIME_COMPARISONS.get(step.comparator, 'at the same time as')} {names}"
        else:
            comparisons = _AMOUNT_COMPARISONS | {"=": "as much as", "<=": "no more than", ">=": "no less than"}
            text = f"{comparisons[step.comparator]} {names}"
        return self._describe_link(step.path, _Phrase(text), is_plural, is_time=is_time)

    def _describe_amount(
        self,
        path: q.RelationPath,
        amount: str,
        is_plural_amount: bool,
        member_noun: str,
        is_plural: bool,
        form: Literal["verbal", "postposed"] = "verbal",
    ) -> _Clause:
        """Say that `path` leads to `amount` distinct nodes."""
        relation_type = self._get_type(path[-1])
        noun = _get_tail_noun(relation_type)
        target = _Phrase(f"{amount} {pluralize_noun(noun) if is_plural_amount else noun}", is_plural_amount)
        verb = "with" if form == "postposed" else "have" if is_plural else "has"
        if len(path) > 1:
            neighbors = pluralize_noun(_get_tail_noun(self._get_type(path[0])))
            return _Clause(form, f"{verb} {target.text} through {'their' if is_plural else 'its'} {neighbors}")
        is_own_role = relation_type.names_head and relation_type.phrase.noun == member_noun
        if relation_type.names_tail or is_own_role:  # not "the supplier that is the supplier of the most products"
            return _Clause(form, f"{verb} {target.text}")
        return self._describe_link(path, target, is_plural)

    def _describe_extreme(self, step: q.Superlative, is_plural: bool) -> _Clause:
        relation_types = [self._get_type(relation) for relation in step.path]
        is_time = bool(relation_types) and relation_types[-1].is_temporal
        extreme = (("lowest", "highest"), ("earliest", "latest"))[is_time][step.is_maximum]
        if not relation_types:
            return _Clause("postposed", f"with the {extreme} value")
        if len(relation_types) == 1 and relation_types[0].names_tail:
            return _Clause("postposed", f"with the {extreme} {relation_types[0].phrase.text}")
        has_value_noun = relation_types[-1].names_tail or is_time
        target = f"the {extreme}" if has_value_noun else f"the {extreme} value"
        return self._describe_link(step.path, _Phrase(target), is_plural, is_time=is_time)

    def _has_only_true_tails(self, relation: int) -> bool:
        adjacency = self._graph.adjacency
        return bool((self._graph.values[adjacency.find_heads(adjacency.invert_relation(relation))] == 1).all())

    def _get_type(self, relation: int) -> RelationType:
        return get_relation_type(self._graph, relation)

    def _get_class_noun(self, class_node: int) -> str:
        return parse_class_name(self._graph.adjacency.names[class_node].as_py())

    def _join_names(self, nodes: q.Nodes, conjunction: str = "or") -> str:
        names = list(dict.fromkeys(self._graph.adjacency.names[node].as_py() for node in nodes))
        if len(names) > _MAX_LISTED_NAMES:
            names[_MAX_LISTED_NAMES - 1 :] = [f"{format_number(len(names) - _MAX_LISTED_NAMES + 1)} others"]
        return _join_list(names, conjunction)


def _get_tail_noun(relation_type: RelationType) -> str:
    """Return the singular noun for a tail of a directed relation."""
    phrase = relation_type.phrase
    if relation_type.names_tail:
        return phrase.text
    object_noun = "" if relation_type.is_inverse or relation_type.names_head else phrase.noun
    generic_noun = _GENERIC_NOUNS.get(relation_type.tail_kind, _DEFAULT_NOUN)
    if relation_type.is_temporal and relation_type.tail_kind == NodeKind.NUMBER:
        generic_noun = "year"
    return object_noun or relation_type.tail_class_noun or generic_noun


def _strip_object_noun(phrase: RelationPhrase) -> str:
    """Return the words before the tail: "starred" for starred_actors, and "in" for in_language."""
    words = phrase.text.split()
    return " ".join(words[: len(words) - len(phrase.noun.split())])


def _describe_forward_link(
    phrase: RelationPhrase, target: _Phrase, is_plural: bool, is_negated: bool, is_time: bool
) -> _Clause:
    text = _strip_object_noun(phrase) + " by" * (phrase.form is PhraseForm.PASSIVE)
    if is_time:
        text = " ".join(word for word in text.split() if word not in _TEMPORAL_PREPOSITIONS) or "dated"
    if phrase.form is not PhraseForm.ACTIVE:
        return _Clause("participial", f"{'not ' * is_negated}{text} {target.text}", phrase.is_past)
    predicate = inflect_verb_phrase(text, phrase.verb, phrase.is_past, is_plural, is_negated)
    return _Clause("verbal", f"{predicate} {target.text}")


def _describe_inverse_link(phrase: RelationPhrase, subject: _Phrase, is_plural: bool, is_negated: bool) -> _Clause:
    """Say that a member is the tail of an edge whose head is `subject`."""
    if phrase.form is PhraseForm.PASSIVE:
        is_past = phrase.is_past or phrase.verb in _COMPLETED_VERBS
        forms = conjugate_verb(phrase.verb)
        text = forms.past if is_past else forms.third_person
        return _Clause(
            "verbal", f"{inflect_verb_phrase(text, phrase.verb, is_past, is_plural, is_negated)} {subject.text}"
        )
    words = _strip_object_noun(phrase).split()
    is_active = phrase.form is PhraseForm.ACTIVE
    if is_active and len(words) == 1 and phrase.verb not in ("", "have", "cost", "star"):
        participle = conjugate_verb(phrase.verb).participle
        return _Clause("participial", f"{'not ' * is_negated}{participle} by {subject.text}", phrase.is_past)

    if is_active:
        predicate = inflect_verb_phrase(" ".join(words), phrase.verb, phrase.is_past, subject.is_plural, is_negated)
    else:
        predicate = " ".join([inflect_copula(subject.is_plural, phrase.is_past, is_negated), *words])
    lead_in = f"{subject.text} {predicate}"
    if phrase.preposition and words[-1] == phrase.preposition and not is_negated:
        return _Clause("relative", f"{words[-1]} which {lead_in.rpartition(' ')[0]}", lead_in=lead_in)
    return _Clause("relative", f"that {lead_in}", lead_in=lead_in)


def _describe_intervals(
    kind: NodeKind, comparator: q.Comparator, intervals: Sequence[q.Interval], comparisons: dict[str, str]
) -> str:
    texts = []
    for low, high in format_distinct_bounds(kind, intervals):
        if comparator != "=":
            texts.append(f"{comparisons[comparator]} {low if comparator in ('<', '>=') else high}")
        elif high == format_number(math.inf):
            texts.append(f"{comparisons['>=']} {low}")
        else:
            texts.append(low if low == high else f"between {low} and {high}")
    return _join_list(texts, "or")


def _join_list(texts: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _join_clauses(clauses: Sequence[_Clause], has_modifier: bool = False) -> str:
    """Return the text that follows a noun. `has_modifier` says that the noun has one before any postposed clause."""
    text = ""
    for index, clause in enumerate(clauses):
        if clause.form == "postposed":
            separator = ", " if index or has_modifier else " "
        else:
            separator = " and " if index else " "
        text += separator + clause.build_modifier()
    return text
