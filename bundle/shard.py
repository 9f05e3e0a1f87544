"""A shard: some paragraphs and all their questions, as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..base.errors import KgebertError
from ..base.ragged import find_run_offsets, split_by_budget
from .adjacency import AdjacencyIndex
from .array_io import convert_load_errors, map_array
from .quantization import Matrix, QuantizedMatrix
from .schema import SCHEMAS, SPACES

_MAX_CHUNK_CHARACTERS = 2_000_000  # of paragraph text, counted again for each question
_PARQUET_OPTIONS: dict[str, Any] = {"compression": "zstd", "compression_level": 3, "write_statistics": False}
# A question's paths repeat their concepts and have sorted scores, which dictionary indices would hide from zstd.
_PATH_ENCODINGS: dict[str, Any] = {
    "use_dictionary": ["id", "question", "relations.list.element.list.element"],
    "use_byte_stream_split": ["score"],
}


@dataclass(frozen=True)
class Concepts:
    """Degrees and embeddings of the concepts in mentions and paths. Row i of each array belongs to `ids[i]`."""

    ids: np.ndarray  # ascending
    degree: np.ndarray
    transe: Matrix  # its rows are read as float32, like those of the next two
    deepwalk: Matrix
    glove: Matrix
    relations: np.ndarray  # TransE's vector for each forward relation
    names: pa.Array | None = None  # display names
    path_only_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # those in no mention

    @property
    def mentioned_ids(self) -> np.ndarray:
        return np.setdiff1d(self.ids, self.path_only_ids)

    def find_rows(self, concepts: np.ndarray) -> np.ndarray:
        """Return the row index of each of `concepts`, which must all be in `ids`."""
        return np.searchsorted(self.ids, concepts)

    @classmethod
    def read(cls, directory: Path) -> "Concepts":
        with convert_load_errors(directory / "concepts.parquet") as path:
            table = pq.ParquetFile(path).read(use_threads=False)
            ids, degree = table["concept"].to_numpy(), table["degree"].to_numpy()
            names = table["name"].combine_chunks()
        # Format version 1 has only mentioned concepts.
        path_only_ids = ids[~table["mentioned"].to_numpy()] if "mentioned" in table.column_names else ids[:0]
        arrays = (map_array(directory / f"{name}.npy") for name in SPACES)
        # Format versions 1 and 2 hold float32.
        transe, deepwalk, glove = (QuantizedMatrix(array) if array.dtype.names else array for array in arrays)
        relations = map_array(directory / "relations.npy")
        return cls(ids, degree, transe, deepwalk, glove, relations, names, path_only_ids)

    def write(self, directory: Path, names: pa.Array) -> None:
        is_mentioned = ~np.isin(self.ids, self.path_only_ids)
        table = pa.table({"concept": self.ids, "name": names, "degree": self.degree, "mentioned": is_mentioned})
        pq.write_table(table, directory / "concepts.parquet", compression="zstd")
        np.save(directory / "relations.npy", self.relations)
        for name in SPACES:
            matrix = getattr(self, name)
            np.save(directory / f"{name}.npy", matrix.source if isinstance(matrix, QuantizedMatrix) else matrix)


@dataclass(frozen=True)
class Vocabulary:
    """The pretrained vectors of the texts' lower-cased lemmas. They are independent of the knowledge graph."""

    words: pa.Array
    vectors: np.ndarray  # (words, dim) float32

    @classmethod
    def read(cls, directory: Path) -> "Vocabulary":
        with convert_load_errors(directory / "words.parquet") as path:
            words = pq.ParquetFile(path).read(use_threads=False)["word"].combine_chunks()
        return cls(words, map_array(directory / "words.npy"))

    def write(self, directory: Path) -> None:
        pq.write_table(pa.table({"word": self.words}), directory / "words.parquet")
        np.save(directory / "words.npy", self.vectors)


EMPTY_VOCABULARY = Vocabulary(pa.nulls(0, pa.string()), np.zeros((0, 1), np.float32))


