"""Worker processes that each use one core."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .errors import KgebertError

_IDLE_TIMEOUT_SECONDS = 20  # ends the workers of a parent that was killed
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"), "1"),
    # loky would count memory-mapped vectors as a leak, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}


@contextmanager
def open_process_pool(worker_count: int, initializer: Callable[..., None], *initializer_args: Any) -> Iterator[Any]:
    # Unlike multiprocessing, loky does not run the user's script again in each worker.
    import loky

    pool = loky.ProcessPoolExecutor(
        worker_count,
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=initializer,
        initargs=initializer_args,
        env=_WORKER_ENVIRONMENT,
    )
    try:
        yield pool
    except loky.BrokenProcessPool:
        raise KgebertError("a worker was killed, perhaps for want of memory; run again with fewer --jobs") from None
    finally:
        pool.shutdown(kill_workers=True)
