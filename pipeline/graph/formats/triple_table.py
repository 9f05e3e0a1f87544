"""Reads triples from a table, and counts the rows that state none."""

import polars as pl

from ....base.errors import KgebertError
from ...io.table_sources import DelimitedSource, TableSource
from . import kgtk
from .column_settings import COLUMNS_SETTING, ENDPOINTS, ColumnSettings
from .graph_file import RELATION_ID_PREFIX, ROLES, TAIL_KIND, GraphFile, clean_names
from .missing_values import clear_missing_values
from .positional_layout import THIRD_COLUMN, validate_positional_layout
from .schema_inference import UNNAMED_TRUTH, TableLayout, infer_layout, normalize_truth_value

_FALSE_PATTERN = r"^(?i:(0|-1)(\.0)?|false|no)$"
_COMMENT_MARKER_PATTERN = r"^[#%]+ +"
_QUICK_CHECK_ROWS = 10


def read_triple_table(
    source: TableSource, settings: ColumnSettings, with_relation: bool = True, is_pair_table: bool = False
) -> GraphFile:
    """Without `with_relation`, only heads and tails are read.

    The rows of a pair table are queries and not edges: they need not be connected, and incomplete ones are kept.
    """
    if not source.sample_rows:
        raise KgebertError(f"{source.name}: holds no rows")
    file = GraphFile(source.name, source.format, row_unit=source.row_unit)
    if isinstance(source, DelimitedSource) and source.table.start > 1:
        file.notes.append(f"{file.format_location(source.table.start - 1)}: taken as a comment, not as data")
    layout = infer_layout(source, file, settings, with_relation)
    rows = _read_rows(source, layout)
    file.rows_read = len(rows)
    rows = _drop_repeated_headers(rows, file, layout)
    if source.delimiter:
        rows = _drop_commented_rows(rows, file)
    rows = _replace_line_breaks(rows, file, source.delimiter)
    rows = clear_missing_values(rows, file, settings.get("missing"))
    rows = _restore_integer_ids(rows)
    if not is_pair_table:
        if layout.is_positional:
            rows = validate_positional_layout(rows, file, layout)
        is_incomplete = pl.any_horizontal(pl.col(role) == "" for role in ROLES if role in rows)
        rows = _drop_rows(rows, is_incomplete, file, "missing_value", "a field is empty or marks a missing value")
    file.columns = {role: layout.get_column_name(index) for role, index in layout.column_indices.items()}
    file.columns.pop(UNNAMED_TRUTH, None)
    rows = _drop_false_triples(rows, file)
    if "relation" not in rows:
        rows = rows.with_columns(relation=pl.lit(layout.default_relation))
        if with_relation:
            file.notes.append(f"{source.name}: has no column of relations, so every edge is {layout.default_relation}")

    names = pl.concat([file.names, *_select_label_columns(rows)])
    if with_relation and kgtk.is_kgtk_header(layout.header):
        rows, name_rows = kgtk.extract_kgtk_names(rows, file)
        file.rows_used = len(rows) + len(name_rows)
        names = kgtk.parse_kgtk_names(pl.concat([name_rows, names]))
    file.triples = rows.select(column for column in (*ROLES, TAIL_KIND) if column in rows)
    file.names = clean_names(names)
    return file


def _read_rows(source: TableSource, layout: TableLayout) -> pl.DataFrame:
    column_indices = dict(layout.column_indices)
    min_width = 1 + max(index for role, index in column_indices.items() if role in ROLES)
    if layout.is_positional and not layout.header and "relation" not in column_indices and layout.width > min_width:
        column_indices[THIRD_COLUMN] = min_width
    max_width = None if layout.allows_surplus_cells else layout.width
    rows = source.read_columns(column_indices, layout.first_row, min_width, max_width)
    return rows.with_columns(pl.col(pl.String).fill_null("").str.strip_chars())


def _drop_rows(rows: pl.DataFrame, is_dropped: pl.Expr, file: GraphFile, reason: str, cause: str) -> pl.DataFrame:
    """Drop the rows where `is_dropped`, count them under `reason`, and note their locations with `cause`."""
    row_numbers = rows.filter(is_dropped)["line"]
    file.count_dropped(reason, len(row_numbers))
    file.add_notes(row_numbers, f"skipped, as {cause}")
    return rows.filter(~is_dropped) if len(row_numbers) else rows


