"""Reads RDF. Each step consumes statements from a pool, and the statements that remain become the edges."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl
import pyoxigraph as ox

from ....bundle.typed_graph import NodeKind
from .graph_file import TAIL_KIND, GraphFile, clean_names
from .iri import build_iri_names, shorten_iri
from .ontology_graph import add_dropped_note, set_triples
from .owl_expressions import expand_class_expressions
from .rdf_labels import IS_FOREIGN, drop_translations, extract_labels, find_label_ranks, inline_skos_xl_labels
from .rdf_lists import flatten_lists
from .rdf_parsing import QUOTED_TERM, convert_terms, parse_rdf_file
from .rdf_properties import PropertyTable
from .rdf_statements import (
    BLANK_PREFIX,
    IS_LITERAL,
    OBJECT,
    PREDICATE,
    SUBJECT,
    StatementPool,
    has_node,
    has_subject,
    list_nodes,
)
from .rdf_vocabulary import (
    CLASS_PREDICATES,
    EQUIVALENT_CLASS,
    OBO_IN_OWL,
    OWL,
    RDF,
    STANDARD_RELATIONS,
    SUBCLASS_PREDICATES,
    SWRL,
    TYPE,
    WIKIBASE,
    is_builtin,
)

# The subject of each of these predicates stands for another statement, which it does not assert.
_REIFICATION_PREDICATES = (f"{RDF}reifies", f"{RDF}subject", f"{OWL}annotatedSource", f"{OWL}sourceIndividual")
_OBSOLETE_MARKERS = (
    f"{OWL}DeprecatedClass",
    f"{OWL}DeprecatedProperty",
    f"{OBO_IN_OWL}ObsoleteClass",
    f"{WIKIBASE}DeprecatedRank",
)
_N3_IMPLIES = "http://www.w3.org/2000/10/swap/log#implies"


def read_rdf(path: Path, extension: str) -> GraphFile:
    """`extension` selects the syntax, such as "ttl"."""
    rdf_format = ox.RdfFormat.from_extension(extension)
    assert rdf_format is not None
    return _build_graph_file(str(path), rdf_format.name, parse_rdf_file(path, rdf_format))


def read_statements(source_name: str, format_name: str, triples: Iterable[Any]) -> GraphFile:
    """`triples` are (subject, predicate, object), as pyoxigraph terms."""
    return _build_graph_file(source_name, format_name, convert_terms(triples))


def _build_graph_file(source_name: str, format_name: str, statements: pl.DataFrame) -> GraphFile:
    pool = StatementPool(statements)
    _drop_unasserted_statements(pool)
    pool.drop("duplicate", ~pl.struct(pl.exclude("sources")).is_first_distinct())
    flatten_lists(pool)
    _drop_metadata(pool)
    inline_skos_xl_labels(pool)
    expand_class_expressions(pool)
    pool.drop("empty_value", OBJECT.str.strip_chars() == "")

    properties = PropertyTable(pool.statements)
    labels = extract_labels(pool, find_label_ranks(pool.statements))
    _drop_declarations(pool, properties)
    drop_translations(pool)
    descriptions = properties.extract_descriptions(pool)
    edges = pool.statements
    pool.mark_used(edges)
    relations = properties.name_relations(edges["predicate"], labels)

    file = GraphFile(source_name, format_name, columns={"head": "subject", "relation": "predicate", "tail": "object"})
    subclass_relations = [relations[predicate] for predicate in SUBCLASS_PREDICATES if predicate in relations]
    set_triples(file, _build_triples(edges, relations), subclass_relations, relations.get(EQUIVALENT_CLASS))
    node_names = _build_node_names(list_nodes(edges), labels, properties)
    file.names = clean_names(pl.concat([node_names, properties.build_name_rows(labels, relations.values())]))
    file.relation_descriptions = {relations[iri]: " ".join(text.split()) for iri, text in sorted(descriptions.items())}
    file.rows_read = len(statements)
    file.rows_used, file.dropped = pool.count_outcomes()
    add_dropped_note(file, "statements")
    return file


def _drop_unasserted_statements(pool: StatementPool) -> None:
    """Drop N3 formulas, rules, and statements about statements."""
    reifiers = pool.find_subjects(PREDICATE.is_in(_REIFICATION_PREDICATES) & (SUBJECT != QUOTED_TERM))
    pool.drop("statement_annotation", has_node(reifiers))
    pool.drop("quoted_statement", has_node(pl.Series([QUOTED_TERM])) | PREDICATE.eq(_N3_IMPLIES))
    rule_nodes = pool.find_subjects(PREDICATE.eq(TYPE) & OBJECT.str.starts_with(SWRL))
    pool.drop("unsupported_axiom", has_subject(rule_nodes))


def _drop_metadata(pool: StatementPool) -> None:
    """Drop the ontology's header, obsolete terms, and the bookkeeping that OBO tools add to each term."""
    ontologies = pool.find_subjects(PREDICATE.eq(TYPE) & OBJECT.eq(f"{OWL}Ontology"))
    pool.drop("ontology_metadata", has_subject(ontologies))

    is_deprecated = PREDICATE.eq(f"{OWL}deprecated") & OBJECT.str.to_lowercase().is_in(["true", "1"])
    marker_predicates = (TYPE, *SUBCLASS_PREDICATES, f"{WIKIBASE}rank")
    has_obsolete_marker = PREDICATE.is_in(marker_predicates) & OBJECT.is_in(_OBSOLETE_MARKERS)
    pool.drop("obsolete_term", has_node(pool.find_subjects(is_deprecated | has_obsolete_marker)))

    content_predicates = [*STANDARD_RELATIONS, f"{OBO_IN_OWL}hasExactSynonym"]
    is_bookkeeping = PREDICATE.str.starts_with(OBO_IN_OWL) & ~PREDICATE.is_in(content_predicates)
    pool.drop("editorial_annotation", is_bookkeeping)


