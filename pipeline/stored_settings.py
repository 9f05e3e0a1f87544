"""The settings that a bundle was made with. A command that starts from it, or from its model, cannot change them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError
from .io.input_paths import get_identities
from .settings import INPUTS, TABLE_SCHEMA_SETTINGS, DataSettings

QUESTION_KEYS = ("data.train", "data.dev", "data.columns", "data.answers")
_GRAPH_KEY_PREFIXES = (
    "data.conceptnet",
    "data.triples",
    "data.tables",
    "data.names",
    "data.graph_columns",
    *(f"data.{name}" for name in TABLE_SCHEMA_SETTINGS),
    "graph.",
    "paths.hops",
)
_FEATURE_KEY_PREFIXES = (
    "data.word_vectors",
    "data.corpus",
    "data.spacy_model",
    "glove.",
    "transe.",
    "deepwalk.",
    "entities.",
    "paths.",
)


def select_graph_keys(keys: Iterable[str], data: DataSettings) -> list[str]:
    """Return those of `keys` that determine the graph, or the features computed from it."""
    prefixes = _GRAPH_KEY_PREFIXES if data.has_graph_answers else _GRAPH_KEY_PREFIXES + _FEATURE_KEY_PREFIXES
    return [key for key in keys if key.startswith(prefixes)]


def serialize_settings(flat_settings: Mapping[str, Any], data: DataSettings, keys: Iterable[str]) -> dict[str, Any]:
    """Return the settings `keys` as JSON values, with each input replaced by the digests of its files."""
    values = {}
    for key in keys:
        input_name = key.removeprefix("data.")
        values[key] = get_identities(data, input_name) if input_name in INPUTS else flat_settings[key]
    return json.loads(json.dumps(values))


def check_settings_unchanged(
    override_keys: Iterable[str],
    flat_settings: Mapping[str, Any],
    data: DataSettings,
    stored_settings: Mapping[str, Any],
    artifact: object,
    advice: str,
) -> None:
    """Raise KgebertError if one of `override_keys` differs from `stored_settings`, which `artifact` was made with."""
    setting_keys = {".".join(key.split(".")[:2]) for key in override_keys}  # without the entries of tables
    for key in sorted(setting_keys & stored_settings.keys()):
        input_name = key.removeprefix("data.")
        files = data.get_entries(input_name) if key.startswith("data.") and input_name in INPUTS else ()
        if any(Path(file).is_absolute() and not Path(file).exists() for file in files):
            # The same options may be given on a machine that has only the bundle or the model.
            is_unchanged = stored_settings.get(f"{key}.names") in (None, [Path(file).name for file in files])
        else:
            is_unchanged = serialize_settings(flat_settings, data, [key])[key] == stored_settings[key]
        if not is_unchanged:
            raise KgebertError(f"{key} cannot take effect here, as {artifact} was made with another value; {advice}")
