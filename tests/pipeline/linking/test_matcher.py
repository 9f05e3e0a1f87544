import itertools
import random

import numpy as np
import pyarrow as pa
import pytest

from kgebert.pipeline.graph.alias_index import AliasIndex
from kgebert.pipeline.graph.names import SOURCE_CONCEPTNET, SOURCE_USER, ConceptNames
from kgebert.pipeline.graph.surface_forms import build_entries
from kgebert.pipeline.linking.alias_matcher import CONTENT, FUNCTION_WORD, Tokens, match_aliases

WORDS = ["corn", "corner", "corners", "ice", "cream", "the", "of", "é", "run", "ran"]
LEMMAS = {"corners": "corner", "ran": "run"}
FUNCTION_WORDS = {"the", "of"}


def match_brute_force(words, aliases, max_words):
    starts = np.cumsum([0] + [len(word) + 1 for word in words])
    for first, length in itertools.product(range(len(words)), range(1, max_words + 1)):
        phrase = words[first : first + length]
        if len(phrase) == length and set(phrase) - FUNCTION_WORDS:
            surface_forms = set(map("_".join, itertools.product(*[{word, LEMMAS.get(word, word)} for word in phrase])))
            for name, concept in aliases:
                if name.replace("-", "_") in surface_forms:
                    yield starts[first], starts[first + length] - 1, concept


@pytest.mark.parametrize(("source", "max_words"), [(SOURCE_CONCEPTNET, 4), (SOURCE_USER, 9)])
@pytest.mark.parametrize("seed", range(10))
def test_the_matcher_equals_a_brute_force_search(seed, source, max_words):
    rng = random.Random(seed)
    texts = [rng.choices(WORDS, k=rng.randint(0, 40)) for _ in range(4)]
    words = [word for text in texts for word in text]
    phrases = [rng.choices(WORDS, k=rng.randint(1, 5)) for _ in range(200)]
    phrases += [[rng.choice([word, LEMMAS.get(word, word)]) for word in words[i : i + i % 9 + 1]] for i in range(30)]
    names = [rng.choice("_-").join(phrase) for phrase in phrases if phrase]
    concepts = np.int32(np.arange(len(names)) // 3)
    aliases = pa.record_batch([names, concepts, np.full(len(names), source, np.uint8)], ["name", "concept", "source"])
    alias_index = AliasIndex.from_entries(
        ConceptNames.from_aliases(pa.array(names[::3]), aliases), build_entries(aliases, [])
    )

    starts = np.int32([sum(len(word) + 1 for word in text[:i]) for text in texts for i in range(len(text))])
    tokens = Tokens(
        np.cumsum([0, *map(len, texts)], dtype=np.int32),
        starts,
        starts + np.int32([len(word) for word in words]),
        np.int8([FUNCTION_WORD if word in FUNCTION_WORDS else CONTENT for word in words]),
        np.int32([[WORDS.index(form) for form in (word, LEMMAS.get(word, word), word)] for word in words]),
    )
    mentions, offsets = match_aliases(alias_index.table, tokens, [word.upper() for word in WORDS])
    for text, (start, end) in zip(texts, itertools.pairwise(offsets), strict=True):
        expected = set(match_brute_force(text, list(zip(names, concepts, strict=True)), max_words))
        assert sorted(map(tuple, mentions[start:end].tolist())) == sorted(expected)
    assert len(mentions)
