"""Validates a table whose columns were assigned by position alone, against the values of all its rows."""

import re

import polars as pl

from ....base.errors import KgebertError
from ...io import column_names
from ..relations import build_relation_map, normalize_relation
from .column_settings import COLUMNS_SETTING, ENDPOINTS, PLAIN_TABLE_HINT
from .graph_file import ROLES, GraphFile
from .missing_values import NUMBER_PATTERN, is_number, is_numeric_column
from .schema_inference import TableLayout

THIRD_COLUMN = "third column"  # of an edge list, read only to distinguish weights from further neighbours
_SAMPLE_SIZE = 50_000  # rows
_MIN_ADJACENCY_ROWS = 3
_MIN_PLAIN_TABLE_ROWS = 20
_MIN_CONNECTED_ROWS = 8  # in a smaller graph, it is normal for an edge to share nothing with the others
_MIN_DISTINCT_NODES = 10
_HEADER_LIKE_CELL = re.compile(r"[^\W\d][\w .()\[\]/%$€£#?&-]{0,39}")
_COMMON_COLUMN_PATTERN = "id|name|title|link|verb|type|label|category|value"
_CONCEPTNET_RELATION_KEYS = frozenset(build_relation_map({}))


def validate_positional_layout(rows: pl.DataFrame, file: GraphFile, layout: TableLayout) -> pl.DataFrame:
    """Raise if the values contradict head, relation, tail. Two nodes and a weight are returned as head and tail."""
    sample = rows.gather_every(len(rows) // _SAMPLE_SIZE + 1)
    if "relation" in rows and _is_weighted_edge_list(sample):
        layout.column_indices["tail"] = layout.column_indices.pop("relation")
        return rows.drop("tail").rename({"relation": "tail"})
    _reject_adjacency_list(rows, file)
    if "relation" in rows:
        _reject_misplaced_relations(sample, file, layout)
        _reject_plain_table(rows, sample, file)
    if not layout.header:
        _reject_possible_header(rows, file, layout)
    return rows


def _reject_adjacency_list(rows: pl.DataFrame, file: GraphFile) -> None:
    """In an adjacency list, each row has its own head, and what would be a relation or a weight is a node."""
    column = "relation" if "relation" in rows else THIRD_COLUMN
    if column not in rows or len(rows) < _MIN_ADJACENCY_ROWS or not _is_unique(rows["head"]):
        return
    values = rows[column].unique()
    node_count = values.is_in(pl.concat([rows["head"], rows["tail"]]).implode()).sum()
    # Numbered relations and small weights equal some numbered nodes by coincidence.
    are_nodes = node_count == len(values) if values.str.contains(NUMBER_PATTERN).all() else 4 * node_count > len(values)
    if are_nodes and 3 * len(values) > len(rows):
        setting = "relation=2" if column == "relation" else "tail=2"
        raise KgebertError(
            f"{file.source_name}: could be an adjacency list, as no head repeats and the other columns hold nodes; "
            f"if so, rename it to end in .adjlist, and if not, set {COLUMNS_SETTING}.{setting}"
        )


def _is_weighted_edge_list(sample: pl.DataFrame) -> bool:
    if not sample["tail"].str.contains(NUMBER_PATTERN).all():
        return False
    if sample["relation"].str.contains(NUMBER_PATTERN).all():
        return bool(sample["tail"].str.contains(r"[.,][0-9]*[1-9]").any())
    middle_values = set(sample["relation"]) - {""}
    return len(middle_values & set(sample["head"])) > len(middle_values) // 4


def _reject_misplaced_relations(sample: pl.DataFrame, file: GraphFile, layout: TableLayout) -> None:
    """Raise if the first or the last column looks more like the relations than the middle one does."""
    values = {role: set(sample[role]) - {""} for role in ROLES}
    known_fractions = {role: sum(map(_is_known_relation, cells)) / max(1, len(cells)) for role, cells in values.items()}
    if known_fractions["relation"] >= 0.5:
        return
    middle = values["relation"]
    for role, opposite_role in (("tail", "head"), ("head", "tail")):
        candidates, opposite = values[role], values[opposite_role]
        could_be_hub = role == "head" and (len(candidates) == 1 or len(middle) < _MIN_DISTINCT_NODES)
        has_few_values = len(middle) >= 3 * len(candidates) and not could_be_hub
        others_share_nodes = len(candidates) < len(middle) < 4 * len(middle & opposite)
        is_separate = others_share_nodes and candidates.isdisjoint(middle | opposite)
        if known_fractions[role] > 0.5 or has_few_values or is_separate:
            positions = {key: layout.column_indices[key] + 1 for key in ROLES}
            head_position, tail_position = (positions[key] for key in ROLES if key != role)
            setting = f'{{head="{head_position}", relation="{positions[role]}", tail="{tail_position}"}}'
            raise KgebertError(
                f"{file.source_name}: column {positions[role]} looks like the relations; if so, set "
                f"{COLUMNS_SETTING}={setting}, and if not, {COLUMNS_SETTING}.relation={positions['relation']} "
                f'(or "" for none); {PLAIN_TABLE_HINT}'
            )


def _reject_plain_table(rows: pl.DataFrame, sample: pl.DataFrame, file: GraphFile) -> None:
    """In a table of records, the first column is a key that no row refers to, and the second has many values."""
    if len(rows) < _MIN_PLAIN_TABLE_ROWS or 4 * sample["relation"].n_unique() <= len(sample):
        return
    if _is_unique(rows["head"]) and not rows["tail"].is_in(rows["head"].implode()).any():
        raise KgebertError(
            f"{file.source_name}: does not look like triples, as no head occurs twice and there are "
            f"{rows['relation'].n_unique():,} relations; {PLAIN_TABLE_HINT}, and if not, "
            f"set {COLUMNS_SETTING}.relation=2"
        )


def _reject_possible_header(rows: pl.DataFrame, file: GraphFile, layout: TableLayout) -> None:
    """Raise if the first row could be column names, and shares no cell with the other rows."""
    roles = ROLES if "relation" in rows else ENDPOINTS
    if len(rows) < 2:
        return
    first_row = rows.select(roles).row(0)
    if not is_number(first_row[0]) and is_numeric_column(rows["head"].slice(1, _SAMPLE_SIZE).to_list()):
        is_ambiguous = True
    elif not all(map(_HEADER_LIKE_CELL.fullmatch, first_row)):
        is_ambiguous = False
    elif "relation" in rows:
        is_ambiguous = _is_unlike_other_triples(rows)
    else:
        is_ambiguous = not all(re.search(r"\d", cell) for cell in first_row)
    if not is_ambiguous or any(rows[role].slice(1).is_in(first_row).any() for role in roles):
        return
    role = roles[1]
    raise KgebertError(
        f"{file.format_location(rows['line'][0])}: could be a header, as no other row shares a name with it; set "
        f"{COLUMNS_SETTING}.{role} to {first_row[1]!r} if it is, or to {layout.column_indices[role] + 1} if not; "
        f"{PLAIN_TABLE_HINT}"
    )


def _is_unlike_other_triples(rows: pl.DataFrame) -> bool:
    """Return whether the first row would be an unusual triple if it shared no cell with the other rows."""
    first_row = rows.select(ROLES).row(0)
    first_relation = first_row[1]
    if _is_known_relation(first_relation):
        return False
    if len(rows) >= _MIN_CONNECTED_ROWS or column_names.find_columns(first_row, _COMMON_COLUMN_PATTERN):
        return True
    # Relations are written as `lives_in` or `LIVES_IN`, whereas names and headers are often capitalized.
    relations = rows["relation"].to_list()
    is_lower_case = all(relation[:1].islower() for relation in relations)
    if not (is_lower_case or all(map(str.isupper, relations))):
        return True
    other_rows = rows.slice(1)
    return is_numeric_column(other_rows["tail"].to_list()) or not other_rows["relation"].is_unique().any()


def _is_known_relation(cell: str) -> bool:
    return normalize_relation(cell) in _CONCEPTNET_RELATION_KEYS


def _is_unique(values: pl.Series) -> bool:
    """The sample is checked first, which suffices for almost every graph."""
    return all(part.n_unique() == len(part) for part in (values.head(_SAMPLE_SIZE), values))
