"""A bundle's questions with their subgraphs, for graph neural networks and other user code."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import accumulate, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..base.errors import KgebertError
from ..base.ragged import compute_offsets
from ..bundle.bundle import Bundle
from ..bundle.schema import SPACES
from ..bundle.shard import Shard, group_question_rows
from ..bundle.subgraphs import Mentions, build_path_union, extract_neighbourhood

if TYPE_CHECKING:
    from .pyg import PygDataset

Item = dict[str, Any]

_DEFAULT_MAX_NODES = 500
_ARROW_BATCH_SIZE = 64
# A node key is `choice << _CONCEPT_BITS | concept_id`.
_CONCEPT_BITS = 32
_CONCEPT_MASK = (1 << _CONCEPT_BITS) - 1
_STRING_LIST = pa.list_(pa.string())
_INT_LIST = pa.list_(pa.int32())
_BOOL_LIST = pa.list_(pa.bool_())
_COLUMN_TYPES = {
    **dict.fromkeys(("id", "question", "context"), pa.string()),
    **dict.fromkeys(("choices", "choice_labels", "answers"), _STRING_LIST),
    "answer_starts": _INT_LIST,
    "label": pa.int32(),
    "names": _STRING_LIST,
    **dict.fromkeys(("concepts", "degree", "choice"), _INT_LIST),
    **dict.fromkeys(("in_question", "in_paragraph", "is_answer"), _BOOL_LIST),
    "edge_index": pa.list_(_INT_LIST),
    **dict.fromkeys(("edge_type", "mention_index", "mention_start", "mention_end"), _INT_LIST),
}


class Dataset:
    """The questions of one split. An item is a dict of a question's texts and of its subgraph's arrays.

    `vectors` names one or more of "glove" (the default), "transe" and "deepwalk", concatenated in that argument's
    order. `hops` excludes longer paths. For questions about the graph, it is the radius of the subgraph, and `nodes`
    is the maximum node count (500 by default, 0 for no limit).
    """

    def __init__(
        self,
        bundle: str | Path,
        split: str = "train",
        *,
        vectors: str | Sequence[str] | None = None,
        hops: int | None = None,
        nodes: int | None = None,
    ) -> None:
        self._bundle = Bundle.open(Path(bundle))
        if split not in self._bundle.splits:
            raise KgebertError(f"{bundle}: has no split {split!r}, only {' and '.join(self._bundle.splits)}")
        self.task = self._bundle.task
        self.relations = self._bundle.relations
        bundle_hops = self._bundle.graph["paths"]["hops"]
        for name, value in (("hops", hops), ("nodes", nodes)):
            if value is not None and not (isinstance(value, int | np.integer) and value >= 0):
                raise KgebertError(f"{name}: must be a whole number from 0 up, not {value!r}")
        self._max_hops = bundle_hops if hops is None else hops
        self._max_nodes = _DEFAULT_MAX_NODES if nodes is None else nodes

        if vectors is None:
            vectors = [] if self._bundle.adjacency else ["glove"]
        self._spaces = [vectors] if isinstance(vectors, str) else list(vectors)
        if unknown_spaces := [space for space in self._spaces if space not in SPACES]:
            raise KgebertError(f"vectors: {unknown_spaces[0]!r} is not one of {', '.join(SPACES)}")
        if self._bundle.adjacency:
            if self._spaces:
                raise KgebertError(f"{bundle}: has no vectors, since its questions are about the graph; use `names`")
        elif nodes is not None:
            raise KgebertError("nodes: is only for questions about the graph; lower `hops` for smaller subgraphs")
        elif self._max_hops > bundle_hops:
            raise KgebertError(
                f"{bundle}: has paths of up to {bundle_hops} hops; build another with paths.hops = {hops}"
            )

        shard_directories = self._bundle.list_shard_directories(split)
        self._shards = [_LazyShard(self._bundle, directory, self._max_hops) for directory in shard_directories]
        self._shard_offsets = [0, *accumulate(len(shard.questions) for shard in self._shards)]

    def __len__(self) -> int:
        return self._shard_offsets[-1]

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Item:
        item = self._build_item(index)
        if self._spaces:
            item["vectors"] = self.vectors(item["concepts"])
        return item

    def vectors(self, concepts: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return a float32 array of shape (len(concepts), dim). A concept that is not in the bundle gets zeros."""
        if not self._spaces:
            raise KgebertError(f"{self._bundle.directory}: this dataset has no vectors")
        rows, is_stored = self._find_concept_rows(np.asarray(concepts, np.int64))
        stored_vectors = np.hstack([getattr(self._bundle.concepts, space)[rows[is_stored]] for space in self._spaces])
        vectors = np.zeros((len(rows), stored_vectors.shape[1]), np.float32)
        vectors[is_stored] = stored_vectors
        return vectors

    def to_pyg(self) -> "PygDataset":
        """Return a PyTorch Geometric dataset with a `Data` for each question, which is built on access."""
        install_hint = 'to_pyg needs the `pyg` extra: pip install torch_geometric "torch<2.16"'
        if not find_spec("torch_geometric"):
            raise KgebertError(install_hint)
        try:
            from .pyg import PygDataset
        except AttributeError as error:
            raise KgebertError(f"PyTorch Geometric does not load with this torch ({error}); {install_hint}") from None
        return PygDataset(self)

    def to_arrow(self, vectors: bool = True) -> pa.Table:
        """Return an in-memory table with a row for each question. `vectors=False` omits its largest column."""
        items = map(self._build_item, range(len(self)))
        batches = []
        while batch_items := list(islice(items, _ARROW_BATCH_SIZE)):
            rows = [item | {"edge_index": list(item["edge_index"])} for item in batch_items]
            batch = pa.RecordBatch.from_pylist(rows, pa.schema(_COLUMN_TYPES))
            if vectors and self._spaces:
                matrix = self.vectors(batch["concepts"].flatten().to_numpy())  # (nodes, dim)
                node_vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
                column = pa.ListArray.from_arrays(batch["concepts"].offsets, node_vectors)
                batch = batch.append_column("vectors", column)
            batches.append(batch)
        return pa.Table.from_batches(batches)

    def _build_item(self, index: int) -> Item:
        """Return the item at `index`, without its `vectors`."""
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"question {index} of {len(self)}")
        index %= len(self)
        shard_index = bisect_right(self._shard_offsets, index) - 1
        shard = self._shards[shard_index]
        question_index = index - self._shard_offsets[shard_index]
        rows = shard.questions[question_index]
        first_row = shard.row_offsets[question_index]

        question_mentions, paragraph_mentions = shard.get_mentions(first_row, len(rows))
        if adjacency := self._bundle.adjacency:
            graph = extract_neighbourhood(adjacency, question_mentions.concept, self._max_hops, self._max_nodes)
            answer_concepts = shard.answers[first_row].values
            answer_keys = answer_concepts.flatten().to_numpy() if answer_concepts is not None else graph.keys[:0]
        else:
            mention_keys = np.concatenate([question_mentions.keys, paragraph_mentions.keys])
            forward_relation_count = len(self.relations) // 2
            graph = build_path_union(mention_keys, *shard.get_paths(first_row, len(rows)), forward_relation_count)
            answer_keys = paragraph_mentions.keys[_compute_answer_mask(paragraph_mentions, rows)]
        concept_ids = graph.keys & _CONCEPT_MASK
        return {
            **_get_text_fields(rows),
            **self._get_concept_fields(concept_ids),
            "concepts": concept_ids,
            "choice": graph.keys >> _CONCEPT_BITS,
            "in_question": _is_in(graph.keys, question_mentions.keys),
            "in_paragraph": _is_in(graph.keys, paragraph_mentions.keys),
            "is_answer": _is_in(graph.keys, answer_keys),
            "edge_index": graph.edges,
            "edge_type": graph.relations,
            "mention_index": np.searchsorted(graph.keys, paragraph_mentions.keys),
            "mention_start": paragraph_mentions.start.astype(np.int64),
            "mention_end": paragraph_mentions.end.astype(np.int64),
        }

    def _get_concept_fields(self, concept_ids: np.ndarray) -> Item:
        """Return an item's `names` and `degree`."""
        if adjacency := self._bundle.adjacency:
            names = adjacency.names.take(concept_ids).to_pylist()
            return {"names": names, "degree": adjacency.get_degrees(concept_ids)}
        concepts = self._bundle.concepts
        rows, is_stored = self._find_concept_rows(concept_ids)
        assert concepts.names is not None
        names = concepts.names.take(pa.array(rows, mask=~is_stored)).to_pylist()
        return {"names": names, "degree": np.where(is_stored, concepts.degree[rows], 0).astype(np.int64)}

    def _find_concept_rows(self, concept_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each concept's row in the bundle, and a mask of the rows that are valid.

        Format version 1 has no rows for the intermediate concepts of paths.
        """
        concepts = self._bundle.concepts
        rows = concepts.find_rows(concept_ids.astype(concepts.ids.dtype))
        rows = np.minimum(rows, len(concepts.ids) - 1)
        return rows, concepts.ids[rows] == concept_ids


class _LazyShard:
    """A shard whose mentions, answers and paths are read at their first use, and cached."""

    def __init__(self, bundle: Bundle, directory: Path, max_hops: int) -> None:
        self.directory = directory
        self.max_hops = max_hops
        self.has_paths = not bundle.adjacency
        shard = Shard.read(directory, "paragraphs", "questions")
        self.questions = group_question_rows(shard)
        self.paragraph_indices = shard["questions"]["paragraph"].to_numpy()
        self.row_offsets = compute_offsets(np.array([len(rows) for rows in self.questions])).tolist()

    def get_mentions(self, first_row: int, row_count: int) -> tuple[Mentions, Mentions]:
        """Return the question mentions and the paragraph mentions of a range of rows."""
        question_lists, paragraph_lists = self._mention_lists
        question_lists = question_lists.slice(first_row, row_count)
        paragraph_lists = paragraph_lists.take(self.paragraph_indices[first_row : first_row + row_count])
        return Mentions.from_lists(question_lists), Mentions.from_lists(paragraph_lists)

    def get_paths(self, first_row: int, row_count: int) -> tuple[np.ndarray, pa.ListArray, pa.ListArray]:
        """Return the choice index, the concepts and the relations of each path of a range of rows."""
        rows, concepts, relations = self._paths
        start, end = rows.searchsorted(np.array([first_row, first_row + row_count], rows.dtype)).tolist()
        return rows[start:end] - first_row, concepts[start:end], relations[start:end]

    @cached_property
    def answers(self) -> pa.ListArray:
        return self._read_column("question_answers", "concepts")

    @cached_property
    def _mention_lists(self) -> tuple[pa.ListArray, pa.ListArray]:
        question_lists = self._read_column("question_parses", "mentions")
        if self.has_paths:
            return question_lists, self._read_column("paragraph_parses", "mentions")
        return question_lists, pa.array([[]] * len(question_lists), question_lists.type)

    @cached_property
    def _paths(self) -> tuple[np.ndarray, pa.ListArray, pa.ListArray]:
        table = Shard.read(self.directory, "paths")["paths"].select(["question", "concepts", "relations"])
        table = table.filter(pc.less_equal(pc.list_value_length(table["relations"]), self.max_hops))
        return table["question"].to_numpy(), table["concepts"].combine_chunks(), table["relations"].combine_chunks()

    def _read_column(self, table_name: str, column_name: str) -> pa.ListArray:
        return Shard.read(self.directory, table_name)[table_name][column_name].combine_chunks()


def _get_text_fields(rows: list[dict[str, Any]]) -> Item:
    """Return an item's texts and labels from the `rows` of one question. Multiple choice has a row for each choice."""
    first_row = rows[0]
    choice_rows = [row for row in rows if row["choice"] is not None]
    question = first_row["text"]
    context = "" if choice_rows else first_row["paragraph"]
    if passage_start := first_row["passage"]:
        context = question[passage_start:]
        question = question[: passage_start - 1]
    answers = None if first_row["answers"] is None else [answer for row in rows for answer in row["answers"] or ()]
    return {
        "id": first_row["id"],
        "question": question,
        "context": context,
        "choices": [row["paragraph"] for row in choice_rows],
        "choice_labels": [row["choice"] for row in choice_rows],
        "answers": answers and [answer["text"] for answer in answers],
        "answer_starts": answers and [None if choice_rows else answer["start"] for answer in answers],
        "label": next((index for index, row in enumerate(choice_rows) if row["answers"]), None),
    }


def _compute_answer_mask(mentions: Mentions, rows: list[dict[str, Any]]) -> np.ndarray:
    """Return whether each mention lies within an answer span. The span of a correct choice is its whole text."""
    mask = np.zeros(len(mentions.text_index), bool)
    for row_index, row in enumerate(rows):
        for answer in row["answers"] or ():
            if (start := answer["start"]) is not None:
                end = start + len(answer["text"])
                mask |= (mentions.text_index == row_index) & (mentions.start >= start) & (mentions.end <= end)
    return mask


def _is_in(keys: np.ndarray, test_keys: np.ndarray) -> np.ndarray:
    """Return `np.isin(keys, test_keys)`, without the overhead that dominates it on short arrays."""
    sorted_keys = np.sort(test_keys)
    return sorted_keys.searchsorted(keys, "right") > sorted_keys.searchsorted(keys)
