"""Runs Luigi tasks in this process, and re-raises the first failure."""

import logging
import signal
from collections.abc import Sequence

import luigi

from ...base.errors import KgebertError
from .stage import Task


def run_tasks(tasks: Sequence[Task]) -> None:
    pending_tasks = [task for task in tasks if not task.complete()]
    if not pending_tasks:
        return
    failures: list[BaseException] = []
    # One worker: stages are parallel internally, and a fork after polars or torch has run would hang.
    worker = luigi.worker.Worker(worker_processes=1, no_install_shutdown_handler=True, check_unfulfilled_deps=False)

    def handle_failure(task: Task, error: BaseException) -> None:
        failures.append(error)
        worker.handle_interrupt(signal.SIGUSR1, None)

    events = (luigi.Event.FAILURE, luigi.Event.BROKEN_TASK)
    logger = logging.getLogger("luigi-interface")
    was_disabled = logger.disabled
    logger.disabled = True
    for event in events:
        Task.event_handler(event)(handle_failure)
    try:
        with worker:
            for task in pending_tasks:
                worker.add(task)
            worker.run()
    finally:
        logger.disabled = was_disabled
        for event in events:
            Task.remove_event_handler(event, handle_failure)
    if failures:
        raise failures[0]
    if incomplete_names := [task.name for task in pending_tasks if not task.complete()]:
        raise KgebertError(f"{incomplete_names[0]}: its inputs changed during the run; run again")
