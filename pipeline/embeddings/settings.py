"""Settings of the three trainers."""

from dataclasses import dataclass
from typing import Literal

from ...base.settings import Section, setting

MAX_DIM = 4096


@dataclass(frozen=True)
class TransESettings(Section):
    name = "transe"

    dim: int = setting(100, low=1, high=MAX_DIM)
    epochs: int = setting(30, low=1, high=100_000)
    norm: Literal["l1", "l2"] = "l1"
    negatives: int = setting(32, low=1, high=4096)
    margin: float = setting(6.0, low=0.01, high=1000)  # the distance that separates true and false triples
    adversarial: float = setting(1.0, low=0, high=100)  # self-adversarial weighting of negatives; 0 is uniform
    rate: float = setting(20.0, low=1e-6)  # learning rate in units of distance, so it suits any dim and norm
    decay: float = setting(0.0, low=0, high=0.9)  # the fraction by which concept vectors shrink between epochs
    patience: int = setting(5, low=1)  # validations without a better MRR before training stops
    seed: int = setting(0, low=0)


@dataclass(frozen=True)
class DeepWalkSettings(Section):
    name = "deepwalk"

    dim: int = setting(300, low=1, high=MAX_DIM)
    epochs: int = setting(1, low=1, high=100_000)
    walks: int = setting(0, low=0, high=100_000)  # per node and epoch; 0 derives it from the mean degree
    length: int = setting(40, low=2, high=10_000)
    window: int = setting(5, low=1, high=100)
    negatives: int = setting(5, low=1, high=100)
    rate: float = setting(0.05, low=1e-6)
    seed: int = setting(0, low=0)


@dataclass(frozen=True)
class GloVeSettings(Section):
    name = "glove"

    dim: int = setting(100, low=1, high=MAX_DIM)  # ignored with pretrained vectors, which set it
    epochs: int = setting(10, low=1, high=100_000)
    window: int = setting(10, low=1, high=100)
    min_count: int = setting(5, low=1)  # for a corpus; every word of a concept gets a vector
    x_max: float = setting(10.0, low=0.01)
    rate: float = setting(0.1, low=1e-6)
    split: Literal["spaces", "words"] = "spaces"  # "words" also folds case and drops punctuation, as the stage does
    seed: int = setting(0, low=0)
