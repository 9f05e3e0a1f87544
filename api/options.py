"""The options that every command takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.parallel import resolve_job_count
from ..settings import list_override_keys, load_settings
from .protected_paths import get_protected_paths

DataSource = Any  # a path, a name from the manifest, a list of dicts or an Arrow-compatible table; or a list of those


class CommonOptions:
    def __init__(self, config: str | Path, overrides: Mapping[str, Any] | None, workdir: str | Path, jobs: int) -> None:
        self.settings = load_settings(config, overrides)
        self.override_keys = list_override_keys(overrides)
        self.protected_paths = get_protected_paths(config, self.settings)
        self.workdir = Path(workdir)
        self.jobs = resolve_job_count(jobs)
