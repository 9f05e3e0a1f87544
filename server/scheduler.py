"""Runs jobs on worker threads in batches, without letting a slow job delay the others.

Only one batch runs in the foreground, since threads that compete for the GIL lower the throughput. A job that exceeds
its time slice keeps its worker and continues in the background, while the other jobs move to an idle worker.
All state belongs to the event loop's thread.
"""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from .errors import RequestError

MAX_BATCH_SIZE = 32
MAX_QUEUE_LENGTH = 1024
MIN_TIME_SLICE_SECONDS = 0.5
# The slice follows the machine's speed and load, since each job that exceeds it wastes the encoding of its batch.
_SLOW_JOB_FACTOR = 4  # times the median seconds of a job
_DURATION_SAMPLE_COUNT = 9
_INITIAL_JOB_SECONDS = 0.03

Operation = Callable[[Any, list[Any]], Iterable[Any]]  # (backend, arguments) -> one result for each, lazily


@dataclass(eq=False)
class _Job:
    operation: Operation
    argument: Any
    batch_key: Hashable | None
    future: asyncio.Future[Any]


@dataclass
class _Worker:
    backend: Any
    executor: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "kgebert-worker"))


class Scheduler:
    def __init__(self, backends: Sequence[Any], timeout: float) -> None:
        """Each of `backends` is used by one thread only. `timeout` is in seconds, and includes queueing."""
        self._timeout = timeout
        self._idle_workers = [_Worker(backend) for backend in reversed(backends)]  # a stack, which keeps caches warm
        self._queue: deque[_Job] = deque()
        self._has_foreground_batch = False
        self._job_seconds = deque([_INITIAL_JOB_SECONDS] * _DURATION_SAMPLE_COUNT, _DURATION_SAMPLE_COUNT)
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop holds only weak references

    async def run_job(self, operation: Operation, argument: Any, batch_key: Hashable | None = None) -> Any:
        """Return the result of `operation` for `argument`. Waiting jobs with an equal `batch_key` share one call."""
        if len(self._queue) >= MAX_QUEUE_LENGTH:
            message = f"{MAX_QUEUE_LENGTH:,} requests are already waiting; try again later"
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, message, {"Retry-After": "1"})
        job = _Job(operation, argument, batch_key, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        self._dispatch_batch()
        try:
            return await asyncio.wait_for(job.future, self._timeout)
        except TimeoutError:
            message = f"no answer within the timeout of {self._timeout:g} s"
            raise RequestError(HTTPStatus.GATEWAY_TIMEOUT, message) from None

    def _dispatch_batch(self) -> None:
        if self._has_foreground_batch or not self._idle_workers:
            return
        if batch := self._take_batch():
            self._has_foreground_batch = True
            task = asyncio.create_task(self._run_batch(self._idle_workers.pop(), batch))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _take_batch(self) -> list[_Job]:
        """Remove the oldest job, and those that can share its call, from the queue. Timed-out jobs are dropped."""
        jobs = [job for job in self._queue if not job.future.done()]
        batch = jobs[:1]
        if batch and batch[0].batch_key is not None:
            batch = [job for job in jobs if job.batch_key == batch[0].batch_key][:MAX_BATCH_SIZE]
        self._queue = deque(job for job in jobs if job not in batch)
        return batch

    async def _run_batch(self, worker: _Worker, batch: list[_Job]) -> None:
        results = _iter_results(worker.backend, batch)
        remaining_jobs = deque(batch)
        start_time = time.monotonic()
        time_slice = self._compute_time_slice(len(batch))  # the first step encodes the whole batch
        while True:
            job = remaining_jobs.popleft()
            step = asyncio.wrap_future(worker.executor.submit(next, results))
            await asyncio.wait([step], timeout=time_slice)
            if not remaining_jobs or not step.done() or step.exception():
                break
            _copy_outcome(step, job.future)
            time_slice = self._compute_time_slice(1)

        self._queue.extendleft(reversed(remaining_jobs))
        self._has_foreground_batch = False
        if not step.done():
            self._dispatch_batch()
            await asyncio.wait([step])
        self._job_seconds.append((time.monotonic() - start_time) / len(batch))
        if step.exception() and len(batch) > 1:  # the cause may be the argument of any job, so each is retried alone
            for unfinished_job in (job, *remaining_jobs):
                unfinished_job.batch_key = None
            self._queue.appendleft(job)
        else:
            _copy_outcome(step, job.future)
        worker.executor.submit(results.close)  # its context managers restore thread-local state
        self._idle_workers.append(worker)
        self._dispatch_batch()

    def _compute_time_slice(self, job_count: int) -> float:
        return max(MIN_TIME_SLICE_SECONDS, _SLOW_JOB_FACTOR * job_count * statistics.median(self._job_seconds))


def _iter_results(backend: Any, batch: Sequence[_Job]) -> Generator[Any, None, None]:
    yield from batch[0].operation(backend, [job.argument for job in batch])


def _copy_outcome(source: asyncio.Future[Any], target: asyncio.Future[Any]) -> None:
    if target.done():  # timed out
        return
    if error := source.exception():
        target.set_exception(error)
    else:
        target.set_result(source.result())