@dataclass(frozen=True)
class Shard:
    """Tables named as in SCHEMAS. A model without graph input needs only `paragraphs` and `questions`."""

    tables: Mapping[str, pa.Table]
    entity_vectors: np.ndarray | None = None  # (rows, entity_dim) float16
    concepts: Concepts | None = None
    vocabulary: Vocabulary = EMPTY_VOCABULARY
    adjacency: AdjacencyIndex | None = None  # for questions about the graph

    @property
    def required_concepts(self) -> Concepts:
        """`concepts`, for a caller that cannot work without them."""
        if self.concepts is None:
            raise KgebertError("these questions come without their concepts' vectors, which the model needs")
        return self.concepts

    def __getitem__(self, name: str) -> pa.Table:
        return self.tables[name]

    def __or__(self, other: "Shard") -> "Shard":
        """Merge two shards. Where both have a table or an attribute, that of `other` takes precedence."""
        vectors = self.entity_vectors if other.entity_vectors is None else other.entity_vectors
        vocabulary = self.vocabulary if other.vocabulary is EMPTY_VOCABULARY else other.vocabulary
        return Shard(
            {**self.tables, **other.tables},
            vectors,
            other.concepts or self.concepts,
            vocabulary,
            other.adjacency or self.adjacency,
        )

    @classmethod
    def read(cls, directory: Path, *table_names: str) -> "Shard":
        """Read `table_names`. With `question_entities`, also memory-map `entity_vectors`."""
        tables = {}
        for name in table_names:
            with convert_load_errors(directory / f"{name}.parquet") as path:
                tables[name] = pq.ParquetFile(path).read(use_threads=False)
        if "questions" in tables and "passage" not in tables["questions"].column_names:  # format version 1
            tables["questions"] = tables["questions"].append_column(
                "passage", pa.nulls(len(tables["questions"]), pa.int32())
            )
        entity_vectors = map_array(directory / "entity_vectors.npy") if "question_entities" in table_names else None
        return cls(tables, entity_vectors)

    def write(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        for name, table in self.tables.items():
            options = _PARQUET_OPTIONS | (_PATH_ENCODINGS if name == "paths" else {})
            pq.write_table(table.cast(SCHEMAS[name]), directory / f"{name}.parquet", **options)
        if self.entity_vectors is not None:
            np.save(directory / "entity_vectors.npy", self.entity_vectors)


def format_shard_name(index: int) -> str:
    return f"{index:05d}"


def compute_question_offsets(shard: Shard) -> np.ndarray:
    """Return (questions + 1,) offsets into the `questions` table, in which each choice has its own row."""
    questions = shard["questions"]
    if questions["choice"].null_count:
        return np.arange(len(questions) + 1)
    return find_run_offsets(questions["id"].to_numpy())


def group_question_rows(shard: Shard) -> list[list[dict[str, Any]]]:
    """Return each question's rows, with `paragraph` holding the paragraph's text instead of its index."""
    paragraphs = shard["paragraphs"]["text"].to_pylist()
    rows = [row | {"paragraph": paragraphs[row["paragraph"]]} for row in shard["questions"].to_pylist()]
    return [rows[start:end] for start, end in pairwise(compute_question_offsets(shard).tolist())]


def split_shard(shard: Shard) -> Iterator[Shard]:
    """Yield consecutive chunks of whole questions, whose windows fit in memory however long the paragraphs are."""
    question_offsets = compute_question_offsets(shard)
    paragraph_indices = shard["questions"]["paragraph"].to_numpy()
    row_lengths = pc.utf8_length(shard["paragraphs"]["text"]).to_numpy()[paragraph_indices]
    question_lengths = np.add.reduceat(row_lengths, question_offsets[:-1], dtype=np.int64)
    for chunk in split_by_budget(question_lengths, _MAX_CHUNK_CHARACTERS):
        start_row, end_row = question_offsets[[chunk.start, chunk.stop]].tolist()
        used_paragraphs, local_paragraph_indices = np.unique(paragraph_indices[start_row:end_row], return_inverse=True)
        tables = {}
        for name, table in shard.tables.items():
            if name == "paths":
                start_path, end_path = np.searchsorted(table["question"].to_numpy(), [start_row, end_row])
                paths = table[start_path:end_path]
                tables[name] = _replace_column(paths, "question", paths["question"].to_numpy() - start_row)
            elif name.startswith("paragraph"):
                tables[name] = table.take(used_paragraphs)
            else:
                tables[name] = table[start_row:end_row]
        tables["questions"] = _replace_column(tables["questions"], "paragraph", local_paragraph_indices)
        yield replace(shard, tables=tables)


def _replace_column(table: pa.Table, name: str, values: np.ndarray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values, pa.int32()))
