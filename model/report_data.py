"""The report's data on a trained model: its settings, its learning curves and its ablation."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import KgebertError
from ..base.file_io import open_text, parse_json
from ..bundle.bundle import Bundle
from .ablation.results_io import read_ablation
from .metadata import METADATA_FILE, METRICS_FILE, parse_metadata

_MAX_CURVE_POINTS = 400


def build_model_summary(
    model_directory: Path, bundle_directory: Path, ablation_directory: Path | None
) -> dict[str, Any]:
    metadata = parse_metadata(model_directory / METADATA_FILE)
    settings = metadata.settings
    return {
        "reader": {
            "encoder": Path(settings.encoder).name,
            "variant": settings.variant,
            "inputs": metadata.input_spec.inputs,
        },
        "curves": _read_curves(model_directory / METRICS_FILE),
        "ablation": _read_matching_ablation(ablation_directory, Bundle.open(bundle_directory))
        if ablation_directory
        else None,
    }


def _read_matching_ablation(directory: Path, bundle: Bundle) -> dict[str, Any]:
    """Raises unless the ablation was run on the questions and the graph of `bundle`."""
    result = read_ablation(directory)
    if result.get("language_model"):
        raise KgebertError(f"{directory}: is about {result['language_model']}, not this model; unset data.ablation")
    if "bundle" in result:
        is_same_bundle = result["bundle"] == bundle.hash_content()
    else:  # format version 1 names its bundle only in the metadata of its runs
        fingerprints = {parse_metadata(path).bundle for path in directory.glob(f"*/*/{METADATA_FILE}")}
        is_same_bundle = fingerprints == {bundle.fingerprint}
    if not is_same_bundle:
        raise KgebertError(
            f"{directory}: an ablation of other questions or another graph; "
            f"run `kgebert ablate` on {bundle.directory}, or unset data.ablation"
        )
    return result | {"encoder": Path(result["encoder"]).name}


def _read_curves(path: Path) -> dict[str, list[list[float]]]:
    """Return each logged metric as (step, value) points. A long curve is downsampled by averaging."""
    points = defaultdict(list)
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            row = parse_json(line, path, line_number)
            for name, value in row.items():
                if isinstance(value, int | float) and name not in ("step", "epoch"):
                    points[name].append((row["step"], value))
    return {
        name: [
            chunk.mean(axis=0).tolist() for chunk in np.array_split(np.array(curve), min(len(curve), _MAX_CURVE_POINTS))
        ]
        for name, curve in points.items()
    }
