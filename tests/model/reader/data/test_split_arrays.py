"""Windows from worker processes, and their cache."""

import numpy as np
import transformers

from kgebert.bundle.bundle import Bundle
from kgebert.model.array_cache import load_cached_arrays
from kgebert.model.device import set_torch_threads
from kgebert.model.reader.data import split_arrays
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.features.registry import get_feature_arrays


def test_worker_processes_compute_the_same_arrays_as_one_process(bundles, model, every_input, monkeypatch):
    bundle = Bundle.open(bundles["path"])
    windower = Windower(transformers.AutoTokenizer.from_pretrained(model.encoder), model, every_input)
    monkeypatch.setattr(split_arrays, "_MIN_CHUNKS_PER_WORKER", 1)
    with set_torch_threads(1):
        expected = list(split_arrays.compute_split_arrays(bundle, "train", windower, get_feature_arrays(every_input)))
    monkeypatch.delattr(split_arrays, "compute_shard_arrays")  # only a worker can compute them now
    with set_torch_threads(2):
        actual = list(split_arrays.compute_split_arrays(bundle, "train", windower, get_feature_arrays(every_input)))
    np.testing.assert_equal(actual, expected)
    assert np.concatenate([chunk["windows"]["question"] for chunk in actual]).tolist() == list(range(400))


def test_cache_directory_has_owner_only_permissions(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEBERT_CACHE", str(tmp_path))
    load_cached_arrays((), {"ids": np.dtype(int)}, lambda _: [{"ids": np.arange(3)}])
    assert [directory.stat().st_mode & 0o777 for directory in (tmp_path / "windows").iterdir()] == [0o700]
