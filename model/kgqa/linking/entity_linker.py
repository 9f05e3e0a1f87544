"""Proposes the spans of a question that may name nodes or state values. The scorer chooses among them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz, process

from ....base.inflection import singularize_noun
from ....bundle.typed_graph import NodeKind, TypedGraph
from ...retrieval.relation_phrases import split_name
from ..mention import MatchType, Mention, Word
from ..query import Nodes
from .name_boundaries import NameBoundaries, Span
from .name_index import IGNORED_TOKENS, MAX_PARTIAL_NAME_LENGTH, NameIndex
from .namesakes import group_namesakes
from .spelling import WORD_CACHE_SIZE, EditKind, Spelling, SpellingCorrector, is_roman_numeral
from .values import ValueFinder
from .words import FUNCTION_WORDS, is_function_word, normalize_word, tokenize_name

MAX_MENTIONS = 16
_MAX_VALUE_MENTIONS = 8
_MAX_NAME_LENGTH = 32  # in tokens
_MAX_EDITS = 2  # edited words in one name; the second must be a word that no name has
_MAX_PARTIAL_ROWS = 32  # a part of more names than this is not distinctive
_MIN_PROMINENCE = 3  # a node with this many times the aliases of the others is linked by such a part too
_MIN_PARTIAL_LENGTH = 3  # in characters
_MIN_UNMARKED_TYPO_LENGTH = 6  # for a name of one word, without a capital or quotes
_MIN_MARKED_TYPO_LENGTH = 4
_MAX_SUGGESTION_ROWS = 64  # for each token
_MIN_SUGGESTION_SCORE = 60  # of rapidfuzz's 100

# Factors of a mention's similarity
_RESPELLED_SIMILARITY = 0.98  # the same tokens, with other accents or punctuation
_INFLECTED_SIMILARITY = 0.92
_EDIT_SIMILARITIES: dict[EditKind, float] = {
    "none": 1.0, "spacing": 0.96, "inflection": _INFLECTED_SIMILARITY, "demonym": 0.75, "typo": 0.9,
}  # fmt: skip
_MIN_PARTIAL_SIMILARITY = 0.4  # the rest is proportional to the fraction of the name's tokens that the span has
_MAX_PARTIAL_SIMILARITY = 0.9

# Factors of a mention's priority, which selects the MAX_MENTIONS that are kept
_SIMILARITY_EXPONENT = 2
_MARKED_WEIGHT = 3.0
_SCHEMA_WORD_WEIGHT = 0.3
_NESTED_WEIGHT = 0.3  # inside a longer exact match
_NAMESAKE_DECAY = 0.6  # for each earlier type of the same span


class _Candidate(NamedTuple):
    """A span with one spelling for each of its words."""

    start: int
    end: int
    token_ids: tuple[int, ...]
    hash: int
    edits: tuple[Spelling, ...]


class _Match(NamedTuple):
    nodes: Nodes
    match_type: MatchType
    similarity: float
    extra_words: tuple[int, int] = (0, 0)  # the words before and after the span that belong to the name, as "The" does


class _Question(NamedTuple):
    text: str
    words: Sequence[Word]
    tokens: list[str]  # the normalized words
    is_content: list[bool]
    is_schema_word: list[bool]
    boundaries: NameBoundaries


class EntityLinker:
    def __init__(self, graph: TypedGraph) -> None:
        self.graph = graph
        alias_nodes = graph.aliases["concept"].to_numpy()
        is_linkable = ~np.isin(graph.kinds[alias_nodes], [NodeKind.CLASS, NodeKind.BOOLEAN])
        self._alias_counts = np.bincount(alias_nodes, minlength=len(graph.kinds))
        # A node with many aliases is a well-known one, so its rows come first among those of a key.
        alias_rows = np.flatnonzero(is_linkable)
        alias_rows = alias_rows[np.argsort(-self._alias_counts[alias_nodes[alias_rows]], kind="stable")]
        self._names = graph.aliases["name"].take(alias_rows).combine_chunks()
        self._row_nodes = alias_nodes[alias_rows]
        has_parts = np.isin(graph.kinds[self._row_nodes], [NodeKind.ENTITY, NodeKind.STRING])
        self._index = NameIndex(self._names, has_parts)
        self._corrector = SpellingCorrector(self._index)
        self._value_finder = ValueFinder(graph)
        self._schema_words = _collect_schema_words(graph)
        self._get_token_text = lru_cache(WORD_CACHE_SIZE)(self._index.get_token_text)
        self._group_nodes = lru_cache(WORD_CACHE_SIZE)(self._rank_namesake_groups)
        self._match_whole_names = lru_cache(WORD_CACHE_SIZE)(self._find_whole_matches)
        self._match_name_parts = lru_cache(WORD_CACHE_SIZE)(self._find_partial_matches)

    def find_mentions(self, question: str, words: Sequence[Word]) -> list[Mention]:
        """Return at most MAX_MENTIONS mentions among `words`, which are `split_words(question)`, in span order."""
        tokens = [normalize_word(word.text) for word in words]
        is_content = [not is_function_word(word) for word in words]
        is_schema_word = [token in self._schema_words or _singularize(token) in self._schema_words for token in tokens]
        boundaries = NameBoundaries(question, words, is_schema_word)
        parsed = _Question(question, words, tokens, is_content, is_schema_word, boundaries)

        value_mentions = self._value_finder.find_mentions(question, words)[:_MAX_VALUE_MENTIONS]
        node_mentions = _remove_duplicates(self._find_node_mentions(parsed))
        known_spans = {
            (mention.start, mention.end)
            for mention in node_mentions + value_mentions
            if mention.match_type != "partial" and mention.kind != NodeKind.NUMBER
        }
        partial_spans = {(mention.start, mention.end) for mention in node_mentions if mention.match_type == "partial"}
        node_mentions = [
            mention
            for mention in node_mentions
            if not boundaries.is_inside_longer_name(mention.start, mention.end, known_spans, partial_spans)
            and not any(_is_fragment_of_value(mention, value, tokens) for value in value_mentions)
        ]
        selected = _rank_mentions(parsed, node_mentions)[: MAX_MENTIONS - len(value_mentions)]
        return sorted(selected + value_mentions, key=lambda mention: (mention.start, -mention.end))

    def suggest_names(self, text: str, count: int) -> list[str]:
        """Return the display names of at most `count` nodes that have a name similar to `text`, the closest first."""
        tokens = tokenize_name(text)[:_MAX_NAME_LENGTH]
        hashes = {
            candidate.hash
            for candidate in self._list_candidates(tokens, [token not in FUNCTION_WORDS for token in tokens])
            if not FUNCTION_WORDS.issuperset(tokens[candidate.start : candidate.end])
        }
        for token in set(tokens) - FUNCTION_WORDS:
            if token.isalpha() or self._corrector.find_token(token) < 0:
                neighbors = self._index.list_neighbor_tokens(token)
                for neighbor, _, _ in process.extract(
                    token, neighbors, scorer=fuzz.ratio, score_cutoff=_MIN_SUGGESTION_SCORE
                ):
                    hashes.add(self._index.get_token_hash(self._corrector.find_token(neighbor)))
        rows = {
            row
            for sequence_hash in hashes
            for is_partial in (False, True)
            for row in self._index.find_rows(sequence_hash, is_partial, _MAX_SUGGESTION_ROWS)
        }
        query = " ".join(tokens)
        scores = {}
        for row in sorted(rows):
            name = " ".join(tokenize_name(self._names[row].as_py()))
            ratio = fuzz.token_sort_ratio(query, name)
            scores[row] = (max(ratio, fuzz.WRatio(query, name)), ratio)
        ranked_rows = sorted(scores, key=scores.__getitem__, reverse=True)
        nodes = [int(self._row_nodes[row]) for row in ranked_rows if scores[row][0] >= _MIN_SUGGESTION_SCORE]
        return list(dict.fromkeys(self.graph.adjacency.names[node].as_py() for node in nodes))[:count]

    def _list_candidates(self, tokens: Sequence[str], is_content: Sequence[bool]) -> list[_Candidate]:
        """Return every span of `tokens` that has a spelling of indexed tokens. Its outer words are not ignored ones."""
        transitions: list[list[tuple[int, Spelling]]] = []  # for each word: the index of the next word, and a spelling
        for index, token in enumerate(tokens):
            spellings = self._corrector.list_spellings(token, not is_content[index])
            transitions.append([(index + 1, spelling) for spelling in spellings])
            if index + 1 < len(tokens) and (joined := self._corrector.join_words(token, tokens[index + 1])):
                transitions[-1].append((index + 2, joined))

        max_length = min(self._index.max_length, _MAX_NAME_LENGTH)
        candidates = []
        pending = [_Candidate(start, start, (), 0, ()) for start in range(len(tokens))]
        while pending:
            start, end, token_ids, sequence_hash, edits = pending.pop()
            if end == len(tokens) or len(token_ids) >= max_length:
                continue
            if tokens[end] in IGNORED_TOKENS:
                if end > start:
                    pending.append(_Candidate(start, end + 1, token_ids, sequence_hash, edits))
                continue
            is_known = bool(transitions[end]) and transitions[end][0][1].edit_kind == "none"
            can_edit = len(edits) < (1 if is_known else _MAX_EDITS)
            for next_end, spelling in transitions[end] if can_edit else transitions[end][: int(is_known)]:
                next_edits = edits if spelling.edit_kind == "none" else (*edits, spelling)
                extended = _Candidate(
                    start, next_end, token_ids + spelling.token_ids, sequence_hash + spelling.hash, next_edits
                )
                candidates.append(extended)
                pending.append(extended)
        return candidates

    def _find_node_mentions(self, question: _Question) -> Iterator[Mention]:
        candidates = self._list_candidates(question.tokens, question.is_content)
        hashes = [candidate.hash for candidate in candidates]
        whole_counts = self._index.count_rows(hashes, is_partial=False)
        partial_counts = self._index.count_rows(hashes, is_partial=True)
        unedited_hits = (candidates[index] for index in np.flatnonzero(whole_counts) if not candidates[index].edits)
        exact_spans = {(candidate.start, candidate.end) for candidate in unedited_hits}
        for index in np.flatnonzero(whole_counts + partial_counts):
            candidate = candidates[index]
            has_typo = any(edit.edit_kind == "typo" for edit in candidate.edits)
            enclosing_spans = [span for span in exact_spans if span[0] <= candidate.start and candidate.end <= span[1]]
            if has_typo and enclosing_spans:
                continue
            if not _is_plausible(question, candidate):
                continue
            matches: list[_Match] = []
            if whole_counts[index]:
                matches += self._match_whole_names(
                    candidate.token_ids, candidate.hash, *_get_context(question, candidate)
                )
            is_nested = any(span != (candidate.start, candidate.end) for span in enclosing_spans)
            if partial_counts[index] and not is_nested and _is_plausible_part(question, candidate):
                has_identifier_before = _is_identifier(question.boundaries.get_adjacent_text(candidate.start - 1, -1))
                has_identifier_after = _is_identifier(question.boundaries.get_adjacent_text(candidate.end, 1))
                matches += self._match_name_parts(
                    candidate.token_ids, candidate.hash, has_identifier_before, has_identifier_after
                )
            for match in matches:
                yield self._build_mention(question, candidate, match)

    def _find_whole_matches(
        self, token_ids: tuple[int, ...], sequence_hash: int, span_text: str, article: str, clitic: str
    ) -> list[_Match]:
        """Match the names that consist of `token_ids`. `article` precedes `span_text`, and `clitic` follows it."""
        span_tokens = tokenize_name(span_text)
        nodes_by_match: dict[_Match, list[int]] = {}
        for row in self._index.find_rows(sequence_hash, is_partial=False):
            name = self._names[row].as_py()
            name_token_ids = self._index.get_tokens(row)
            if name_token_ids == token_ids:
                match = _compare_spellings(name, span_text, span_tokens, article, clitic)
            elif "," in name + span_text and _is_rotation(name_token_ids, token_ids):
                match = _Match((), "inflected", _INFLECTED_SIMILARITY)
            else:
                continue
            nodes_by_match.setdefault(match, []).append(int(self._row_nodes[row]))
        return self._group_matches(nodes_by_match)

    def _find_partial_matches(
        self, token_ids: tuple[int, ...], sequence_hash: int, has_identifier_before: bool, has_identifier_after: bool
    ) -> list[_Match]:
        """Match the names that start or end with `token_ids`, or whose outer tokens they are.

        A name is skipped if the question has another identifier where the name has one: "room 103" is not "Room 102".
        """
        length = len(token_ids)
        without_article, partial_nodes, coverage = [], [], 0.0
        for row in self._find_distinctive_rows(sequence_hash):
            name_token_ids = self._index.get_tokens(row)
            node = int(self._row_nodes[row])
            if name_token_ids[-length:] == token_ids and len(name_token_ids) > length:
                previous_token = self._get_token_text(name_token_ids[-length - 1])
                if len(name_token_ids) == length + 1 and previous_token in ("a", "an"):
                    without_article.append(node)
                    continue
                is_compatible = not (has_identifier_before and _is_identifier(previous_token))
            elif name_token_ids[:length] == token_ids and len(name_token_ids) > length:
                next_token = self._get_token_text(name_token_ids[length])
                is_compatible = not (has_identifier_after and _is_identifier(next_token))
            else:
                is_compatible = len(name_token_ids) > 2 and (name_token_ids[0], name_token_ids[-1]) == token_ids
            if is_compatible:
                partial_nodes.append(node)
                coverage = max(coverage, length / len(name_token_ids))
        similarity = _MIN_PARTIAL_SIMILARITY + (_MAX_PARTIAL_SIMILARITY - _MIN_PARTIAL_SIMILARITY) * coverage
        return self._group_matches(
            {
                _Match((), "inflected", _INFLECTED_SIMILARITY): without_article,
                _Match((), "partial", similarity): partial_nodes,
            }
        )

    def _find_distinctive_rows(self, part_hash: int) -> list[int]:
        """Return the rows of the names with a part. If they are many, return those of the best-known nodes, if any."""
        rows = self._index.find_rows(part_hash, is_partial=True, max_count=_MAX_PARTIAL_ROWS + 1)
        if len(rows) <= _MAX_PARTIAL_ROWS:
            return rows
        alias_counts = self._alias_counts[self._row_nodes[rows]]
        return rows[: np.count_nonzero(alias_counts >= _MIN_PROMINENCE * alias_counts[-1])]

    def _group_matches(self, nodes_by_match: dict[_Match, list[int]]) -> list[_Match]:
        return [
            match._replace(nodes=group)
            for match, nodes in nodes_by_match.items()
            if nodes
            for group in self._group_nodes(tuple(sorted(set(nodes))))
        ]

    def _rank_namesake_groups(self, nodes: Nodes) -> list[Nodes]:
        """Group `nodes` by type, in descending order of their largest number of aliases."""
        groups = group_namesakes(self.graph, nodes)
        return sorted(groups, key=lambda group: -self._alias_counts[list(group)].max())

    def _build_mention(self, question: _Question, candidate: _Candidate, match: _Match) -> Mention:
        match_type, similarity = match.match_type, match.similarity
        character_count = sum(map(len, question.tokens[candidate.start : candidate.end]))
        for edit in candidate.edits:
            similarity *= _EDIT_SIMILARITIES[edit.edit_kind] * (1 - edit.distance / character_count)
            if edit.edit_kind in ("typo", "demonym") and match_type != "partial":
                match_type = "typo"
            elif match_type == "exact":
                match_type = "inflected"
        start, end = candidate.start - match.extra_words[0], candidate.end + match.extra_words[1]
        kind = NodeKind(self.graph.kinds[match.nodes[0]])
        return Mention(start, end, match_type, kind, match.nodes, similarity=round(similarity, 3))


def _collect_schema_words(graph: TypedGraph) -> frozenset[str]:
    class_names = graph.adjacency.names.take(np.flatnonzero(graph.kinds == NodeKind.CLASS)).to_pylist()
    words = {word for name in class_names + graph.adjacency.relations["names"] for word in split_name(name)}
    return frozenset(words | set(map(_singularize, words))) - FUNCTION_WORDS


_singularize = lru_cache(WORD_CACHE_SIZE)(singularize_noun)


def _get_context(question: _Question, candidate: _Candidate) -> tuple[str, str, str]:
    """Return the text of the span, and the ignored tokens before and after it."""
    span_text = question.text[question.words[candidate.start].start : question.words[candidate.end - 1].end]
    has_article = candidate.start > 0 and question.tokens[candidate.start - 1] == "the"
    has_clitic = question.tokens[candidate.end : candidate.end + 1] == ["'s"]
    return span_text, "the" * has_article, "'s" * has_clitic


def _compare_spellings(name: str, span_text: str, span_tokens: list[str], article: str, clitic: str) -> _Match:
    """Return how `name` matches a span whose tokens, other than IGNORED_TOKENS, are the same after any edits."""
    name_tokens = tokenize_name(name)
    leading = [article] if name_tokens[0] == article else []
    trailing = [clitic] if name_tokens[-1] == clitic else []
    extra_words = (len(leading), len(trailing))
    span_tokens = leading + span_tokens + trailing
    if any(name_tokens.count(token) != span_tokens.count(token) for token in IGNORED_TOKENS):
        return _Match((), "inflected", _INFLECTED_SIMILARITY, extra_words)
    text = " ".join([*leading, span_text]) + "".join(trailing)
    is_verbatim = name.replace("_", " ").casefold() == text.replace("_", " ").casefold()
    return _Match((), "exact", 1.0 if is_verbatim else _RESPELLED_SIMILARITY, extra_words)


def _is_rotation(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return any(first[index:] + first[:index] == second for index in range(1, len(first)))


def _is_identifier(token: str) -> bool:
    """Whether `token` is a number, a code or a letter, such as the ones that tell apart names of a series."""
    return (
        bool(token) and token not in ("a", "'s") and (not token.isalpha() or len(token) == 1 or is_roman_numeral(token))
    )


def _is_plausible(question: _Question, candidate: _Candidate) -> bool:
    start, end = candidate.start, candidate.end
    is_marked = question.boundaries.is_marked(start, end)
    is_content = question.is_content[start:end]
    content_count = sum(is_content)
    if not content_count:
        follows_article = start > 0 and question.tokens[start - 1] == "the"  # "the us" is not a pronoun
        return not candidate.edits and (is_marked or follows_article)
    if candidate.edits and len(candidate.token_ids) == 1 and question.tokens[start][0].isdigit() and end == start + 1:
        return False  # "3rd" is 3 only within a longer name
    for edit in candidate.edits:
        joins_function_word = edit.edit_kind == "spacing" and len(candidate.token_ids) == 1 and not all(is_content)
        if joins_function_word and not is_marked:
            return False  # "a round" is not "Around"
        if edit.edit_kind == "typo" and content_count == 1:
            length = sum(map(len, question.tokens[start:end]))
            min_length = _MIN_MARKED_TYPO_LENGTH if is_marked else _MIN_UNMARKED_TYPO_LENGTH - edit.is_keying_error
            if length < min_length or any(question.is_schema_word[start:end]):
                return False
    return True


def _is_plausible_part(question: _Question, candidate: _Candidate) -> bool:
    start, end = candidate.start, candidate.end
    if end - start >= MAX_PARTIAL_NAME_LENGTH or not (question.is_content[start] and question.is_content[end - 1]):
        return False
    if sum(map(len, question.tokens[start:end])) < _MIN_PARTIAL_LENGTH:
        return False
    if question.boundaries.is_marked(start, end):
        return all(edit.edit_kind != "demonym" for edit in candidate.edits)
    if all(question.is_schema_word[start:end]):
        return False
    return all(edit.edit_kind in ("spacing", "inflection") or edit.is_keying_error for edit in candidate.edits)


def _is_fragment_of_value(mention: Mention, value: Mention, tokens: Sequence[str]) -> bool:
    """Whether `mention` is only the digits of `value`, as in "minus 40" or "1.5 million"."""
    is_inside = value.start <= mention.start < value.end and mention.end - mention.start == 1 < value.end - value.start
    return is_inside and tokens[mention.start].lstrip("-$€£¥₹.")[:1].isdigit()


def _remove_duplicates(mentions: Iterator[Mention]) -> list[Mention]:
    """Drop each inexact mention whose words are inside a better one of the same nodes."""
    ranked = sorted(mentions, key=lambda mention: (mention.start - mention.end, -mention.similarity))
    kept: list[Mention] = []
    spans_by_node: dict[int, list[Span]] = {}
    for mention in ranked:
        start, end = mention.start, mention.end
        is_covered = all(
            any(
                (other_start, other_end) == (start, end)
                or (other_start <= start and end <= other_end and mention.match_type != "exact")
                for other_start, other_end in spans_by_node.get(node, ())
            )
            for node in mention.nodes
        )
        if not is_covered:
            kept.append(mention)
            for node in mention.nodes:
                spans_by_node.setdefault(node, []).append((start, end))
    return kept


def _rank_mentions(question: _Question, mentions: Sequence[Mention]) -> list[Mention]:
    """Return `mentions` by descending priority. Those of one span must be in descending order of similarity."""
    exact_spans = {(mention.start, mention.end) for mention in mentions if mention.match_type == "exact"}
    word_weights = [
        len(token) * (_SCHEMA_WORD_WEIGHT if is_schema_word or not is_content else 1.0)
        for token, is_content, is_schema_word in zip(
            question.tokens, question.is_content, question.is_schema_word, strict=True
        )
    ]
    span_weights: dict[Span, float] = {}
    priorities = []
    for mention in mentions:
        span = (start, end) = (mention.start, mention.end)
        if span not in span_weights:
            is_nested = any(other != span and other[0] <= start and end <= other[1] for other in exact_spans)
            span_weights[span] = sum(word_weights[start:end]) * (_NESTED_WEIGHT if is_nested else 1.0)
            span_weights[span] *= _MARKED_WEIGHT if question.boundaries.is_marked(start, end) else 1.0
        priorities.append(span_weights[span] * mention.similarity**_SIMILARITY_EXPONENT)
        span_weights[span] *= _NAMESAKE_DECAY
    return [mentions[index] for index in sorted(range(len(mentions)), key=lambda index: -priorities[index])]
