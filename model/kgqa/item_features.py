"""Describes each relation and class by its names and its type, and compares those with the words of a question."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ...bundle.typed_graph import NodeKind
from ..retrieval.relation_phrases import PhraseForm, parse_class_name, parse_relation_name, split_name
from .linking.words import FUNCTION_WORDS
from .schema import Schema
from .word_encoder import EncodedQuestion, WordEncoder, encode_spellings, normalize_rows

PAIR_FEATURE_COUNT = 13
# Whether it is a class, an inverse, functional, of one type at both ends and temporal; its tails' kind; its form.
ITEM_FEATURE_COUNT = 5 + len(NodeKind) + 2 * len(PhraseForm)
WORD_FEATURE, SPELLING_FEATURE = 1, 2  # the best cosines of a word with a word of the item's names
LEXICAL_FEATURES = slice(0, 3)
_MAX_TEXTS = 12  # of each kind, for one item
_MAX_TYPE_CLASSES = 3
_MIN_TYPE_FRACTION = 0.25  # of a type's nodes, for a class to name that type
_MAX_ITEMS_WITH_EXEMPLARS = 200
_EXEMPLAR_COUNT = 8
_MAX_EXEMPLAR_CHARACTERS = 60
_MAX_DESCRIPTION_CHARACTERS = 200
_NAMESPACE_PATTERN = re.compile(r"^(?!\w+://).*?(\w+)[./]\w+$")


class ItemFeatures:
    """The index arrays point into `texts`, and are padded with 0, whose text is empty and whose vectors are zero."""

    def __init__(self, schema: Schema, encoder: WordEncoder, synonyms: Mapping[str, Sequence[str]]) -> None:
        self.schema = schema
        self.keys = [""] * schema.item_count  # identify the items in another version of the graph
        self.static = np.zeros((schema.item_count, ITEM_FEATURE_COUNT), np.float32)
        self._synonyms = {split_name(name): list(words) for name, words in synonyms.items()}
        self._text_ids = {"": 0}
        phrases: list[list[str]] = [[] for _ in self.keys]
        for item in schema.used_items.tolist():
            phrases[item] = self._describe_class(item) if schema.is_class(item) else self._describe_relation(item)
        self.phrase_ids = self._index_texts(phrases)
        self.word_ids = self._index_texts([_list_content_words(texts) for texts in phrases])
        self.name_word_ids = self._index_texts([_list_content_words(texts[:1]) for texts in phrases])
        self.range_ids = self._index_texts([self._list_type_names(item, phrases) for item in range(len(phrases))])

        self.is_inverse = self.static[:, 1].astype(np.int64)
        self.texts = list(self._text_ids)
        self.text_vectors = encoder.encode_texts(self.texts)
        self.text_vectors[0] = 0
        self.text_spellings = encode_spellings(self.texts)
        self.name_vectors = normalize_rows(self.text_vectors[self.phrase_ids[:, :2]].sum(1))  # (items, dimension)
        self.exemplar_texts: list[str] = []
        self.exemplar_vectors = self._encode_exemplars(encoder)

    def compute_relevance(self, question: EncodedQuestion) -> np.ndarray:
        """Return an (items,) untrained measure of how much the question, and its best word, resemble each name."""
        relation_count, word_vectors = self.schema.adjacency.relation_count, question.states[:, 0].astype(np.float32)
        forward_cosines = word_vectors @ self.name_vectors[:relation_count].T
        class_cosines = word_vectors @ self.name_vectors[self.schema.directed_count :].T
        cosines = np.hstack([forward_cosines, forward_cosines, class_cosines])
        return cosines[0] + cosines[1:].max(0)

    def compare_texts(self, question: EncodedQuestion, items: np.ndarray) -> np.ndarray:
        """Return (texts, positions, 2) cosines with each word: of the encoder's vectors, and of the spellings.

        Only the rows of the texts of `items` are computed.
        """
        text_ids = np.unique(np.hstack([self.phrase_ids[items], self.word_ids[items], self.range_ids[items]]))
        spellings = encode_spellings(["", *(word.text for word in question.words)])
        cosines = np.zeros((len(self.texts), len(spellings), 2), np.float32)
        cosines[text_ids, :, 0] = self.text_vectors[text_ids] @ question.states[:, 0].astype(np.float32).T
        cosines[text_ids, :, 1] = self.text_spellings[text_ids] @ spellings.T
        return cosines

    def compare_items(self, question: EncodedQuestion, cosines: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the (items, positions, PAIR_FEATURE_COUNT) features of each item with each word."""
        word_vectors, context_vectors = (question.states[:, index].astype(np.float32) for index in (0, -1))
        inverses = self.schema.inverses[items]
        features = np.zeros((len(items), len(word_vectors), PAIR_FEATURE_COUNT), np.float32)
        features[..., 0] = cosines[self.phrase_ids[items], :, 0].max(1)
        features[..., 1:3] = cosines[self.word_ids[items]].max(1)
        features[..., 3] = self.name_vectors[items] @ context_vectors.T
        features[..., 4:6] = cosines[self.range_ids[items]].max(1)
        features[..., 6] = cosines[self.range_ids[inverses], :, 0].max(1)
        features[..., 7] = self.exemplar_vectors[items] @ word_vectors.T
        features[..., 8] = self.exemplar_vectors[inverses] @ word_vectors.T
        # How well the question covers the words of the name tells `start time` from `end time`.
        name_word_ids = self.name_word_ids[items]
        coverage = cosines[name_word_ids, 1:, 0].max(-1).sum(1) / np.maximum((name_word_ids > 0).sum(1), 1)
        features[..., 9] = coverage[:, None]
        features[..., 10] = features[:, :1, 0]
        # The margins to the best item for the same word.
        features[..., 11:13] = features[..., 0:2] - features[..., 0:2].max(0, initial=0)
        return features

    def compare_mention(self, question: EncodedQuestion, cosines: np.ndarray, node_items: np.ndarray) -> np.ndarray:
        """As `compare_items`, for a mention of nodes that have `node_items`. Its classes stand in for its name."""
        features = np.zeros((cosines.shape[1], PAIR_FEATURE_COUNT), np.float32)
        class_items = node_items[node_items >= self.schema.directed_count]
        features[:, 4:6] = cosines[self.phrase_ids[class_items].ravel()].max(0, initial=0)
        exemplar_vector = normalize_rows(self.exemplar_vectors[self.schema.inverses[node_items]].sum(0))
        features[:, 7] = question.states[:, 0].astype(np.float32) @ exemplar_vector
        return features

    def _describe_class(self, item: int) -> list[str]:
        """Record the key and the static features of a class, and return its phrases."""
        graph, node = self.schema.graph, self.schema.get_class_node(item)
        name = graph.adjacency.names[node].as_py()
        self.keys[item] = f"class {name}"
        self.static[item, 0] = 1
        start, end = graph.aliases["concept"].to_numpy().searchsorted([node, node + 1])
        aliases = graph.aliases["name"][start:end].to_pylist()
        return [*map(parse_class_name, [name, *aliases]), *self._synonyms.get(split_name(name), ())]

    def _describe_relation(self, item: int) -> list[str]:
        """As `_describe_class`, for a directed relation."""
        schema, texts = self.schema, self.schema.adjacency.relations
        is_inverse, relation = divmod(item, schema.adjacency.relation_count)
        name, label = texts["names"][relation], texts["labels"][relation]
        self.keys[item] = f"{'inverse' if is_inverse else 'relation'} {name}"
        profile = schema.get_profile(item)
        phrase = parse_relation_name(label, schema.get_profile(relation).tail_kind != NodeKind.ENTITY)
        _, type_items, fractions = schema.list_type_items(np.array([item]))
        is_recursive = fractions[type_items == item].sum() > 0
        self.static[item, 1:5] = is_inverse, profile.is_functional, is_recursive, profile.is_temporal
        self.static[item, 5 + profile.tail_kind] = 1
        self.static[item, 5 + len(NodeKind) + 2 * list(PhraseForm).index(phrase.form) + is_inverse] = 1

        phrases = [" ".join(phrase.words)]
        if namespace := _NAMESPACE_PATTERN.search(label):  # it tells person.name from company.name
            phrases.append(" ".join((*split_name(namespace[1]), *phrase.words)))
        phrases += self._synonyms.get(split_name(label), None) or self._synonyms.get(split_name(name), [])
        if description := schema.graph.relation_descriptions.get(relation):
            phrases.append(description[:_MAX_DESCRIPTION_CHARACTERS])
        return phrases

    def _list_type_names(self, item: int, phrases: Sequence[list[str]]) -> list[str]:
        if self.schema.is_class(item):
            return phrases[item]
        _, type_items, fractions = self.schema.list_type_items(np.array([item]))
        is_selected = (type_items >= self.schema.directed_count) & (fractions >= _MIN_TYPE_FRACTION)
        class_items = type_items[is_selected][np.argsort(-fractions[is_selected], kind="stable")]
        return [text for class_item in class_items[:_MAX_TYPE_CLASSES] for text in phrases[class_item]]

    def _index_texts(self, text_lists: Sequence[Sequence[str]]) -> np.ndarray:
        distinct_lists = [list(dict.fromkeys(texts))[:_MAX_TEXTS] for texts in text_lists]
        ids = np.zeros((len(distinct_lists), max(1, *map(len, distinct_lists))), np.int32)
        for row, texts in enumerate(distinct_lists):
            ids[row, : len(texts)] = [self._text_ids.setdefault(text, len(self._text_ids)) for text in texts]
        return ids

    def _encode_exemplars(self, encoder: WordEncoder) -> np.ndarray:
        """Return the (items, dimension) mean vectors of a few names of each type: a class, where none is declared."""
        vectors = np.zeros((self.schema.item_count, encoder.dimension), np.float32)
        if len(self.schema.used_items) > _MAX_ITEMS_WITH_EXEMPLARS:
            return vectors
        names_by_item = {}
        for item in self.schema.used_items.tolist():
            tails = self.schema.get_profile(item).sample_tails
            names = self.schema.adjacency.names.take(tails[:: len(tails) // _EXEMPLAR_COUNT + 1]).to_pylist()
            names_by_item[item] = [name[:_MAX_EXEMPLAR_CHARACTERS].replace("_", " ") for name in names]
        self.exemplar_texts = sorted({name for names in names_by_item.values() for name in names})
        encoder.encode_texts(self.exemplar_texts)  # in one batch
        for item, names in names_by_item.items():
            vectors[item] = encoder.encode_texts(names).sum(0)
        return normalize_rows(vectors)


def _list_content_words(phrases: Sequence[str]) -> list[str]:
    words = [word for phrase in phrases for word in phrase.lower().split()]
    return [word for word in words if word not in FUNCTION_WORDS] or words
