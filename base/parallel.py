"""The number of parallel jobs, and an ordered map over a thread pool."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from .errors import KgebertError

MAX_JOBS = 1024


def resolve_job_count(jobs: int) -> int:
    """Validate and return `jobs`. For 0, return the number of cores that this process may run on."""
    if not 0 <= jobs <= MAX_JOBS:
        raise KgebertError(f"--jobs must be from 1 to {MAX_JOBS}, or 0 for every core, not {jobs}")
    return jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Iterator[Result]:
    """Yield `function(item)` in order, on `jobs` threads. At most `jobs` + 1 results are pending, to bound memory."""
    if jobs == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
