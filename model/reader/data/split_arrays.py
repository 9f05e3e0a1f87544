"""Computes the windows and feature arrays of a shard, or of a whole split on every core."""

from collections.abc import Collection, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ....base.parallel import map_in_threads
from ....base.process_pool import open_process_pool
from ....base.process_setup import reduce_full_gc_frequency
from ....base.progress import show_progress
from ....base.ragged import compute_segment_ids
from ....bundle.bundle import Bundle
from ....bundle.shard import Shard, compute_question_offsets, split_shard
from ...array_cache import Arrays
from ..features.registry import get_required_tables
from ..features.token_alignment import compute_feature_arrays
from .windows import Windower

_MIN_CHUNKS_PER_WORKER = 8  # a worker takes about as long to start as four chunks take to compute


class _SplitJob(NamedTuple):
    bundle: Bundle
    windower: Windower
    array_names: Collection[str]


_worker_job: _SplitJob


def compute_shard_arrays(shard: Shard, windower: Windower, array_names: Collection[str]) -> Arrays:
    """Return `windows`, `pieces` (the tokens) and the named feature arrays. Questions are numbered from 0."""
    shard = windower.path_scorer.add_facts_table(shard) if windower.path_scorer else shard
    windows, tokens = windower(shard)
    arrays = compute_feature_arrays(array_names, windower.input_spec, shard, windows, tokens)
    windows["question"] = compute_segment_ids(np.diff(compute_question_offsets(shard)))[windows["question"]]
    return {"windows": windows, "pieces": tokens, **arrays}


def compute_split_arrays(
    bundle: Bundle, split: str, windower: Windower, array_names: Collection[str]
) -> Iterator[Arrays]:
    """Yield the arrays of each chunk of each shard in order, with questions numbered through the whole split."""
    chunks = [
        (directory, chunk_index)
        for directory in bundle.list_shard_directories(split)
        for chunk_index, _ in enumerate(split_shard(Shard.read(directory, "paragraphs", "questions")))
    ]
    question_count = 0
    with show_progress(f"{split} windows", len(chunks)) as advance:
        for arrays in _compute_chunks(_SplitJob(bundle, windower, array_names), split, chunks):
            arrays["windows"]["question"] += question_count
            question_count = int(arrays["windows"]["question"][-1]) + 1
            yield arrays
            advance()


def _compute_chunks(job: _SplitJob, split: str, chunks: list[tuple[Path, int]]) -> Iterator[Arrays]:
    worker_count = min(torch.get_num_threads(), len(chunks) // _MIN_CHUNKS_PER_WORKER)
    # The path scorer's newly trained weights exist only in this process, and a training host need not have loky.
    if worker_count < 2 or job.windower.path_scorer or not find_spec("loky"):
        for shard in job.bundle.iter_shards(split, *get_required_tables(job.windower.input_spec.inputs)):
            for chunk in split_shard(shard):
                yield compute_shard_arrays(chunk, job.windower, job.array_names)
        return
    with open_process_pool(worker_count, _start_worker, job.bundle.directory, job.windower, job.array_names) as pool:
        # Two chunks for each worker are in flight, so that none idles while a result is being written.
        yield from map_in_threads(lambda chunk: pool.submit(_compute_chunk, *chunk).result(), chunks, 2 * worker_count)


def _start_worker(bundle_directory: Path, windower: Windower, array_names: Collection[str]) -> None:
    global _worker_job
    reduce_full_gc_frequency()
    _worker_job = _SplitJob(Bundle.open(bundle_directory), windower, array_names)


def _compute_chunk(shard_directory: Path, chunk_index: int) -> Arrays:
    bundle, windower, array_names = _worker_job
    shard = bundle.read_shard(shard_directory, *get_required_tables(windower.input_spec.inputs))
    return compute_shard_arrays(next(islice(split_shard(shard), chunk_index, None)), windower, array_names)
