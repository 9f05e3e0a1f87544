"""Recognizes the words that stand for a missing value. As nodes, they would connect unrelated rows."""

import re
from collections.abc import Sequence

import polars as pl

from ....base.errors import KgebertError
from .column_settings import COLUMNS_SETTING, ENDPOINTS
from .graph_file import ROLES, GraphFile

MISSING_MARKERS = ("NULL", "NaN", r"\N", "#N/A", "<NA>")  # as databases, spreadsheets and pandas write them
_AMBIGUOUS_MARKERS = ("nan", "NA", "N/A", "n/a", "None", "null")  # these are also words and codes
_ALL_MARKERS = (*MISSING_MARKERS, *_AMBIGUOUS_MARKERS)
NUMBER_PATTERN = r"^[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?$"
_SAMPLE_SIZE = 50_000  # rows
_MAX_AMBIGUOUS_TAIL_FRACTION = 0.01


def is_number(cell: str) -> bool:
    return bool(re.match(NUMBER_PATTERN, cell))


def is_numeric_column(cells: Sequence[str]) -> bool:
    """Return whether `cells` has a number, and otherwise only missing values."""
    values = [cell for cell in cells if cell and cell not in _ALL_MARKERS]
    return bool(values) and all(map(is_number, values))


def clear_missing_values(rows: pl.DataFrame, file: GraphFile, missing_setting: str | None) -> pl.DataFrame:
    """Replace each marker of a missing value by "". `missing_setting` lists the markers, or is None to infer them."""
    if missing_setting is None:
        markers = _infer_markers(rows, file)
        if "relation" in rows:
            rows = rows.with_columns(pl.col("relation").replace(MISSING_MARKERS, ""))
    else:
        markers = missing_setting.split()
    if not markers:
        return rows
    return rows.with_columns(pl.col(role).replace(markers, "") for role in ROLES if role in rows)


def _infer_markers(rows: pl.DataFrame, file: GraphFile) -> list[str]:
    """Return the heads and tails that are missing values. Raises for one that could also be a concept."""
    head_markers, tail_markers = (set(rows[role].filter(rows[role].is_in(_ALL_MARKERS))) for role in ENDPOINTS)
    candidates = sorted(head_markers | tail_markers)
    if not candidates:
        return []
    other_nodes = [rows[role].filter(~rows[role].is_in([*_ALL_MARKERS, ""])).head(_SAMPLE_SIZE) for role in ENDPOINTS]
    if pl.concat(other_nodes).str.contains(NUMBER_PATTERN).all():
        return candidates
    markers = []
    for marker in candidates:
        is_only_tail = marker not in head_markers
        head_count = rows.filter(pl.col("tail") == marker)["head"].n_unique()
        is_frequent = head_count > max(1, len(rows) * _MAX_AMBIGUOUS_TAIL_FRACTION)
        if marker in MISSING_MARKERS and is_only_tail:
            markers.append(marker)
        elif marker in MISSING_MARKERS or (is_only_tail and is_frequent):
            row_number = rows.filter(pl.any_horizontal(pl.col(ENDPOINTS) == marker))["line"][0]
            raise KgebertError(
                f"{file.format_location(row_number)}: {marker!r} could be a concept or a missing value; "
                f'set {COLUMNS_SETTING}.missing to {marker!r} to skip such rows, or to "" to keep them'
            )
    return markers
