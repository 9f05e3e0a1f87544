"""The header search that graph tables, name tables and question files share."""

from collections.abc import Callable, Sequence

HEADER_SEARCH_ROWS = 30  # a header is at most this far below the start of a file
HeaderPredicate = Callable[[list[str]], bool]


def find_header_index(rows: Sequence[list[str]], *predicates: HeaderPredicate) -> int | None:
    """Return the index of the first of `rows` that satisfies the first predicate, or else the second, and so on."""
    for predicate in predicates:
        for index, cells in enumerate(rows):
            if predicate(cells):
                return index
    return None