def _drop_declarations(pool: StatementPool, properties: PropertyTable) -> None:
    """Drop statements that only say how the graph is modelled, such as `a owl:Class` or `rdfs:range xsd:int`."""
    is_builtin_statement = is_builtin(PREDICATE) & ~IS_LITERAL & is_builtin(OBJECT)
    is_wikibase_declaration = PREDICATE.str.starts_with(WIKIBASE) & has_subject(properties.iris)
    is_deprecation_flag = PREDICATE.eq(f"{OWL}deprecated")  # only false flags remain
    pool.drop("declaration", is_builtin_statement | is_wikibase_declaration | is_deprecation_flag)


def _build_triples(edges: pl.DataFrame, relations: dict[str, str]) -> pl.DataFrame:
    node_kind = pl.when(PREDICATE.is_in(CLASS_PREDICATES)).then(int(NodeKind.CLASS)).otherwise(int(NodeKind.ENTITY))
    return edges.select(
        shorten_iri(SUBJECT).alias("head"),
        PREDICATE.replace_strict(relations, return_dtype=pl.String).alias("relation"),
        pl.when(IS_LITERAL).then(OBJECT).otherwise(shorten_iri(OBJECT)).alias("tail"),
        pl.col("literal_kind").fill_null(node_kind).cast(pl.UInt8).alias(TAIL_KIND),
    )


def _build_node_names(nodes: pl.Series, labels: pl.DataFrame, properties: PropertyTable) -> pl.DataFrame:
    """Return (id, name) in order of precedence: English labels, local names, then labels in other languages."""
    node_labels = labels.filter(has_subject(nodes) | ~has_subject(properties.iris))
    local_names = build_iri_names(nodes.filter(~nodes.str.starts_with(BLANK_PREFIX)))
    is_labelled_code = pl.col("id").is_in(labels["subject"].implode()) & pl.col("name").str.contains("[0-9]")
    node_names = pl.concat(
        [
            node_labels.filter(~IS_FOREIGN).select(id=SUBJECT, name=OBJECT),
            local_names.filter(~is_labelled_code),
            node_labels.filter(IS_FOREIGN).select(id=SUBJECT, name=OBJECT),
        ]
    )
    return node_names.with_columns(id=shorten_iri(pl.col("id")))
