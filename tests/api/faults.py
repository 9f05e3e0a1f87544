"""Injects faults into commands: SIGKILL, a full disk and a concurrent run.

Usage: python faults.py SCENARIOS STAGES KILL_COUNT DIRECTORY OPTION...

It is a separate program, which imports the libraries once and forks for each command, so that 100 runs take minutes.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import itertools
import multiprocessing.util
import os
import random
import re
import resource
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path

from numba.core.registry import cpu_target

from kgebert import cli
from kgebert.pipeline.engine.store import StageManifest
from kgebert.pipeline.questions import sharding

SCENARIOS, STAGES = sys.argv[1].split(","), sys.argv[2].split(",")
KILL_COUNT, TEST_DIRECTORY, OPTIONS = int(sys.argv[3]), Path(sys.argv[4]), sys.argv[5:]
REFERENCE_WORKDIR, FAULT_WORKDIR = TEST_DIRECTORY / "clean", TEST_DIRECTORY / "work"
MODULE_MARKER = "\2"


def start_command(stage, workdir, setup_child=lambda: None):
    """Fork `kgebert run STAGE`. Return a function that waits for it, and returns its exit code and its stderr."""
    read_fd, write_fd = os.pipe()
    if (child_pid := os.fork()) == 0:
        exit_code = 99
        try:
            os.dup2(write_fd, 2)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.argv = [
                "kgebert",
                "run",
                stage,
                *OPTIONS,
                "--workdir",
                str(workdir),
                "--set",
                "train.checkpoint_seconds=0",
            ]
            setup_child()
            cli.main()
        except SystemExit as exit:
            exit_code = bool(exit.code)
            print(exit.code or "", file=sys.stderr)
            if workdir == REFERENCE_WORKDIR:
                print(MODULE_MARKER, *sys.modules, file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        sys.stderr.flush()
        multiprocessing.util._exit_function()  # as at a real exit, which frees the semaphores of Luigi's queue
        os._exit(exit_code)
    os.close(write_fd)

    def wait_for_exit():
        with os.fdopen(read_fd) as pipe:
            output = pipe.read()
        return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]), output

    return wait_for_exit


def run_successfully(stage, workdir, setup_child=lambda: None):
    exit_code, output = start_command(stage, workdir, setup_child)()
    assert exit_code == 0, output
    return output


def make_write_hook_installer(action):
    """Return a function that installs an audit hook, which calls `action` before each write under TEST_DIRECTORY."""

    def audit_hook(event, arguments):
        is_write = event in ("os.mkdir", "os.rename", "os.remove") or (event == "open" and arguments[2] & os.O_CREAT)
        if is_write and str(arguments[0]).startswith(str(TEST_DIRECTORY)):
            action()

    return lambda: sys.addaudithook(audit_hook)


def read_stage_files(workdir, stage):
    """Return the content of the output files of `stage`, except those that contain timings."""
    directories = [directory for directory in sorted((workdir / stage).iterdir()) if "." not in directory.name]
    has_timings = {"train": lambda name: not name.endswith(".safetensors"), "report": lambda name: True}.get(stage)
    return {
        (directory.name, name): (directory / name).read_bytes()
        for directory in directories
        for name in StageManifest.read(directory).files
        if not (has_timings and has_timings(name))
    } | {directory.name: True for directory in directories}


def reset_workdir_before(stage):
    shutil.rmtree(FAULT_WORKDIR, ignore_errors=True)
    for earlier_stage in STAGES[: STAGES.index(stage)]:
        shutil.copytree(REFERENCE_WORKDIR / earlier_stage, FAULT_WORKDIR / earlier_stage)


def assert_recovers(stage):
    output = run_successfully(stage, FAULT_WORKDIR)
    assert read_stage_files(FAULT_WORKDIR, stage) == read_stage_files(REFERENCE_WORKDIR, stage), stage
    assert all(line.startswith(stage) for line in output.splitlines() if "built in" in line), output


def run_kill_scenario(write_counts):
    rng, completed_kills = random.Random(0), 0
    while completed_kills < KILL_COUNT:
        stage = STAGES[completed_kills % len(STAGES)]
        countdown = itertools.count(rng.randrange(write_counts[stage]), -1)
        delay = rng.choice([0, 0.001, 0.01])

        def kill_after_countdown(countdown=countdown, delay=delay):
            if next(countdown) == 0:
                timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
                timer.start() if delay else timer.run()

        reset_workdir_before(stage)
        if start_command(stage, FAULT_WORKDIR, make_write_hook_installer(kill_after_countdown))()[0] == -signal.SIGKILL:
            assert_recovers(stage)
            completed_kills += 1


def run_full_disk_scenario():
    for stage in STAGES:
        reset_workdir_before(stage)
        file_sizes = [file.stat().st_size for file in (REFERENCE_WORKDIR / stage).rglob("*") if file.is_file()]
        max_file_size = max(file_sizes) // 2
        limit_file_size = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
        exit_code, output = start_command(stage, FAULT_WORKDIR, limit_file_size)()
        assert exit_code == 1 and re.search("File too large|disk full", output.splitlines()[-1]), f"{stage}: {output}"
        assert_recovers(stage)


def run_race_scenario():
    reset_workdir_before("merge")
    outcomes = [wait_for_exit() for wait_for_exit in [start_command("report", FAULT_WORKDIR) for _ in range(2)]]
    assert [exit_code for exit_code, _ in outcomes] == [0, 0], outcomes
    built_stages = [
        line.split(": built")[0] for _, output in outcomes for line in output.splitlines() if "built in" in line
    ]
    stage_count = len(list(REFERENCE_WORKDIR.glob("*/*/stage.json")))
    assert len(built_stages) == len(set(built_stages)) == stage_count, built_stages
    assert all(read_stage_files(FAULT_WORKDIR, stage) == read_stage_files(REFERENCE_WORKDIR, stage) for stage in STAGES)


def preload_modules(names):
    """Import the modules `names` in this process, so that no later child spends seconds on them."""
    for name in names:
        with contextlib.suppress(ImportError):  # some entries of sys.modules are created by another module
            importlib.import_module(name)
    gc.freeze()  # a collection in a child would copy every page of the heap


def build_reference_stage(stage):
    """Build `stage` without faults, and return its number of writes."""
    install_write_marker = make_write_hook_installer(lambda: os.write(2, b"\1"))  # one byte on stderr for each write
    output, _, module_names = run_successfully(stage, REFERENCE_WORKDIR, install_write_marker).partition(MODULE_MARKER)
    preload_modules(module_names.split())
    return output.count("\1")


def main():
    gc.disable()
    preload_modules(["torch._dynamo", "transformers.models.bert.modeling_bert", "spacy"])
    gc.enable()
    cpu_target.target_context.refresh()  # numba does this before it loads a process's first cached kernel
    sharding.SHARD_CHARACTERS = 2000
    write_counts = {stage: build_reference_stage(stage) for stage in STAGES}
    assert len(list(REFERENCE_WORKDIR.glob("ground/*/0*"))) > 2
    scenario_functions = {
        "kills": lambda: run_kill_scenario(write_counts),
        "full_disk": run_full_disk_scenario,
        "race": run_race_scenario,
    }
    for scenario in SCENARIOS:
        scenario_functions[scenario]()
        print(scenario, "passed", flush=True)


if __name__ == "__main__":
    atexit.register(gc.unfreeze)  # triton would list each frozen object as a leak, after any traceback
    main()
