"""Vectors for out-of-vocabulary (OOV) words, in the space of a pretrained set."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...base.errors import KgebertError
from ...base.jit import kernel
from .glove_kernels import GloVeModel
from .settings import GloVeSettings
from .validation_split import compute_held_out_size, compute_match_auc
from .vector_reader import read_vectors

_MAX_SAMPLE_SIZE = 10_000  # pretrained vectors that estimate the mean vector and the mean norm


def extend_pretrained_vectors(
    path: Path,
    words: pl.Series,
    word_counts: np.ndarray,
    pairs: np.ndarray,
    settings: GloVeSettings,
    jobs: int,
    checkpoint_directory: Path,
) -> tuple[pl.Series, np.ndarray, dict[str, Any]]:
    """Return the lower-cased words in `path` with their unchanged vectors, followed by the OOV `words`, and stats.

    A few pretrained words are held out and trained like OOV words. Their `auc` estimates the OOV vectors' quality.
    """
    pretrained_words, vectors = read_vectors(path, jobs)
    pretrained_words = pretrained_words.str.to_lowercase()
    is_first = pretrained_words.is_first_distinct()
    if not is_first.all():
        pretrained_words = pretrained_words.filter(is_first)
        vectors = vectors[is_first.to_numpy()]
    pretrained_rows = words.replace_strict(pretrained_words, np.arange(len(pretrained_words)), default=-1).to_numpy()
    oov_mask = pretrained_rows < 0
    shared_indices = np.flatnonzero(pretrained_rows >= 0)
    if not len(shared_indices):
        raise KgebertError(f"{path}: has none of the graph's words, such as {words[0]!r}")

    # OOV words are rare, so the held-out words are sampled from the less frequent half.
    rare_indices = np.random.default_rng(settings.seed).permutation(shared_indices[len(shared_indices) // 2 :])
    held_out_indices = rare_indices[: compute_held_out_size(len(shared_indices))]
    frozen_mask = ~oov_mask
    frozen_mask[held_out_indices] = False

    sample = vectors[:: len(vectors) // _MAX_SAMPLE_SIZE + 1]
    mean_vector = sample.mean(axis=0)
    mean_norm = float(np.linalg.norm(sample - mean_vector, axis=1).mean())
    model = GloVeModel(len(words), vectors.shape[1], settings.seed)
    model.word_vectors[:] = 0
    model.word_vectors[frozen_mask] = vectors[pretrained_rows[frozen_mask]] - mean_vector
    _initialize_from_neighbours(model.word_vectors, pairs, frozen_mask, word_counts)
    _rescale_rows(model.word_vectors, ~frozen_mask, mean_norm)
    model.freeze_words(np.flatnonzero(frozen_mask))

    stats = model.fit_pairs(pairs, settings, jobs, checkpoint_directory)
    stats |= {"pretrained": len(pretrained_words), "learnt": int(oov_mask.sum()), "held_out": len(held_out_indices)}
    expected_vectors = vectors[pretrained_rows[held_out_indices]] - mean_vector
    stats["auc"] = compute_match_auc(model.word_vectors[held_out_indices], expected_vectors)
    oov_vectors = model.word_vectors[oov_mask]
    del model
    oov_vectors += mean_vector
    return pl.concat([pretrained_words, words.filter(oov_mask)]), np.concatenate([vectors, oov_vectors]), stats


def _rescale_rows(vectors: np.ndarray, row_mask: np.ndarray, target_norm: float) -> None:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors *= np.where(row_mask, target_norm / np.maximum(norms, 1e-20), 1)[:, None]


@kernel
def _initialize_from_neighbours(
    vectors: np.ndarray, pairs: np.ndarray, frozen_mask: np.ndarray, word_counts: np.ndarray
) -> None:
    """Add to each trainable word the frozen words that co-occur with it, weighted by their inverse frequency.

    Most OOV words occur once or twice, which is too little to train a vector from a random initialization.
    """
    for pair in pairs:
        if frozen_mask[pair.word] != frozen_mask[pair.other]:
            source, target = (pair.word, pair.other) if frozen_mask[pair.word] else (pair.other, pair.word)
            weight = np.float32(pair.count / word_counts[source])
            for column in range(vectors.shape[1]):
                vectors[target, column] += weight * vectors[source, column]
