"""The processes that torchrun or `accelerate launch` started, or a single process, which needs no process group."""

import atexit
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ...base.errors import KgebertError
from ..device import select_training_device


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


class DistributedContext:
    def __init__(self) -> None:
        self.device = select_training_device()
        self.world_size = int(os.environ.get("WORLD_SIZE", 1))
        self.is_main_process = is_main_process()
        self.is_single_process = self.world_size == 1
        if not self.is_single_process and not {"RANK", "LOCAL_RANK"} <= os.environ.keys():
            raise KgebertError(
                f"WORLD_SIZE is {self.world_size}, but RANK or LOCAL_RANK is not set; use torchrun, or unset it"
            )
        self.rank, self.local_rank = (
            0 if self.is_single_process else int(os.environ[name]) for name in ("RANK", "LOCAL_RANK")
        )
        if not self.is_single_process and self.device.type != "cpu":
            local_process_count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            device_count = torch.accelerator.device_count()
            if local_process_count > device_count:
                raise KgebertError(
                    f"{local_process_count} processes need a GPU each, and this machine has {device_count}; "
                    "launch fewer"
                )
            self.device = torch.device(self.device.type, self.local_rank % device_count)
            torch.accelerator.set_device_index(self.device.index)
        if not (self.is_single_process or distributed.is_initialized()):
            distributed.init_process_group(distributed.get_default_backend_for_device(self.device))
            atexit.register(distributed.destroy_process_group)

    def barrier(self) -> None:
        if not self.is_single_process:
            distributed.barrier()

    @contextmanager
    def run_local_main_first(self) -> Iterator[None]:
        """Local rank 0 runs the block first, so the other processes find its results in the cache."""
        if self.local_rank:
            self.barrier()
        yield
        if not self.local_rank:
            self.barrier()

    def all_reduce_sum(self, values: torch.Tensor) -> torch.Tensor:
        if not self.is_single_process:
            distributed.all_reduce(values)
        return values

    def all_gather(self, value: Any) -> list[Any]:
        values = [value] * self.world_size
        if not self.is_single_process:
            distributed.all_gather_object(values, value)
        return values

    def wrap_network(self, network: nn.Module, find_unused_parameters: bool) -> nn.Module:
        """Return `network`, wrapped so that its gradients are averaged over the processes."""
        if self.is_single_process:
            return network
        return DistributedDataParallel(network, find_unused_parameters=find_unused_parameters)

    def skip_gradient_sync(self, network: Any) -> AbstractContextManager:
        """For every micro-batch of an optimizer step except the last."""
        return nullcontext() if self.is_single_process else network.no_sync()
