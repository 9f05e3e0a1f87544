"""A question that the user supplied for training."""

from collections.abc import Sequence
from typing import NamedTuple


class Example(NamedTuple):
    id: str
    text: str
    answers: Sequence[str] | None  # empty for "no answer", and None without a label
    answer_nodes: Sequence[Sequence[int]]  # for each answer, the nodes that have that name
