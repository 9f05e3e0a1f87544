"""Verbalizes paths as sentences, and removes duplicates."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ...base.errors import KgebertError
from ...base.inflection import add_indefinite_article
from ...bundle.literals import parse_literal
from ...bundle.node_kind import NodeKind
from ..text.stemming import strip_inflections
from .predicates import build_flag_predicate, normalize_relation, parse_relation
from .relation_phrases import PhraseForm, RelationPhrase

_YEAR_PATTERN = re.compile(r"1\d{3}|2[01]\d\d")
# After another verb, a name like 1984 may be a title.
_EVENT_VERB_TEXT = """
    acquire build close create die end establish found graduate hire join launch modify open order publish release
    retire ship start update
"""
_EVENT_VERBS = frozenset(_EVENT_VERB_TEXT.split())
_TRUTH_VALUES = {"true": True, "yes": True, "false": False, "no": False}
_ADJECTIVE_TRUTH_VALUES = _TRUTH_VALUES | {"1": True, "y": True, "t": True, "0": False, "n": False, "f": False}
VAGUE_RELATION = "relatedto"  # the uninformative relation
_NAME_CACHE_SIZE = 1 << 16

Fact = dict[str, Any]


class Hop(NamedTuple):
    head: int
    relation: int  # may be an inverse relation
    tail: int


def is_vague(relation: str) -> bool:
    """Whether a relation's name or label is a spelling of VAGUE_RELATION, such as `RelatedTo` or `/r/RelatedTo`."""
    return normalize_relation(relation.removeprefix("/r/")) == VAGUE_RELATION


def build_template(relations: Mapping[str, Sequence[str]], relation: int, tail: str) -> str:
    """Return the sentence for an edge of the forward `relation` to `tail`, with `{head}` and perhaps `{tail}`."""
    literal = parse_literal(tail) if any(map(str.isdigit, tail)) else None
    phrase = parse_relation(relations, relation, has_literal_tail=literal is not None)
    truth_values = _ADJECTIVE_TRUTH_VALUES if phrase.form is PhraseForm.ADJECTIVE else _TRUTH_VALUES
    is_flag = tail.lower() in truth_values and (phrase.form is not PhraseForm.ACTIVE or _is_flag_verb(phrase))
    if is_flag and (predicate := build_flag_predicate(phrase, truth_values[tail.lower()])):
        return f"{{head}} {predicate}"
    if phrase.form is PhraseForm.ADJECTIVE:
        return f"{phrase.build_template()} {{tail}}"
    is_date = literal is not None and literal[0] == NodeKind.DATE
    template = phrase.build_template(is_date or bool(_YEAR_PATTERN.fullmatch(tail) and phrase.verb in _EVENT_VERBS))
    has_day = is_date and len(re.findall(r"\w+", tail)) > 2
    return re.sub(r" in {tail}$", " on {tail}", template) if has_day else template


def _is_flag_verb(phrase: RelationPhrase) -> bool:
    """Whether the ACTIVE `phrase` is complete without an object, as allows_cats, can_fly and discontinued are."""
    has_complement = phrase.words[0] in ("can", "must") and phrase.words[1:] not in ((), ("be",))
    return has_complement or bool(phrase.noun) or (phrase.is_past and len(phrase.words) == 1)


class Verbalizer:
    def __init__(
        self, names: pa.Array, relations: Mapping[str, Sequence[str]], custom_templates: Mapping[str, str]
    ) -> None:
        """`relations` has the forward relations' `labels` and `phrases`.

        `custom_templates` is facts.wording, keyed by any of those spellings.
        """
        self._get_name = lru_cache(_NAME_CACHE_SIZE)(lambda concept: names[concept].as_py())
        self.labels = relations["labels"]
        self._relations = relations
        self._get_template = lru_cache(_NAME_CACHE_SIZE)(self._split_template)
        self._custom_templates: dict[int, str] = {}
        relation_ids = {
            normalize_relation(name): relation_id
            for spellings in relations.values()
            for relation_id, name in enumerate(spellings)
        }
        for relation, text in custom_templates.items():
            if normalize_relation(relation) not in relation_ids:
                raise KgebertError(f"facts.wording names {relation!r}, which is not a relation of the graph")
            self._custom_templates[relation_ids[normalize_relation(relation)]] = text.rstrip(".")

    def verbalize_path(self, hops: Sequence[Hop], score: float) -> Fact:
        """Return {text, triples, score}. Each triple has the graph's direction, even if the hop is an inverse."""
        triples, clauses = [], []
        for start, relation, end in hops:
            is_inverse, relation = divmod(relation, len(self.labels))
            head, tail = map(self._get_name, (end, start) if is_inverse else (start, end))
            substitutions: dict[str, str] = {"{head}": head.replace("_", " "), "{tail}": tail.replace("_", " ")}
            triples.append([head, self.labels[relation], tail])
            parts = self._get_template(relation, tail)
            clauses.append("".join(substitutions.get(part, part) for part in parts))
        text = re.sub(r"^[a-z](?![a-z]*[A-Z])", lambda match: match[0].upper(), ", and ".join(clauses))
        return {"text": f"{text}.", "triples": triples, "score": score}

    def _split_template(self, relation: int, tail: str) -> list[str]:
        """Return the sentence of `relation` split at its placeholders, with an article that agrees with `tail`."""
        template = self._custom_templates.get(relation) or build_template(self._relations, relation, tail)
        article = add_indefinite_article(tail.replace("_", " ")).partition(" ")[0]
        return re.split(r"({head}|{tail})", re.sub(r"\ba (?={tail})", f"{article} ", template))

    def verbalize_distinct_paths(self, paths: Iterable[tuple[float, Sequence[Hop]]], top: int) -> list[Fact]:
        """Verbalize the first `top` of the (score, hops) `paths` whose stemmed endpoints are new."""
        facts: dict[frozenset[str], Fact] = {}
        for score, hops in paths:
            stems = [_stem_name(self._get_name(concept)) for concept in (hops[0].head, *(hop.tail for hop in hops))]
            endpoint_stems = frozenset((stems[0], stems[-1]))
            # A path that repeats a stem, such as "ships" to "ship", is uninformative.
            if len(set(stems)) == len(stems) and endpoint_stems not in facts:
                facts[endpoint_stems] = self.verbalize_path(hops, score)
                if len(facts) == top:
                    break
        return list(facts.values())


@lru_cache(_NAME_CACHE_SIZE)
def _stem_name(name: str) -> str:
    return strip_inflections(name.replace("_", " ").lower())
