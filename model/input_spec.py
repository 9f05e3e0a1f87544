"""A reader's features and their sizes. A model stores its spec, so features of later releases do not affect it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .settings import ModelSettings

_CONCEPTNET_RELATION_COUNT = 17  # without inverses; relation 0 is `antonym`


@dataclass(frozen=True)
class InputSpec:
    """The field names are JSON keys in a model's metadata."""

    task: str = "span"
    inputs: Sequence[str] = ()  # feature names
    scrambled: Sequence[str] = ()  # the features that are shuffled across windows
    entity_count: int = 0
    entity_dim: int = 0
    relations: Sequence[int] = ()  # for each relation id, the slot that counts it
    opposites: Sequence[int] = ()  # the slots of `antonym`, if the graph has it
    wording: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Bundle.relation_texts, if it reads facts

    @property
    def slot_count(self) -> int:
        return max(self.relations, default=0) + 1

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], settings: ModelSettings) -> "InputSpec":
        """Parse model metadata or run.json. Format version 1 implied the features, and ConceptNet's relations."""
        if "inputs" not in values:
            all_features = ["match", "syntax", "nearness", "roles", "paths", "embeddings", "entities"]
            variant_features = {"text": [], "match": ["match"], "kge-bert": ["entities"]}.get(
                settings.variant, all_features
            )
            inputs = [name for name in variant_features if name not in settings.without]
            scrambled = [name for name in inputs if name != "match" and settings.variant == "shuffled"]
            values = {
                **values,
                "inputs": inputs,
                "scrambled": scrambled,
                "relations": [*range(2 * _CONCEPTNET_RELATION_COUNT)],
                "opposites": [0, _CONCEPTNET_RELATION_COUNT],
                "wording": {},
            }
        return cls(**{spec_field.name: values[spec_field.name] for spec_field in fields(cls)})
