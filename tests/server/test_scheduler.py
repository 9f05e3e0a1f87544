"""The scheduler, with operations whose progress the tests control."""

import asyncio
import random
import threading

import pytest

from kgebert.server import scheduler
from kgebert.server.errors import RequestError
from kgebert.server.scheduler import Scheduler


class RecordingOperation:
    """Yields each argument in upper case. It blocks at "slow" until released, and raises if any argument is "bad"."""

    def __init__(self):
        self.batches = []
        self.started_arguments = []
        self.release = threading.Event()

    def __call__(self, backend, arguments):
        self.batches.append((backend, arguments))
        if "bad" in arguments:
            raise ValueError("bad argument")
        for argument in arguments:
            self.started_arguments.append(argument)
            if argument == "slow":
                assert self.release.wait(60)
            yield argument.upper()


@pytest.fixture
def operation():
    operation = RecordingOperation()
    yield operation
    operation.release.set()


def submit_jobs(pool, operation, arguments, get_key=lambda argument: "key"):
    return [asyncio.create_task(pool.run_job(operation, argument, get_key(argument))) for argument in arguments]


def test_waiting_jobs_with_an_equal_key_share_a_call_on_one_worker(operation, monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_TIME_SLICE_SECONDS", 60)

    async def run_jobs():
        pool = Scheduler(["first", "second"], 60)
        return await asyncio.gather(*submit_jobs(pool, operation, ["a", "b", "cc", "d", "ee"], len))

    assert asyncio.run(run_jobs()) == ["A", "B", "CC", "D", "EE"]
    assert operation.batches == [("first", ["a"]), ("first", ["b", "d"]), ("first", ["cc", "ee"])]


def test_slow_job_delays_neither_its_batch_nor_later_jobs(operation):
    async def run_jobs():
        pool = Scheduler(["first", "second"], 60)
        *earlier_jobs, slow_job, last_job = submit_jobs(pool, operation, ["a", "b", "slow", "c"])
        assert await asyncio.gather(*earlier_jobs, last_job) == ["A", "B", "C"]
        assert await pool.run_job(operation, "d") == "D"
        assert not slow_job.done()
        operation.release.set()
        assert await slow_job == "SLOW"

    asyncio.run(run_jobs())
    assert sorted(operation.started_arguments) == ["a", "b", "c", "d", "slow"]


def test_time_slice_grows_when_every_batch_is_slow(monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_TIME_SLICE_SECONDS", 0)
    monkeypatch.setattr(scheduler, "_INITIAL_JOB_SECONDS", 0)
    encoded_counts = []

    def encode_slowly(backend, numbers):
        encoded_counts.append(len(numbers))
        threading.Event().wait(0.002 * len(numbers))
        yield from numbers

    async def run_jobs():
        return await asyncio.gather(*submit_jobs(Scheduler(["only"], 60), encode_slowly, range(200)))

    assert asyncio.run(run_jobs()) == list(range(200))
    assert len(encoded_counts) < 100  # with a constant slice, each batch would finish one job


def test_failing_job_does_not_fail_its_batch(operation):
    async def run_jobs():
        jobs = submit_jobs(Scheduler(["only"], 60), operation, ["a", "b", "bad", "c"])
        return await asyncio.gather(*jobs, return_exceptions=True)

    assert list(map(str, asyncio.run(run_jobs()))) == ["A", "B", "bad argument", "C"]


def test_full_queue_rejects_and_timed_out_jobs_never_start(operation, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_QUEUE_LENGTH", 2)

    async def run_jobs():
        pool = Scheduler(["only"], 0.5)
        errors = await asyncio.gather(*submit_jobs(pool, operation, ["slow", "a", "b", "c"]), return_exceptions=True)
        assert [(type(error), error.status) for error in errors] == [(RequestError, 504)] * 3 + [(RequestError, 503)]
        operation.release.set()
        await asyncio.gather(*pool._tasks)
        assert await pool.run_job(operation, "d") == "D"

    asyncio.run(run_jobs())
    assert operation.started_arguments == ["slow", "d"]


def test_random_jobs_get_their_own_results_and_never_share_a_backend_concurrently(monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_TIME_SLICE_SECONDS", 0.002)
    monkeypatch.setattr(scheduler, "_SLOW_JOB_FACTOR", 0)
    rng = random.Random(0)
    delays = [rng.choice([0, 0, 0, 0.005]) for _ in range(200)]
    thread_ids = {}

    def negate_numbers(backend, numbers):
        for number in numbers:
            assert thread_ids.setdefault(backend, threading.get_ident()) == threading.get_ident()
            threading.Event().wait(delays[number])
            if number % 17 == 0:
                raise ValueError(number)
            yield -number

    async def run_jobs():
        jobs = submit_jobs(Scheduler([0, 1, 2], 60), negate_numbers, range(200), lambda _: rng.choice([None, 1, 2]))
        return await asyncio.gather(*jobs, return_exceptions=True)

    expected = [str(-number if number % 17 else number) for number in range(200)]
    assert list(map(str, asyncio.run(run_jobs()))) == expected
    assert len(thread_ids) > 1
