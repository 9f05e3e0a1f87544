"""Names and describes the relations of an RDF file, from the statements about its properties."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from ..relations import normalize_relation
from .graph_file import NAME_SCHEMA
from .iri import extract_local_name
from .rdf_labels import IS_FOREIGN
from .rdf_statements import IS_LITERAL, OBJECT, PREDICATE, StatementPool, has_subject, list_nodes
from .rdf_vocabulary import OBO_DEFINITION, RDF, STANDARD_RELATIONS, TYPE, WIKIBASE, is_builtin

_WIKIBASE_PREDICATE = re.compile(r"(.*)/prop/(?:[\w-]+/)*(P\d+)")
_CONTAINER_MEMBER = re.compile(rf"{re.escape(RDF)}_\d+")
_DESCRIPTION_NAMES = ("comment", "description", "definition")
_DIRECT_CLAIM = f"{WIKIBASE}directClaim"


class PropertyTable:
    """The properties that a file declares or uses. Create it before the declarations are dropped."""

    def __init__(self, statements: pl.DataFrame) -> None:
        # Wikibase describes the predicate wdt:P31 through the entity wd:P31.
        self._entity_by_predicate: dict[str, str] = dict(
            statements.filter(PREDICATE == _DIRECT_CLAIM).select("object", "subject").iter_rows()
        )
        is_declaration = PREDICATE.eq(TYPE) & is_builtin(OBJECT) & OBJECT.str.ends_with("Property")
        declared_iris = statements.filter(is_declaration)["subject"]
        used_iris = map(self._get_described_iri, statements["predicate"].unique(maintain_order=True))
        self.iris = pl.Series([*declared_iris, *used_iris, *self._entity_by_predicate.values()], dtype=pl.String)

    def extract_descriptions(self, pool: StatementPool) -> dict[str, str]:
        """Return predicate -> description. Descriptions stay in `pool` only for a property that is also a node."""
        is_description = extract_local_name(PREDICATE).is_in(_DESCRIPTION_NAMES) | PREDICATE.eq(OBO_DEFINITION)
        descriptions = pool.statements.filter(IS_LITERAL & has_subject(self.iris)).filter(is_description)
        description_predicates = descriptions["predicate"].unique().implode()
        is_property_description = IS_LITERAL & has_subject(self.iris) & PREDICATE.is_in(description_predicates)
        nodes = list_nodes(pool.statements.filter(~is_property_description))
        pool.drop("unused_property", is_property_description & ~has_subject(nodes))

        iri_by_predicate = {iri: self._get_described_iri(iri) for iri in pool.statements["predicate"].unique()}
        descriptions = descriptions.filter(has_subject(pl.Series(list(iri_by_predicate.values()), dtype=pl.String)))
        pool.mark_used(descriptions)
        texts = dict(descriptions.group_by("subject").agg(OBJECT.str.join(" ")).iter_rows())
        return {predicate: texts[iri] for predicate, iri in iri_by_predicate.items() if iri in texts}

    def name_relations(self, predicates: pl.Series, labels: pl.DataFrame) -> dict[str, str]:
        """Return predicate -> relation: its standard name, its label or its local name. No two predicates share one."""
        label_by_iri = self._get_labels(labels)
        counts = predicates.to_frame("predicate").group_by("predicate").len()
        # Among predicates with one name, the standard one and then the most frequent keeps it without a suffix.
        counts = counts.sort(PREDICATE.is_in(list(STANDARD_RELATIONS)), "len", "predicate", descending=True)
        relations = {}
        used_keys = set()
        for predicate, local_name in counts.select(PREDICATE, name=extract_local_name(PREDICATE)).iter_rows():
            if _CONTAINER_MEMBER.fullmatch(predicate):
                relations[predicate] = "member"
                continue
            name = STANDARD_RELATIONS.get(predicate) or label_by_iri.get(self._get_described_iri(predicate), local_name)
            candidates = (name, f"{name} ({_abbreviate_namespace(predicate, local_name)})")
            relation = next((text for text in candidates if normalize_relation(text) not in used_keys), predicate)
            used_keys.add(normalize_relation(relation))
            relations[predicate] = relation
        return relations

    def build_name_rows(self, labels: pl.DataFrame, relations: Collection[str]) -> pl.DataFrame:
        """Return (local name, label), which names a property in other files. This file's `relations` are excluded."""
        table = pl.DataFrame(list(self._get_labels(labels).items()), NAME_SCHEMA, orient="row")
        return table.with_columns(id=extract_local_name(pl.col("id"))).filter(~pl.col("id").is_in(list(relations)))

    def _get_labels(self, labels: pl.DataFrame) -> Mapping[str, str]:
        """A label in another language is used only if the local name is a code, such as P31."""
        is_code = extract_local_name(pl.col("subject")).str.contains("[0-9]")
        rows = labels.filter(has_subject(self.iris)).filter(~IS_FOREIGN | is_code)
        return dict(rows.unique("subject", keep="first", maintain_order=True).select("subject", "object").iter_rows())

    def _get_described_iri(self, predicate: str) -> str:
        """Return the subject of the statements that label and describe `predicate`."""
        if match := _WIKIBASE_PREDICATE.fullmatch(predicate):
            return self._entity_by_predicate.get(predicate, f"{match[1]}/entity/{match[2]}")
        return self._entity_by_predicate.get(predicate, predicate)


def _abbreviate_namespace(iri: str, local_name: str) -> str:
    """Return the last path segment of the namespace that starts with a letter: `foaf` for xmlns.com/foaf/0.1/."""
    segments = re.findall(r"(?<![\w.-])[A-Za-z][\w.-]*", iri.removesuffix(local_name))
    return segments[-1] if segments else iri
