"""Loads `lexicon.toml`, the general English words for common relations, attributes and classes."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from .templates import read_data_file
from .wordings import Source, Wording, parse_wordings

Section = Literal["link", "number", "date", "time", "boolean"]
Category = Literal["person", "organization", "place", "thing"]

_PERSON_SUFFIX_PATTERN = re.compile(r"(?:ician|arian|olog?ist|[a-z]{3}(?:man|person))$")
_SECTIONS: tuple[Section, ...] = ("link", "number", "date", "time", "boolean")


class Entry(NamedTuple):
    """The wordings of one meaning. A relation whose name states one of the `triggers` gets all the `wordings`."""

    triggers: list[Wording]
    wordings: list[Wording]


@dataclass(frozen=True)
class Lexicon:
    entries: dict[Section, list[Entry]]
    entries_by_trigger: dict[tuple[Section, object, str], tuple[Entry, Wording]]  # by section, form and text
    fallbacks: dict[Section, list[Wording]]
    implicit_wordings: dict[Category, list[Wording]]
    categories: dict[str, Category]  # by singular noun
    class_synonyms: dict[str, list[str]]
    demonyms: dict[str, str]  # by lower-case place name
    word_lists: dict[str, list[str]]
    units: dict[str, list[Wording]]  # by the last word of a relation's name

    def find_entry(self, section: Section, wording: Wording) -> list[Wording]:
        """Return the wordings of the entry that `wording` triggers, in the direction of `wording`."""
        match = self.entries_by_trigger.get((section, wording.form, wording.text))
        if match is None:
            return []
        entry, trigger = match
        if trigger.is_inverse == wording.is_inverse:
            return entry.wordings
        return [paraphrase.invert() for paraphrase in entry.wordings]

    def get_category(self, noun: str) -> Category:
        head_noun = noun.partition(" of ")[0].rpartition(" ")[2]
        return self.categories.get(head_noun, "person" if _PERSON_SUFFIX_PATTERN.search(head_noun) else "thing")


@cache
def load_lexicon() -> Lexicon:
    data = read_data_file("lexicon.toml")
    entries = {section: _parse_entries(data["relations"][section]) for section in _SECTIONS}
    return Lexicon(
        entries,
        {
            (section, trigger.form, trigger.text): (entry, trigger)
            for section in _SECTIONS
            for entry in reversed(entries[section])
            for trigger in entry.triggers
        },
        {section: parse_wordings(data["fallbacks"].get(section, ""), Source.FALLBACK) for section in _SECTIONS},
        {category: parse_wordings(text, Source.IMPLICIT) for category, text in data["implicit"].items()},
        {noun: category for category, text in data["categories"].items() for noun in _split_list(text)},
        _parse_synonyms(data["classes"]["synonyms"]),
        {place.lower(): demonym for demonym, place in data["demonyms"].items()},
        {name: _split_list(text) for name, text in data["words"].items()},
        {
            suffix: parse_wordings(text, Source.NAME)
            for names, text in data["units"].items()
            for suffix in names.split()
        },
    )


def _parse_entries(text: str) -> list[Entry]:
    """An entry is a line, with any indented lines after it."""
    entries = []
    for index, line in enumerate(text.strip().replace("\n ", " ").splitlines()):
        triggers, paraphrases = (parse_wordings(part, Source.LEXICON, index) for part in line.split("|"))
        entries.append(Entry(triggers, triggers + paraphrases))
    return entries


def _parse_synonyms(text: str) -> dict[str, list[str]]:
    synonyms: dict[str, list[str]] = {}
    for line in text.strip().splitlines():
        triggers, other_nouns = map(_split_list, line.split("|"))
        synonyms |= dict.fromkeys(triggers, triggers + other_nouns)
    return synonyms


def _split_list(text: str) -> list[str]:
    return [" ".join(item.split()) for item in text.split(",") if item.strip()]
