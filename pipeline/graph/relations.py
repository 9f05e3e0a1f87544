"""ConceptNet's relations, merged to the 17 types that KagNet, MHGRN and QA-GNN use, in their order."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from .names import split_camel_case


class Relation(NamedTuple):
    name: str
    phrase: str  # the text between the head and the tail in a sentence
    sources: str = ""  # the other ConceptNet relations merged into it; * swaps head and tail
    symmetric: bool = False


RELATIONS = (
    Relation("antonym", "is the opposite of", "distinctfrom", symmetric=True),
    Relation("atlocation", "is found at", "locatednear"),
    Relation("capableof", "can"),
    Relation("causes", "causes", "causesdesire *motivatedbygoal"),
    Relation("createdby", "is created by"),
    Relation("isa", "is a", "instanceof definedas"),
    Relation("desires", "wants"),
    Relation("hassubevent", "involves", "hasfirstsubevent haslastsubevent hasprerequisite entails mannerof"),
    Relation("partof", "is part of", "*hasa"),
    Relation("hascontext", "is a term of"),
    Relation("hasproperty", "is"),
    Relation("madeof", "is made of"),
    Relation("notcapableof", "cannot"),
    Relation("notdesires", "does not want"),
    Relation("receivesaction", "can be"),
    Relation("relatedto", "is related to", "similarto synonym", symmetric=True),
    Relation("usedfor", "is used for"),
)
_TYPE_NAMES = frozenset(relation.name for relation in RELATIONS)


def get_relation(name: str, original_spelling: str = "") -> Relation:
    """Return the merged type `name`, or else a user's relation whose phrase is built from `original_spelling`."""
    for relation in RELATIONS:
        if relation.name == name:
            return relation
    return Relation(name, build_phrase(original_spelling or name) or name)


def build_phrase(relation: str) -> str:
    """Return the lower-case words of a relation such as `directed_by`, `/film/genre` or `birthPlace`."""
    local_name = re.sub(r"^/r/|^<?https?://.*[/#](?=[^>])", "", relation)
    words = re.findall(r"[^\s_/.:<>]+", split_camel_case(local_name).lower())
    return " ".join(words)


def is_conceptnet_relation(relation: str) -> bool:
    """Whether a user's `relation` is a ConceptNet URI, or the name of one of the 17 merged types in any spelling."""
    return relation.startswith("/r/") or normalize_relation(relation) in _TYPE_NAMES


def build_type_name(relation: str) -> str:
    """Return the type name for a relation that is not merged."""
    return re.sub(r"\s", "_", relation.lower().removeprefix("/r/"))


def normalize_relation(relation: str) -> str:
    """Return the lookup key of a relation: `/r/IsA`, `is_a` and `Is a` have the same key."""
    return "".join(relation.lower().removeprefix("/r/").replace("_", "").split())


def build_relation_map(overrides: Mapping[str, str]) -> dict[str, str]:
    """Map lookup keys to merged types. A leading * swaps head and tail, and "" drops the relation."""
    targets = {}
    for relation in RELATIONS:
        for source in (relation.name, *relation.sources.split()):
            prefix = "*" if source.startswith("*") else ""
            targets[source.lstrip("*")] = prefix + relation.name
    return targets | {normalize_relation(source): build_type_name(target) for source, target in overrides.items()}


class RelationTarget(NamedTuple):
    name: str  # of the type; "" drops the relation
    is_reversed: bool = False

    @classmethod
    def parse(cls, target: str) -> "RelationTarget":
        """Parse a value of `build_relation_map`."""
        return cls(target.removeprefix("*"), target.startswith("*"))