def _drop_repeated_headers(rows: pl.DataFrame, file: GraphFile, layout: TableLayout) -> pl.DataFrame:
    """Concatenated files repeat the header, possibly with a byte-order mark."""
    names = {role: layout.header[index] for role, index in layout.column_indices.items() if index < len(layout.header)}
    if not names:
        return rows
    is_header = pl.all_horizontal(pl.col(role).is_in([name, f"\ufeff{name}"]) for role, name in names.items())
    data_rows = rows.filter(~is_header)
    file.count_dropped("repeated_header", len(rows) - len(data_rows))
    return data_rows


def _drop_commented_rows(rows: pl.DataFrame, file: GraphFile) -> pl.DataFrame:
    """`# owl` is a commented-out row if `owl` is a node or a number. Otherwise it is a name, such as `# 1 Dream`."""
    has_marker = pl.col("head").str.contains(_COMMENT_MARKER_PATTERN)
    if not rows.select(has_marker.any()).item():
        return rows
    unmarked_head = pl.col("head").str.replace(_COMMENT_MARKER_PATTERN, "")
    nodes = pl.concat([rows[role] for role in ENDPOINTS]).implode()
    is_comment = has_marker & (unmarked_head.is_in(nodes) | unmarked_head.str.contains(r"^\d+$"))
    rows = _drop_rows(rows, is_comment, file, "comment", "it is commented out")
    file.add_notes(rows.filter(has_marker)["line"], "read as data and not as a comment, as it has every field")
    return rows


def _replace_line_breaks(rows: pl.DataFrame, file: GraphFile, delimiter: str) -> pl.DataFrame:
    """A line break in a name becomes a space. Raises if the cell also has `delimiter`, as it then encloses rows."""
    for role in ROLES:
        if role not in rows:
            continue
        multiline_rows = rows.filter(pl.col(role).str.contains("\n", literal=True))
        if multiline_rows.is_empty():
            continue
        enclosing_rows = multiline_rows.filter(pl.col(role).str.contains(delimiter, literal=True))
        if delimiter and len(enclosing_rows):
            location = file.format_location(enclosing_rows["line"][0])
            raise KgebertError(f"{location}: the {role} holds a line break; is a quote left open?")
        rows = rows.with_columns(pl.col(role).str.replace_all(r"\s*\n\s*", " "))
    return rows


def _restore_integer_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """pandas writes ids as 2.0 in a column that had a missing value. The other endpoint shows that they are ids."""

    def matches_all(role: str, pattern: str) -> bool:
        parts = (rows[role].head(_QUICK_CHECK_ROWS), rows[role])
        return all(cells.str.contains(f"^({pattern})?$").all() for cells in parts)

    for role, opposite_role in (("head", "tail"), ("tail", "head")):
        if matches_all(opposite_role, r"-?[0-9]+") and matches_all(role, r"-?[0-9]+(\.0)?"):
            rows = rows.with_columns(pl.col(role).str.strip_suffix(".0"))
    return rows


def _drop_false_triples(rows: pl.DataFrame, file: GraphFile) -> pl.DataFrame:
    if UNNAMED_TRUTH in rows:
        values = set(map(normalize_truth_value, rows[UNNAMED_TRUTH].unique().head(_QUICK_CHECK_ROWS)))
        if values == {"1", "0"}:
            raise KgebertError(
                f"{file.source_name}: 0 in column 4 could mark a false triple; "
                f'set {COLUMNS_SETTING}.truth to 4 to skip those, or to "" to keep them'
            )
        if values == {"1", "-1"}:
            rows = rows.rename({UNNAMED_TRUTH: "truth"})
            file.columns["truth"] = "column 4"
    if "truth" not in rows:
        return rows
    return _drop_rows(rows, pl.col("truth").str.contains(_FALSE_PATTERN), file, "marked_false", "it is marked false")


def _select_label_columns(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """Return a table of (id, name) for each column such as `head_name` beside `head_id`."""
    tables = []
    for role in ROLES:
        if f"{role} name" in rows:
            table = rows.select(id=role, name=f"{role} name").unique(maintain_order=True)
            id_prefix = RELATION_ID_PREFIX if role == "relation" else ""
            tables.append(table.with_columns(id=id_prefix + pl.col("id")))
    return tables
