"""All settings, from a preset or a TOML file and from overrides."""

import dataclasses
import functools
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .base.errors import KgebertError
from .base.file_io import open_text
from .base.settings import make_unknown_setting_error
from .model.retrieval.settings import FactSettings
from .model.settings import ModelSettings, TrainSettings
from .pipeline.embeddings.settings import DeepWalkSettings, GloVeSettings, TransESettings
from .pipeline.io.download import load_manifest
from .pipeline.io.in_memory_tables import is_rows, save_temporary_parquet
from .pipeline.settings import INPUTS, DataSettings, EntitySettings, ExportSettings, GraphSettings, PathSettings

PRESETS = Path(__file__).parent / "presets"
_MAX_FILE_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Settings:
    data: DataSettings = DataSettings()
    graph: GraphSettings = GraphSettings()
    glove: GloVeSettings = GloVeSettings()
    transe: TransESettings = TransESettings()
    deepwalk: DeepWalkSettings = DeepWalkSettings()
    entities: EntitySettings = EntitySettings()
    paths: PathSettings = PathSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    facts: FactSettings = FactSettings()
    export: ExportSettings = ExportSettings()

    def to_flat_dict(self) -> dict[str, Any]:
        """Return every value under its dotted key, such as `paths.hops`."""
        sections = dataclasses.asdict(self).items()
        return {f"{section}.{name}": value for section, values in sections for name, value in values.items()}

    def with_overrides(self, values: Mapping[str, Any]) -> "Settings":
        """Return a validated copy with `values`, which have dotted keys."""
        current_values = self.to_flat_dict()
        changes_by_section: dict[str, dict[str, Any]] = {}
        for key, value in values.items():
            section, _, remainder = key.partition(".")
            name, _, entry = remainder.partition(".")
            setting_key = f"{section}.{name}"
            if setting_key not in current_values or (entry and not isinstance(current_values[setting_key], dict)):
                raise make_unknown_setting_error(key, list(current_values))
            if entry:  # one entry of a table, such as data.columns.context
                value = current_values[setting_key] | {entry: value}
                current_values[setting_key] = value
            changes_by_section.setdefault(section, {})[name] = value
        sections = {name: getattr(self, name).with_overrides(changes) for name, changes in changes_by_section.items()}
        return dataclasses.replace(self, **sections)


def load_settings(config: str | Path = "full", overrides: Mapping[str, Any] | None = None) -> Settings:
    """Load `config`, a preset's name or a TOML file, and apply `overrides`.

    A path in a file is relative to that file, and a path in `overrides` to the current directory.
    """
    presets = sorted(path.stem for path in PRESETS.glob("*.toml"))
    if config not in presets and not Path(config).is_file():
        raise KgebertError(f"{config}: neither a settings file nor a preset ({', '.join(presets)})")
    path = PRESETS / f"{config}.toml" if config in presets else Path(config)
    file_values = _read_settings_file(path)
    base_preset = file_values.pop("preset", "full")
    if base_preset not in presets:
        raise KgebertError(f"{path}: preset must be one of {', '.join(presets)}, not {base_preset!r}")
    settings = Settings() if config == "full" else load_settings(base_preset)
    # Interdependent settings are validated once, after merging, so an override can fix an invalid value in the file.
    override_values = _flatten_tables(overrides or {})
    try:
        values = _resolve_paths(file_values, path.parent) | _resolve_paths(override_values, Path())
        return settings.with_overrides(values)
    except KgebertError as error:
        is_file_error = any(key in str(error) for key in file_values.keys() - override_values.keys())
        raise KgebertError(f"{path}: {error}" if is_file_error else str(error)) from None


def load_cached_settings(config: str, overrides: Mapping[str, Any]) -> Settings:
    """Call `load_settings` with hashable `overrides`, cached until the file or the current directory changes."""
    change_time = Path(config).is_file() and Path(config).stat().st_ctime_ns
    return _load_with_cache_key(config, overrides, Path.cwd(), change_time)


@functools.lru_cache(maxsize=16)
def _load_with_cache_key(config: str, overrides: Mapping[str, Any], *_cache_key: object) -> Settings:
    return load_settings(config, overrides)


def list_override_keys(overrides: Mapping[str, Any] | None) -> list[str]:
    """Return the dotted keys that `overrides` sets."""
    return list(_flatten_tables(overrides or {}))


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE `assignments`, where a value is TOML or else a bare string."""
    string_keys = {key for key, value in Settings().to_flat_dict().items() if isinstance(value, str | tuple)}
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise KgebertError(f"--set takes KEY=VALUE, such as paths.hops=2, not {assignment!r}")
        try:
            value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except (ValueError, RecursionError):
            value = text
        # A string setting keeps its text, since a file may be named 2024.
        is_string_setting = key in string_keys or key.count(".") > 1
        overrides[key] = text if is_string_setting and not isinstance(value, str | list) else value
    return overrides


def _read_settings_file(path: Path) -> dict[str, Any]:
    with open_text(path) as file:
        text = file.read(_MAX_FILE_CHARACTERS + 1)
    if len(text) > _MAX_FILE_CHARACTERS:
        raise KgebertError(f"{path}: longer than {_MAX_FILE_CHARACTERS:,} characters; is it really a settings file?")
    try:
        return _flatten_tables(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise KgebertError(f"{path}: malformed TOML: {error}") from None


def _flatten_tables(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested `values` to dotted keys, down to table entries, so that setting one entry keeps the others."""
    flat_values: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and not is_rows(value) and key.count(".") < 2:
            flat_values |= _flatten_tables(value, f"{key}.")
        else:
            flat_values[key] = value
    return flat_values


def _resolve_paths(values: Mapping[str, Any], base_directory: Path) -> dict[str, Any]:
    """Resolve the local paths in `values` against `base_directory`, so that they are independent of the caller's."""

    def resolve_value(value: Any) -> Any:
        if is_rows(value):
            return str(save_temporary_parquet(value))
        if isinstance(value, list | tuple):
            return [resolve_value(item) for item in value]
        if isinstance(value, Path) or (isinstance(value, str) and value and value not in load_manifest()):
            return str((base_directory / os.path.expanduser(value)).absolute())  # noqa: PTH111 (never raises)
        return value

    resolved = {key: resolve_value(value) for key, value in values.items() if key.removeprefix("data.") in INPUTS}
    if isinstance(encoder := values.get("model.encoder"), str | Path):
        local_path = resolve_value(encoder)
        is_local = os.path.isdir(local_path)  # noqa: PTH112 (never raises)
        resolved["model.encoder"] = local_path if is_local else str(encoder)
    return {**values, **resolved}
