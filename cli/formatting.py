"""Formats values, paths and tables for the terminal."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from ..base.progress import sanitize_terminal_text

MAX_LIST_LINES = 20
_NON_TERMINAL_WIDTH = 160


def flatten_dict(values: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten nested mappings into one dict with dotted keys."""
    flat_values: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat_values |= {f"{key}.{nested_key}": leaf for nested_key, leaf in flatten_dict(value).items()}
        else:
            flat_values[key] = value
    return flat_values


def format_value(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value))
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    if type(value) is int:  # excludes bool
        return f"{value:,}"
    return sanitize_terminal_text(str(value))


def format_path(path: Mapping[str, Any]) -> str:
    hops = zip(path["relations"], path["concepts"][1:], strict=True)
    return path["concepts"][0] + "".join(f" -[{', '.join(labels)}]-> {concept}" for labels, concept in hops)


def print_line(text: str) -> None:
    print(format_value(text))


def print_truncation_notice(item_count: int) -> None:
    if item_count > MAX_LIST_LINES:
        print_line(f"... and {item_count - MAX_LIST_LINES:,} more; --json lists them all")


def print_table(header: Sequence[str] | None, rows: Sequence[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(header), pad_edge=False, show_edge=False)
    for column_index, cells in enumerate(zip(*rows, strict=True)):
        is_numeric = any(isinstance(cell, int | float) for cell in cells)
        title = header[column_index] if header else ""
        table.add_column(title, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(format_value, row))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _NON_TERMINAL_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table, "")
