"""Infers the columns that hold the keys of a table's rows, from their names and their values."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from ....base.errors import KgebertError
from . import column_words as vocabulary
from .column_words import Words, strip_key_suffix
from .table import Table

_MIN_NAMED_OVERLAP = 0.5  # the fraction of its distinct values that the table in a column's name must have
_MIN_UNNAMED_OVERLAP = 0.9  # the same, for a column whose name does not say that it is a key
_MAX_CHANCE_PROBABILITY = 1e-6  # that integers are all keys by coincidence
_MIN_COVERAGE = 0.9  # the fraction of a table's integer keys that proves a reference to it
_MIN_COVERED_KEYS = 10
_NO_ROW_KEYS = ("0", "-1")  # conventional references to no row


class Reference(NamedTuple):
    table: Table
    column: str  # a unique column of `table`


class ForeignKeyFinder:
    def __init__(self, keys: Mapping[Table, str | None]) -> None:
        self.keys = keys
        self.tables = list(keys)

    def find_named_reference(self, table: Table, column: str) -> Reference | None:
        """Return the target of a column that is named after a table or its key, such as `ship_customer_id`."""
        words = table.column_words[column]
        is_own_key = column == self.keys[table]
        targets = self._find_named_tables(words)
        if is_own_key:
            targets = [target for target in targets if not self._is_key_owner(table, target)]
        if table.is_named_by(words):  # `salary` in salaries is the row's value
            targets = [target for target in targets if target is not table]
        has_key_name = strip_key_suffix(words) != words
        candidates = [
            Reference(target, target_column)
            for target in targets
            for target_column in self._list_target_columns(target, table, column)
            if target is not table or (target_column != column and not is_own_key)
        ]
        if not candidates or not len(table.get_sample(column)):
            return None
        overlaps = [self._compute_overlap(table, column, candidate) for candidate in candidates]
        overlap = max(overlaps)
        reference = candidates[overlaps.index(overlap)]
        if not has_key_name:
            # `units_on_order` is no reference to orders, but `home_team` is one to teams.
            if table.has_integers(column):
                return reference if len(words) <= len(reference.table.class_words) + 1 and overlap == 1 else None
            return reference if overlap >= _MIN_UNNAMED_OVERLAP else None
        if overlap >= _MIN_NAMED_OVERLAP:
            return reference
        if table.has_id_name(column) and len(reference.table.rows):
            raise KgebertError(
                f"{table.source_name}: only {overlap:.0%} of the values of {column!r} are in {reference.table.name}."
                f'{reference.column}; set {_format_setting(table, column)} to its table, or to "" for none'
            )
        return None

    def find_unnamed_reference(
        self, table: Table, column: str, name_columns: Mapping[Table, Sequence[str]]
    ) -> Reference | None:
        """Return the target that the values of `column` prove, such as that of `reports_to` or `origin`."""
        if not len(table.get_sample(column)):
            return None
        if table.has_integers(column):
            candidates = self._find_integer_targets(table, column)
        elif table.has_text(column):
            candidates = self._find_text_targets(table, column, name_columns)
        else:
            return None
        if len(candidates) > 1:
            names = ", ".join(candidate.table.name for candidate in candidates)
            raise KgebertError(
                f"{table.source_name}: the values of {column!r} are keys of each of {names}; "
                f'set {_format_setting(table, column)} to one of these tables, or to "" for none'
            )
        return candidates[0] if candidates else None

    def _find_named_tables(self, words: Words) -> list[Table]:
        """Return the tables whose class or key is spelled by the longest suffix of `words`."""
        stem = strip_key_suffix(words)
        for start in range(len(stem)):
            suffix = "".join(stem[start:])
            if targets := [target for target in self.tables if suffix == "".join(target.class_words)]:
                return targets
            if stem != words and (targets := [target for target in self.tables if target.is_named_by((suffix,))]):
                return targets
            key_names = {target: target.column_words[key] for target, key in self.keys.items() if key}
            if targets := [target for target, key_words in key_names.items() if key_words == words[start:]]:
                return targets
        return []

    def _is_key_owner(self, table: Table, target: Table) -> bool:
        """Return whether the key of `table` is its own, although `target` has one of the same name."""
        key = self.keys[table]
        assert key is not None
        stem = strip_key_suffix(table.column_words[key])
        if table.is_named_by(stem) or table.is_abbreviated_by(stem):
            return True
        # Of two tables that share a key, the smaller one extends the larger one.
        return (-len(table.rows), self.tables.index(table)) <= (-len(target.rows), self.tables.index(target))

    def _list_target_columns(self, target: Table, table: Table, column: str) -> list[str]:
        """Return the columns of `target` that `column` could refer to, the key first."""
        key = self.keys[target]
        last_word = table.column_words[column][-1]
        other_columns = [
            candidate
            for candidate, words in target.column_words.items()
            if candidate != key
            and (words == table.column_words[column] or words == (last_word,) or not table.has_integers(column))
            and not (table.has_id_name(column) and key and table.has_integers(column) and target.has_integers(key))
            and target.is_unique(candidate)
        ]
        return [key, *other_columns] if key else other_columns

    def _compute_overlap(self, table: Table, column: str, reference: Reference) -> float:
        """Return the fraction of the sampled distinct values of `column` that `reference` has."""
        sample = table.get_sample(column)
        is_found = sample.is_in(self._select_values(reference, sample).implode())
        counted = is_found.filter(is_found | ~sample.is_in(_NO_ROW_KEYS))
        return int(counted.sum()) / max(1, len(counted))

    def _select_values(self, reference: Reference, sample: pl.Series) -> pl.Series:
        values = reference.table.rows[reference.column]
        return values.filter(values.is_in(sample.implode()))

    def _find_text_targets(
        self, table: Table, column: str, name_columns: Mapping[Table, Sequence[str]]
    ) -> list[Reference]:
        is_role = bool(vocabulary.ROLE_WORDS.intersection(table.column_words[column])) or table.has_id_name(column)
        if len(table.get_sample(column)) < (1 if is_role else 3):
            return []
        key_references: list[Reference] = []
        other_references: list[Reference] = []
        for target, key in self.keys.items():
            code_columns = [
                name
                for name, words in target.column_words.items()
                if words[-1] in ("code", "iata", "icao", "sku", "isbn") and len(words) <= 2
            ]
            own_names = name_columns[target] if len(name_columns[target]) == 1 else ()
            for target_column in dict.fromkeys([*filter(None, [key]), *own_names, *(code_columns if is_role else ())]):
                reference = Reference(target, target_column)
                if not target.is_unique(target_column) or target.has_integers(target_column):
                    continue
                if target is table and (not is_role or table.rows[column].eq_missing(table.rows[target_column]).all()):
                    continue
                if self._compute_overlap(table, column, reference) >= _MIN_UNNAMED_OVERLAP:
                    (key_references if target_column == key else other_references).append(reference)
                    break
        return (
            self._select_by_role(table, column, key_references or other_references)
            or key_references
            or other_references
        )

    def _find_integer_targets(self, table: Table, column: str) -> list[Reference]:
        """Small integers are keys of most tables, so the column's name or an improbable overlap must select one."""
        words = table.column_words[column]
        stem = strip_key_suffix(words)
        has_id_name = table.has_id_name(column)
        if vocabulary.MEASURE_WORDS.intersection(stem) and not has_id_name:
            return []
        # Digits in `source_id` or `ship_via` are keys, but those in `home_goals` or `start_hour` are not.
        is_role = bool(stem) and stem[-1].rstrip("12") in vocabulary.ROLE_WORDS
        if is_role and not has_id_name and stem[-1] in vocabulary.AMBIGUOUS_ROLE_WORDS:
            is_role = stem == ("target",) and ("source",) in table.column_words.values()
        min_overlap = _MIN_UNNAMED_OVERLAP if has_id_name or is_role else 1
        candidates = [
            Reference(target, key)
            for target, key in self.keys.items()
            if key
            and target.has_integers(key)
            and not (target is table and table.rows[column].eq_missing(table.rows[key]).all())
            and self._compute_overlap(table, column, Reference(target, key)) >= min_overlap
        ]
        if (has_id_name or is_role) and (selected := self._select_by_role(table, column, candidates)):
            return selected
        if proven := [candidate for candidate in candidates if self._is_improbable(table, column, candidate)]:
            return proven
        is_link_end = table.rows.width == 2 and self.keys[table] is None and has_id_name
        if has_id_name and (
            covered := [candidate for candidate in candidates if self._is_covered(table, column, candidate)]
        ):
            return covered
        # A person or a parent that `_select_by_role` did not find is in a table that is absent.
        is_absent = bool((vocabulary.PERSON_ROLES | vocabulary.HIERARCHY_WORDS).intersection(stem))
        if is_link_end or (is_role and not is_absent):
            return [candidate for candidate in candidates if candidate.table is not table]
        if (has_id_name or is_role) and candidates:
            table.notes.append(
                f"{table.source_name}: {column!r} names no table, so it is read as a value; "
                f"if it refers to one, set {_format_setting(table, column)}"
            )
        return []

    def _select_by_role(self, table: Table, column: str, candidates: list[Reference]) -> list[Reference]:
        """Return the `candidates` that the words of `column` suggest."""
        words = {word.rstrip("12") for word in strip_key_suffix(table.column_words[column])}
        own = [candidate for candidate in candidates if candidate.table is table]
        others = [candidate for candidate in candidates if candidate.table is not table]

        def select_classes(references: list[Reference], classes: frozenset[str]) -> list[Reference]:
            return [reference for reference in references if classes.intersection(reference.table.class_words)]

        abbreviated = [
            candidate
            for candidate in others
            if any(candidate.table.is_abbreviated_by((word,)) for word in words - vocabulary.ROLE_WORDS)
        ]
        staff = select_classes(candidates, vocabulary.STAFF_CLASSES)
        people = select_classes(candidates, vocabulary.PERSON_CLASSES)
        rules = (
            (vocabulary.HIERARCHY_WORDS, own),
            (vocabulary.MANAGER_WORDS, [candidate for candidate in own if candidate in people]),
            (vocabulary.STAFF_ROLES, staff),
            (vocabulary.PERSON_ROLES, people),
            (words, [candidate for candidate in abbreviated if len(candidate.table.class_words) == 1] or abbreviated),
            (vocabulary.MANAGER_WORDS, own if "reports" in words or not others else []),
        )
        return next((selected for rule_words, selected in rules if words & rule_words and selected), [])

    def _is_improbable(self, table: Table, column: str, reference: Reference) -> bool:
        """Return whether the keys are so sparse that the values of `column` cannot all be among them by chance."""
        values = table.get_sample(column).cast(pl.Float64).to_numpy()
        keys = reference.table.rows[reference.column].cast(pl.Float64, strict=False)
        max_value = max(1.0, float(values.max()))
        density = max(1, int((keys <= max_value).sum())) / max_value
        # Nearly consecutive keys from 1 prove nothing, however many values there are.
        return density < 0.5 and len(values) * math.log(density) < math.log(_MAX_CHANCE_PROBABILITY)

    def _is_covered(self, table: Table, column: str, reference: Reference) -> bool:
        """Return whether `column` uses nearly all keys of another table, which has enough of them to tell."""
        key_count = len(reference.table.rows)
        if reference.table is table or key_count < _MIN_COVERED_KEYS or table.is_unique(column):
            return False
        return table.rows[column].drop_nulls().n_unique() >= _MIN_COVERAGE * key_count


def _format_setting(table: Table, column: str) -> str:
    return f"data.foreign_keys.{table.name}.{column}"
