"""The files of a trained graph model, and the graph-independent weights that ship with the package."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ...base.errors import KgebertError
from ...base.file_io import read_json, write_json
from ...bundle.typed_graph import TypedGraph
from ..device import summarize_error
from ..settings import DEFAULT_TEXT_ENCODER
from .arguments import Term
from .calibration import Calibration
from .question_builder import QuestionBuilder
from .scorer import Scorer
from .word_encoder import WordEncoder

WEIGHTS_FILE, CONFIG_FILE, ENCODER_DIRECTORY = "scorer.safetensors", "scorer.json", "encoder"
PRETRAINED_WEIGHTS = Path(__file__).with_name("pretrained.safetensors")  # written by benchmarks/pretrain_scorer.py


class Model(NamedTuple):
    """A scorer, bound to one graph."""

    builder: QuestionBuilder
    scorer: Scorer
    calibration: Calibration
    missing_verbs: frozenset[str] = frozenset()  # the base forms of verbs for relations that the training graph lacked


def has_pretrained_weights(encoder: str) -> bool:
    """The shipped weights read the vectors of one encoder, which may also be given as a directory of that name."""
    return DEFAULT_TEXT_ENCODER.rpartition("/")[2] in encoder


def create_model(graph: TypedGraph, encoder: str, synonyms: Mapping[str, Sequence[str]]) -> Model:
    """Return a model that has not been trained on `graph`."""
    builder = QuestionBuilder(graph, WordEncoder(encoder), synonyms)
    scorer = Scorer(builder.encoder.dimension, builder.schema.item_count)
    if has_pretrained_weights(encoder):
        scorer.load_state_dict(scorer.state_dict() | load_file(PRETRAINED_WEIGHTS))
    return Model(builder, scorer, Calibration())


def save_model(model: Model, synonyms: Mapping[str, Sequence[str]], directory: Path) -> None:
    """The vectors of the schema's names are stored too, so that loading does not encode them again."""
    builder, used_items = model.builder, model.builder.schema.used_items
    texts = builder.items.texts + builder.items.exemplar_texts
    weights = model.scorer.state_dict()
    weights["item_offsets"] = weights["item_offsets"][used_items]
    weights["text_vectors"] = torch.from_numpy(builder.encoder.encode_texts(texts)).half()
    save_file(weights, directory / WEIGHTS_FILE)
    config = {
        "items": [builder.items.keys[item] for item in used_items],
        "texts": texts,
        "synonyms": dict(synonyms),
        "terms": [term._asdict() | {"relation": builder.items.keys[term.relation]} for term in builder.terms],
        "missing_verbs": sorted(model.missing_verbs),
        "calibration": model.calibration._asdict(),
    }
    write_json(directory / CONFIG_FILE, config)
    builder.encoder.token_encoder.save(directory / ENCODER_DIRECTORY)


def load_model(directory: Path, graph: TypedGraph) -> Model:
    """Relations and classes are matched by name. One that training never saw is read by its name alone."""
    config = read_json(directory / CONFIG_FILE)
    encoder = WordEncoder(str(directory / ENCODER_DIRECTORY))
    try:
        weights = load_file(directory / WEIGHTS_FILE)
        encoder.text_vectors.update(zip(config["texts"], weights.pop("text_vectors").numpy(), strict=True))
        stored_offsets = dict(zip(config["items"], weights["item_offsets"], strict=True))
        synonyms, stored_terms, calibration = config["synonyms"], config["terms"], Calibration(**config["calibration"])
        missing_verbs = frozenset(config["missing_verbs"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise KgebertError(f"{directory}: its scorer is missing or damaged ({summarize_error(error)})") from None

    builder = QuestionBuilder(graph, encoder, synonyms)
    item_ids = {key: item for item, key in enumerate(builder.items.keys)}
    builder.terms = [
        Term(**term | {"relation": item_ids[term["relation"]]}) for term in stored_terms if term["relation"] in item_ids
    ]
    with torch.random.fork_rng([]):
        scorer = Scorer(encoder.dimension, builder.schema.item_count)
    weights["item_offsets"] = torch.zeros_like(scorer.item_offsets)
    for key in item_ids.keys() & stored_offsets.keys():
        weights["item_offsets"][item_ids[key]] = stored_offsets[key]
    # The first models of this format have no direction weights, and zeros add nothing to a score.
    scorer.load_state_dict({"direction_weights": scorer.direction_weights} | weights)
    return Model(builder, scorer, calibration, missing_verbs)
