"""The `facts` feature: each choice's best paths as text after it, and the path scorer's probability of the choice."""

import numpy as np

from ....bundle.bundle import Bundle
from ...input_spec import InputSpec
from ...retrieval.path_features import FEATURE_NAME, REQUIRED_TABLES
from ..tasks.registry import get_reader_task
from .base import Columns, Feature, FeatureGroup, FeatureSource


class FactsFeature(Feature):
    """`Windower` appends the text to the windows. The table `facts` comes from retrieval/path_scorer.py."""

    name = FEATURE_NAME
    source = FeatureSource.GRAPH
    tables = REQUIRED_TABLES

    @staticmethod
    def is_applicable(bundle: Bundle) -> bool:
        """A bundle of format version 1 does not name the intermediate concepts of its paths."""
        return "choice" in get_reader_task(bundle.task).feature_levels and bool(bundle.phrases)

    @staticmethod
    def get_groups(input_spec: InputSpec) -> list[FeatureGroup]:
        return [FeatureGroup("choice", {}, {"probability": 1, "log_probability": 1})]

    def compute_row_columns(self) -> Columns:
        probabilities = self.texts.shard["facts"]["opinion"].to_numpy()
        return {"probability": 2 * probabilities, "log_probability": np.log(probabilities + 1e-3)}
