"""A shard's dependency parses as flat arrays, and shortest paths in them from a question's keywords."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges, find_run_offsets
from ...bundle.shard import Shard
from .word_pairs import FUNCTION_WORDS, UNREACHED, WH_WORDS, WordPairs, Words

# A label's code is its index here. Any other label, as from another spaCy model, gets 0.
TAGS = "? ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SPACE SYM VERB X".split()  # noqa: SIM905
DEPS = """? ROOT acl acomp advcl advmod agent amod appos attr aux auxpass case cc ccomp compound conj csubj csubjpass
    dative dep det dobj expl intj mark meta neg nmod npadvmod nsubj nsubjpass nummod oprd parataxis pcomp pobj poss
    preconj predet prep prt punct quantmod relcl xcomp""".split()  # noqa: SIM905
EDGE_LABEL_COUNT = 2 * len(DEPS)  # an edge's label is twice its dependency's code, plus 1 if it points to the head
_MAX_PATH_LENGTH = 7
_HASH_MULTIPLIER = np.uint8(101)
_MAX_POINTER_JUMPS = 20  # keeps a cycle in a corrupt parse from causing an infinite loop


class WordGraph(NamedTuple):
    """A graph on words in CSR format. The edges that leave word w are offsets[w]:offsets[w + 1]."""

    offsets: np.ndarray  # (words + 1,)
    target_deltas: np.ndarray  # (edges,) the target's index minus the source's
    labels: np.ndarray  # (edges,)

    @classmethod
    def from_edges(cls, word_count: int, heads: np.ndarray, tails: np.ndarray, labels: np.ndarray) -> "WordGraph":
        """Build a graph that has each edge in both directions."""
        sources = np.concatenate([heads, tails])
        targets = np.concatenate([tails, heads])
        directed_labels = np.concatenate([2 * labels, 2 * labels + 1]).astype(np.uint8)
        order = np.argsort(sources, kind="stable")
        offsets = compute_offsets(np.bincount(sources, minlength=word_count))
        return cls(offsets, (targets - sources)[order], directed_labels[order])


class ShortestPaths(NamedTuple):
    """Keyword matrices that describe a shortest path from each keyword's seeds to each row."""

    distance: np.ndarray
    first_label: np.ndarray  # of the edge that leaves the seed
    last_label: np.ndarray
    signature: np.ndarray  # a hash of all the labels


def find_shortest_paths(pairs: WordPairs, graph: WordGraph, seeds: np.ndarray) -> ShortestPaths:
    """Run one breadth-first search for every keyword of every question. `seeds` is a boolean keyword matrix."""
    distance = np.full(seeds.size, UNREACHED, np.uint8)
    first_label, last_label, signature = np.zeros((3, seeds.size), np.uint8)
    last_writer = np.empty(seeds.size, np.int32)
    frontier = np.flatnonzero(seeds)  # flat indices into the keyword matrix
    distance[frontier] = 0
    for depth in range(1, _MAX_PATH_LENGTH + 1):
        words = pairs.word_indices[frontier % seeds.shape[1]]
        degrees = graph.offsets[words + 1] - graph.offsets[words]
        edges = concatenate_ranges(graph.offsets[words], degrees)
        sources = np.repeat(frontier, degrees)
        targets = sources + graph.target_deltas[edges]
        selected = np.flatnonzero(distance[targets] == UNREACHED)
        last_writer[targets[selected]] = selected
        selected = selected[last_writer[targets[selected]] == selected]  # one edge for each target
        frontier = targets[selected]
        sources = sources[selected]
        labels = graph.labels[edges[selected]]
        distance[frontier] = depth
        last_label[frontier] = labels
        first_label[frontier] = labels if depth == 1 else first_label[sources]
        signature[frontier] = signature[sources] * _HASH_MULTIPLIER + labels + np.uint8(depth)
    return ShortestPaths(*(array.reshape(seeds.shape) for array in (distance, first_label, last_label, signature)))


