"""A table of text cells, with the names and column statistics that schema inference asks for."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from ....base.errors import KgebertError
from ....bundle.node_kind import NodeKind
from ....bundle.node_kind_inference import parse_relation_tails
from .column_words import ID_SUFFIXES, Words, is_abbreviation, split_words

SAMPLE_SIZE = 1000  # values of a column, from which its type and the tables that it refers to are inferred


@dataclass(eq=False)
class Table:
    name: str  # the file's name without its extension, as the settings spell it
    source_name: str  # the path in messages
    format: str
    rows: pl.DataFrame  # String columns, or lists of strings; a missing value is null
    rows_read: int
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    ignored_columns: dict[str, str] = field(default_factory=dict)  # column -> the reason
    name_words: Words = ()  # of `name`, without the affixes that all tables share
    class_words: Words = ()  # `name_words` in the singular
    column_words: dict[str, Words] = field(default_factory=dict)  # for the String columns
    _uniqueness: dict[str, bool] = field(default_factory=dict)
    _samples: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def class_name(self) -> str:
        return " ".join(self.class_words)

    def find_column(self, name: str, setting: str) -> str:
        """Return the column that `name` spells in any case and with any separators. `setting` is where `name` is."""
        if name in self.column_words:
            return name
        for column in self.column_words:
            if "".join(split_words(column)) == "".join(split_words(name)):
                return column
        raise KgebertError(f"{setting}: {self.source_name} has no column {name!r}, only {', '.join(self.column_words)}")

    def is_named_by(self, words: Words) -> bool:
        """Return whether `words` are the class's name, or the table's."""
        return "".join(words) in ("".join(self.class_words), "".join(self.name_words))

    def is_abbreviated_by(self, words: Words) -> bool:
        """Return whether `words` are one word: the last of the class's name, or an abbreviation of it."""
        return len(words) == 1 and is_abbreviation(words[0], self.class_words[-1])

    def has_id_name(self, column: str) -> bool:
        words = self.column_words[column]
        return words[-1] in ID_SUFFIXES or words[0] in ("id", "fk")

    def is_unique(self, column: str) -> bool:
        """Return whether `column` has a value, and no value twice."""
        if column not in self._uniqueness:
            values = self.rows[column].drop_nulls()
            parts = (values.head(SAMPLE_SIZE), values)  # most columns are rejected by the first
            self._uniqueness[column] = len(values) > 0 and all(part.n_unique() == len(part) for part in parts)
        return self._uniqueness[column]

    def is_key_candidate(self, column: str) -> bool:
        return not self.rows[column].has_nulls() and self.is_unique(column)

    def get_sample(self, column: str) -> pl.Series:
        """Return up to SAMPLE_SIZE distinct values, from rows that are evenly spread."""
        if column not in self._samples:
            values = self.rows[column].drop_nulls()
            values = values.gather_every(1 + len(values) // (10 * SAMPLE_SIZE)).unique(maintain_order=True)
            self._samples[column] = values.gather_every(1 + len(values) // SAMPLE_SIZE)
        return self._samples[column]

    def has_integers(self, column: str) -> bool:
        sample = self.get_sample(column)
        return len(sample) > 0 and sample.str.contains("^-?[0-9]+$").all()

    def has_text(self, column: str) -> bool:
        """Return whether most values of `column` are neither digits, numbers, dates, times nor booleans."""
        sample = self.get_sample(column)
        if not len(sample) or self.has_integers(column):
            return False
        kinds, _ = parse_relation_tails(sample.to_arrow(), pl.zeros(len(sample), pl.Int64, eager=True).to_numpy())
        return bool((kinds == NodeKind.STRING).all())
