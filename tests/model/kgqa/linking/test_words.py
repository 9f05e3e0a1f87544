import random

import numpy as np
import pyarrow as pa
import pytest

from kgebert.model.kgqa.linking.name_index import IGNORED_TOKENS, NameIndex
from kgebert.model.kgqa.linking.words import normalize_word, split_words, tokenize_name


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is it -40, 3.15 or 1,000?", "Is it -40 3.15 or 1,000"),
        ("$12.50 at 10:30, 50% or .5", "$12.50 at 10:30 50% or .5"),
        ("O+, O- or AB-? C++ and C#.", "O+ O- or AB- C++ and C#"),
        ("Isn't Ann’s name O'Brien?", "Is n't Ann 's name O'Brien"),
        ("price >= 3, size<4", "price >= 3 size < 4"),
        ("ice_cream, well-known, 3-5, 1,2", "ice cream well known 3 5 1 2"),
        ("the U.S. on 2004-05-06.", "the U.S. on 2004-05-06"),
        ("“हिन्दी” or 'Jose\u0301'", "हिन्दी or Jose\u0301"),
        (" ?! ", ""),
    ],
)
def test_split_words(question, expected):
    assert [word.text for word in split_words(question)] == expected.split()


def test_the_index_tokenizes_a_name_as_a_question_is_tokenized():
    rng = random.Random(0)
    pieces = [*"aAbÉßø東19 \t\n_-+.,:'’$%&#(/\u00a0", " ", " the ", "'s", "n't", "000"]
    names = ["".join(rng.choices(pieces, k=rng.randint(0, 8))) for _ in range(3000)]
    index = NameIndex(pa.array(names), np.ones(len(names), bool))
    for row, name in enumerate(names):
        words = split_words(name)
        assert all(len(word.text) == word.end - word.start for word in words)
        tokens = [normalize_word(word.text) for word in words]
        assert tokenize_name(name) == tokens
        indexed_tokens = list(map(index.get_token_text, index.get_tokens(row)))
        assert indexed_tokens == [token for token in tokens if token not in IGNORED_TOKENS], name
        sequence_hash = sum(index.get_token_hash(index.find_token(token)) for token in indexed_tokens)
        assert not indexed_tokens or row in index.find_rows(sequence_hash, is_partial=False)
