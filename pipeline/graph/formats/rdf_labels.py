"""Extracts the labels of nodes and properties from RDF statements, and selects among languages."""

import polars as pl

from .iri import extract_local_name
from .rdf_statements import IS_LITERAL, OBJECT, PREDICATE, SUBJECT, StatementPool, has_node
from .rdf_vocabulary import RDFS, SKOS, SKOS_XL, SUBPROPERTY_OF

# The local names of label predicates, in any vocabulary. A node's display name has the first of them that it has.
_LABEL_NAMES = ("prefLabel", "label", "name", "title", "altLabel", "alternateName", "hasExactSynonym", "hiddenLabel")
_DUBLIN_CORE_TITLE = r"^https?://purl\.org/dc/(terms|elements/1\.[01])/title$"
_LITERAL_FORM = f"{SKOS_XL}literalForm"
_LANGUAGE = pl.col("language")
_IS_MULTILINGUAL = _LANGUAGE == "mul"  # Wikidata's tag for a name that is the same in all languages
IS_FOREIGN = ~(_LANGUAGE.str.contains("^(en(-.*)?)?$") | _IS_MULTILINGUAL)


def inline_skos_xl_labels(pool: StatementPool) -> None:
    """Rewrite SKOS-XL's label nodes as SKOS's literal labels."""
    is_label_link = PREDICATE.is_in([f"{SKOS_XL}{name}Label" for name in ("pref", "alt", "hidden")])
    label_nodes = pool.find_subjects(PREDICATE == _LITERAL_FORM)
    statements = pool.drop("label_metadata", is_label_link | has_node(label_nodes))
    links = statements.filter(is_label_link).select("subject", "predicate", node="object", link_sources="sources")
    forms = statements.filter(PREDICATE == _LITERAL_FORM).drop("predicate").rename({"subject": "node"})
    labels = links.join(forms, "node", maintain_order="left_right").with_columns(
        PREDICATE.str.replace(SKOS_XL, SKOS, literal=True), sources=pl.concat_list("link_sources", "sources")
    )
    pool.add(labels)


def find_label_ranks(statements: pl.DataFrame) -> dict[str, int]:
    """Return predicate -> its index in `_LABEL_NAMES`, for the label predicates of `statements`."""
    predicates = statements.select(PREDICATE.unique()).with_columns(local_name=extract_local_name(PREDICATE))
    # Outside Dublin Core, a title is as often a job title or an honorific.
    is_other_title = (pl.col("local_name") == "title") & ~PREDICATE.str.contains(_DUBLIN_CORE_TITLE)
    label_predicates = predicates.filter(pl.col("local_name").is_in(_LABEL_NAMES), ~is_other_title)
    ranks = {predicate: _LABEL_NAMES.index(local_name) for predicate, local_name in label_predicates.iter_rows()}
    # A declared subproperty may be any kind of alias, such as an abbreviation, so it has the lowest precedence.
    subproperties = statements.filter(PREDICATE == SUBPROPERTY_OF, OBJECT.is_in([f"{RDFS}label", f"{SKOS}prefLabel"]))
    return dict.fromkeys(subproperties["subject"], len(_LABEL_NAMES)) | ranks


def extract_labels(pool: StatementPool, ranks: dict[str, int]) -> pl.DataFrame:
    """Remove the label statements from `pool`, and return them with each subject's display name first.

    Labels in other languages are returned only for a subject that has no English, untagged or multilingual one.
    """
    labels = pool.drop("other_language", IS_LITERAL & PREDICATE.is_in(list(ranks)))
    labels = labels.filter(~IS_FOREIGN | IS_FOREIGN.all().over(SUBJECT))
    pool.mark_used(labels)
    return labels.sort(PREDICATE.replace_strict(ranks, return_dtype=pl.UInt8), _IS_MULTILINGUAL, maintain_order=True)


def drop_translations(pool: StatementPool) -> None:
    """Drop each literal in another language for whose subject and predicate there is an English or untagged one."""
    has_default_language = (IS_LITERAL & ~IS_FOREIGN).any().over(SUBJECT, PREDICATE)
    pool.drop("other_language", IS_FOREIGN & has_default_language)
