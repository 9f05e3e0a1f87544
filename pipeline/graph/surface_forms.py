"""The surface forms by which a text may refer to each alias, and which of them are case-sensitive."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from ...base.function_words import ALIAS_FUNCTION_WORDS
from .alias_index import (
    FLAG_CASE_SENSITIVE,
    FLAG_CONCEPTNET,
    FLAG_DERIVED,
    FLAG_LOOKUP_ONLY,
    MAX_CAPITAL_COUNT,
    AliasEntries,
    hash_strings,
)
from .concepts import compute_cased_ids
from .names import SOURCE_CONCEPTNET, SOURCE_INTERNAL_ID

_TEXT = pl.col("text")
_QUALIFIER = r"(\pL{3}|_)[(\[][^()\[\]]*[)\]]$"
_FUNCTION_WORD = f"(?:{'|'.join(sorted(ALIAS_FUNCTION_WORDS))})"
# Pairs of (pattern, rewrite). Each is applied to the aliases and to the outputs of earlier rules that contain its
# pattern. In order, they remove a qualifier, collapse separators, remove final punctuation, split camel case, and
# remove accents and inner punctuation.
_REWRITE_RULES = (
    (_QUALIFIER, _TEXT.str.replace(_QUALIFIER, "${1}").str.strip_chars_end("_")),
    (r"[_-]{2}|^[_-]|[_-]$", _TEXT.str.replace_all("[_-]+", "_").str.strip_chars("_")),
    (r"\pL[.!?]+$", _TEXT.str.strip_chars_end(".!?")),
    (
        r"\p{Ll}\p{Lu}|\p{Lu}{2}\p{Ll}{2}",
        _TEXT.str.replace_all(r"(\p{Ll})(\p{Lu})", "${1}_${2}").str.replace_all(
            r"(\p{Lu})(\p{Lu}\p{Ll}{2})", "${1}_${2}"
        ),
    ),
    (
        r"""\pL['.]|[,;!?"()]|:_|[\u00c0-\u024f\u1e00-\u1eff–—]""",
        _TEXT.str.normalize("NFD")
        .str.replace_all(r"([A-Za-z])[\u0300-\u036f]+", "${1}")
        .str.normalize()
        .str.replace_all(r"(\pL)['.]+", "${1}")
        .str.replace_all(r"""[,:;!?"()_–—-]+""", "_")
        .str.strip_chars("_"),
    ),
)


def build_entries(aliases: pa.RecordBatch, relations: Sequence[str]) -> AliasEntries:
    """Build the alias index's entries for `aliases`. `relations` are the user's relation names, as written."""
    sources = aliases["source"].to_numpy()
    rows = pl.DataFrame({"text": aliases["name"], "alias": np.arange(len(aliases), dtype=np.int32)})
    user_rows = rows.filter(sources != SOURCE_CONCEPTNET)
    user_rows = user_rows.with_columns(compute_cased_ids(user_rows["text"]))
    derived_rows = user_rows.clear()
    for pattern, rewrite in _REWRITE_RULES:
        matching = pl.concat([user_rows, derived_rows]).filter(_TEXT.str.contains(pattern))
        changed = matching.with_columns(new=rewrite).filter(pl.col("new") != _TEXT, pl.col("new") != "")
        derived_rows = pl.concat([derived_rows, changed.select(text="new", alias="alias")])

    capital_count = _TEXT.str.count_matches(r"\p{Lu}")
    is_case_sensitive = _TEXT.str.contains(f"(?i)^{_FUNCTION_WORD}(?:[_-]{_FUNCTION_WORD})*$")
    if not _is_uppercase_graph(user_rows["text"], relations):
        is_case_sensitive |= _TEXT.str.contains(r"^\p{Lu}+$")
    parts = [rows.filter(sources == SOURCE_CONCEPTNET).with_columns(capitals=0, flags=FLAG_CONCEPTNET)]
    for part, flag in ((user_rows, 0), (derived_rows, FLAG_DERIVED)):
        part_flags = is_case_sensitive * FLAG_CASE_SENSITIVE + flag
        parts.append(part.with_columns(capitals=capital_count).with_columns(_TEXT.str.to_lowercase(), flags=part_flags))
    table = pl.concat(parts, how="vertical_relaxed")

    alias_rows = table["alias"].to_numpy()
    keys, prefixes = hash_strings(table["text"].to_arrow())
    flags = table["flags"].to_numpy() | FLAG_LOOKUP_ONLY * (sources[alias_rows] == SOURCE_INTERNAL_ID)
    capital_counts = table["capitals"].to_numpy().clip(max=MAX_CAPITAL_COUNT)
    return AliasEntries(keys, alias_rows, capital_counts.astype(np.uint8), flags.astype(np.uint8), prefixes)


def _is_uppercase_graph(names: pl.Series, relations: Sequence[str]) -> bool:
    """Return whether the graph is written in upper case by convention, so that capitals mark no abbreviation."""
    if not "".join(relations).isupper() or names.str.contains(r"\p{Ll}").any():
        return 2 * names.str.contains(r"^[\p{Lu}_-]{6,}$").sum() > len(names)
    return True
