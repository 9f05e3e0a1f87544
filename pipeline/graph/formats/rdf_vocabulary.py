"""The IRIs that the RDF reader interprets, and the relation names that it shares with the OBO reader."""

import polars as pl

from ....bundle.typed_graph import NodeKind
from .graph_file import UNTYPED_LITERAL
from .iri import OBO_NAMESPACE

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
XSD = "http://www.w3.org/2001/XMLSchema#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
SKOS_XL = "http://www.w3.org/2008/05/skos-xl#"
SWRL = "http://www.w3.org/2003/11/swrl#"
OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"
WIKIBASE = "http://wikiba.se/ontology#"
WIKIDATA_DIRECT = "http://www.wikidata.org/prop/direct/"
# These vocabularies describe how a graph is modelled, and not its subject.
BUILTIN_NAMESPACES = (RDF, RDFS, OWL, XSD, SKOS, SKOS_XL, OBO_IN_OWL, WIKIBASE)

TYPE = f"{RDF}type"
SUBCLASS_OF = f"{RDFS}subClassOf"
SUBPROPERTY_OF = f"{RDFS}subPropertyOf"
EQUIVALENT_CLASS = f"{OWL}equivalentClass"
OBO_DEFINITION = f"{OBO_NAMESPACE}IAO_0000115"
CLASS_PREDICATES = (TYPE, f"{WIKIDATA_DIRECT}P31")
SUBCLASS_PREDICATES = (SUBCLASS_OF, f"{WIKIDATA_DIRECT}P279")

# Predicate -> relation, named as in OBO, so that both serializations of an ontology give one graph.
STANDARD_RELATIONS = {
    TYPE: "instance_of",
    SUBCLASS_OF: "is_a",
    EQUIVALENT_CLASS: "equivalent_to",
    f"{OWL}sameAs": "same_as",
    f"{OWL}disjointWith": "disjoint_from",
    f"{OWL}inverseOf": "inverse_of",
    OBO_DEFINITION: "definition",
    f"{OBO_IN_OWL}hasDbXref": "xref",
    f"{OBO_IN_OWL}hasBroadSynonym": "broad_synonym",
    f"{OBO_IN_OWL}hasNarrowSynonym": "narrow_synonym",
    f"{OBO_IN_OWL}hasRelatedSynonym": "related_synonym",
}

_XSD_TYPES_BY_KIND = {
    NodeKind.NUMBER: (
        "decimal double float integer long int short byte nonNegativeInteger positiveInteger nonPositiveInteger "
        "negativeInteger unsignedLong unsignedInt unsignedShort unsignedByte"
    ),
    NodeKind.DATE: "date dateTime dateTimeStamp gYear gYearMonth",
    NodeKind.TIME: "time",
    NodeKind.BOOLEAN: "boolean",
    NodeKind.STRING: "anyURI token hexBinary base64Binary duration gMonth gDay gMonthDay",
}
# xsd:string is absent: it is also the datatype of a plain literal, and many files write their numbers that way.
_KIND_BY_DATATYPE = {
    f"{RDF}langString": int(NodeKind.STRING),
    **{f"{XSD}{name}": int(kind) for kind, names in _XSD_TYPES_BY_KIND.items() for name in names.split()},
}


def get_literal_kind(datatype: str) -> int:
    """Return the `TAIL_KIND` of a literal whose datatype has the IRI `datatype`."""
    return _KIND_BY_DATATYPE.get(datatype, UNTYPED_LITERAL)


def is_builtin(iri: pl.Expr) -> pl.Expr:
    return pl.any_horizontal(iri.str.starts_with(namespace) for namespace in BUILTIN_NAMESPACES)
