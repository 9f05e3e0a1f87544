"""Reads OBO ontologies. Every clause (a `tag: value` line) is either used or counted as dropped."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ....bundle.typed_graph import NodeKind
from .graph_file import NAME_SCHEMA, ROLES, TAIL_KIND, GraphFile, clean_names
from .obo_parsing import QUOTED_STRING, Clause, Stanza, build_syntax_error, iter_stanzas, unescape_text
from .ontology_graph import add_dropped_note, set_triples
from .rdf_vocabulary import XSD, get_literal_kind

_STANZA_TYPES = ("Term", "Instance", "Typedef")
_LINK_TAGS = ("is_a", "instance_of", "equivalent_to", "disjoint_from", "domain", "range", "inverse_of")
# A Typedef's link to another Typedef -> the relation that the same link has in RDF.
_PROPERTY_RELATIONS = {"is_a": "subPropertyOf", "equivalent_to": "equivalentProperty"}
_UNSUPPORTED_TAGS = ("transitive_over", "holds_over_chain", "equivalent_to_chain", "disjoint_over")
_XREF_TAGS = ("xref", "xref_analog", "xref_unk", "xref_unknown")
_SYNONYM_SCOPES = ("EXACT", "BROAD", "NARROW", "RELATED")
_SYNONYM_TAGS = ("synonym", *(f"{scope.lower()}_synonym" for scope in _SYNONYM_SCOPES))  # OBO 1.0 has one tag per scope
_LOWER_BOUND_QUALIFIERS = ("cardinality", "minCardinality")
_TOKEN = re.compile(rf"{QUOTED_STRING}|(?:\\.|\S)+")
_DEFINITION = re.compile(r'"((?:\\.|[^\\])*?)"\s*(?:\[.*)?')
_TRIPLE_SCHEMA = {**dict.fromkeys(ROLES, pl.String), TAIL_KIND: pl.UInt8}


class _Triple(NamedTuple):
    head: str
    relation: str
    tail: str
    tail_kind: int = NodeKind.ENTITY


def read_obo(path: Path) -> GraphFile:
    reader = _OboReader(path)
    for stanza in iter_stanzas(path):
        reader.add_stanza(stanza)
    return reader.build_graph_file()


class _OboReader:
    """Collects rows by term id. An id may have several stanzas, and any of them may mark it as obsolete."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = GraphFile(str(path), "OBO", columns={"head": "id", "relation": "tag", "tail": "value"})
        self._clause_count = 0
        self._triples: list[_Triple] = []
        self._names: list[tuple[str, str]] = []
        self._synonyms: list[tuple[str, str]] = []
        self._property_descriptions: defaultdict[str, list[_Triple]] = defaultdict(list)
        self._property_ids: set[str] = set()
        self._obsolete_ids: set[str] = set()

    def add_stanza(self, stanza: Stanza) -> None:
        self._clause_count += len(stanza.clauses)
        if stanza.type not in _STANZA_TYPES:
            self._file.count_dropped("ontology_metadata", len(stanza.clauses))
            return
        id_clauses = [clause for clause in stanza.clauses if clause.tag == "id"]
        if len(id_clauses) != 1:
            reason = f"a [{stanza.type}] stanza must have one id, not {len(id_clauses)}"
            raise build_syntax_error(self._path, stanza.line_number, reason)
        (term_id,) = self._parse_ids(id_clauses[0], 1)
        if stanza.type == "Typedef":
            self._property_ids.add(term_id)
        for clause in stanza.clauses:
            if drop_reason := self._add_clause(term_id, clause):
                self._file.count_dropped(drop_reason)

    def build_graph_file(self) -> GraphFile:
        file = self._file
        names = [row for row in self._names + self._synonyms if row[0] not in self._obsolete_ids]
        triples = [triple for triple in self._triples if self._obsolete_ids.isdisjoint(_list_nodes(triple))]
        obsolete_count = len(self._names) + len(self._synonyms) + len(self._triples) - len(names) - len(triples)
        file.count_dropped("obsolete_term", obsolete_count)
        file.rows_read = self._clause_count
        file.rows_used = len(names) + len(triples)

        nodes = {node for triple in triples for node in _list_nodes(triple)}
        relation_ids = {triple.relation for triple in triples}
        property_names = {term_id: name for term_id, name in reversed(self._names) if term_id in self._property_ids}
        for property_id, descriptions in self._property_descriptions.items():
            if property_id in relation_ids:
                description = " ".join(triple.tail for triple in descriptions)
                file.relation_descriptions[property_names.get(property_id, property_id)] = description
            if property_id in nodes:
                triples += descriptions
            if property_id in nodes or property_id in relation_ids:
                file.rows_used += len(descriptions)
            else:
                file.count_dropped("unused_property", len(descriptions))

        table = pl.DataFrame([tuple(triple) for triple in triples], _TRIPLE_SCHEMA, orient="row")
        set_triples(file, table.with_columns(pl.col("relation").replace(property_names)), ["is_a"], "equivalent_to")
        file.names = clean_names(pl.DataFrame(names, NAME_SCHEMA, orient="row"))
        add_dropped_note(file, "clauses")
        return file

    def _add_clause(self, term_id: str, clause: Clause) -> str | None:
        """Record the one row that `clause` gives, or return the reason for dropping it."""
        tag = clause.tag
        if tag == "is_obsolete":
            return self._add_obsolete_flag(term_id, clause)
        if tag == "id" or (tag.startswith("is_") and tag != "is_a"):
            return "declaration"
        if tag in (*_LINK_TAGS, "relationship", "intersection_of", "union_of"):
            return self._add_link(term_id, clause)
        if tag in _UNSUPPORTED_TAGS:
            return "unsupported_axiom"
        if tag in ("name", "def", "comment", "property_value", *_SYNONYM_TAGS, *_XREF_TAGS):
            return self._add_annotation(term_id, clause) if clause.value else "empty_value"
        return "editorial_annotation"

    def _add_obsolete_flag(self, term_id: str, clause: Clause) -> str:
        flag = clause.value.lower()
        if flag not in ("true", "false"):
            reason = f"is_obsolete must be true or false, not {clause.value!r:.60}"
            raise build_syntax_error(self._path, clause.line_number, reason)
        if flag == "false":
            return "declaration"
        self._obsolete_ids.add(term_id)
        return "obsolete_term"

    def _add_link(self, term_id: str, clause: Clause) -> str | None:
        if not _is_unconditional(clause):
            return "unsupported_axiom"
        if clause.tag == "relationship":
            relation, tail = self._parse_ids(clause, 2)
            triple = _Triple(term_id, relation, tail)
        elif clause.tag == "intersection_of":
            *relations, tail = self._parse_ids(clause, 1, 2)
            triple = _Triple(term_id, relations[0] if relations else "is_a", tail)
        elif clause.tag == "union_of":
            triple = _Triple(self._parse_ids(clause, 1)[0], "is_a", term_id)
        else:
            tail_kind = NodeKind.CLASS if clause.tag == "instance_of" else NodeKind.ENTITY
            triple = _Triple(term_id, clause.tag, self._parse_ids(clause, 1)[0], tail_kind)
        if term_id in self._property_ids:
            triple = triple._replace(relation=_PROPERTY_RELATIONS.get(triple.relation, triple.relation))
        self._triples.append(triple)
        return None

    def _add_annotation(self, term_id: str, clause: Clause) -> str | None:
        if clause.tag == "property_value":
            return self._add_property_value(term_id, clause)
        if clause.tag in ("name", "comment"):
            text = unescape_text(clause.value)
        elif clause.tag in _XREF_TAGS:
            text = unescape_text(clause.value.partition(' "')[0])
        elif clause.tag == "def":
            text = _parse_definition(clause.value)
        else:
            text = self._parse_quoted_text(clause, clause.value)
        if not text.strip():
            return "empty_value"

        relation = _get_annotation_relation(clause)
        triple = _Triple(term_id, relation, text, NodeKind.STRING)
        if relation == "name":
            self._names.append((term_id, text))
        elif relation == "exact_synonym":
            self._synonyms.append((term_id, text))
        elif term_id not in self._property_ids:
            self._triples.append(triple)
        elif relation in ("definition", "comment"):
            self._property_descriptions[term_id].append(triple)
        else:
            return "editorial_annotation"
        return None

    def _add_property_value(self, term_id: str, clause: Clause) -> str | None:
        """The value is `property id`, or `property "text" datatype`, where the quotation marks are optional."""
        property_id, *tokens = _TOKEN.findall(clause.value)
        if not tokens:
            return "empty_value"
        is_quoted = tokens[0].startswith('"')
        value = self._parse_quoted_text(clause, tokens[0]) if is_quoted else unescape_text(tokens[0])
        if not value.strip():
            return "empty_value"
        is_literal = is_quoted or len(tokens) > 1
        tail_kind = get_literal_kind(tokens[-1].replace("xsd:", XSD)) if is_literal else NodeKind.ENTITY
        self._triples.append(_Triple(term_id, unescape_text(property_id).removesuffix(":"), value, tail_kind))
        return None

    def _parse_ids(self, clause: Clause, *allowed_counts: int) -> list[str]:
        ids = _TOKEN.findall(clause.value)
        if len(ids) not in allowed_counts:
            expected = " or ".join(map(str, allowed_counts))
            reason = f"{clause.tag} takes {expected} id(s), not {clause.value!r:.60}"
            raise build_syntax_error(self._path, clause.line_number, reason)
        return list(map(unescape_text, ids))

    def _parse_quoted_text(self, clause: Clause, value: str) -> str:
        match = re.match(QUOTED_STRING, value)
        if match is None:
            reason = f"{clause.tag} takes a text in quotation marks, not {value!r:.60}"
            raise build_syntax_error(self._path, clause.line_number, reason)
        return unescape_text(match[0][1:-1])


