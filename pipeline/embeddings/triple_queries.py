"""Triples as link prediction queries: one for the tail of each triple, and one for its head."""

from typing import NamedTuple

import numpy as np

from ...base.errors import KgebertError

SOURCE, RELATION, DIRECTION, ANSWER, ANSWERS_START, ANSWERS_END = range(6)


class TripleQueries(NamedTuple):
    """`rows[triple, side]` has the columns above, and source + direction * relation should be near the answer.

    `answers[answers_start:answers_end]` are all the true answers to that query, sorted and distinct.
    """

    rows: np.ndarray  # (triple_count, 2, 6) int32
    answers: np.ndarray

    @classmethod
    def from_triples(cls, triples: np.ndarray, concept_count: int) -> "TripleQueries":
        rows = np.empty((len(triples), 2, 6), np.int32)
        rows[:, :, SOURCE] = triples[:, ::2]
        rows[:, :, RELATION] = triples[:, 1:2]
        rows[:, :, DIRECTION] = (1, -1)
        rows[:, :, ANSWER] = triples[:, ::-2]
        relation_count = int(triples[:, 1].max()) + 1
        if 2 * relation_count * concept_count**2 >= 2**63:
            raise KgebertError(
                f"transe: {concept_count:,} concepts with {relation_count:,} relations are more than it can number"
            )

        # Pack (relation, side, source, answer) into an int64, so that one sort groups the answers by query.
        query_keys = (2 * triples[:, 1:2].astype(np.int64) + (0, 1)) * concept_count + rows[:, :, SOURCE]
        fact_keys, fact_indices = np.unique(
            (query_keys * concept_count + rows[:, :, ANSWER]).ravel(), return_inverse=True
        )
        query_keys, answers = np.divmod(fact_keys, concept_count)
        is_first_answer = np.diff(query_keys, prepend=-1) != 0
        offsets = np.r_[np.flatnonzero(is_first_answer), len(fact_keys)].astype(np.int32)
        query_indices = (np.cumsum(is_first_answer, dtype=np.int32) - 1)[fact_indices].reshape(-1, 2)
        rows[:, :, ANSWERS_START] = offsets[query_indices]
        rows[:, :, ANSWERS_END] = offsets[query_indices + 1]
        return cls(rows, answers.astype(np.int32))
