"""Measures a stage's peak memory, workers included, without what earlier stages left in the process."""

import ctypes
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SECONDS_BETWEEN_SAMPLES = 0.1
_SAMPLES_PER_WORKER_SCAN = 10  # a scan reads the entry of every process on the machine
_BYTES_PER_MEBIBYTE = 1 << 20
_min_baseline_bytes = sys.maxsize  # the minimum of this process's resident bytes at the start of a stage
_preloaded_bytes = 0  # the memory allocated within `track_preloading`


def measure_resident_bytes(processes: list[Any]) -> int:
    """Return the total resident set size of psutil `processes`, skipping any that has exited."""
    import psutil

    total_bytes = 0
    for process in processes:
        with suppress(psutil.Error):
            total_bytes += process.memory_info().rss
    return total_bytes


@contextmanager
def track_preloading() -> Iterator[None]:
    """Wrap work that loads a later stage's libraries early, so that the stages in between are not charged for them."""
    global _preloaded_bytes
    bytes_before = _measure_baseline()
    yield
    _preloaded_bytes = max(_preloaded_bytes, _measure_baseline() - bytes_before)


@contextmanager
def track_peak_memory(uses_preloaded: bool = False) -> Iterator[Callable[[], int]]:
    """Yield a function that returns the peak so far in MiB: the process's baseline plus the stage's largest increase.

    Stages share a process, whose allocators keep freed memory and may release it at any time. So an increase is
    measured from the minimum before it. The operating system's own peak cannot be reset for a stage. With
    `uses_preloaded`, the baseline includes the memory that `track_preloading` recorded.
    """
    import psutil

    _measure_baseline()
    process = psutil.Process()
    workers = process.children(recursive=True)
    stop_event = threading.Event()
    baseline_bytes = _min_baseline_bytes + (_preloaded_bytes if uses_preloaded else 0)
    min_bytes = sys.maxsize
    max_increase_bytes = 0

    def sample_peak() -> int:
        nonlocal min_bytes, max_increase_bytes
        current_bytes = measure_resident_bytes([process, *workers])
        min_bytes = min(min_bytes, current_bytes)
        max_increase_bytes = max(max_increase_bytes, current_bytes - min_bytes)
        return (baseline_bytes + max_increase_bytes) // _BYTES_PER_MEBIBYTE

    def poll_memory() -> None:
        for sample_index in itertools.count():
            if stop_event.wait(_SECONDS_BETWEEN_SAMPLES):
                return
            if sample_index % _SAMPLES_PER_WORKER_SCAN == 0:
                workers[:] = process.children(recursive=True)
            sample_peak()

    sample_peak()
    thread = threading.Thread(target=poll_memory, daemon=True)
    thread.start()
    try:
        yield sample_peak
    finally:
        stop_event.set()
        thread.join()


def _measure_baseline() -> int:
    """Return this process's resident bytes without its freed memory, and update the lowest value seen."""
    import psutil

    global _min_baseline_bytes
    _release_freed_memory()
    current_bytes = psutil.Process().memory_info().rss
    _min_baseline_bytes = min(_min_baseline_bytes, current_bytes)
    return current_bytes


def _release_freed_memory() -> None:
    """Return freed memory to the operating system. A stage that reused it would show no increase."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)