def _is_unconditional(clause: Clause) -> bool:
    """Return whether the link holds for every instance of the term, given the clause's qualifiers."""
    qualifiers = clause.qualifiers
    if "gci_relation" in qualifiers or "gci_filler" in qualifiers or qualifiers.get("not_necessary") == "true":
        return False
    if qualifiers.get("all_only") == "true":
        return qualifiers.get("all_some") == "true"
    lower_bounds = [qualifiers[name] for name in _LOWER_BOUND_QUALIFIERS if name in qualifiers]
    if lower_bounds:
        return any(bound.lstrip("0").isdigit() for bound in lower_bounds)
    return "maxCardinality" not in qualifiers  # "at most 2" includes none


def _parse_definition(value: str) -> str:
    """Published files have definitions with unescaped quotation marks, and without any."""
    match = _DEFINITION.fullmatch(value)
    return unescape_text(match[1] if match else value)


def _get_annotation_relation(clause: Clause) -> str:
    if clause.tag == "synonym":
        scope = next(iter(_TOKEN.findall(clause.value)[1:]), "").partition("[")[0]
        return f"{scope.lower()}_synonym" if scope in _SYNONYM_SCOPES else "related_synonym"
    if clause.tag in _XREF_TAGS:
        return "xref"
    return "definition" if clause.tag == "def" else clause.tag


def _list_nodes(triple: _Triple) -> tuple[str, ...]:
    return (triple.head, triple.tail) if triple.tail_kind in (NodeKind.ENTITY, NodeKind.CLASS) else (triple.head,)