class Parses:
    """Arrays of the shape (words,). Pointers, such as `heads`, are indices into these same arrays."""

    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        token_lists = self._concatenate_column("tokens")
        lengths = token_lists.value_lengths().to_numpy()
        tokens = token_lists.flatten()
        offsets = compute_offsets(lengths)
        self.text_indices = compute_segment_ids(lengths)
        self.word_indices = np.arange(len(tokens))
        self.heads = offsets[self.text_indices] + tokens.field("head").to_numpy()
        self.tags = _encode_labels(tokens.field("pos"), TAGS)
        self.deps = _encode_labels(tokens.field("dep"), DEPS)
        self.ends = tokens.field("end").to_numpy()
        encoded_lemmas = pc.utf8_lower(tokens.field("lemma")).dictionary_encode()
        self.lemmas = encoded_lemmas.dictionary  # (distinct lemmas,)
        lemma_ids = encoded_lemmas.indices.to_numpy().astype(np.int64)
        is_function_word = _encode_labels(self.lemmas, ["", *FUNCTION_WORDS])[lemma_ids] > 0
        is_content = ~is_function_word & ~self.has_tag("PUNCT", "SPACE", "PART")
        self.words = Words(offsets, tokens.field("start").to_numpy(), lemma_ids, is_content, _find_roots(self.heads))

    def has_tag(self, *tags: str) -> np.ndarray:
        return np.isin(TAGS, tags)[self.tags]

    def has_dep(self, *deps: str) -> np.ndarray:
        return np.isin(DEPS, deps)[self.deps]

    def has_lemma(self, *lemmas: str) -> np.ndarray:
        return (_encode_labels(self.lemmas, ["", *lemmas]) > 0)[self.words.keys]

    @cached_property
    def phrase_heads(self) -> np.ndarray:
        """The head of each word's phrase: "tower" for all of "the very old bell tower"."""
        is_modifier = self.has_dep("det", "predet", "amod", "compound", "nummod", "nmod", "quantmod", "poss", "case")
        is_modifier |= self.has_dep("advmod", "npadvmod") & is_modifier[self.heads]
        is_modifier |= self.has_dep("punct") & (self.words.starts == np.roll(self.ends, 1)) & self.has_lemma("-", "–")
        return _find_roots(np.where(is_modifier, self.heads, self.word_indices))

    @cached_property
    def tree(self) -> WordGraph:
        dependents = np.flatnonzero(self.heads != self.word_indices)
        return WordGraph.from_edges(len(self.word_indices), self.heads[dependents], dependents, self.deps[dependents])

    @cached_property
    def wh_phrases(self) -> tuple[np.ndarray, np.ndarray]:
        """Two (texts,) arrays, with -1 for none: the head of the first wh-phrase, and the answer-type noun."""
        wh_heads, type_nouns = np.full((2, len(self.words.offsets) - 1), -1)
        wh_words = np.flatnonzero(self.has_lemma(*WH_WORDS))
        wh_words = wh_words[find_run_offsets(self.text_indices[wh_words])[:-1]]
        wh_heads[self.text_indices[wh_words]] = self.phrase_heads[wh_words]
        is_noun = self.has_tag("NOUN", "PROPN")
        is_wh_head = wh_heads[self.text_indices] == self.word_indices

        # Each pattern overrides the previous one: "what city", "what is the city", and "what kind of city".
        is_copula = np.zeros(len(self.word_indices), bool)
        is_copula[self.heads[is_wh_head & ~is_noun]] = True
        is_copula &= self.has_lemma("be")
        for is_candidate in (is_wh_head, is_copula[self.heads] & self.has_dep("nsubj", "attr")):
            type_nouns[self.text_indices[is_candidate & is_noun]] = np.flatnonzero(is_candidate & is_noun)
        grandparents = self.heads[self.heads]
        is_generic_type = self.has_lemma("type", "kind", "sort", "name", "form", "example")
        is_generic_type &= type_nouns[self.text_indices] == self.word_indices
        is_complement = self.has_dep("pobj") & is_generic_type[grandparents]
        type_nouns[self.text_indices[is_complement]] = np.flatnonzero(is_complement)
        return wh_heads, type_nouns

    @cached_property
    def mentions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Three (mentions,) arrays in the order of the words: the concept, the first word and the word count."""
        mention_lists = self._concatenate_column("mentions")
        mentions = mention_lists.flatten()
        text_keys = compute_segment_ids(mention_lists.value_lengths().to_numpy()) << 32
        word_keys = self.text_indices << 32 | self.words.starts
        first_words = np.searchsorted(word_keys, text_keys | mentions.field("start").to_numpy())
        end_words = np.searchsorted(word_keys, text_keys | mentions.field("end").to_numpy())
        return mentions.field("concept").to_numpy().astype(np.int64), first_words, end_words - first_words

    def _concatenate_column(self, column: str) -> pa.ListArray:
        return pa.concat_arrays(
            [self.shard[table][column].combine_chunks() for table in ("paragraph_parses", "question_parses")]
        )


class ParsedWordPairs(WordPairs):
    def __init__(self, parses: Parses, question_texts: np.ndarray, paragraph_texts: np.ndarray) -> None:
        super().__init__(parses.words, question_texts, paragraph_texts)
        self.parses = parses
        self.head_rows = self.map_pointers_to_rows(parses.heads)  # (rows,)
        self.phrase_rows = self.map_pointers_to_rows(parses.phrase_heads)  # (rows,)

        def find_question_rows(word_by_text: np.ndarray) -> np.ndarray:
            words = word_by_text[question_texts]
            return np.where(words >= 0, words - parses.words.offsets[question_texts] + self.offsets[:-1:2], -1)

        wh_heads, type_nouns = parses.wh_phrases
        self.wh_rows = find_question_rows(wh_heads)  # (questions,) the head of the wh-phrase, or -1
        self.type_noun_rows = find_question_rows(type_nouns)  # (questions,) the answer-type noun, or -1

    @cached_property
    def keyword_paths(self) -> ShortestPaths:
        """Paths in the parse, from each keyword in the question and from its matches in the paragraph."""
        seeds = self.matches.copy()
        slots, questions = np.nonzero(self.keyword_rows >= 0)
        seeds[slots, self.keyword_rows[slots, questions]] = True
        return find_shortest_paths(self, self.parses.tree, seeds)


def _encode_labels(labels: pa.Array, vocabulary: list[str]) -> np.ndarray:
    """Return each label's index in `vocabulary`, or 0 if it is absent."""
    return pc.index_in(labels, pa.array(vocabulary)).fill_null(0).to_numpy()


def _find_roots(pointers: np.ndarray) -> np.ndarray:
    """Follow `pointers` to their fixed points, by pointer jumping."""
    for _ in range(_MAX_POINTER_JUMPS):
        previous = pointers
        pointers = pointers[pointers]
        if np.array_equal(pointers, previous):
            break
    return pointers
