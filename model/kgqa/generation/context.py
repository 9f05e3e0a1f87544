"""The state that all parts of the generator share for one graph and one seed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random

from ....bundle.typed_graph import TypedGraph
from .graph_sampler import GraphSampler
from .graph_vocabulary import GraphVocabulary
from .node_names import NodeNames
from .templates import TemplateExpander, choose_item
from .wordings import Source, Wording

_SOURCE_WEIGHTS = {
    Source.NAME: 3.0, Source.VOCABULARY: 2.0, Source.LEXICON: 1.5, Source.FALLBACK: 0.7, Source.IMPLICIT: 0.9,
}  # fmt: skip
_STRANDED_AGENT_WEIGHT = 0.6  # "the person that X was written by" is rarer than "the person who wrote X"


class GenerationContext:
    def __init__(self, graph: TypedGraph, seed: int, user_words: Mapping[str, Sequence[str]]) -> None:
        self.graph = graph
        self.rng = Random(seed)
        self.sampler = GraphSampler(graph, self.rng)
        self.names = NodeNames(graph)
        self.vocabulary = GraphVocabulary(self.sampler, self.names, user_words)
        self.grammar = TemplateExpander(self.rng)
        self.mentioned_names: dict[int, str] = {}  # by node, in the current question

    def sample_boolean(self, probability: float) -> bool:
        return self.rng.random() < probability

    def choose_word(self, list_name: str) -> str:
        return self.rng.choice(self.vocabulary.lexicon.word_lists[list_name])

    def sample_neutral_word(self, list_name: str, probability: float = 1) -> str:
        """With `probability`, return a word of `list_name` that has no meaning in this graph, and else ""."""
        words = self.vocabulary.list_neutral_words(list_name) if self.sample_boolean(probability) else ()
        return self.rng.choice(words) if words else ""

    def choose_wording(self, wordings: Sequence[Wording]) -> Wording:
        """A source's total weight grows with the square root of its number of `wordings`."""
        counts = Counter(wording.source for wording in wordings)
        weights = [
            _SOURCE_WEIGHTS[wording.source]
            * counts[wording.source] ** -0.5
            * (_STRANDED_AGENT_WEIGHT if wording.is_inverse and wording.text.endswith(" by") else 1)
            for wording in wordings
        ]
        return choose_item(self.rng, wordings, weights)
