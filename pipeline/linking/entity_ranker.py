"""The entities stage: each paragraph's graph and DeepWalk vectors, and each question's top-ranked entities."""

import zlib
from bisect import bisect_left
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...base.cosines import normalize_rows
from ...base.ragged import compute_offsets
from ...bundle.schema import SCHEMAS
from ...bundle.shard import Shard
from ..embeddings.paragraph_deepwalk import train_anchored_deepwalk
from ..embeddings.word_table import WordVectors
from ..graph.index import Graph
from ..graph.names import normalize_text
from ..graph.stored_arrays import map_arrays
from ..settings import EntitySettings
from .paragraph_graph import DependencyParse, ParagraphGraph, build_paragraph_graph

_NORM_SAMPLE_SIZE = 256  # concepts from which the mean norm of a DeepWalk vector is estimated

type _EntityKey = tuple[int, int]  # (paragraph index, entity index in that paragraph's graph)


class EntityRanker:
    input_tables = ("paragraphs", "questions", "paragraph_parses", "question_parses")

    def __init__(
        self, index_directory: Path, glove_directory: Path, deepwalk_directory: Path, settings: EntitySettings
    ) -> None:
        self.entity_count = settings.count
        self.degree = Graph.open(index_directory).degree
        self.deepwalk_directory = deepwalk_directory
        self.word_vectors = WordVectors.open(glove_directory)
        connected = np.flatnonzero(self.degree)
        sample = self._map_deepwalk_vectors()[connected[:: len(connected) // _NORM_SAMPLE_SIZE + 1]]
        self.mean_norm = float(np.linalg.norm(sample, axis=1).mean()) if len(sample) else 1.0

    def _map_deepwalk_vectors(self) -> np.ndarray:
        """Mapped again for each shard. Shards read scattered rows, which would otherwise all stay resident."""
        return map_arrays(self.deepwalk_directory, ["concepts"])[0]

    def __call__(self, shard: Shard) -> tuple[Shard, Counter[str]]:
        texts = shard["paragraphs"]["text"].to_pylist()
        parses = _unpack_struct_lists(shard["paragraph_parses"]["tokens"], DependencyParse._fields)
        graphs = [
            build_paragraph_graph(text, DependencyParse(*parse)) for text, parse in zip(texts, parses, strict=True)
        ]
        mentions = _unpack_struct_lists(shard["paragraph_parses"]["mentions"], ("start", "end", "concept"))
        rankings = self._rank_entities(shard, graphs)

        stats = Counter(questions=len(rankings), questions_without_entities=sum(not ranking for ranking in rankings))
        vector_rows = {key: row for row, key in enumerate(sorted({key for ranking in rankings for key in ranking}))}
        concept_vectors = self._map_deepwalk_vectors()
        vectors = np.empty((len(vector_rows), concept_vectors.shape[1]), np.float16)
        for paragraph, graph in enumerate(graphs):
            initial_vectors, is_anchor = self._initialize_vectors(concept_vectors, graph, *mentions[paragraph])
            stats.update(entities=len(initial_vectors), entities_in_graph=int(is_anchor.sum()), edges=len(graph.edges))
            if graph.entities:
                edges = np.array(graph.edges, np.int32).reshape(-1, 2)
                seed = zlib.crc32(texts[paragraph].encode())
                trained_vectors = train_anchored_deepwalk(initial_vectors, edges, is_anchor, seed)
                selected = [entity for entity in range(len(initial_vectors)) if (paragraph, entity) in vector_rows]
                vectors[[vector_rows[paragraph, entity] for entity in selected]] = trained_vectors[selected]
        columns = {
            "paragraph_graphs": {
                name: [getattr(graph, name) for graph in graphs] for name in SCHEMAS["paragraph_graphs"].names
            },
            "question_entities": {
                "id": shard["questions"]["id"],
                "entities": [
                    [graphs[paragraph].entities[entity] for paragraph, entity in ranking] for ranking in rankings
                ],
                "rows": [[vector_rows[key] for key in ranking] for ranking in rankings],
            },
        }
        return Shard({name: pa.table(table, SCHEMAS[name]) for name, table in columns.items()}, vectors), stats

    def _rank_entities(self, shard: Shard, graphs: list[ParagraphGraph]) -> list[list[_EntityKey]]:
        """Return, for each question, the entities of its paragraph with the highest cosine similarity to it."""
        entity_offsets = np.cumsum([0] + [len(graph.entities) for graph in graphs])
        entity_names = [entity for graph in graphs for entity in graph.entities]
        pooled = self.word_vectors.pool_texts(entity_names + _normalize_questions(shard))
        entity_vectors = normalize_rows(pooled[: entity_offsets[-1]])
        question_vectors = pooled[entity_offsets[-1] :]

        rankings = []
        paragraphs = shard["questions"]["paragraph"].to_pylist()
        for paragraph, question_vector in zip(paragraphs, question_vectors, strict=True):
            candidate_vectors = entity_vectors[entity_offsets[paragraph] : entity_offsets[paragraph + 1]]
            # The question vector is not normalized, since its norm scales all its similarities equally.
            similarities = np.einsum("ij,j->i", candidate_vectors, question_vector)
            top_entities = np.argsort(-similarities, kind="stable")[: self.entity_count].tolist()
            rankings.append([(paragraph, entity) for entity in top_entities])
        return rankings

    def _initialize_vectors(
        self,
        concept_vectors: np.ndarray,
        graph: ParagraphGraph,
        mention_starts: list[int],
        mention_ends: list[int],
        concepts: list[int],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the initial DeepWalk vectors, of shape (entities, dim), and whether each entity is a concept."""
        vectors = np.empty((len(graph.entities), concept_vectors.shape[1]), np.float32)
        is_anchor = np.zeros(len(graph.entities), bool)
        for entity, (start, end) in enumerate(graph.spans):
            candidates = range(bisect_left(mention_starts, start), bisect_left(mention_starts, end))
            # No random walk visits a concept without edges, so its vector is untrained.
            contained = [i for i in candidates if mention_ends[i] <= end and self.degree[concepts[i]]]
            exact_matches = [concepts[i] for i in contained if (mention_starts[i], mention_ends[i]) == (start, end)]
            if exact_matches:
                vectors[entity] = concept_vectors[max(exact_matches, key=self.degree.__getitem__)]
                is_anchor[entity] = True
            elif contained:
                vectors[entity] = concept_vectors[[concepts[i] for i in contained]].mean(axis=0)
            else:
                rng = np.random.default_rng(zlib.crc32(graph.entities[entity].encode()))
                noise = rng.normal(size=vectors.shape[1])
                vectors[entity] = noise * (self.mean_norm / np.linalg.norm(noise))
        return vectors, is_anchor


def _unpack_struct_lists(column: pa.ChunkedArray, fields: tuple[str, ...]) -> list[list[list]]:
    """Convert a column of lists of structs to result[row][field][item]. Far faster than a dict for each struct."""
    lists = column.combine_chunks()
    offsets = compute_offsets(lists.value_lengths().to_numpy()).tolist()
    structs = lists.flatten()
    field_values = [structs.field(field).to_numpy(zero_copy_only=False).tolist() for field in fields]
    return [[values[start:end] for values in field_values] for start, end in zip(offsets, offsets[1:], strict=False)]


def _normalize_questions(shard: Shard) -> list[str]:
    """Return each question's normalized text, without its punctuation and whitespace tokens."""
    texts = shard["questions"]["text"].to_pylist()
    tokens = _unpack_struct_lists(shard["question_parses"]["tokens"], ("start", "end", "pos"))
    normalized_texts = []
    for text, fields in zip(texts, tokens, strict=True):
        words = [text[start:end] for start, end, pos in zip(*fields, strict=True) if pos not in ("PUNCT", "SPACE")]
        normalized_texts.append(normalize_text(" ".join(words)))
    return normalized_texts
