"""Assigns the graph's concepts their indices, their ids and their aliases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from .dictionary_encoding import dictionary_encode
from .names import ASCII_PUNCTUATION, SOURCE_CONCEPTNET, SOURCE_INTERNAL_ID, SOURCE_USER, UNICODE_PUNCTUATION

_WHITESPACE = r"[\s\x1c-\x1f]+"  # the separators of Python's `str.split`
_IRREGULAR_WHITESPACE = r"[^\S ]|[\x1c-\x1f]|  |^ | $"  # what `collapse_whitespace` would change
_NON_ASCII = r"[^\x00-\x7f]"
_CONCEPTNET_URI = "(?i)^/c/en/[^/]"


class EncodedConcepts(NamedTuple):
    ids: pl.Series  # (concepts,) strings
    heads: pl.Series  # (edges,) concept indices
    tails: pl.Series  # (edges,) concept indices; -1 for an explicit literal
    # A row for each distinct head or tail string: name, cased (its id before lower-casing), concept,
    # conceptnet (whether ConceptNet uses it) and own (whether the user's files do).
    surface_forms: pl.DataFrame


def compute_cased_ids(texts: pl.Series) -> pl.Series:
    """Vectorized `normalize_concept_name` that preserves case."""
    normalized = pl.first().str.normalize().str.replace_many([*UNICODE_PUNCTUATION], [*ASCII_PUNCTUATION])
    texts = _transform_matching(texts, _NON_ASCII, normalized)
    underscored = collapse_whitespace(pl.first()).str.replace_all(" ", "_", literal=True)
    texts = _transform_matching(texts, _WHITESPACE, underscored)
    return _transform_matching(texts, _CONCEPTNET_URI, pl.first().str.split("/").list.get(3).str.to_lowercase())


def collapse_whitespace(text: pl.Expr) -> pl.Expr:
    """Replace each run of whitespace by a space. A tab or a line break in a name would corrupt delimited output."""
    return text.str.replace_all(_WHITESPACE, " ").str.strip_chars()


def normalize_whitespace(texts: pl.Series) -> pl.Series:
    return _transform_matching(texts, _IRREGULAR_WHITESPACE, collapse_whitespace(pl.first()))


def encode_concepts(edges: pl.DataFrame, has_literal_tail: np.ndarray) -> EncodedConcepts:
    """Assign indices in order of first appearance, head before tail, as the published embedding matrices do."""
    edge_count = len(edges)
    conceptnet_edge_count = edge_count - int(edges["own"].sum())
    interleaving = np.arange(2 * edge_count, dtype=np.uint32).reshape(2, -1).T.ravel()  # head 0, tail 0, head 1, ...
    is_node = np.ones(2 * edge_count, bool)
    is_node[1::2] = ~has_literal_tail
    if has_literal_tail.any():
        interleaving = interleaving[is_node]
    texts, endpoints = dictionary_encode(pl.concat([edges["head"], edges["tail"]]).gather(interleaving))
    # ConceptNet's edges come first, and its names are already normalized ids.
    conceptnet_text_count = int(endpoints[: 2 * conceptnet_edge_count].max(initial=-1)) + 1
    ids = cased_ids = texts
    text_concepts = np.arange(len(texts), dtype=np.int32)
    is_user_text = np.zeros(len(texts), bool)
    if conceptnet_edge_count < edge_count:
        is_user_text[endpoints[2 * conceptnet_edge_count :]] = True
        cased_ids = pl.concat([texts[:conceptnet_text_count], compute_cased_ids(texts[conceptnet_text_count:])])
        lowercase_ids = cased_ids.str.to_lowercase()
        ids, text_concepts = dictionary_encode(lowercase_ids)
        # Ids keep their case where lower-casing would merge two of the user's names.
        is_shared = is_user_text & (np.bincount(text_concepts[is_user_text], minlength=len(ids))[text_concepts] > 1)
        if is_shared.any():
            rows = pl.DataFrame({"cased": cased_ids, "concept": text_concepts}).with_row_index().filter(is_shared)
            collisions = rows.filter(pl.col("cased").n_unique().over("concept") > 1)
            ids, text_concepts = dictionary_encode(lowercase_ids.scatter(collisions["index"], collisions["cased"]))
        endpoints = text_concepts[endpoints]
    if has_literal_tail.any():
        node_endpoints, endpoints = endpoints, np.full(2 * edge_count, -1, np.int32)
        endpoints[is_node] = node_endpoints
    surface_forms = pl.DataFrame(
        {
            "name": texts,
            "cased": cased_ids,
            "concept": text_concepts,
            "conceptnet": np.arange(len(texts)) < conceptnet_text_count,
            "own": is_user_text,
        }
    )
    return EncodedConcepts(ids.rename("name"), pl.Series(endpoints[::2]), pl.Series(endpoints[1::2]), surface_forms)


def look_up_ids(ids: pl.Series, concepts: EncodedConcepts) -> np.ndarray:
    """Return the concept of each of `ids`, which are spelled as in the edges, or -1."""
    surface_forms = concepts.surface_forms
    return _look_up_concepts(compute_cased_ids(ids), surface_forms["cased"], surface_forms["concept"].to_numpy())


def resolve_name_table(table: pl.DataFrame, concepts: EncodedConcepts) -> pl.DataFrame:
    """Convert rows of (id, name) to (name, concept), dropping unknown ids and empty names.

    An id matches case-insensitively only if no id in `table` matches that concept exactly.
    """
    run_ids = table["id"].rle_id()  # the names of an id are adjacent, so each id is looked up once
    ids = table["id"].filter(run_ids.diff().fill_null(1) > 0)
    run_concepts = look_up_ids(ids, concepts)
    is_unmatched = run_concepts < 0
    if is_unmatched.any():
        unnamed_concepts = np.arange(len(concepts.ids), dtype=np.int32)
        unnamed_concepts[run_concepts[~is_unmatched]] = -1
        lowercase_ids = compute_cased_ids(ids.filter(is_unmatched)).str.to_lowercase()
        run_concepts[is_unmatched] = _look_up_concepts(lowercase_ids, concepts.ids, unnamed_concepts)
    names = normalize_whitespace(table["name"])
    rows = pl.DataFrame({"name": names, "concept": run_concepts[run_ids.to_numpy()]})
    return rows.filter(pl.col("concept") >= 0, pl.col("name") != "")


def build_aliases(
    concepts: EncodedConcepts, name_tables: Sequence[pl.DataFrame], has_name: np.ndarray, has_internal_id: np.ndarray
) -> pl.DataFrame:
    """Return rows of (name, concept, source), sorted by concept.

    A concept's names from `name_tables` come first, then ConceptNet's, then those in the user's edges.
    `has_name` and `has_internal_id` are masks over the concepts; the first marks those in `name_tables`.
    """
    conceptnet_names = concepts.surface_forms.filter("conceptnet").select("name", "concept")
    user_names = concepts.surface_forms.filter("own").select("name", "concept")
    for pattern, transform in (
        (_WHITESPACE, collapse_whitespace(pl.first())),
        (_CONCEPTNET_URI, pl.first().str.split("/").list.get(3)),
    ):
        user_names = user_names.with_columns(_transform_matching(user_names["name"], pattern, transform))
    # The last segment of an IRI is a name too.
    local_names = user_names.filter(pl.col("name").str.contains(r"^<?https?://[^/]+/.*[^/#>]>?$"))
    local_names = local_names.with_columns(pl.col("name").str.extract(r"([^/#>]+)>?$"))
    is_internal_id = pl.col("name").str.contains(r"^\d+$") | pl.lit(pl.Series(has_internal_id)).gather("concept")
    is_internal_id &= pl.lit(pl.Series(has_name)).gather("concept")
    user_source = pl.when(is_internal_id).then(SOURCE_INTERNAL_ID).otherwise(SOURCE_USER)
    sources = [
        *((table, pl.lit(SOURCE_USER)) for table in name_tables),
        (conceptnet_names, pl.lit(SOURCE_CONCEPTNET)),
        (local_names, user_source),
        (user_names, user_source),
    ]
    aliases = pl.concat(table.with_columns(source=source.cast(pl.UInt8)) for table, source in sources)
    # A stable sort by concept: the low 32 bits of a key are its row.
    sort_keys = aliases["concept"].to_numpy().astype(np.int64) << 32 | np.arange(len(aliases))
    sort_keys.sort()
    aliases = aliases[sort_keys.astype(np.uint32)]
    differs_from_previous = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    return aliases.filter(differs_from_previous)


def _look_up_concepts(queries: pl.Series, keys: pl.Series, key_concepts: np.ndarray) -> np.ndarray:
    """Return for each of `queries` the concept of the equal key, or -1."""
    dictionary, codes = dictionary_encode(pl.concat([keys, queries]))
    code_concepts = np.full(len(dictionary), -1, np.int32)
    code_concepts[codes[: len(keys)]] = key_concepts
    return code_concepts[codes[len(keys) :]]


def _transform_matching(texts: pl.Series, pattern: str, transform: pl.Expr) -> pl.Series:
    """Apply `transform` only to the `texts` that contain `pattern`, which is far faster when few do."""
    rows = texts.str.contains(pattern).arg_true()
    if not len(rows):
        return texts
    return texts.clone().scatter(rows, texts.gather(rows).to_frame().select(transform).to_series())
