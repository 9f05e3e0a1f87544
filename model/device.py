"""Selects the device, the thread count and the micro-batch size."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from ..base.errors import KgebertError

_MAX_WORKER_THREADS = 4  # each holds one micro-batch's activations


def select_device() -> torch.device:
    if _is_cpu_requested():
        return torch.device("cpu")
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def select_training_device() -> torch.device:
    """Raises if a GPU is present but unusable, because training on the CPU instead could take days."""
    device = select_device()
    # Devices are counted through the driver's own library, which works even when CUDA cannot start.
    if not _is_cpu_requested() and device.type in ("cpu", "cuda") and torch.cuda.device_count():
        try:
            torch.ones(1, device="cuda").add(1).item()
        except (RuntimeError, AssertionError) as error:
            raise KgebertError(
                f"this machine has a GPU that torch {torch.__version__} cannot use ({summarize_error(error)}); "
                "fix that, or set ACCELERATE_USE_CPU=1 to train on the CPU"
            ) from None
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"the CPU (threads: {torch.get_num_threads()})" if device.type == "cpu" else str(device)


def _is_cpu_requested() -> bool:
    return os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")


def summarize_error(error: Exception) -> str:
    """Return the first line of the message, or the name of the type if the message is empty."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def scoped_torch_state(jobs: int, device: torch.device) -> Iterator[None]:
    """Divide `jobs` cores among the local processes. Restores torch's thread count and RNG state on exit."""
    thread_count = max(1, jobs // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    gpus = [] if device.type == "cpu" else [device]
    with set_torch_threads(thread_count), torch.random.fork_rng(gpus, device_type=device.type):
        yield


def seed_torch(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would also seed the devices of other processes."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def open_parallel_map(micro_batch_count: int) -> Iterator[Callable[..., Iterator]]:
    """Yield a `map` that runs micro-batches in parallel on a CPU, dividing torch's threads among the workers.

    Threads that share one micro-batch must synchronize after every small kernel. That wastes a third of two cores, and
    nine tenths on a busy machine.
    """
    thread_count = torch.get_num_threads()
    max_workers = min(micro_batch_count, _MAX_WORKER_THREADS)
    worker_count = max(count for count in range(1, max_workers + 1) if thread_count % count == 0)
    if worker_count == 1:
        yield map
        return
    with set_torch_threads(thread_count // worker_count):
        yield _get_thread_pool(worker_count, thread_count // worker_count).map


@contextmanager
def set_torch_threads(count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@cache
def _get_thread_pool(worker_count: int, thread_count: int) -> ThreadPoolExecutor:
    """Persistent threads keep their memory, which new ones would page-fault in again at each call."""
    return ThreadPoolExecutor(worker_count, initializer=torch.set_num_threads, initargs=(thread_count,))


def copy_to_device(array: np.ndarray, device: torch.device, dtype: type | None = None) -> torch.Tensor:
    tensor = torch.from_numpy(np.array(array, dtype, order="C"))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def get_micro_batch_tokens(device: torch.device) -> int:
    """A CPU gains nothing from larger micro-batches, but small ones leave an accelerator idle."""
    return 2560 if device.type == "cpu" else 32768


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(
        message in str(error) for message in ("out of memory", "can't allocate memory")
    )


@contextmanager
def convert_out_of_memory_errors(advice: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise KgebertError(f"the device ran out of memory; {advice}") from None
