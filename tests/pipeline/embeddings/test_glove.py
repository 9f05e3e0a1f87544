from collections import Counter

import numpy as np
import polars as pl
import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.embeddings import cooccurrence, corpus, glove
from kgebert.pipeline.embeddings.corpus import TokenStream
from kgebert.pipeline.embeddings.file_commands import embed_glove
from kgebert.pipeline.embeddings.glove_kernels import GloVeModel
from kgebert.pipeline.embeddings.settings import GloVeSettings
from kgebert.pipeline.embeddings.word_table import WordVectors
from kgebert.pipeline.graph.index import Graph


def decode_lines(tokens):
    words = list(tokens.word_ids)
    text = " ".join(words[word_id] for word_id in np.fromfile(tokens.path, np.int32))
    return [line.split() for line in text.split("\0")]


@pytest.mark.parametrize("seed", range(8))
def test_counts_match_a_reference_implementation_for_any_buffer_size(write_file, tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(cooccurrence, "BUFFER_SIZE", int(rng.choice([7, 100, 10_000])))
    monkeypatch.setattr(corpus, "MAX_WORD_LENGTH", int(rng.choice([9, 10_000])))
    lines = [[f"w{word % 60}" for word in rng.zipf(1.3, rng.integers(25))] for _ in range(30)]
    window = int(rng.integers(1, 12))
    word_counts = Counter(sum(lines, []))
    expected = Counter()
    for line in lines:
        frequent_words = [word for word in line if word_counts[word] >= 3]
        for index, word in enumerate(frequent_words):
            for distance, other in enumerate(frequent_words[index + 1 : index + 1 + window], 1):
                expected[word, other] += 1 / distance
                expected[other, word] += 1 / distance

    tokens = TokenStream(tmp_path / "tokens")
    tokens.add_text(write_file("\n".join(map(" ".join, lines))), "spaces")
    words, word_ids = tokens.build_vocabulary(3)
    pairs = cooccurrence.count_pairs(tokens, word_ids, window, seed, tmp_path, grouped=seed % 2 == 0).tolist()
    actual = {}
    for word, other, count in pairs:
        actual[words[word], words[other]] = actual[words[other], words[word]] = count
    assert actual == pytest.approx(expected) and len(pairs) == len(set(map(frozenset, expected)))


def test_the_loss_matches_the_paper_and_converges_to_zero():
    rng = np.random.default_rng(0)
    records = [(word, other, rng.uniform(0.5, 30)) for other in range(12) for word in range(other)]
    pairs = np.array(records, cooccurrence.PAIR_DTYPE)
    model = GloVeModel(12, 13, 0)
    model.word_vectors[:], model.context_vectors[:] = rng.normal(size=(2, 12, 13)) / 3
    dots = model.word_vectors @ model.context_vectors.T
    weights = np.minimum(pairs["count"] / 10, 1) ** 0.75
    predictions = np.array([dots[pairs["word"], pairs["other"]], dots[pairs["other"], pairs["word"]]])
    errors = predictions - np.log(pairs["count"])
    assert model.compute_loss(pairs, 10.0) == pytest.approx(np.mean(weights * errors**2), rel=1e-5)
    assert model.fit_pairs(pairs, GloVeSettings(epochs=400), 1, None)["loss"] < 0.005


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("line_count", [300, 5000])
def test_vectors_of_a_corpus_separate_its_topics(write_file, tmp_path, compute_purity, read_word2vec, line_count, jobs):
    rng = np.random.default_rng(0)
    text = "\n".join(
        " ".join(f"w{word * 10 + line % 10}" for word in rng.integers(20, size=8)) for line in range(line_count)
    )
    embed_glove(write_file(text), tmp_path / "out.txt", jobs=jobs)
    words, vectors = read_word2vec(tmp_path / "out.txt")
    assert compute_purity(vectors, [int(word[1:]) % 10 for word in words]) > 0.95


def test_triples_are_verbalized_and_text_is_split_like_concept_names(write_file, tmp_path, build_index):
    tokens = TokenStream(tmp_path / "tokens")
    tokens.add_graph(Graph.open(build_index([("ice cream", "AtLocation", "deep-freeze"), ("cat", "eats", "fish")])))
    tokens.add_text(write_file("“Ice-cream,” she said. Don’t\r\ncafe\u0301"), "words")
    expected = ["ice cream at location deep freeze", "cat eats fish", "ice cream she said don't", "café"]
    assert [" ".join(line) for line in decode_lines(tokens) if line] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line holds two words"),
        ("a b c\n", "glove.min_count"),
        ("a\n" + "x" * 3 * corpus.MAX_WORD_LENGTH, "line 2: a word"),
    ],
    ids=["empty", "rare words", "oversized word"],
)
def test_unusable_corpora_are_rejected(write_file, tmp_path, text, message):
    with pytest.raises(KgebertError, match=message):
        embed_glove(write_file(text), tmp_path / "out.txt")


def test_oov_words_are_placed_near_their_frozen_neighbours(write_file, tmp_path, community_index):
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(10, 12))
    pretrained = (centroids[np.arange(250) % 10] + rng.normal(size=(250, 12)) / 5).astype(np.float32)
    path = write_file([(f"N{index}", *row) for index, row in enumerate(pretrained)] + [("n0", *pretrained[1])])
    stats = glove.build_embeddings(tmp_path, community_index, path, None, GloVeSettings(), 1)
    word_vectors = WordVectors.open(tmp_path)
    assert (word_vectors.pool_texts([f"n{index}" for index in range(250)]) == pretrained).all()
    oov_vectors = word_vectors.pool_texts([f"n{index}" for index in range(250, 300)])
    assert np.linalg.norm(oov_vectors[:, None] - centroids, axis=2).argmin(axis=1).tolist() == list(range(10)) * 5
    concept_names = Graph.open(community_index).names.to_pylist()
    assert (np.load(tmp_path / "concepts.npy") == word_vectors.pool_texts(concept_names)).all()
    assert stats["auc"] > 0.8 and stats["pretrained"] == 250


def test_pooling_averages_the_in_vocabulary_words(tmp_path):
    WordVectors.save(tmp_path, pl.Series(["ice", "é", "cream"]), np.array([[2, 0], [5, 5], [0, 4]], np.float32))
    word_vectors = WordVectors.open(tmp_path)
    texts = ["Ice_cream", "", "aaa ice-ööö", "É", "_", "unknown"]
    assert word_vectors.pool_texts(texts).tolist() == [[1, 2], [0, 0], [2, 0], [5, 5], [0, 0], [0, 0]]
    assert word_vectors.pool_texts([]).shape == (0, word_vectors.dim)
    assert word_vectors.pool_texts(texts).dtype == np.float32
