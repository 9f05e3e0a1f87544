import json
import shutil
import sys

import pytest

import kgebert
from kgebert import cli
from kgebert.settings import PRESETS


@pytest.fixture(scope="session")
def small_settings(tiny_encoder):
    """Settings that run every stage of the demo in seconds."""
    dimensions = {f"{trainer}.dim": 16 for trainer in ("glove", "transe", "deepwalk")}
    return {"model.encoder": str(tiny_encoder), "model.window": 256, "model.stride": 32, **dimensions}


@pytest.fixture(scope="session")
def built_project(small_settings, tmp_path_factory):
    """The demo with every stage built. Tests that modify a work directory use `project`, which is a copy."""
    project = kgebert.Project("demo", small_settings, tmp_path_factory.mktemp("built"), jobs=1)
    project.run()
    return project


@pytest.fixture
def open_project(built_project, small_settings, tmp_path):
    workdir = shutil.copytree(built_project.workdir, tmp_path / "mön work directory")
    return lambda overrides={}, jobs=1: kgebert.Project("demo", small_settings | overrides, workdir, jobs)


@pytest.fixture
def project(open_project):
    return open_project()


@pytest.fixture(scope="session")
def choice_settings():
    return {f"data.{split}": str(PRESETS / "demo" / f"choices-{split}.jsonl") for split in ("train", "dev")}


@pytest.fixture
def cli_options(project, small_settings):
    """The command-line options that select the configuration and the work directory of `project`."""
    set_arguments = [argument for key, value in small_settings.items() for argument in ("--set", f"{key}={value}")]
    return ["--config", "demo", "--workdir", str(project.workdir), "--jobs", "1", *set_arguments]


@pytest.fixture
def run_command(cli_options, monkeypatch, capsys):
    """Run `kgebert ARGUMENTS` in this process. Return its output, parsed if --json is set, or raise SystemExit."""

    def run_cli(*arguments):
        capsys.readouterr()
        command_length = 2 if arguments[0] == "embed" else 1
        monkeypatch.setattr(
            sys, "argv", ["kgebert", *arguments[:command_length], *cli_options, *map(str, arguments[command_length:])]
        )
        try:
            cli.main()
        except SystemExit as exit:
            if exit.code:
                raise
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return run_cli
