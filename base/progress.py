"""Progress on standard error, which leaves standard output to results."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_BIDI_MARKS_AND_SURROGATES = re.compile(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_terminal_text(text: str) -> str:
    """Replace the control characters in `text` with spaces, and escape bidirectional marks and lone surrogates."""
    return _BIDI_MARKS_AND_SURROGATES.sub(lambda match: f"\\u{ord(match[0]):04x}", _CONTROL_CHARACTERS.sub(" ", text))


class _SanitizingConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str("\n".join(map(sanitize_terminal_text, text.split("\n"))), **options)


# Without markup, a "[red]" in a user's text stays text.
console = _SanitizingConsole(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LOG_LINES = 30

ProgressCallback = Callable[..., None]


def no_op_progress(amount: float = 1, note: str = "") -> None:
    """A `ProgressCallback` that displays nothing."""


@contextmanager
def show_progress(label: str, total: float | None, done: float = 0) -> Iterator[ProgressCallback]:
    """Show a progress bar that starts at `done` of `total`, and yield the callback `advance(amount=1, note="")`.

    If standard error is not a terminal, a plain line is printed periodically instead.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
    task_id = bar.add_task(sanitize_terminal_text(label), total=total, completed=int(done), note="")
    last_log_time = time.monotonic()

    def advance(amount: float = 1, note: str = "") -> None:
        nonlocal last_log_time
        bar.update(task_id, advance=amount, note=note)
        if bar.disable and time.monotonic() - last_log_time > _SECONDS_BETWEEN_LOG_LINES:
            last_log_time = time.monotonic()
            completed = f"{bar.tasks[0].percentage:.0f}%" if total else f"{bar.tasks[0].completed:,.0f}"
            console.print(f"{label}: {completed} {note}".rstrip())

    with bar:
        yield advance
