"""Builds the English predicates of relations, such as "acted in Heat", "do not report to Ann" or "is active"."""

import re
from collections.abc import Mapping, Sequence

from ...base.inflection import add_indefinite_article, conjugate_verb, singularize_noun
from .relation_phrases import PhraseForm, RelationPhrase, parse_relation_name

# A predicate with an article is already a part of a sentence, as ConceptNet's "is a term of" is.
_COMPLETE_PREDICATE_PATTERN = re.compile(r"(?P<copula>is|was) (?P<complement>an? .+ of)|has an?")
_NAMESPACE_SEPARATOR_PATTERN = re.compile(r"[./:#]")
_NEGATED_AUXILIARIES = {
    "can": "cannot", "cannot": "can", "may": "may not", "must": "must not", "should": "should not",
    "is": "is not", "are": "are not", "was": "was not", "were": "were not",
}  # fmt: skip
_PLURAL_AUXILIARIES = {"is": "are", "was": "were", "has": "have", "does": "do"}
_POSSESSION_VERBS = ("has", "have", "had")
_ADJECTIVE_PATTERN = re.compile(r"\w+(?:[ai]ble|ful|ous|ive|ant|ent)|open|closed|public|private|online|free|valid")
_UNCOUNTABLE_PATTERN = re.compile(r".*(?:ing|ness|wifi|access|insurance|delivery|takeout|service)")


def parse_relation(
    relations: Mapping[str, Sequence[str]], relation: int, has_literal_tail: bool = False
) -> RelationPhrase:
    """Parse the forward `relation`, given the `labels` and `phrases` of a graph's relations."""
    label, phrase = relations["labels"][relation], relations["phrases"][relation]
    if match := _COMPLETE_PREDICATE_PATTERN.fullmatch(phrase):
        words = tuple(phrase.split())
        if not match["copula"]:
            return RelationPhrase(PhraseForm.ACTIVE, words, phrase, "have")
        return RelationPhrase(
            PhraseForm.PREPOSITIONAL, words, match["complement"], preposition="of", is_past=match["copula"] == "was"
        )
    # Only the label shows where the namespace of people.person.place_of_birth ends.
    is_derived = normalize_relation(label).endswith(normalize_relation(phrase))
    has_namespace = is_derived and _NAMESPACE_SEPARATOR_PATTERN.search(label)
    return parse_relation_name(label if has_namespace else phrase, has_literal_tail)


def normalize_relation(relation: str) -> str:
    return re.sub(r"[\W_]", "", relation.casefold())


def inflect_copula(is_plural: bool, is_past: bool = False, is_negated: bool = False) -> str:
    copula = ("were" if is_plural else "was") if is_past else ("are" if is_plural else "is")
    return f"{copula} not" if is_negated else copula


def inflect_verb_phrase(text: str, verb: str, is_past: bool, is_plural: bool, is_negated: bool) -> str:
    """Inflect `text`, which starts with the third person or the past of `verb`, or with an auxiliary."""
    first_word, *other_words = text.split()
    if is_negated and first_word in ("does", "not"):  # "does not want" and "not desires"
        other_words = other_words[other_words[:1] == ["not"] :]
        return " ".join(other_words if is_plural else ["does", *other_words])
    if is_negated and first_word in _NEGATED_AUXILIARIES:
        first_word = _NEGATED_AUXILIARIES[first_word]
    elif is_negated:
        first_word = f"{'did' if is_past else 'does'} not {verb or first_word}"
    elif is_plural and verb and not is_past:
        first_word = verb
    if is_plural:
        auxiliary, separator, remainder = first_word.partition(" ")
        first_word = _PLURAL_AUXILIARIES.get(auxiliary, auxiliary) + separator + remainder
    return " ".join([first_word, *other_words])


def build_flag_predicate(phrase: RelationPhrase, is_true: bool, is_plural: bool = False) -> str | None:
    """Return the predicate for a boolean tail, such as "is not active", or None if the name is only a noun."""
    is_noun = phrase.form is PhraseForm.NOUN
    if is_noun and phrase.words[0] in _POSSESSION_VERBS:
        noun = " ".join(word for word in phrase.words[1:] if word not in ("a", "an", "the"))
        verb = "have" if is_plural else "has"
        return f"{verb} {_add_article(noun)}" if is_true else f"{verb} no {noun}"
    is_participle = len(phrase.words) == 1 and phrase.is_past and phrase.text == conjugate_verb(phrase.verb).participle
    is_complement = phrase.form is PhraseForm.ADJECTIVE or (phrase.form is PhraseForm.PREPOSITIONAL and phrase.noun)
    if is_complement or is_participle or (is_noun and _ADJECTIVE_PATTERN.fullmatch(phrase.words[-1])):
        return f"{inflect_copula(is_plural, phrase.is_past and not is_participle, not is_true)} {phrase.text}"
    if phrase.form is not PhraseForm.ACTIVE:
        return None
    text = phrase.text
    if phrase.noun and text.endswith(f" {phrase.noun}"):
        text = text.removesuffix(phrase.noun) + _add_article(phrase.noun)
    return inflect_verb_phrase(text, phrase.verb, phrase.is_past, is_plural, not is_true)


def _add_article(noun: str) -> str:
    needs_article = singularize_noun(noun) == noun and not _UNCOUNTABLE_PATTERN.fullmatch(noun)
    return add_indefinite_article(noun) if needs_article else noun
