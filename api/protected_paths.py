"""The input files that a command's settings name, which no output may overwrite."""

from pathlib import Path

from ..pipeline.io.download import load_manifest
from ..pipeline.settings import INPUTS
from ..settings import PRESETS, Settings


def get_protected_paths(config: str | Path, settings: Settings) -> list[Path]:
    """Return the settings file, the presets and every `data` input, downloads included.

    Of a `data.ablation` directory, which kgebert itself wrote, only ablation.json is an input.
    """
    entries = [entry for name in INPUTS if name != "ablation" for entry in settings.data.get_entries(name)]
    input_paths = [load_manifest()[entry].path if entry in load_manifest() else Path(entry) for entry in entries]
    input_paths += [Path(directory, "ablation.json") for directory in settings.data.get_entries("ablation")]
    config_paths = [Path(config)] if Path(config).is_file() else []
    return [*config_paths, PRESETS, *input_paths]
