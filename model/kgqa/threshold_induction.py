"""Finds the words that stand for a threshold in the user's questions, such as "large" for `amount >= 1000`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from . import query as q
from .arguments import Term
from .executor import Executor, LimitExceededError
from .linking.words import FUNCTION_WORDS
from .parser import Ranking
from .question_builder import Question
from .schema import ORDERED_KINDS, Schema
from .supervision import AnswerTarget

_MIN_VOTES = 3
_MIN_FURTHER_VOTES = 2  # for a term's threshold on another relation
_MIN_AGREEMENT = 0.6  # of the votes for one word and relation
_MIN_FAILURE_RATE = 0.6  # of the questions that have the word
_CANDIDATES_PER_QUESTION = 8
_MIN_GOLD_MEMBERS = 2  # a superlative explains a single one
_MAX_MEMBERS = 10_000


def induce_terms(
    schema: Schema, executor: Executor, solutions: Sequence[tuple[Question, AnswerTarget, Ranking]]
) -> list[Term]:
    """A question votes if the gold answers are those members of a candidate's result that lie beyond some threshold."""
    question_counts: Counter[str] = Counter()
    failure_counts: Counter[str] = Counter()
    votes: dict[tuple[str, int, bool], list[q.Interval]] = defaultdict(list)
    for question, target, ranking in solutions:
        words = {word.text.lower() for word in question.encoded.words} - FUNCTION_WORDS
        results = [candidate.result for candidate in ranking.candidates[:_CANDIDATES_PER_QUESTION]]
        question_counts.update(words)
        if any(not isinstance(result, LimitExceededError) and target.matches(result) for result in results):
            continue
        failure_counts.update(words)
        intervals: dict[tuple[int, bool], q.Interval] = {}
        for result in results:
            if isinstance(result, np.ndarray) and len(result) <= _MAX_MEMBERS:
                intervals = dict(_iter_separating_intervals(schema, executor, result, target)) | intervals
        for word in words:
            for (relation, is_lower_bound), interval in intervals.items():
                votes[word, relation, is_lower_bound].append(interval)

    failure_rates = {word: count / question_counts[word] for word, count in failure_counts.items()}
    thresholds = {key: _find_threshold(word_intervals) for key, word_intervals in votes.items()}
    # Of the words that occur together in the same failures, the one that fails most surely is the term.
    best_words: dict[tuple[int, bool, float], str] = {}
    for (word, relation, is_lower_bound), (threshold, support) in sorted(thresholds.items()):
        if support >= _MIN_VOTES and failure_rates[word] >= _MIN_FAILURE_RATE:
            key = (relation, is_lower_bound, threshold)
            best_words[key] = max(best_words.get(key, word), word, key=failure_rates.__getitem__)
    terms: list[Term] = []
    for (word, relation, is_lower_bound), (threshold, support) in sorted(
        thresholds.items(), key=lambda item: -item[1][1]
    ):
        # One word has at most one threshold for the nodes of a type.
        has_rival = any(
            term.word == word and schema.fractions[schema.inverses[term.relation], relation] for term in terms
        )
        if word in best_words.values() and support >= _MIN_FURTHER_VOTES and not has_rival:
            terms.append(Term(word, relation, threshold if is_lower_bound else -threshold, is_lower_bound))
    return terms


def _find_threshold(intervals: Sequence[q.Interval]) -> tuple[float, int]:
    """Return a round number inside as many `intervals` as possible, and their count, or 0 if too few agree."""
    lows, highs = np.array(intervals).T
    supports = ((highs[:, None] > lows) & (highs[:, None] <= highs)).sum(1)
    high = highs[supports.argmax()]
    support = int(supports.max()) if supports.max() >= _MIN_AGREEMENT * len(intervals) else 0
    return _find_round_number(lows[lows < high].max(), high), support


def _iter_separating_intervals(
    schema: Schema, executor: Executor, members: np.ndarray, target: AnswerTarget
) -> Iterator[tuple[tuple[int, bool], q.Interval]]:
    """Yield (relation, is_lower_bound), and the (low, high] of the thresholds. Those of an upper bound are negated."""
    is_gold = np.isin(members, list(target.nodes))
    if is_gold.all() or is_gold.sum() < _MIN_GOLD_MEMBERS or not target.matches(members[is_gold]):
        return
    for relation in schema.find_node_items(members[is_gold]).tolist():
        if schema.get_profile(relation).tail_kind not in ORDERED_KINDS:
            continue
        member_indices, tails = executor.follow_path(members, (relation,))
        for sign in (1, -1):
            values = sign * schema.graph.values[tails]
            gold_values, other_values = values[is_gold[member_indices]], values[~is_gold[member_indices]]
            if len(gold_values) and len(other_values) and gold_values.min() > other_values.max():
                yield (relation, sign > 0), (other_values.max(), gold_values.min())


def _find_round_number(low: float, high: float) -> float:
    """Return the number in (low, high] with the fewest significant digits."""
    for exponent in range(18, -10, -1):
        if (rounded := high // 10.0**exponent * 10.0**exponent) > low:
            return float(rounded)
    return float(high)
