"""The ways to say a relation in English, and the notation for them that the header of `lexicon.toml` describes."""

import re
from collections.abc import Iterable
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from ....base.inflection import conjugate_verb, singularize_noun
from ...retrieval.relation_phrases import PREPOSITIONS, PhraseForm, RelationPhrase

_SHORT_ADJECTIVE_PATTERN = re.compile(r"[^aeiou]*[aeiou]+[^aeiou]+e?|[^aeiou]*[aeiou]+[^aeiou]+y|narrow|quiet")
_SUFFIX_PATTERN = re.compile(r"(?<=\w{3})(?:ing|ed|er|or|e|y)$")
_STEM_LENGTH = 5
_STOP_WORDS = PREPOSITIONS | {"a", "an", "the", "date", "year", "time", "number", "have"}
_VERBS_WITHOUT_PASSIVE = (
    "have",
    "cost",
    "weigh",
    "last",
    "resemble",
    "neighbor",
    "fit",
    "get",
    "lack",
    "become",
    "star",
)


class Form(Enum):
    NOUN = auto()
    VERB = auto()
    COPULA = auto()
    HAVE = auto()
    POSSESSIVE = auto()
    COMPOUND = auto()
    HIGH_ADJECTIVE = auto()
    LOW_ADJECTIVE = auto()
    UNIT = auto()
    QUESTION = auto()
    SUBJECT_NOUN = auto()


ADJECTIVE_FORMS = (Form.HIGH_ADJECTIVE, Form.LOW_ADJECTIVE)
CLAUSE_FORMS = (Form.NOUN, Form.VERB, Form.COPULA, Form.HAVE)


class Source(IntEnum):
    """Where a wording comes from. Of two relations with the same wording, the one with the lower source keeps it."""

    NAME = 0
    VOCABULARY = auto()
    LEXICON = auto()
    FALLBACK = auto()
    IMPLICIT = auto()


class Wording(NamedTuple):
    form: Form
    text: str  # a verb phrase starts with the base form of its verb
    is_inverse: bool = False  # whether the link's target is the grammatical subject, or for a noun the possessor
    is_past: bool = False
    source: Source = Source.NAME
    entry_index: int = 0  # in the lexicon; it breaks ties between equal sources

    @property
    def key(self) -> tuple[Form, str, bool]:
        return self.form, self.text, self.is_inverse

    @property
    def has_target_subject(self) -> bool:
        """Whether the verb agrees with the link's target."""
        return self.is_inverse and self.form is not Form.NOUN

    def invert(self) -> "Wording":
        return self._replace(is_inverse=not self.is_inverse)


_PREFIX_FORMS = {
    "the ": Form.NOUN, "does ": Form.VERB, "did ": Form.VERB, "is ": Form.COPULA, "was ": Form.COPULA,
    "has ": Form.HAVE, "+": Form.HIGH_ADJECTIVE, "-": Form.LOW_ADJECTIVE, "?": Form.QUESTION,
    "a ": Form.SUBJECT_NOUN, "an ": Form.SUBJECT_NOUN, "@possessive": Form.POSSESSIVE, "@compound": Form.COMPOUND,
}  # fmt: skip


def parse_wording(notation: str, source: Source, entry_index: int = 0) -> Wording | None:
    """Return None if `notation` is a plain word or phrase, without the marker of a form."""
    text = notation.removeprefix("*")
    is_inverse = text != notation
    if "#" in text:
        return Wording(Form.UNIT, text, source=source, entry_index=entry_index)
    for prefix, form in _PREFIX_FORMS.items():
        if f"{text} ".startswith(prefix):
            return Wording(form, text[len(prefix) :], is_inverse, prefix in ("did ", "was "), source, entry_index)
    return None


def parse_wordings(notations: str, source: Source, entry_index: int = 0) -> list[Wording]:
    """Parse the comma-separated `notations`, each of which must have the marker of a form."""
    wordings = []
    for notation in filter(None, map(str.strip, notations.split(","))):
        wording = parse_wording(notation, source, entry_index)
        if wording is None:
            raise ValueError(f"the wording {notation!r} has no marker of a form")
        wordings.append(wording)
    return wordings


def convert_phrase(phrase: RelationPhrase, keeps_object: bool) -> list[Wording]:
    """Return the wordings that a parsed name states. With `keeps_object`, "allows cats" is not split in two."""
    wordings = []
    text = phrase.text
    if phrase.noun and phrase.form in (PhraseForm.ACTIVE, PhraseForm.PREPOSITIONAL) and not keeps_object:
        text = " ".join(text.split()[: -len(phrase.noun.split())])
        wordings.append(Wording(Form.NOUN, phrase.noun))
    match phrase.form:
        case PhraseForm.ACTIVE if phrase.verb:
            verb_phrase = " ".join([phrase.verb, *text.split()[1:]])
            wordings.insert(0, Wording(Form.VERB, verb_phrase, is_past=phrase.is_past))
        case PhraseForm.ACTIVE if text.startswith("can "):
            wordings.append(Wording(Form.COPULA, text.replace("can", "able to", 1)))
        case PhraseForm.PASSIVE:
            wordings += [Wording(Form.VERB, phrase.verb, True, is_past) for is_past in (True, False)]
        case PhraseForm.PREPOSITIONAL:
            wordings.append(Wording(Form.COPULA, text, is_past=phrase.is_past))
        case PhraseForm.ADJECTIVE if keeps_object:
            wordings.append(Wording(Form.HIGH_ADJECTIVE, text))
        case _:
            wordings.append(Wording(Form.NOUN, text, phrase.form is PhraseForm.INVERSE_NOUN))
    return wordings


def derive_passives(wordings: Iterable[Wording]) -> list[Wording]:
    """Return "is written by" for each transitive verb like "write" among `wordings`."""
    return [
        wording.invert()._replace(form=Form.COPULA, text=f"{conjugate_verb(wording.text).participle} by")
        for wording in wordings
        if wording.form is Form.VERB and " " not in wording.text and wording.text not in _VERBS_WITHOUT_PASSIVE
    ]


def grade_adjective(text: str) -> tuple[str, str, str]:
    """Return the positive, comparative and superlative forms. Irregular ones are given as "good/better/best"."""
    if text.count("/") == 2:
        positive, comparative, superlative = text.split("/")
        return positive, comparative, superlative
    if text.endswith("ed") or not _SHORT_ADJECTIVE_PATTERN.fullmatch(text):
        return text, f"more {text}", f"most {text}"
    stem = conjugate_verb(text).past.removesuffix("ed")  # -er and -est follow the spelling rules of -ed
    return text, f"{stem}er", f"{stem}est"


def collect_stems(texts: Iterable[str]) -> set[str]:
    """Return coarse stems of the words of `texts`, by which "editor" matches "edited", and "location" "located"."""
    words = {word for text in texts for word in re.findall(r"[a-z]+", text.lower())} - _STOP_WORDS
    return {_SUFFIX_PATTERN.sub("", singularize_noun(word))[:_STEM_LENGTH] for word in words}
