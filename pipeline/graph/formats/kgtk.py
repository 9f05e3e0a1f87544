"""KGTK's typed values, and the edges with which it states names: `Q1 label 'barn owl'@en`."""

import polars as pl

from ....bundle.node_kind import NodeKind
from ...io import column_names
from .graph_file import TAIL_KIND, GraphFile, split_names

_TEXT_PATTERN = r"^'(.*)'@[a-zA-Z-]+$"
_ENGLISH_PATTERN = r"'@en(-\w+)?$"
_DATE_PATTERN = r"^\^\d{4}-\d\d-\d\d"
_NAME_RELATIONS = ("label", "name", "alias")


def is_kgtk_header(header: list[str]) -> bool:
    return bool(column_names.find_columns(header, "node1"))


def extract_kgtk_names(rows: pl.DataFrame, file: GraphFile) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows that are triples, and the rows that are names as (id, name). English texts take precedence."""
    is_text = pl.col("tail").str.contains(_TEXT_PATTERN)
    is_name = pl.col("relation").is_in(_NAME_RELATIONS)
    # `node1` and `node2` also head plain edge lists, in which `name` is an ordinary relation.
    if not rows.select(is_text.any() | is_name.all()).item():
        return _parse_literals(rows), rows.select(id="head", name="tail").clear()
    is_english = ~is_text | pl.col("tail").str.contains(_ENGLISH_PATTERN)
    text_group = pl.when(is_name).then(pl.lit("label")).otherwise("relation")
    kept_rows = rows.filter(is_english | ~is_english.any().over("head", text_group))
    file.count_dropped("other_language", len(rows) - len(kept_rows))
    name_rows = kept_rows.filter(is_name).sort(pl.col("relation") == "alias", maintain_order=True)
    return _parse_literals(kept_rows.filter(~is_name)), name_rows.select(id="head", name="tail")


def parse_kgtk_names(names: pl.DataFrame) -> pl.DataFrame:
    """Split lists of names, and remove their quotation marks and language tags."""
    return split_names(names).with_columns(_unquote_text(pl.col("name")))


def _parse_literals(rows: pl.DataFrame) -> pl.DataFrame:
    tail = pl.col("tail")
    is_text = tail.str.contains(_TEXT_PATTERN)
    is_date = tail.str.contains(_DATE_PATTERN)
    if not rows.select((is_text | is_date).any()).item():
        return rows
    # The suffix is Wikidata's precision: 9 is a year, and 10 a month.
    date_length = pl.when(tail.str.contains(r"/\d$")).then(4).when(tail.str.ends_with("/10")).then(7).otherwise(10)
    text = pl.when(is_text).then(_unquote_text(tail)).when(is_date).then(tail.str.slice(1, date_length)).otherwise(tail)
    kind = pl.when(is_text).then(int(NodeKind.STRING)).when(is_date).then(int(NodeKind.DATE))
    return rows.with_columns(text.alias("tail"), kind.cast(pl.UInt8).alias(TAIL_KIND))


def _unquote_text(text: pl.Expr) -> pl.Expr:
    return text.str.replace(_TEXT_PATTERN, "$1").str.replace_all(r"\\(['|])", "$1")
