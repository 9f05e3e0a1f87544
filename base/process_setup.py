"""Reduces the startup time of kgebert's own processes. The Python API never applies this to a user's process."""

import atexit
import gc
import sys

_FULL_GC_THRESHOLD = 1000


def reduce_full_gc_frequency() -> None:
    """Avoid the many full garbage collections that run while torch and spaCy are imported, and the one at exit."""
    young_threshold, middle_threshold, _ = gc.get_threshold()
    gc.set_threshold(young_threshold, middle_threshold, _FULL_GC_THRESHOLD)
    atexit.register(_skip_exit_collection)


def _skip_exit_collection() -> None:
    if "triton" not in sys.modules:  # torch loads it to train, and it would list each uncollected object as a leak
        gc.freeze()


def block_torch_import() -> None:
    """Make `import torch` fail in a process that only parses. spaCy would spend seconds and memory importing it."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]


def initialize_worker() -> None:
    reduce_full_gc_frequency()
    block_torch_import()
