"""The merge stage: combines a ConceptNet dump and users' triples into indexed concepts and typed edges."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ...base.errors import KgebertError
from ...base.file_io import write_json
from ...base.progress import console
from ...bundle.node_kind import NodeKind
from ...bundle.node_kind_inference import is_class_relation_name
from ..settings import GraphSettings
from .concepts import (
    EncodedConcepts,
    build_aliases,
    collapse_whitespace,
    encode_concepts,
    look_up_ids,
    resolve_name_table,
)
from .formats.conceptnet import read_english_edges
from .formats.dispatch import read_graph_files
from .formats.graph_file import RELATION_ID_PREFIX, TAIL_KIND, GraphFile
from .index import NAME_TABLE, RELATION_TEXTS
from .literal_nodes import LiteralCollector
from .names import SOURCE_USER
from .node_types import NodeTypes, assign_node_types, build_concept_mask
from .relations import (
    RELATIONS,
    RelationTarget,
    build_relation_map,
    build_type_name,
    is_conceptnet_relation,
    normalize_relation,
)
from .tables.reader import read_tables

MAX_RELATIONS = 16_000  # with the inverses, the ids fit in an int16
_IS_LITERAL = pl.col(TAIL_KIND).fill_null(NodeKind.ENTITY.value) > NodeKind.CLASS.value


def build_merged_graph(
    output_directory: Path,
    dump: Path | None,
    settings: GraphSettings,
    triples: Sequence[Path] = (),
    dump_rows: int | None = None,
    names: Sequence[Path] = (),
    columns: Mapping[str, str] | None = None,
    tables: Sequence[Path] = (),
    table_schema: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, int]:
    """Write the concepts, their aliases, the relations, and the edges in input order, with duplicates."""
    if not dump and not triples and not tables:
        raise KgebertError("there is no graph: set data.conceptnet, data.triples or data.tables")
    merger = GraphMerger(settings)
    if dump:
        merger.add_conceptnet(dump, dump_rows)
    inherited_paths = [path for path in names if path.name == NAME_TABLE]
    files, name_tables = read_graph_files(triples, columns, [path for path in names if path not in inherited_paths])
    name_tables |= {str(path): pl.read_parquet(path, glob=False) for path in inherited_paths}
    files += read_tables(tables, table_schema or {})
    while files:  # each file's strings are freed as soon as the merger has what it needs
        for note in files[0].notes:
            console.print(note)
        merger.add_file(files.pop(0))
    merged = merger.build_graph(name_tables)
    if name_tables:
        pq.write_table(
            pl.concat(name_tables.values()).to_arrow(), output_directory / NAME_TABLE, write_statistics=False
        )
    for name, table in (("concepts", merged.ids.to_frame()), ("aliases", merged.aliases), ("edges", merged.edges)):
        # Unlike polars, Arrow reports a full disk as an OSError.
        pq.write_table(
            table.to_arrow(), output_directory / f"{name}.parquet", use_dictionary=False, write_statistics=False
        )
    write_json(output_directory / "relations.json", merged.relations)
    write_json(output_directory / RELATION_TEXTS, merged.relation_texts)
    if merged.node_types:
        merged.node_types.write(output_directory)
    return merger.stats | {"concepts": len(merged.ids), "aliases": len(merged.aliases)}


class MergedGraph(NamedTuple):
    ids: pl.Series
    aliases: pl.DataFrame  # name, concept, source
    edges: pl.DataFrame  # head, relation, tail, weight, own (true for an edge from the user's files)
    relations: list[str]  # ConceptNet's types, whether or not an edge has them, and then the user's
    relation_texts: dict[str, dict[str, str]]
    node_types: NodeTypes | None  # None for ConceptNet alone


class GraphMerger:
    """Accumulates edges. `add_conceptnet`, if it is called, must precede `add_file`."""

    def __init__(self, settings: GraphSettings) -> None:
        self.settings = settings
        self._relation_map = build_relation_map(settings.relations)
        counter_names = (
            "rows_read",
            "rows_kept",
            "dropped_language",
            "dropped_relation",
            "dropped_name",
            "dropped_by_reader",
        )
        self.stats = dict.fromkeys(counter_names, 0)
        self.dropped: Counter[str] = Counter()  # reason -> the number of rows of the user's files
        self._edge_tables: list[pl.DataFrame] = []
        self._subclass_tables: list[pl.DataFrame] = []
        self._literals = LiteralCollector()
        self._descriptions: dict[str, str] = {}  # keyed by lookup key
        self._embedded_name_tables: list[pl.DataFrame] = []
        self._seen_keys: set[str] = set()  # the lookup keys of all input relations
        self._original_spellings: dict[str, str] = {}  # type -> its first spelling in the user's files
        self._has_conceptnet = False
        self._overridden_keys = set(map(normalize_relation, settings.relations))
        self._user_types: dict[str, str] = {}  # lookup key -> type, for the relations that are not merged
        self._labels: dict[str, str] = {}  # type -> label, for the relations that are not merged

    def add_conceptnet(self, dump: Path, expected_row_count: int | None) -> None:
        rows, row_count = read_english_edges(dump)
        # ConceptNet 5.6 has no published checksum, so its row count is checked instead.
        if expected_row_count not in (None, row_count):
            raise KgebertError(
                f"{dump}: has {row_count:,} rows, not {expected_row_count:,}; delete it to download it again"
            )
        lowercase_names = pl.col("head", "tail").str.to_lowercase()
        typed_edges = self._map_relations(rows.with_columns(lowercase_names), is_user_file=False)
        valid_edges = typed_edges.filter(_is_valid_name("head", self.settings) & _is_valid_name("tail", self.settings))
        if valid_edges.is_empty():
            raise KgebertError(f"{dump}: none of its {row_count:,} rows is an English edge with a known relation")
        self._has_conceptnet = True
        self._edge_tables.append(valid_edges.with_columns(own=False))
        self._add_counts(
            rows_read=row_count,
            rows_kept=len(valid_edges),
            dropped_language=row_count - len(rows),
            dropped_relation=len(rows) - len(typed_edges),
            dropped_name=len(typed_edges) - len(valid_edges),
        )

    def add_file(self, file: GraphFile) -> None:
        used_row_count = file.count_used_rows()
        tail_kinds = pl.col(TAIL_KIND) if TAIL_KIND in file.triples.columns else pl.lit(None)
        rows = file.triples.select("relation", "head", "tail", tail_kinds.cast(pl.UInt8).alias(TAIL_KIND))
        edges = self._map_relations(rows, is_user_file=True)
        if edges.is_empty() and len(rows):
            raise KgebertError(f"{file.source_name}: graph.relations drops all of its {len(rows):,} rows")
        # Where a row gives several triples, it is still used if graph.relations drops some of them.
        dropped_row_count = len(rows) - len(edges) if used_row_count == len(rows) else 0
        self.dropped += file.dropped + Counter(dropped_by_graph_relations=dropped_row_count)
        self._add_counts(
            rows_read=used_row_count + file.dropped.total(),
            rows_kept=used_row_count - dropped_row_count,
            dropped_relation=dropped_row_count,
            dropped_by_reader=file.dropped.total(),
        )

        is_literal = edges.select(_IS_LITERAL).to_series()
        if is_literal.any():
            literal_indices = np.full(len(edges), -1, np.int32)
            literal_indices[is_literal.to_numpy()] = self._literals.add_literals(edges.filter(is_literal))
            edges = edges.with_columns(literal=literal_indices)
        self._edge_tables.append(edges.with_columns(weight=1.0, own=True, has_internal_ids=file.has_internal_ids))
        self._embedded_name_tables.append(file.names)
        self._subclass_tables.append(file.subclass_edges)
        for relation, description in file.relation_descriptions.items():
            self._descriptions.setdefault(normalize_relation(relation), description)

    def build_graph(self, name_tables: Mapping[str, pl.DataFrame]) -> MergedGraph:
        """`name_tables` maps file names to tables of (id, name), which take precedence over names in graph files."""
        for relation in self.settings.relations:
            if normalize_relation(relation) not in self._seen_keys:
                raise KgebertError(f"graph.relations: the graph has no relation {relation!r}")
        edges = pl.concat(self._edge_tables, how="diagonal")
        self._edge_tables = []
        relations = self._list_relations(edges)
        edges = edges.with_columns(pl.col("relation").cast(pl.Enum(relations)).to_physical().cast(pl.Int16))
        literal_indices = np.full(len(edges), -1, np.int32)
        if "literal" in edges.columns:
            literal_indices = edges["literal"].fill_null(-1).to_numpy()
        has_literal_tail = literal_indices >= 0
        concepts = encode_concepts(edges, has_literal_tail)
        edges = edges.with_columns(head=concepts.heads, tail=concepts.tails)

        concept_name_tables, relation_display_names = self._resolve_names(name_tables, concepts)
        has_name = build_concept_mask(len(concepts.ids), *(table["concept"] for table in concept_name_tables))
        has_user_edges = TAIL_KIND in edges.columns
        has_internal_id = np.zeros(len(concepts.ids), bool)
        if has_user_edges:
            internal_edges = edges.select("head", "tail").filter(edges["has_internal_ids"])
            has_internal_id = build_concept_mask(len(concepts.ids), *internal_edges)
        aliases = build_aliases(concepts, concept_name_tables, has_name, has_internal_id)
        texts = self._collect_relation_texts(relation_display_names)

        node_types = None
        if has_user_edges:
            spellings = self._original_spellings | relation_display_names
            named_class_relations = [
                index for index, name in enumerate(relations) if is_class_relation_name(spellings.get(name, name))
            ]
            node_types = assign_node_types(
                edges.filter("own"), self._encode_subclass_edges(concepts), aliases, has_name, named_class_relations
            )
        edges = edges.select("head", "relation", "tail", "weight", "own")
        graph = MergedGraph(concepts.ids, aliases, edges, relations, texts, node_types)
        return self._append_literals(graph, literal_indices) if has_literal_tail.any() else graph

    def _add_counts(self, **counts: int) -> None:
        for name, count in counts.items():
            self.stats[name] += count

    def _list_relations(self, edges: pl.DataFrame) -> list[str]:
        merged_types = [relation.name for relation in RELATIONS]
        relations = list(dict.fromkeys(merged_types + _get_distinct_values(edges["relation"]).to_list()))
        if len(relations) > MAX_RELATIONS:
            raise KgebertError(
                f"data.triples: {len(relations):,} relations, above the limit of {MAX_RELATIONS:,}; "
                "if the columns come in another order, set data.graph_columns"
            )
        return relations

    def _resolve_names(
        self, name_tables: Mapping[str, pl.DataFrame], concepts: EncodedConcepts
    ) -> tuple[list[pl.DataFrame], dict[str, str]]:
        """Return tables of (name, concept) in order of precedence, and type -> display name for named relations."""
        concept_name_tables = []
        relation_display_names: dict[str, str] = {}
        embedded_tables = [("", pl.concat(self._embedded_name_tables))] if self._embedded_name_tables else []
        for source, table in [*name_tables.items(), *embedded_tables]:
            if table.is_empty():
                continue
            concept_name_tables.append(resolve_name_table(table, concepts))
            table_relation_names = self._find_relation_names(table)
            relation_display_names = table_relation_names | relation_display_names
            # A newer graph may share no id with the table that it inherits from a model.
            must_match = source and Path(source).name != NAME_TABLE
            if must_match and concept_name_tables[-1].is_empty() and not table_relation_names:
                raise KgebertError(
                    f"{source}: names nothing in the graph; its ids are such as {table['id'][0]!r:.60}, "
                    f"and the graph's such as {concepts.surface_forms['name'][-1]!r:.60}"
                )
        return concept_name_tables, relation_display_names

    def _collect_relation_texts(self, display_names: dict[str, str]) -> dict[str, dict[str, str]]:
        """Return the content of RELATION_TEXTS. Each of its tables is keyed by type."""
        descriptions = {
            name: self._descriptions[normalize_relation(original)]
            for name, original in self._original_spellings.items()
            if normalize_relation(original) in self._descriptions
        }
        optional_texts = {"labels": self._labels, "descriptions": descriptions}
        texts = {"written": self._original_spellings, "named": display_names}
        return texts | {key: table for key, table in optional_texts.items() if table}

    def _encode_subclass_edges(self, concepts: EncodedConcepts) -> pl.DataFrame:
        edges = pl.concat(self._subclass_tables)
        if edges.is_empty():
            return edges
        edges = pl.DataFrame({column.name: look_up_ids(column, concepts) for column in edges})
        return edges.filter(pl.col("head") >= 0, pl.col("tail") >= 0)

    def _append_literals(self, graph: MergedGraph, literal_indices: np.ndarray) -> MergedGraph:
        """Add the explicit literals as the last nodes. `literal_indices` has each edge's provisional index, or -1."""
        assert graph.node_types is not None
        literals, literal_rows = self._literals.build_nodes()
        literal_concepts = np.arange(len(literals), dtype=np.int32) + len(graph.ids)
        tails = np.where(literal_indices >= 0, literal_concepts[literal_rows][literal_indices], graph.edges["tail"])
        aliases = literals.select(name="text", concept=literal_concepts, source=pl.lit(SOURCE_USER, pl.UInt8))
        return graph._replace(
            ids=pl.concat([graph.ids, literals["id"]]),
            aliases=pl.concat([graph.aliases, aliases]),
            edges=graph.edges.with_columns(tail=tails),
            node_types=graph.node_types._replace(
                kinds=np.concatenate([graph.node_types.kinds, literals["kind"]]),
                values=np.concatenate([graph.node_types.values, literals["value"]]),
            ),
        )

    def _map_relations(self, rows: pl.DataFrame, is_user_file: bool) -> pl.DataFrame:
        """Replace each relation by its type. Swap the endpoints of reversed ones, and drop those without a type."""
        type_names, reversed_relations = {}, []
        for relation in _get_distinct_values(rows["relation"]):
            self._seen_keys.add(normalize_relation(relation))
            target = self._map_user_relation(relation) if is_user_file else self._look_up_relation(relation)
            type_names[relation] = target.name
            if target.is_reversed:
                reversed_relations.append(relation)
        if reversed_relations:
            is_reversed = pl.col("relation").is_in(reversed_relations)
            if TAIL_KIND in rows.columns:
                for relation in rows.filter(is_reversed, _IS_LITERAL)["relation"].head(1):
                    raise KgebertError(f"graph.relations: {relation!r} cannot be reversed, as its tails are literals")
                is_reversed_class = is_reversed & (pl.col(TAIL_KIND) == NodeKind.CLASS.value)
                tail_kinds = pl.when(is_reversed_class).then(NodeKind.ENTITY.value).otherwise(TAIL_KIND)
                rows = rows.with_columns(tail_kinds.cast(pl.UInt8).alias(TAIL_KIND))
            rows = rows.with_columns(
                head=pl.when(is_reversed).then("tail").otherwise("head"),
                tail=pl.when(is_reversed).then("head").otherwise("tail"),
            )
        typed_edges = rows.with_columns(pl.col("relation").replace_strict(type_names, return_dtype=pl.String))
        if "" in type_names.values():
            typed_edges = typed_edges.filter(pl.col("relation") != "")
        return typed_edges

    def _look_up_relation(self, relation: str) -> RelationTarget:
        """Return the target in ConceptNet's table as `graph.relations` overrides it. Unknown relations are dropped."""
        return RelationTarget.parse(self._relation_map.get(normalize_relation(relation), ""))

    def _map_user_relation(self, relation: str) -> RelationTarget:
        """Return the target of a relation in the user's triples, and record its original spelling."""
        key = normalize_relation(relation)
        type_name = build_type_name(relation)
        is_shared = self._has_conceptnet and key in self._relation_map and is_conceptnet_relation(relation)
        if self.settings.merge_user_relations:
            self._relation_map.setdefault(key, type_name)
        if self.settings.merge_user_relations or is_shared or key in self._overridden_keys:
            target = self._look_up_relation(relation)
        else:
            target = RelationTarget(self._user_types.setdefault(key, type_name))
            self._labels.setdefault(target.name, " ".join(relation.split()))
        if target == RelationTarget(type_name):
            self._original_spellings.setdefault(type_name, relation)
        return target

    def _find_relation_names(self, table: pl.DataFrame) -> dict[str, str]:
        """Return the first name in `table` for each of the user's relations, such as `instance of` for P31."""
        type_names = {}
        for name, original in self._original_spellings.items():
            type_names[RELATION_ID_PREFIX + original] = name
            if not original.isdecimal():  # nodes and relations are numbered independently
                type_names[original] = name
        rows = table.filter(pl.col("id").is_in(list(type_names))).select("id", collapse_whitespace(pl.col("name")))
        return {type_names[original]: name for original, name in rows.reverse().iter_rows()}


def _is_valid_name(column: str, settings: GraphSettings) -> pl.Expr:
    letter_class = r"\p{L}\p{N}" if settings.digits else r"\p{L}"
    return pl.col(column).str.contains(f"^[_-]*[{letter_class}][{letter_class}_-]*$")


def _get_distinct_values(values: pl.Series) -> pl.Series:
    return values.unique(maintain_order=True)
