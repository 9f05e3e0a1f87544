"""The interface of a feature: what it declares, and what it is computed from."""

import enum
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ....bundle.bundle import Bundle
from ....bundle.shard import Shard
from ...input_spec import InputSpec
from ...text.dependency_parses import Parses
from ...text.word_pairs import PlainWords, split_words

Columns = Mapping[str, np.ndarray]
PARSE_TABLES = ("paragraph_parses", "question_parses")


class FeatureSource(enum.IntEnum):
    """The highest level of data that a feature needs. Each ablation control uses the features up to one source."""

    TEXT = enum.auto()
    PARSE = enum.auto()  # also pretrained word vectors: everything that is available without the knowledge graph
    GRAPH = enum.auto()


class FeatureGroup(NamedTuple):
    """One array of a feature: categorical columns, then numeric ones. A word's numeric values lie in [0, 1]."""

    level: Literal["word", "choice", "question"]
    categorical: Mapping[str, int]  # column name -> category count
    numeric: Mapping[str, int]  # column name -> width

    @classmethod
    def for_words(cls, numeric_names: str = "", **category_counts: int) -> "FeatureGroup":
        """`numeric_names` is separated by spaces."""
        return cls("word", category_counts, dict.fromkeys(numeric_names.split(), 1))

    @classmethod
    def for_choices(cls, widths: dict[str, int]) -> "FeatureGroup":
        """Declare these numeric columns, and those that `ChoicePairs.add_lead_columns` adds."""
        return cls("choice", {}, widths | {f"{name}_lead": width for name, width in widths.items()})

    @property
    def numeric_width(self) -> int:
        return sum(self.numeric.values())

    @property
    def dtype(self) -> np.dtype:
        integer_dtype = np.uint8 if max(self.categorical.values(), default=0) <= 256 else np.int16
        column_count = len(self.categorical) + self.numeric_width
        return np.dtype((integer_dtype if self.level == "word" else np.float16, (column_count,)))


class ShardTexts:
    """A shard's words and parses, computed once for all features."""

    def __init__(self, shard: Shard, input_spec: InputSpec) -> None:
        self.shard = shard
        self.input_spec = input_spec

    @cached_property
    def plain_words(self) -> PlainWords:
        return split_words(
            [text for table in ("paragraphs", "questions") for text in self.shard[table]["text"].to_pylist()]
        )

    @cached_property
    def parses(self) -> Parses:
        return Parses(self.shard)


class Feature:
    """A feature must not read the answers, nor depend on the shard's other questions."""

    name: ClassVar[str]
    source: ClassVar[FeatureSource]
    tables: ClassVar[tuple[str, ...]] = PARSE_TABLES  # required besides `paragraphs` and `questions`

    def __init__(self, texts: ShardTexts) -> None:
        self.texts = texts

    @staticmethod
    def is_applicable(bundle: Bundle) -> bool:
        """Whether the variants that include its `source` use the feature on `bundle`."""
        return True

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        """Declare the columns that `compute_word_columns` and `compute_row_columns` return."""
        raise NotImplementedError

    def compute_word_columns(self, pairs: Any) -> Columns:
        """Return (rows,) columns. `pairs` is a ParsedWordPairs if the feature reads the parses, else a WordPairs."""
        raise NotImplementedError

    def compute_row_columns(self) -> Columns:
        """Return columns of the shape (rows,) or (rows, width), for the rows of the table `questions`."""
        raise NotImplementedError
