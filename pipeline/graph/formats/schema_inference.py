"""Infers which columns of a table are the head, the relation and the tail, and raises if the file does not prove it."""

import re
import statistics
from dataclasses import dataclass

from ....base.errors import KgebertError
from ...io import column_names
from ...io.table_sources import TableSource
from .column_settings import (
    COLUMN_KEYS,
    COLUMNS_SETTING,
    ENDPOINTS,
    PLAIN_TABLE_HINT,
    ColumnSettings,
    format_column_names,
)
from .graph_file import DEFAULT_RELATION, ROLES, GraphFile
from .missing_values import is_numeric_column
from .table_header import find_table_header, has_sparql_labels

UNNAMED_TRUTH = "possible truth"  # the role of a fourth column whose sample looks like truth values
DIRECTION_VALUES = frozenset({"", "directed", "undirected", "mutual"})  # Gephi's `Type`, which is not a relation
_TRUTH_VALUE_SETS = ({"1", "-1"}, {"-1"}, {"1", "0"}, {"true", "false"}, {"1"}, {"true"})
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MAX_POSITION_DIGITS = 8
_EXCERPT_LENGTH = 60


@dataclass
class TableLayout:
    header: list[str]  # empty if there is none
    first_row: int  # the number of the first data row
    width: int
    allows_surplus_cells: bool
    column_indices: dict[str, int]  # role -> column
    is_positional: bool  # neither a name nor a setting confirms the order head, relation, tail
    default_relation: str  # for a table without a relation column

    def get_column_name(self, index: int) -> str:
        return (self.header[index] if index < len(self.header) else "") or f"column {index + 1}"


def infer_layout(source: TableSource, file: GraphFile, settings: ColumnSettings, with_relation: bool) -> TableLayout:
    """Return the layout of `source` from its sample rows, and add notes to `file`."""
    requested = {key: name for key, name in settings.items() if key in (COLUMN_KEYS if with_relation else ENDPOINTS)}
    rows = [cells for _, cells in source.sample_rows]
    has_attribute_dicts = source.header is None and all(map(_ends_with_attribute_dict, rows))
    if has_attribute_dicts:
        rows = [row[:2] for row in rows]
    width = statistics.median_high(map(len, rows))
    if source.header:
        heading_count, header = 0, source.header
    else:
        requested_names = [name for name in requested.values() if name and not name.isdecimal()]
        heading_count, header = find_table_header(rows, width, source.delimiter, requested_names, with_relation)
    if heading_count == len(rows):
        raise KgebertError(f"{source.name}: holds no rows below its header")
    for row_number, cells in source.sample_rows[:heading_count]:
        excerpt = " ".join(cells)[:_EXCERPT_LENGTH]
        file.notes.append(f"{file.format_location(row_number)}: taken as a heading, not as data: {excerpt!r}")

    data_rows = [row for row in rows[heading_count:] if row != header]
    if len(header) == width - 1 > 1 and [row[0] for row in data_rows[:3]] == ["1", "2", "3"]:
        header = ["", *header]  # R writes no name above its row numbers
    width = max(width, len(header))
    samples = [[row[index] if index < len(row) else "" for row in data_rows] for index in range(width)]
    location = file.format_location(source.sample_rows[0][0]) if source.row_unit == "line" else source.name
    assigner = _RoleAssigner(location, header, samples, with_relation)
    if not assigner.applies_to_table(requested):
        file.notes.append(f"{source.name}: has none of the layout that {COLUMNS_SETTING} gives, so it is not used")
        requested = {}
    assigner.assign_roles(requested)
    return TableLayout(
        header=header,
        first_row=source.sample_rows[heading_count][0],
        width=max(width, len(assigner.column_indices)),
        allows_surplus_cells=has_attribute_dicts,
        column_indices=assigner.column_indices,
        is_positional=assigner.is_positional,
        default_relation=assigner.default_relation,
    )


def select_relation_column(header: list[str], candidates: list[int], location: str) -> int | None:
    """Return the one of `candidates` whose name marks it as the relation. Raises if there are several."""
    matches = column_names.find_relation_columns(header, candidates)
    if len(matches) > 1:
        names = " and ".join(repr(header[index]) for index in matches[:2])
        raise KgebertError(f"{location}: both {names} could be the relation; set {COLUMNS_SETTING}.relation")
    return matches[0] if matches else None


