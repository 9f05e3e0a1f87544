"""Seconds from `kgebert train` to its first logged optimizer steps, with an empty window cache.

python benchmarks/training_startup.py SETTINGS BUNDLE

To time another checkout, put the directory that holds it under the name kgebert on PYTHONPATH.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POLL_SECONDS = 0.1


def measure_startup(config, bundle, directory):
    command = [sys.executable, "-P", "-m", "kgebert", "train", bundle, "--config", config, "--out", directory / "model"]
    metrics_path = directory / "model" / "metrics.jsonl"
    start_time = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"KGEBERT_CACHE": str(directory / "cache")}) as process:
        while not (metrics_path.exists() and metrics_path.stat().st_size):
            if process.poll() is not None:
                raise SystemExit("training ended before it logged a step")
            time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - start_time
        process.kill()
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("bundle")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        print(f"{measure_startup(arguments.config, arguments.bundle, Path(temporary_directory)):.1f} s")
