"""A bundle's directory: its header, and access to its shards."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..base.digests import hash_input, hash_value, list_files
from ..base.errors import KgebertError
from ..base.file_io import check_format_version, read_json, write_json
from .adjacency import AdjacencyIndex
from .schema import FORMAT_VERSION
from .shard import EMPTY_VOCABULARY, Concepts, Shard, Vocabulary, format_shard_name
from .typed_graph import TypedGraph

ADJACENCY_DIRECTORY = "graph"
_DATA_SUFFIXES = (".parquet", ".npy", ".arrow")


@dataclass(frozen=True)
class Bundle:
    directory: Path
    fingerprint: str  # equal for bundles with the same content, whatever their location
    task: str  # the name of its questions' task
    splits: dict[str, dict[str, int]]  # "train" and "dev" -> counts of shards, paragraphs, questions and labelled
    entity_count: int  # the maximum number of entities of a question
    entity_dim: int
    relations: list[str]  # by id, inverses included
    graph: dict[str, Any]  # how to compute the same features for new text; a trained model keeps a copy
    made_with: dict[str, Any] = field(default_factory=dict)  # the settings of its questions
    phrases: list[str] = field(default_factory=list)  # the natural-language phrase of each forward relation
    format_version: int = FORMAT_VERSION

    @classmethod
    def open(cls, directory: Path) -> "Bundle":
        path = directory / "bundle.json"
        if not path.is_file():
            raise KgebertError(f"{directory}: not a bundle (it has no bundle.json); `kgebert run bundle` builds one")
        header = read_json(path)
        try:
            check_format_version(path, header.get("format_version"), FORMAT_VERSION)
            return cls(directory, **header)
        except (AttributeError, TypeError) as error:
            raise KgebertError(f"{path}: damaged ({error})") from None

    def write_header(self) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "directory"}
        write_json(self.directory / "bundle.json", fields)

    @property
    def relation_texts(self) -> dict[str, list[str]]:
        """The forward relations' `labels` and `phrases`."""
        return {"labels": self.relations[: len(self.phrases)], "phrases": self.phrases}

    @cached_property
    def concepts(self) -> Concepts:
        return Concepts.read(self.directory)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.read(self.directory) if self.format_version > 1 else EMPTY_VOCABULARY

    @cached_property
    def adjacency(self) -> AdjacencyIndex | None:
        """The graph's adjacency index, which only a bundle of questions about the graph has."""
        if "links" not in self.graph.get("stages", ()):
            return None
        return AdjacencyIndex.read(self.directory / ADJACENCY_DIRECTORY)

    @cached_property
    def typed_graph(self) -> TypedGraph:
        """`adjacency` with its literals, classes and aliases, for a bundle of questions about the graph."""
        return TypedGraph.read(self.directory / ADJACENCY_DIRECTORY)

    def hash_content(self, *splits: str) -> str:
        """Return a digest of the current data files of `splits`, or by default of the whole bundle."""
        names = list_files(self.directory)
        if splits:
            names = [name for name in names if name.partition("/")[0] in splits]
        return hash_value({name: hash_input(self.directory / name) for name in names if name.endswith(_DATA_SUFFIXES)})

    def count_questions(self, split: str) -> int:
        return self.splits.get(split, {}).get("questions", 0)

    def read_shard(self, directory: Path, *table_names: str) -> Shard:
        """Read a shard's tables, and attach `adjacency`, or for a table of parses `concepts` and `vocabulary`."""
        shard = Shard.read(directory, *table_names)
        if self.adjacency:
            return replace(shard, adjacency=self.adjacency)
        has_parses = any(name.endswith("parses") for name in table_names)
        return replace(shard, concepts=self.concepts, vocabulary=self.vocabulary) if has_parses else shard

    def list_shard_directories(self, split: str) -> list[Path]:
        shard_count = self.splits[split]["shards"]
        return [self.directory / split / format_shard_name(index) for index in range(shard_count)]

    def iter_shards(self, split: str, *table_names: str) -> Iterator[Shard]:
        return (self.read_shard(directory, *table_names) for directory in self.list_shard_directories(split))
