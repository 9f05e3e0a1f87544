"""Noun phrases that name one or two nodes."""

from dataclasses import dataclass, replace
from random import Random

from ....base.inflection import add_indefinite_article
from ....bundle.typed_graph import NodeKind
from .. import query as q
from .context import GenerationContext
from .templates import SamplingError, choose_item
from .wordings import Form

_ALIAS_PROBABILITY = 0.25
_APPOSITION_PROBABILITY = 0.13
_SURNAME_PROBABILITY = 0.06
_ARTICLE_OMISSION_PROBABILITY = 0.3
_TYPO_PROBABILITY = 0.03
_MIN_TYPO_LENGTH = 6


@dataclass(frozen=True)
class NounPhrase:
    text: str
    query: q.Query
    is_plural: bool = False
    is_name: bool = False  # one bare name, which can precede a noun
    is_nested: bool = False  # it has modifiers of its own, so nothing may follow it in a noun phrase

    @property
    def nodes(self) -> q.Nodes:
        """The nodes at which `query` starts, if it starts at nodes."""
        start = self.query[0]
        return start.nodes if isinstance(start, q.StartAtNodes) else ()


def mention_node(context: GenerationContext, node: int, allows_apposition: bool = True) -> NounPhrase:
    """Name `node`, sometimes with its class, as in "the city of Lyon". A node occurs once in a question."""
    names = context.names.list_typable(node)
    if node in context.mentioned_names or context.sampler.get_kind(node) > NodeKind.STRING:
        raise SamplingError
    name = choose_item(context.rng, names if context.sample_boolean(_ALIAS_PROBABILITY) else names[:1])
    query: q.Query = (q.StartAtNodes(context.names.list_namesakes(node, name)),)
    text = context.mentioned_names[node] = _vary_name(context, node, name)

    classes = context.sampler.list_classes(node)
    is_number = name.isdigit()
    if allows_apposition and not classes and context.sample_boolean(_APPOSITION_PROBABILITY):
        nouns = [noun for noun in context.vocabulary.get_guessed_nouns(node) if noun not in name.lower()]
        if nouns:  # the noun is true of `node`, and the graph has no class to filter by
            return NounPhrase(f"the {context.rng.choice(nouns)} {text}", query)
    if not (allows_apposition and classes and context.sample_boolean(0.9 if is_number else _APPOSITION_PROBABILITY)):
        return NounPhrase(text, query, is_name=not is_number)
    class_nouns = context.vocabulary.get_class_nouns(classes[0])
    noun = context.choose_wording([noun for noun in class_nouns if noun.form is Form.NOUN]).text
    if noun in name.lower():
        return NounPhrase(text, query, is_name=True)
    slots: dict[str, str | bool] = {
        "name": text,
        "noun": noun,
        "indefinite": add_indefinite_article(noun),
        "is_number": is_number,
    }
    slots[context.vocabulary.get_category(node)] = True
    return NounPhrase(context.grammar.expand_rule("entity", "apposition", slots), (*query, q.FilterClass(classes[0])))


def mention_pair(context: GenerationContext, first: int, second: int, rule: str) -> NounPhrase:
    """Name the union of two nodes. `rule`, of the grammar's `entity` table, has the conjunction."""
    phrases = [mention_node(context, node, allows_apposition=False) for node in (first, second)]
    if phrases[0].text == phrases[1].text:
        raise SamplingError
    text = context.grammar.expand_rule("entity", rule, {"first": phrases[0].text, "second": phrases[1].text})
    nodes = tuple(sorted({*phrases[0].nodes, *phrases[1].nodes}))
    return replace(phrases[0], text=text, query=(q.StartAtNodes(nodes),), is_plural=rule == "and", is_name=False)


def add_typo(rng: Random, text: str) -> str:
    """Swap, drop or double a letter inside the longest word of `text`, if it has a long one."""
    word = max(filter(str.isalpha, text.split()), key=len, default="")
    if len(word) < _MIN_TYPO_LENGTH:
        return text
    index = rng.randrange(2, len(word) - 2)
    replacement = rng.choice((word[index + 1] + word[index], word[index], word[index] + word[index : index + 2]))
    return text.replace(word, word[:index] + replacement + word[index + 2 :], 1)


def _vary_name(context: GenerationContext, node: int, name: str) -> str:
    words = name.split()
    if len(words) > 2 and words[0].lower() == "the" and context.sample_boolean(_ARTICLE_OMISSION_PROBABILITY):
        return " ".join(words[1:])
    has_surname = len(words) in (2, 3) and words[-1].isalpha() and len(words[-1]) > 3
    if has_surname and context.sample_boolean(_SURNAME_PROBABILITY):
        is_person = context.vocabulary.get_category(node) == "person"
        return words[-1] if is_person and context.names.is_unique_last_word(words[-1]) else name
    if context.sample_boolean(_TYPO_PROBABILITY):
        misspelled_name = add_typo(context.rng, name)
        return name if context.names.find_nodes(misspelled_name) else misspelled_name
    return name
