"""The reader's features by name. The variants, `model.without` and an ablation's controls derive from FEATURES."""

from collections.abc import Iterable

import numpy as np

from ....bundle.bundle import Bundle
from ...input_spec import InputSpec
from ...settings import ModelSettings
from ..tasks.registry import get_reader_task
from .base import Feature, FeatureGroup, FeatureSource
from .entities import EntitiesFeature
from .facts import FactsFeature
from .lexical_match import MatchFeature
from .paths import PathsFeature
from .similarity import GraphEmbeddingsFeature, WordVectorsFeature
from .syntax import DistanceFeature, RolesFeature, SyntaxFeature

FEATURES: dict[str, type[Feature]] = {
    feature.name: feature
    for feature in (
        MatchFeature,
        SyntaxFeature,
        DistanceFeature,
        RolesFeature,
        WordVectorsFeature,
        PathsFeature,
        GraphEmbeddingsFeature,
        FactsFeature,
        EntitiesFeature,
    )
}
MAX_RELATION_SLOTS = 1024  # relations with a dedicated slot; each slot takes 16 bytes for every choice
_MAX_SOURCE_BY_VARIANT = {
    "match": FeatureSource.TEXT,
    "parse": FeatureSource.PARSE,
    "full": FeatureSource.GRAPH,
    "shuffled": FeatureSource.GRAPH,
}


def build_input_spec(settings: ModelSettings, bundle: Bundle) -> InputSpec:
    """Select the features of a reader that is about to be trained on `bundle`."""
    if settings.variant == "kge-bert":
        names = [EntitiesFeature.name]
    else:
        max_source = _MAX_SOURCE_BY_VARIANT.get(settings.variant, 0)
        names = [name for name, feature in FEATURES.items() if feature.source <= max_source]
        names = [name for name in names if FEATURES[name].is_applicable(bundle)]
    names = [name for name in names if name not in settings.without]
    graph_names = [name for name in names if FEATURES[name].source == FeatureSource.GRAPH]
    slots = _assign_relation_slots(bundle) if "paths" in get_required_tables(names) else []
    return InputSpec(
        task=bundle.task,
        inputs=names,
        scrambled=graph_names if settings.variant == "shuffled" else [],
        entity_count=bundle.entity_count,
        entity_dim=bundle.entity_dim,
        relations=slots,
        opposites=[slot for slot, label in zip(slots, bundle.relations, strict=False) if _is_antonym(label)],
        wording=bundle.relation_texts if FactsFeature.name in names else {},
    )


def get_required_tables(feature_names: Iterable[str]) -> tuple[str, ...]:
    """Return the tables of a shard that a reader with these features needs."""
    return ("paragraphs", "questions", *sorted({table for name in feature_names for table in FEATURES[name].tables}))


def get_feature_arrays(input_spec: InputSpec) -> dict[str, tuple[str, FeatureGroup]]:
    """Map the name of each array that a reader gets to its feature's name and its columns."""
    return {
        f"choice_{name}" if group.level == "choice" else name: (name, group)
        for name in input_spec.inputs
        for group in FEATURES[name].get_groups(input_spec)
        if group.level in get_reader_task(input_spec.task).feature_levels
    }


def _is_antonym(relation_label: str) -> bool:
    """A user's relation keeps its spelling, such as `Antonym` or `/r/Antonym`."""
    return relation_label.lstrip("*").lower().removeprefix("/r/") == "antonym"


def _assign_relation_slots(bundle: Bundle) -> list[int]:
    """Return each relation's id. Beyond MAX_RELATION_SLOTS, those rarest on the training paths share the last slot."""
    counts = np.zeros(len(bundle.relations), int)
    if len(counts) <= MAX_RELATION_SLOTS:
        return list(range(len(counts)))
    for shard in bundle.iter_shards("train", "paths"):
        relation_ids = shard["paths"]["relations"].combine_chunks().flatten().flatten().to_numpy()
        counts += np.bincount(relation_ids, minlength=len(counts))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(ranks, MAX_RELATION_SLOTS).tolist()
