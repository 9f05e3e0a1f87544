"""Helpers of the trainers' benchmarks: running `kgebert embed` as a user does, and loading its output."""

import json
import sys

from measure import run_command

from kgebert.pipeline.embeddings.vector_reader import read_vectors

JOBS = 2


def run_embed(trainer, input_path, output_path, *options, environment=None, **settings):
    """Run `kgebert embed` in a new process. Returns its stats, seconds and peak MB."""
    assignments = [part for key, value in settings.items() for part in ("--set", f"{trainer}.{key}={value}")]
    command = [sys.executable, "-Pm", "kgebert", "embed", trainer, input_path]
    command += ["--out", output_path, "--jobs", JOBS, "--json", *options, *assignments]
    output, seconds, peak_mb = run_command(command, env=environment)
    return json.loads(output), seconds, peak_mb


def compile_kernels(trainer, directory, environment=None, **settings):
    """Fill numba's cache, so that no timing includes compilation."""
    sample_path = directory / "sample.tsv"
    sample_path.write_text("".join(f"{index % 7}\t{index % 3}\t{index % 5}\n" for index in range(100)))
    options = ("--test", sample_path) if trainer == "transe" else ()
    run_embed(trainer, sample_path, directory / "sample.txt", *options, environment=environment, **settings)


def load_vectors_by_name(path):
    return dict(zip(*read_vectors(path), strict=True))