def normalize_truth_value(cell: str) -> str:
    return cell.lower().removesuffix(".0").lstrip("+")


def _ends_with_attribute_dict(row: list[str]) -> bool:
    """networkx writes a dict of attributes after each edge."""
    return len(row) > 2 and row[2].startswith("{") and row[-1].endswith("}")


class _RoleAssigner:
    """Assigns roles to columns: first from the setting, then from the header, and last by position."""

    def __init__(self, location: str, header: list[str], samples: list[list[str]], with_relation: bool) -> None:
        self.column_indices: dict[str, int] = {}
        self.is_positional = False
        self.default_relation = DEFAULT_RELATION
        self._location = location
        self._header = header
        self._samples = samples  # the first cells of each column
        self._with_relation = with_relation

    def applies_to_table(self, requested: ColumnSettings) -> bool:
        """Return False if `requested` is evidently meant for another file, because this one lacks its columns."""
        absent_count = sum(self._resolve_column(name) is None for name in requested.values() if name)
        is_pair_table = not self._with_relation and len(self._samples) == 2
        has_known_header = bool(column_names.find_endpoint_columns(self._header))
        return not ((absent_count > 0 and is_pair_table) or (absent_count > 1 and has_known_header))

    def assign_roles(self, requested: ColumnSettings) -> None:
        self._assign_requested(requested)
        self._assign_named_endpoints()
        needs_relation = self._with_relation and "relation" not in requested
        if needs_relation:
            self._assign_relation()
        self.is_positional = not self.column_indices and "relation" not in requested
        if not self._has_endpoints():
            roles = ROLES if needs_relation else ENDPOINTS
            self._assign_by_position([role for role in roles if role not in self.column_indices])
        if "relation" in self.column_indices and "truth" not in requested:
            self._assign_truth()
        if self._with_relation:
            self._assign_label_columns()

    def _assign_requested(self, requested: ColumnSettings) -> None:
        for role, name in requested.items():
            if not name:
                continue
            index = self._resolve_column(name)
            if index is None:
                raise KgebertError(
                    f"{self._location}: {COLUMNS_SETTING}.{role} is {name!r}, but {self._describe_columns()}"
                )
            if index in self.column_indices.values():
                raise KgebertError(f"{self._location}: {COLUMNS_SETTING} gives one column two roles")
            self.column_indices[role] = index

    def _assign_named_endpoints(self) -> None:
        endpoints = column_names.find_endpoint_columns(self._header)
        if not endpoints:
            return
        if not self.column_indices and self._are_properties(*endpoints):
            raise self._build_error("cannot tell whether the rows are edges", "head, .tail")
        for role, index in zip(ENDPOINTS, endpoints, strict=True):
            if role not in self.column_indices and index not in self.column_indices.values():
                self.column_indices[role] = index

    def _are_properties(self, head_index: int, tail_index: int) -> bool:
        """Return whether columns such as `start` and `end` hold dates, or belong to rows that have their own name."""
        if self._matches(head_index, column_names.GRAPH_HEAD_PATTERN):
            return False
        values = [cell for index in (head_index, tail_index) for cell in self._samples[index] if cell]
        are_dates = bool(values) and all(map(_ISO_DATE.match, values))
        return are_dates or bool(column_names.find_columns(self._header, "name|title"))

    def _assign_relation(self) -> None:
        candidates = self._find_unassigned_columns()
        if not self._has_endpoints():  # `type` or `label` alone does not prove that the rows are edges
            candidates = [index for index in candidates if self._matches(index, column_names.RELATION_PATTERN)]
        relation_index = select_relation_column(self._header, candidates, self._location)
        if relation_index is None and self._has_endpoints():
            relation_index = self._find_column_between_endpoints(candidates)
        if relation_index is not None:
            self.column_indices["relation"] = relation_index

    def _find_column_between_endpoints(self, candidates: list[int]) -> int | None:
        """Return the only candidate if it is between the endpoints. Raises if any other candidate holds text."""
        left, right = sorted(self.column_indices[role] for role in ENDPOINTS)
        label_indices = [column_names.find_label_column(self._header, index) for index in (left, right)]
        candidates = [
            index
            for index in candidates
            if index not in label_indices and not self._matches(index, column_names.WEIGHT_PATTERN)
        ]
        if candidates == [left + 1] == [right - 1]:
            return candidates[0]
        if not all(is_numeric_column(self._samples[index]) for index in candidates):
            raise self._build_error("cannot tell which column is the relation", 'relation, or to "" if there is none')
        return None

    def _assign_by_position(self, roles: list[str]) -> None:
        """Give `roles` to the unassigned columns in order. Any further columns must be numeric."""
        indices = self._find_unassigned_columns()
        is_sparql_result = has_sparql_labels(self._header)
        if is_sparql_result:
            indices = [index for index in indices if not self._header[index].endswith("Label")]
        if len(indices) < len(set(roles) - {"relation"}):  # the sample of a column is empty
            indices = [
                index for index in range(max(len(self._samples), 2)) if index not in self.column_indices.values()
            ]
        if len(indices) < len(roles) or self._matches(indices[len(roles) - 1], column_names.WEIGHT_PATTERN):
            roles = [role for role in roles if role != "relation"]
        surplus_samples = [self._samples[index] for index in indices[len(roles) :]]
        has_surplus_text = any(any(sample) and not is_numeric_column(sample) for sample in surplus_samples)
        if len(indices) < len(roles) or has_surplus_text or self._is_plain_table_header(indices[: len(roles)]):
            raise self._build_error(f"cannot tell which columns are {', '.join(roles)}", ", .".join(roles))
        self.column_indices.update(zip(roles, indices, strict=False))
        if is_sparql_result:  # `?item ?river` states each item's river
            self.default_relation = self._header[self.column_indices["tail"]]

    def _is_plain_table_header(self, indices: list[int]) -> bool:
        """Return whether the columns at `indices` have names, of which none shows that the rows are edges."""
        names = [self._header[index] for index in indices if index < len(self._header)]
        placeholder_count = len(column_names.find_columns(names, column_names.PLACEHOLDER_PATTERN))
        if not self.is_positional or placeholder_count == len(names):
            return False
        return len(names) == len(ROLES) or bool(column_names.find_columns(self._header, "id|name|title"))

    def _assign_truth(self) -> None:
        """Data sets for triple classification mark the false triples."""
        for index in self._find_unassigned_columns():
            if set(map(normalize_truth_value, self._samples[index])) not in _TRUTH_VALUE_SETS:
                continue
            if self._matches(index, column_names.TRUTH_PATTERN):
                self.column_indices["truth"] = index
            elif not self._header and index == len(self._samples) - 1 == len(ROLES):
                self.column_indices[UNNAMED_TRUTH] = index

    def _assign_label_columns(self) -> None:
        for role in ROLES:
            if role in self.column_indices:
                label_index = column_names.find_label_column(self._header, self.column_indices[role])
                if label_index is not None and label_index in self._find_unassigned_columns():
                    self.column_indices[f"{role} name"] = label_index

    def _resolve_column(self, name: str) -> int | None:
        """Return the index for a header or a position from 1."""
        if not name.isdecimal():
            return column_names.find_named_column(self._header, name)
        is_valid = len(name) <= _MAX_POSITION_DIGITS and 1 <= int(name) <= len(self._samples)
        return int(name) - 1 if is_valid else None

    def _find_unassigned_columns(self) -> list[int]:
        """Return the columns without a role, except for empty ones, row numbers and edge directions."""
        return [
            index
            for index, sample in enumerate(self._samples)
            if index not in self.column_indices.values()
            and not DIRECTION_VALUES.issuperset(map(str.lower, sample))
            and not self._is_row_number_column(index)
        ]

    def _is_row_number_column(self, index: int) -> bool:
        if index > 0 or len(self._samples) <= 2 or not self._matches(index, column_names.ROW_NUMBER_PATTERN):
            return False
        sample = self._samples[index]
        return all(map(str.isdecimal, sample)) and len(set(sample)) == len(sample)

    def _has_endpoints(self) -> bool:
        return all(role in self.column_indices for role in ENDPOINTS)

    def _matches(self, index: int, pattern: str) -> bool:
        return index in column_names.find_columns(self._header, pattern)

    def _describe_columns(self) -> str:
        if self._header:
            return f"its columns are {format_column_names(self._header)}"
        return f"it has {len(self._samples)} fields and no known header"

    def _build_error(self, cause: str, setting_keys: str) -> KgebertError:
        hint = f"; {PLAIN_TABLE_HINT}" if self._with_relation else ""
        return KgebertError(
            f"{self._location}: {cause} ({self._describe_columns()}); "
            f"give a header or position to {COLUMNS_SETTING}.{setting_keys}{hint}"
        )
