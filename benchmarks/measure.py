"""Timing and reporting, shared by the benchmarks."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil
from rich.console import Console
from rich.table import Table

from kgebert.pipeline.engine.memory import measure_resident_bytes

# A process inherits the peak memory of the one that starts it, so a minimal launcher starts the command.
_LAUNCHER = """
import os, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", os.waitstatus_to_exitcode(status), time.perf_counter() - start_time, usage.ru_maxrss, end="")
"""


def build_project_parser(description: str | None) -> argparse.ArgumentParser:
    """Build the argument parser of a benchmark that takes settings and a work directory."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config")
    parser.add_argument("workdir")
    return parser


def get_checkout_environments(other_checkout: str | None) -> dict[str, Mapping[str, str]]:
    """Return the environment for this checkout, and one for the checkout at `other_checkout`/kgebert if it is set."""
    environments = {"kgebert": os.environ}
    if other_checkout:
        environments["other checkout"] = os.environ | {"PYTHONPATH": other_checkout}
    return environments


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function`, and the seconds that it took."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def run_command(argv: Sequence[Any], **options: Any) -> tuple[str, float, float]:
    """Return the standard output, seconds, and the peak resident MB of the command's largest process."""
    command = [sys.executable, "-IS", "-c", _LAUNCHER, *map(str, argv)]
    output, _, measurements = subprocess.check_output(command, text=True, **options).rpartition("\n")
    status, seconds, peak = map(float, measurements.split())
    if status:
        raise SystemExit(f"{argv[0]} failed with status {status:.0f}")
    return output, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def monitor_command(
    argv: Sequence[Any], stdin: Any = subprocess.DEVNULL, **options: Any
) -> tuple[str, int, float, int]:
    """Return all output, the exit status, seconds, and the peak resident MB of the process and its workers together."""
    start_time = time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, argv)), stdin=stdin, stdout=log, stderr=log, **options)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, measure_resident_bytes([process, *process.children(recursive=True)]))
                process.wait(min(0.5, 0.01 + (time.perf_counter() - start_time) / 50))
        log.seek(0)
        return log.read(), process.returncode, time.perf_counter() - start_time, peak >> 20


def print_table(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows as a table whose columns are their keys."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    table = Table(*columns, title=title)
    for row in rows:
        table.add_row(*(_format_cell(row.get(column, "")) for column in columns))
    Console(markup=False, width=160).print(table)


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
