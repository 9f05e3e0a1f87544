"""Selects the symbols that a question's queries may use, and says which of them fit each other's types.

A question numbers its symbols from 0: the operators, then its items, then its arguments.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from .arguments import Argument
from .grammar import OPERATORS, Level
from .schema import Schema

FIRST_ITEM = len(OPERATORS)
MAX_IMPLIED_CLASSES = 3
_MAX_ITEMS = 320
_RELEVANT_ITEM_COUNT = 32  # in a larger schema, the items that are kept for their names alone
_MAX_LINK_TYPE_ITEMS = 48  # a type with so few items links other nodes, as an order line does
_MIN_COMMON_FRACTION = 0.1
_MIN_SIBLING_FRACTION = 0.3  # of the nodes that share a relation with a node without classes


@dataclass(frozen=True)
class Symbols:
    items: np.ndarray  # ascending, and closed under inversion
    is_salient: np.ndarray  # (items,) whether operators are proposed for it
    arguments: Sequence[Argument]
    inverses: np.ndarray  # (symbols,)
    compatibility: np.ndarray  # (symbols, symbols) int8 Level of the column's symbol for the row's type
    # (items and arguments, 2, MAX_IMPLIED_CLASSES) the classes of all its tails, then of all its heads, as rows plus 1
    implied_classes: np.ndarray

    @property
    def first_argument(self) -> int:
        return FIRST_ITEM + len(self.items)

    def get_item(self, symbol: int) -> int:
        return int(self.items[symbol - FIRST_ITEM])

    def get_argument(self, symbol: int) -> Argument:
        return self.arguments[symbol - self.first_argument]


def select_symbols(
    schema: Schema, relevance: np.ndarray, arguments: Sequence[Argument], hidden_items: Collection[int] = ()
) -> Symbols:
    """`relevance` has a score for each item of `schema`. Training hides items to make a question unanswerable."""
    items = salient_items = schema.used_items
    if schema.is_large:
        items, salient_items = _prune_items(schema, relevance, arguments)
    if hidden_items:
        items = np.setdiff1d(items, [*hidden_items, *schema.inverses[list(hidden_items)]])
    first_argument = FIRST_ITEM + len(items)
    item_symbols = slice(FIRST_ITEM, first_argument)
    inverses = np.arange(first_argument + len(arguments))
    inverses[item_symbols] = FIRST_ITEM + items.searchsorted(schema.inverses[items])

    compatibility = np.zeros((len(inverses), len(inverses)), np.int8)
    fractions = schema.get_fraction_matrix(items)
    levels = np.zeros(fractions.shape, np.int8)
    levels[fractions > 0] = Level.RARE.value
    levels[fractions >= _MIN_COMMON_FRACTION] = Level.COMMON.value
    is_implied = np.zeros((len(items) + len(arguments), len(items)), bool)
    is_implied[: len(items)] = (fractions > 1 - 1e-6) & (items >= schema.directed_count)
    levels[is_implied[: len(items)]] = Level.INCOMPATIBLE  # the filter would keep every member
    compatibility[item_symbols, item_symbols] = levels
    for symbol, argument in enumerate(arguments, first_argument):
        item_levels = _compute_argument_levels(schema, argument)[items]
        compatibility[symbol, item_symbols] = np.where(items < schema.directed_count, item_levels, 0)
        compatibility[item_symbols, symbol] = item_levels[inverses[item_symbols] - FIRST_ITEM]
        is_implied[symbol - FIRST_ITEM] = (item_levels == Level.PRESENT.value) & (items >= schema.directed_count)

    # The most specific classes come first, and 0 pads.
    tail_classes = np.zeros((len(is_implied), MAX_IMPLIED_CLASSES), np.int64)
    class_rows = np.flatnonzero(is_implied.any(0))
    class_rows = class_rows[schema.type_sizes[items[class_rows]].argsort(kind="stable")]
    ranks = is_implied[:, class_rows].cumsum(1) * is_implied[:, class_rows]
    rows, columns = np.nonzero((ranks > 0) & (ranks <= MAX_IMPLIED_CLASSES))
    tail_classes[rows, ranks[rows, columns] - 1] = class_rows[columns] + 1
    implied_classes = np.stack([tail_classes, tail_classes[inverses[FIRST_ITEM:] - FIRST_ITEM]], 1)
    return Symbols(items, np.isin(items, salient_items), arguments, inverses, compatibility, implied_classes)


def _compute_argument_levels(schema: Schema, argument: Argument) -> np.ndarray:
    """Return the Level of every item for the nodes of `argument`.

    An item that only similar nodes have is compatible too, so that the graph's lack of a fact is an answer.
    """
    levels = np.zeros(schema.item_count, np.int8)
    class_items = argument.items[argument.items >= schema.directed_count]
    _, type_items, fractions = schema.list_type_items(
        class_items if len(class_items) else schema.inverses[argument.items]
    )
    min_fraction = 0 if len(class_items) else _MIN_SIBLING_FRACTION
    levels[type_items[(type_items < schema.directed_count) & (fractions >= min_fraction)]] = Level.ABSENT.value
    levels[argument.items] = Level.PRESENT.value
    return levels


def _prune_items(schema: Schema, relevance: np.ndarray, arguments: Sequence[Argument]) -> tuple[np.ndarray, np.ndarray]:
    """Return the items to search, and the salient ones: those of the mentions, and those that the question names."""
    relevant_items = schema.used_items[np.argsort(-relevance[schema.used_items], kind="stable")[:_RELEVANT_ITEM_COUNT]]
    own_items = np.unique(np.concatenate([relevant_items[:0], *(argument.items for argument in arguments)]))
    priorities = np.full(schema.item_count, -np.inf)
    link_items = own_items[np.diff(schema.fractions.indptr)[own_items] <= _MAX_LINK_TYPE_ITEMS]
    link_rows, second_items = schema.list_type_items(link_items)[:2]
    np.maximum.at(priorities, second_items, np.maximum(relevance[second_items], relevance[link_items[link_rows]]))
    priorities[own_items] = relevance[own_items] + 1
    priorities[relevant_items] = np.inf
    items = np.argsort(-priorities, kind="stable")[: _MAX_ITEMS // 2]
    items = items[priorities[items] > -np.inf]
    return np.union1d(items, schema.inverses[items]), np.union1d(relevant_items, schema.inverses[relevant_items])
