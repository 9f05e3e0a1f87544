"""The kinds of steps that the search proposes, their operators, and the orders in which they may occur."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

MAX_STEPS = 6
MAX_WORDS = 62  # with position 0, a question's positions fit in the bits of an int64
SLOT_COUNT = 4  # a step's symbols: a relation or class, a second relation, an operator, and a mention


class Role(IntEnum):
    """What a symbol does in its step."""

    START = 0
    FOLLOW = auto()
    CLASS_FILTER = auto()
    LINK = auto()
    INNER_LINK = auto()  # the relation of a two-relation path that is nearer to the set, or a comparison's reference
    VALUE = auto()
    SORT_KEY = auto()
    COUNTED = auto()
    FLAG = auto()
    ARGUMENT = auto()
    NEGATION = auto()
    COMPARISON = auto()
    EXTREME = auto()
    AGGREGATE = auto()


ROLE_COUNT = len(Role)
ATTACH_HEAD = ROLE_COUNT  # at position 0 it holds the score of ending in a set of the symbol's type


class StepKind(IntEnum):
    START_NODES = 0
    START_CLASS = auto()
    START_TAILS = auto()
    FOLLOW = auto()
    FILTER_CLASS = auto()
    FILTER_LINKED = auto()
    FILTER_HAS = auto()
    FILTER_FLAG = auto()
    FILTER_VALUE = auto()
    FILTER_COMPARED = auto()
    FILTER_COUNT = auto()
    FILTER_TERM = auto()
    EXCLUDE_NODES = auto()
    EXCLUDE_START = auto()
    KEEP_NODES = auto()
    EXTREME_VALUE = auto()
    EXTREME_COUNT = auto()
    COUNT = auto()
    EXISTS = auto()
    TOTAL = auto()  # a sum or an average


BOUNDARY_KIND = len(StepKind)  # precedes the first step and follows the last
START_KINDS = (StepKind.START_NODES, StepKind.START_CLASS, StepKind.START_TAILS)
AGGREGATE_KINDS = (StepKind.COUNT, StepKind.EXISTS, StepKind.TOTAL)
COMMUTATIVE_KINDS = tuple(StepKind(kind) for kind in range(StepKind.FILTER_LINKED, StepKind.KEEP_NODES))


class Level(IntEnum):
    """How well a symbol fits a type. Every level but the first two has a learned score."""

    INCOMPATIBLE = 0
    NEUTRAL = auto()
    COMMON = auto()  # among the nodes of the type
    RARE = auto()
    PRESENT = auto()  # the mentioned node has the relation
    ABSENT = auto()  # only other nodes of its type have it
    IN_RANGE = auto()  # the mentioned value lies among the relation's values
    OUT_OF_RANGE = auto()


class ResultClass(IntEnum):
    EMPTY = 0
    ONE = auto()
    MANY = auto()
    START = auto()  # the very nodes at which the query started
    ZERO = auto()  # a count of 0, or "no"
    VALUE = auto()


class Operator(NamedTuple):
    """`scale` tells "older" for an age ("number") from "older" for a date ("time")."""

    name: str
    scale: str = ""


SCALES = ("number", "time", "count")
COMPARATORS = ("<", "<=", ">", ">=")
OPERATORS = (
    *(Operator(name) for name in ("not", "other", "count", "exists", "sum", "average")),
    *(Operator(name, scale) for scale in SCALES for name in (*COMPARATORS, "max", "min")),
)
OPERATOR_IDS = {operator: index for index, operator in enumerate(OPERATORS)}
IMPLICIT_OPERATORS = ("other", "sum")  # these may be aligned with no word

_FIRST_SLOT_ROLES = {
    StepKind.FOLLOW: Role.FOLLOW,
    StepKind.FILTER_CLASS: Role.CLASS_FILTER,
    StepKind.FILTER_LINKED: Role.LINK,
    StepKind.FILTER_HAS: Role.FLAG,
    StepKind.FILTER_FLAG: Role.FLAG,
    StepKind.FILTER_VALUE: Role.VALUE,
    StepKind.FILTER_COMPARED: Role.SORT_KEY,
    StepKind.FILTER_COUNT: Role.COUNTED,
    StepKind.EXTREME_VALUE: Role.SORT_KEY,
    StepKind.EXTREME_COUNT: Role.COUNTED,
    StepKind.TOTAL: Role.VALUE,
}


def get_operator_id(name: str, scale: str = "") -> int:
    return OPERATOR_IDS[Operator(name, scale)]


def build_slot_roles(kinds: np.ndarray, operator_ids: np.ndarray) -> np.ndarray:
    """Return the (steps, SLOT_COUNT) roles of steps with these `kinds` and `operator_ids`."""
    roles = np.empty((len(kinds), SLOT_COUNT), np.int32)
    roles[:, 0] = _FIRST_SLOT_ROLE_ARRAY[kinds]
    roles[:, 1] = Role.INNER_LINK
    roles[:, 2] = _OPERATOR_ROLE_ARRAY[operator_ids]
    roles[:, 3] = np.where(kinds == StepKind.START_NODES, Role.START, Role.ARGUMENT)
    return roles


def build_transition_mask() -> np.ndarray:
    """Return the (kinds + 1, kinds + 1) mask of the kinds that may follow each kind."""
    is_allowed = np.ones((BOUNDARY_KIND + 1, BOUNDARY_KIND + 1), bool)
    is_allowed[:, START_KINDS] = False
    is_allowed[:, StepKind.EXCLUDE_START] = False
    only_successors: dict[int, tuple[int, ...]] = {
        BOUNDARY_KIND: START_KINDS,
        StepKind.KEEP_NODES: (StepKind.EXISTS,),
        **dict.fromkeys(AGGREGATE_KINDS, (BOUNDARY_KIND,)),
        **dict.fromkeys(
            (StepKind.EXTREME_VALUE, StepKind.EXTREME_COUNT),
            (StepKind.FOLLOW, StepKind.KEEP_NODES, StepKind.COUNT, StepKind.TOTAL, BOUNDARY_KIND),
        ),
    }
    for kind, successors in only_successors.items():
        is_allowed[kind] = False
        is_allowed[kind, successors] = True
    is_allowed[(StepKind.FOLLOW, StepKind.FILTER_CLASS), StepKind.EXCLUDE_START] = True
    is_allowed[StepKind.START_NODES, StepKind.EXISTS] = False
    is_allowed[COMMUTATIVE_KINDS, StepKind.FILTER_CLASS] = False
    return is_allowed


def _get_operator_role(operator: Operator) -> Role:
    if operator.scale:
        return Role.COMPARISON if operator.name in COMPARATORS else Role.EXTREME
    return Role.NEGATION if operator.name in ("not", "other") else Role.AGGREGATE


_FIRST_SLOT_ROLE_ARRAY = np.array([_FIRST_SLOT_ROLES.get(kind, Role.START) for kind in StepKind])
_OPERATOR_ROLE_ARRAY = np.array([_get_operator_role(operator) for operator in OPERATORS])
