"""The kinds of node in a typed graph."""

from enum import IntEnum


class NodeKind(IntEnum):
    """The comments give the meaning of a node's value. A CLASS and a STRING have none, and an ENTITY rarely has."""

    ENTITY = 0
    CLASS = 1
    STRING = 2
    NUMBER = 3
    DATE = 4  # the year plus the elapsed fraction of that year, so that 2006 <= value < 2007 within 2006
    TIME = 5  # hours since midnight
    BOOLEAN = 6  # 1 or 0
