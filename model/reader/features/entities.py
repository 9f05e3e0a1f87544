"""The `entities` feature of the original KGE-BERT: the DeepWalk vectors of a question's top entities."""

import numpy as np

from ....base.ragged import compute_segment_ids, concatenate_ranges
from ....bundle.bundle import Bundle
from ...input_spec import InputSpec
from .base import Columns, Feature, FeatureGroup, FeatureSource


class EntitiesFeature(Feature):
    name = "entities"
    source = FeatureSource.GRAPH
    tables = ("question_entities",)

    @staticmethod
    def is_applicable(bundle: Bundle) -> bool:
        """Only the `kge-bert` variant uses it: the ablations in docs/ablation.md measure no gain from it."""
        return False

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [FeatureGroup("question", {}, {"vectors": input_spec.entity_count * input_spec.entity_dim})]

    def compute_row_columns(self) -> Columns:
        """Concatenate each question's entity vectors, padded with zeros to `entity_count`."""
        shard, input_spec = self.texts.shard, self.texts.input_spec
        entity_rows = shard["question_entities"]["rows"].combine_chunks()
        entity_counts = entity_rows.value_lengths().to_numpy()
        vectors = np.asarray(shard.entity_vectors)[entity_rows.flatten().to_numpy()]
        padded = np.zeros((len(entity_rows), input_spec.entity_count, input_spec.entity_dim), np.float16)
        padded[compute_segment_ids(entity_counts), concatenate_ranges(0, entity_counts)] = vectors
        return {"vectors": padded.reshape(len(entity_rows), -1)}
