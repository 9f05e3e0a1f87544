"""The query language: a query is a sequence of steps, each of which transforms a set of nodes."""

from dataclasses import dataclass
from typing import Literal

RelationPath = tuple[int, ...]  # relation ids, inverses included; the empty path leads from a node to itself
Nodes = tuple[int, ...]
Interval = tuple[float, float]  # closed, in the units of TypedGraph.values; a single number has equal bounds
Comparator = Literal["=", "<", "<=", ">", ">="]
AggregateFunction = Literal["count", "exists", "sum", "average"]


@dataclass(frozen=True, slots=True)
class StartAtNodes:
    nodes: Nodes


@dataclass(frozen=True, slots=True)
class StartAtClass:
    class_node: int


@dataclass(frozen=True, slots=True)
class StartAtTails:
    """Every tail of `relation`. It takes the place of a class in a graph that declares none."""

    relation: int


@dataclass(frozen=True, slots=True)
class Follow:
    relation: int


@dataclass(frozen=True, slots=True)
class FilterClass:
    class_node: int


@dataclass(frozen=True, slots=True)
class FilterLinked:
    """Keeps the members from which `path` leads to one of `nodes`, or with None to any node."""

    path: RelationPath
    nodes: Nodes | None
    is_negated: bool = False


@dataclass(frozen=True, slots=True)
class FilterValue:
    """Keeps the members from which `path` leads to a value that satisfies `comparator` for one of `intervals`.

    "=" means inside the interval, ">" above its upper bound, and ">=" at or above its lower bound.
    """

    path: RelationPath
    comparator: Comparator
    intervals: tuple[Interval, ...]
    is_negated: bool = False


@dataclass(frozen=True, slots=True)
class FilterCompared:
    """As FilterValue, where the interval spans the values to which `reference_path` leads from `nodes`.

    The two paths differ in "the meetings that start after the briefing ends".
    """

    path: RelationPath
    comparator: Comparator
    nodes: Nodes
    reference_path: RelationPath


@dataclass(frozen=True, slots=True)
class FilterCount:
    """As FilterValue, where a member's value is its number of `relation` edges."""

    relation: int
    comparator: Comparator
    intervals: tuple[Interval, ...]


@dataclass(frozen=True, slots=True)
class ExcludeStart:
    """Removes the nodes at which the query started, as in "other books by the author of X"."""


@dataclass(frozen=True, slots=True)
class Superlative:
    """Keeps the members with the extreme value, or number of distinct nodes, at the end of `path`. Ties all stay."""

    path: RelationPath
    is_maximum: bool
    by_count: bool = False


@dataclass(frozen=True, slots=True)
class Aggregate:
    """The last step. A sum or an average is over the `relation` edges of all members, so equal values each count."""

    function: AggregateFunction
    relation: int | None = None


Start = StartAtNodes | StartAtClass | StartAtTails
Filter = FilterClass | FilterLinked | FilterValue | FilterCompared | FilterCount | ExcludeStart | Superlative
Step = Start | Follow | Filter | Aggregate
Query = tuple[Step, ...]  # one Start, any number of Follow and Filter steps, and at most one Aggregate
