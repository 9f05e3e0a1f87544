"""Computes for new text the features that a model was trained with, from the same graph that it was trained on."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.process_pool import open_process_pool
from ..base.process_setup import initialize_worker
from ..base.temporary_directories import create_temporary_directory
from ..bundle.adjacency import AdjacencyIndex
from ..bundle.shard import Concepts, Shard, format_shard_name
from .artifact_lookup import FEATURES_VERSION, GraphDirectories, get_features_version, map_concept_vectors
from .engine.shards import MIN_SHARDS_PER_PROCESS, Executor, Step, list_shard_names, map_shards
from .settings import EntitySettings, PathSettings

if TYPE_CHECKING:
    from .embeddings.word_table import WordVectors
    from .graph.index import Graph
    from .linking.entity_linker import EntityLinker

_MIN_PARALLEL_SHARDS = 2 * MIN_SHARDS_PER_PROCESS  # enough for two workers
# Once this process has loaded the parser, it finishes several shards while a new worker would still be loading it.
_MIN_PARALLEL_SHARDS_IF_LOADED = 3 * _MIN_PARALLEL_SHARDS


class FeatureExtractor:
    """The ground, entities and paths stages as one `Step` that produces `tables`. They are loaded at first use."""

    input_tables = ("paragraphs", "questions")

    def __init__(
        self, directories: GraphDirectories, parser: Path, description: dict[str, Any], tables: Sequence[str]
    ) -> None:
        self.directories = directories
        self.parser = parser
        self.description = description
        self.tables = tables

    def __reduce__(self) -> tuple[type, tuple]:
        """Pickle only the constructor's arguments. A worker opens the files itself."""
        return FeatureExtractor, (self.directories, self.parser, self.description, self.tables)

    def restrict_to(self, tables: Sequence[str], max_hops: int) -> "FeatureExtractor":
        """Return an extractor of only `tables`, and of only the paths with at most `max_hops`.

        These are a subset of this extractor's paths, because the search finds shorter paths first.
        """
        path_settings = self.description["paths"] | {"hops": min(max_hops, self.description["paths"]["hops"])}
        return FeatureExtractor(self.directories, self.parser, self.description | {"paths": path_settings}, tables)

    def __call__(self, shard: Shard) -> tuple[Shard, Counter[str]]:
        for step in self._steps:
            shard |= step(shard)[0]
        return Shard({name: shard[name] for name in self.tables}, shard.entity_vectors), Counter()

    @contextmanager
    def add_features(self, shards: Iterator[Shard], jobs: int) -> Iterator[Iterator[Shard]]:
        """Yield `shards` as a bundle would hold them: lazily, or all at once if there are enough to parallelise."""
        min_parallel_shards = _MIN_PARALLEL_SHARDS_IF_LOADED if "_steps" in vars(self) else _MIN_PARALLEL_SHARDS
        first_shards = list(itertools.islice(shards, min_parallel_shards))
        shards = itertools.chain(first_shards, shards)
        if jobs == 1 or len(first_shards) < min_parallel_shards:
            yield (self._attach_vectors(self(shard)[0]) for shard in shards)
            return
        with create_temporary_directory() as temporary_directory:
            input_directory = temporary_directory / "input"
            output_directory = temporary_directory / "output"
            for index, shard in enumerate(shards):
                shard.write(input_directory / format_shard_name(index))
            output_directory.mkdir()
            map_shards("features", lambda: self, [input_directory], output_directory, Executor(jobs), holds_gil=True)
            yield (
                self._attach_vectors(Shard.read(output_directory / name, *self.tables))
                for name in list_shard_names(output_directory)
            )

    def add_features_concurrently(self, shard: Shard, concurrent_work: Callable[[], object]) -> Shard:
        """Process `shard` in a worker, which takes seconds to load the parser, while `concurrent_work` runs here."""
        with open_process_pool(1, initialize_worker) as pool:
            future = pool.submit(self, shard)
            concurrent_work()
            return self._attach_vectors(future.result()[0])

    @cached_property
    def graph(self) -> "Graph":
        from .graph.index import Graph

        return Graph.open(self.directories["index"])

    @cached_property
    def _steps(self) -> list[Step]:
        from .linking.entity_linker import SpacyEntityLinker

        index, glove, deepwalk = (self.directories[stage] for stage in ("index", "glove", "deepwalk"))
        normalize = get_features_version(self.description) > 1
        steps: list[Step] = [SpacyEntityLinker(index, self.parser, normalize=normalize)]
        if {"paragraph_graphs", "question_entities"}.intersection(self.tables):
            from .linking.entity_ranker import EntityRanker

            entity_settings = EntitySettings().with_overrides(self.description["entities"])
            steps.append(EntityRanker(index, glove, deepwalk, entity_settings))
        if "paths" in self.tables:
            from .paths.path_finder import PathFinder

            path_settings = PathSettings().with_overrides(self.description["paths"])
            steps.append(PathFinder(index, self.directories["transe"], path_settings))
        return steps

    def _attach_vectors(self, shard: Shard) -> Shard:
        """Return `shard` with `concepts` and `vocabulary` if it has a table of parses."""
        from .vocabulary import build_vocabulary, extract_lemmas

        concepts, word_vectors = self._vectors
        parses = [table for name, table in shard.tables.items() if name.endswith("parses")]
        if not parses:
            return shard
        vocabulary = build_vocabulary(word_vectors, map(extract_lemmas, parses))
        return shard | Shard({}, concepts=concepts, vocabulary=vocabulary)

    @cached_property
    def _vectors(self) -> tuple[Concepts, "WordVectors"]:
        from .embeddings.word_table import WordVectors

        quantized = get_features_version(self.description) > 1
        return map_concept_vectors(self.directories, quantized), WordVectors.open(self.directories["glove"])


class MentionExtractor:
    """Adds mentions and the adjacency index without a parser, for untrained fact retrieval and for route models."""

    def __init__(self, directories: GraphDirectories, features_version: int = FEATURES_VERSION) -> None:
        self.directories = directories
        self.adjacency = AdjacencyIndex.read(directories["links"])
        self.features_version = features_version

    @contextmanager
    def add_features(self, shards: Iterator[Shard], jobs: int) -> Iterator[Iterator[Shard]]:
        yield map(self.add_mentions, shards)

    def add_mentions(self, shard: Shard) -> Shard:
        """Link the questions' entities, and those of any paragraphs or choices, for which facts are also retrieved."""
        has_paragraph_text = any(shard["paragraphs"]["text"].to_pylist())
        self._entity_linker.input_tables = ("paragraphs", "questions") if has_paragraph_text else ("questions",)
        return shard | self._entity_linker(shard)[0] | Shard({}, adjacency=self.adjacency)

    @cached_property
    def _entity_linker(self) -> "EntityLinker":
        from .linking.entity_linker import EntityLinker

        return EntityLinker(self.directories["index"], normalize=self.features_version > 1)
