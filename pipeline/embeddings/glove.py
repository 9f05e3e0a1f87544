"""GloVe, and the stage that trains it on the graph's verbalized triples."""

from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import KgebertError
from ..graph.index import Graph
from .cooccurrence import count_pairs
from .corpus import TokenStream
from .glove_kernels import GloVeModel
from .oov_vectors import extend_pretrained_vectors
from .settings import GloVeSettings
from .training_loop import open_scratch_directory
from .validation_split import compute_held_out_size
from .word_table import WordVectors, get_concept_texts


def build_embeddings(
    output_directory: Path,
    index_directory: Path,
    pretrained_path: Path | None,
    corpus_path: Path | None,
    settings: GloVeSettings,
    jobs: int,
) -> dict[str, Any]:
    """Write words.arrow, words.npy and concepts.npy."""
    graph = Graph.open(index_directory)
    with open_scratch_directory(output_directory) as scratch_directory:
        tokens = TokenStream(scratch_directory / "tokens")
        concept_word_ids = tokens.add_graph(graph)
        if corpus_path:
            tokens.add_text(corpus_path, "words")
        words, word_ids = tokens.build_vocabulary(settings.min_count, concept_word_ids)
        if words.is_empty():
            raise KgebertError(f"{index_directory}: no concept's name holds a word")
        pairs = count_pairs(
            tokens, word_ids, settings.window, settings.seed, scratch_directory, grouped=bool(pretrained_path)
        )
        if pretrained_path:
            words, vectors, stats = extend_pretrained_vectors(
                pretrained_path, words, tokens.counts[word_ids], pairs, settings, jobs, scratch_directory
            )
        else:
            vectors, stats = train_vectors(pairs, len(words), settings, jobs, scratch_directory)
        WordVectors.save(output_directory, words, vectors, stats.get("pretrained", 0))
        del vectors
        concept_vectors = WordVectors.open(output_directory).pool_texts(get_concept_texts(graph))
        np.save(output_directory / "concepts.npy", concept_vectors)
    return {"words": len(words)} | stats


def train_vectors(
    pairs: np.ndarray, word_count: int, settings: GloVeSettings, jobs: int, checkpoint_directory: Path | None = None
) -> tuple[np.ndarray, dict[str, Any]]:
    """Train from scratch. Returns (word_count, dim) sums of the word and context vectors, and training stats."""
    model = GloVeModel(word_count, settings.dim, settings.seed)
    held_out_count = compute_held_out_size(len(pairs))
    stats = model.fit_pairs(pairs[held_out_count:], settings, jobs, checkpoint_directory)
    stats["held_out"] = held_out_count
    stats["held_out_loss"] = model.compute_loss(pairs[:held_out_count], settings.x_max) if held_out_count else None
    return model.word_vectors + model.context_vectors, stats
