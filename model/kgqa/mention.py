"""The words of a question, and the spans of them that name nodes or state values."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...bundle.typed_graph import NodeKind
from .query import Interval, Nodes

MatchType = Literal["exact", "inflected", "partial", "typo", "value"]


class Word(NamedTuple):
    text: str
    start: int  # character offsets in the question
    end: int


@dataclass(frozen=True)
class Mention:
    """A node mention has `nodes`, and a value mention has `intervals`. Mentions may overlap."""

    start: int  # word indices; the end is exclusive
    end: int
    match_type: MatchType
    kind: NodeKind
    nodes: Nodes = ()  # ascending; several for namesakes of one type
    intervals: tuple[Interval, ...] = ()
    similarity: float = 1.0  # of the span and the name, from 0 to 1
