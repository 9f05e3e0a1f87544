import numpy as np

from kgebert.pipeline.engine.memory import track_peak_memory


def test_peak_memory_excludes_allocations_of_earlier_stages():
    allocated_megabytes = (0, 200, 0, 60)
    peaks = []
    retained_arrays = []
    for megabytes in allocated_megabytes:
        with track_peak_memory() as sample_peak:
            retained_arrays.append(np.ones(megabytes << 20, np.uint8))
            peaks.append(sample_peak())
    assert np.abs(np.array(peaks) - peaks[0] - allocated_megabytes).max() < 15
