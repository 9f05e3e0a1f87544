"""spaCy's attribute ruler and lemmatizer, run once for each distinct word, tag and label, not for each token."""

from typing import Any

import numpy as np
from spacy.attrs import IDS
from spacy.lang.en.lemmatizer import EnglishLemmatizer
from spacy.matcher import Matcher
from spacy.pipeline import AttributeRuler
from spacy.tokens import Doc

# A token's state: the attributes that are the input and the output of the rules.
STATE_ATTRIBUTES = ("ORTH", "TAG", "DEP", "POS", "MORPH", "LEMMA")
_WRITABLE_IDS = [IDS[name] for name in STATE_ATTRIBUTES[1:]]
_READABLE_ATTRIBUTES = {*STATE_ATTRIBUTES, "TEXT", "LOWER", "IS_SPACE"}
_MAX_CACHE_ENTRIES = 100_000  # about 25 MB


class CachedLemmatizer:
    """Replaces the last two components of a pipeline for which `supports_pipeline` is true."""

    def __init__(self, nlp: Any) -> None:
        self.vocab = nlp.vocab
        self.ruler, self.lemmatizer = map(nlp.get_pipe, nlp.pipe_names[-2:])
        # The lemmatizer would otherwise search lists of up to 55,000 words linearly.
        lemma_index = self.lemmatizer.lookups.get_table("lemma_index", {})
        for pos, words in list(lemma_index.items()):
            lemma_index[pos] = frozenset(words)
        multi_token_patterns = [
            pattern for rule in self.ruler.patterns for pattern in rule["patterns"] if len(pattern) > 1
        ]
        self.max_pattern_length = max(map(len, multi_token_patterns), default=1)
        self.first_token_matcher = Matcher(nlp.vocab)
        self.first_token_matcher.add("opener", [pattern[:1] for pattern in multi_token_patterns])
        # Input state -> output state, followed by 1 if a multi-token pattern may start at the token.
        self.cache: dict[bytes, bytes] = {}

    @staticmethod
    def supports_pipeline(nlp: Any) -> bool:
        """Return whether the rules use only STATE_ATTRIBUTES and fixed-length patterns, as spaCy's own models do."""
        if [type(component) for _, component in nlp.pipeline[-2:]] != [AttributeRuler, EnglishLemmatizer]:
            return False
        return all(
            set(rule["attrs"]) <= set(STATE_ATTRIBUTES[1:])
            and all(set(token) <= _READABLE_ATTRIBUTES for pattern in rule["patterns"] for token in pattern)
            for rule in nlp.pipeline[-2][1].patterns
        )

    def __call__(self, states: np.ndarray, text_indices: np.ndarray) -> np.ndarray:
        """Apply the rules to `states`, of shape (tokens, STATE_ATTRIBUTES). `text_indices` has shape (tokens,)."""
        keys = _encode_rows(states)
        # A full cache is replaced and never cleared, since another thread may be reading it.
        cache = self.cache = self.cache if len(self.cache) < _MAX_CACHE_ENTRIES else {}
        if missing_keys := list(set(keys).difference(cache)):
            doc = self._build_doc(_decode_rows(missing_keys, len(STATE_ATTRIBUTES)))
            starts_pattern = np.zeros((len(missing_keys), 1), np.uint64)
            starts_pattern[[start for _, start, _ in self.first_token_matcher(doc, allow_missing=True)]] = 1
            isolated_states = self._apply_rules(doc, 2 * np.arange(len(missing_keys)))
            cache.update(zip(missing_keys, _encode_rows(np.hstack([isolated_states, starts_pattern])), strict=True))
        rows = _decode_rows([cache[key] for key in keys], len(STATE_ATTRIBUTES) + 1)
        results = rows[:, :-1].copy()
        # A few patterns span tokens, as "let's" does. Where one may start, the rules are applied again with context.
        context_tokens = np.unique(np.flatnonzero(rows[:, -1])[:, None] + np.arange(self.max_pattern_length))
        context_tokens = context_tokens[context_tokens < len(states)]
        if len(context_tokens):
            doc = self._build_doc(states[context_tokens])
            results[context_tokens] = self._apply_rules(doc, context_tokens + text_indices[context_tokens])
        return results

    def _build_doc(self, states: Any) -> Doc:
        words = [self.vocab.strings[word] for word in states[:, 0].tolist()]
        return Doc(self.vocab, words).from_array(_WRITABLE_IDS, states[:, 1:].copy())

    def _apply_rules(self, doc: Doc, positions: np.ndarray) -> np.ndarray:
        """Return the new states of `doc`'s tokens. A pattern matches only tokens whose `positions` are consecutive."""
        run_ids = (positions - np.arange(len(positions))).tolist()
        matches = [match for match in self.ruler.match(doc) if run_ids[match[2]] == run_ids[match[3] - 1]]
        self.ruler.set_annotations(doc, matches)
        return self.lemmatizer(doc).to_array(list(STATE_ATTRIBUTES))


def _encode_rows(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()


def _decode_rows(keys: list[bytes], column_count: int) -> np.ndarray:
    return np.frombuffer(b"".join(keys), np.uint64).reshape(-1, column_count)
