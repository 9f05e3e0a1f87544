"""The inputs that determine a model's weights. `run`, `train` and `ablate` use them to detect finished training."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...base.digests import hash_input, hash_value
from ...base.output_validation import MODEL_FILES
from ..metadata import METRICS_FILE
from ..settings import ModelSettings, TrainSettings

if TYPE_CHECKING:  # `status` starts without Arrow
    from ...bundle.bundle import Bundle

# Epochs are compared under the default values of these, so they affect only the threshold.
DECODING_SETTINGS = ("decoder", "longest_answer")


def compute_training_fingerprint(model_settings: ModelSettings, train_settings: TrainSettings) -> dict[str, Any]:
    """Return the settings that affect the weights, by dotted key. A local encoder is identified by its files."""
    values = get_fingerprint_settings(model_settings, train_settings)
    if (directory := Path(model_settings.encoder)).is_dir():
        files = {
            path for name in MODEL_FILES for path in directory.glob(name) if path.is_file() and name != METRICS_FILE
        }
        values["model.encoder"] = {"files": hash_value({path.name: hash_input(path) for path in files})}
    return values


def get_fingerprint_settings(model_settings: ModelSettings, train_settings: TrainSettings) -> dict[str, Any]:
    """As `compute_training_fingerprint`, but with the encoder identified by name, as in format version 1."""
    sections = (reset_decoding_settings(model_settings), train_settings)
    values = {
        f"{section.name}.{key}": value
        for section in sections
        for key, value in section.get_fingerprint_fields().items()
    }
    values = {key: values[key] for key in values if key.removeprefix("model.") not in DECODING_SETTINGS}
    return json.loads(json.dumps(values))  # tuples become lists, as in a stored fingerprint


def get_decoding_settings(model_settings: ModelSettings) -> dict[str, Any]:
    return {name: getattr(model_settings, name) for name in DECODING_SETTINGS}


def reset_decoding_settings(model_settings: ModelSettings) -> ModelSettings:
    return model_settings.with_overrides(get_decoding_settings(ModelSettings()))


def compute_bundle_digests(bundle: "Bundle") -> dict[str, str]:
    """Hash the bundle's current files."""
    train_digest = hash_value([bundle.hash_content("train", "graph"), bundle.graph, bundle.relations])
    return {"train": train_digest, "dev": bundle.hash_content("dev"), "whole": bundle.hash_content()}


def has_same_training_data(digests: dict[str, str], other_digests: dict[str, str]) -> bool:
    """Compare two results of `compute_bundle_digests`.

    The tables that the splits share have rows for dev too, so they may differ only if dev differs.
    """
    if digests["train"] != other_digests["train"]:
        return False
    return digests["whole"] == other_digests["whole"] or digests["dev"] != other_digests["dev"]
