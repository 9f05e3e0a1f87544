"""Sidecar files that are read together with an input file, and therefore belong in its fingerprint."""

import re
from pathlib import Path


def find_sidecars(path: Path) -> dict[str, Path]:
    """Return the OpenKE id-to-name files next to a file such as train2id.txt, keyed by `entity` and `relation`."""
    if not re.fullmatch(r"(train|valid|test|triple)2id.*", path.name):
        return {}
    candidates = [
        (id_type, path.with_name(f"{id_type}2id.txt{suffix}"))
        for id_type in ("entity", "relation")
        for suffix in (".gz", "")
    ]
    return {id_type: candidate for id_type, candidate in candidates if candidate.is_file()}
