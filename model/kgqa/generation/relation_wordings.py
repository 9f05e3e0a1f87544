"""Collects the wordings of one relation from its name, its description, the user's words and the lexicon."""

import re
from collections.abc import Sequence

from ....base.inflection import conjugate_verb, singularize_noun
from ...retrieval.relation_phrases import (
    PREPOSITIONS,
    find_verb_base,
    is_passive_event,
    parse_class_name,
    parse_relation_name,
    split_name,
)
from .lexicon import Section, load_lexicon
from .wordings import (
    ADJECTIVE_FORMS,
    Form,
    Source,
    Wording,
    convert_phrase,
    derive_passives,
    parse_wording,
    parse_wordings,
)

_DATE_WORD_PATTERN = re.compile(r"\b(?:year|date|day|time|timestamp|datetime)\b(?: of\b)?")
_DESCRIPTION_NOUN_PATTERN = re.compile(r"(?:the|an?) ((?:[a-z]+ ){0,2}?[a-z]+)(?: of | for |\.?$)")
_QUALIFIER_PATTERN = re.compile(r"(?:\w+\.)*(\w{3,})\.\w+")  # the table or the class in orders.status
_DURATION_UNIT_PATTERN = re.compile(r"\b(?:ms|millis|milliseconds|secs?|seconds|mins|minutes|hrs|hours|days|time)$")
_MEASURE_VERBS = ("cost", "weigh", "last", "earn", "hold")  # "weighs" is a verb, but a number of "visits" is not


def collect_wordings(name: str, section: Section, user_words: Sequence[str], description: str) -> list[Wording]:
    """Return distinct wordings in the order of their sources, so that the first one comes from `name`."""
    wordings = _parse_name(name, section, Source.NAME)
    paraphrases = _find_paraphrases(wordings, section)
    for word in user_words:
        wordings += _parse_user_word(word, section, wordings[0], paraphrases)
    noun = _DESCRIPTION_NOUN_PATTERN.match(description.lower())
    if noun and wordings[0].form is Form.NOUN:
        wordings.append(Wording(Form.NOUN, noun[1], wordings[0].is_inverse, source=Source.VOCABULARY))
    if not paraphrases:  # the word "price" for `msrp` brings "cheap" with it
        paraphrases = _find_first_entry([wording for wording in wordings if wording.form is Form.NOUN], section)
    has_unit = any(wording.form is Form.UNIT for wording in wordings)
    wordings += [paraphrase for paraphrase in paraphrases if not (has_unit and paraphrase.form is Form.UNIT)]
    if qualifier := _QUALIFIER_PATTERN.fullmatch(name):
        wordings.append(Wording(Form.SUBJECT_NOUN, parse_class_name(qualifier[1])))
    if not any(wording.form in ADJECTIVE_FORMS for wording in wordings):
        wordings += load_lexicon().fallbacks[section]
        if section == "number" and _DURATION_UNIT_PATTERN.search(" ".join(split_name(name))):
            wordings += parse_wordings("+long, -short, the duration", Source.FALLBACK)
    if section == "link":
        wordings += derive_passives(wordings)
    else:
        wordings = [wording._replace(is_inverse=False) for wording in wordings]
    wordings.sort(key=lambda wording: wording.source)
    distinct_wordings: dict[object, Wording] = {}
    for wording in wordings:
        distinct_wordings.setdefault((wording.key, wording.is_past), wording)
    return list(distinct_wordings.values())


def _parse_name(name: str, section: Section, source: Source) -> list[Wording]:
    phrase = parse_relation_name(name, section != "link")
    wordings = convert_phrase(phrase, keeps_object=section == "boolean")
    words = phrase.words[phrase.words[0] == "has" and len(phrase.words) > 1 :]
    text = " ".join(words)
    last_verb = find_verb_base(words[-1])[0]
    is_participle = bool(last_verb) and words[-1] == conjugate_verb(last_verb).participle != last_verb
    is_noun = wordings[0].form is Form.NOUN
    is_event = is_participle and (is_noun or len(phrase.words) == 1)  # "founded", "first published"

    if section == "boolean" and is_event:
        wordings = [Wording(Form.HIGH_ADJECTIVE, text)]
    elif section == "boolean" and is_noun:
        wordings = [Wording(Form.NOUN, text)]  # a plural stays, as in "has stairs"
    elif section in ("date", "time") and is_event and is_passive_event(last_verb):
        wordings = [Wording(Form.COPULA, text, is_past=True)]
    elif section in ("date", "time"):
        wordings = [_remove_final_preposition(wording, section) for wording in wordings]
    elif section == "number" and phrase.counted_noun:
        wordings = [Wording(Form.HAVE, phrase.counted_noun), *wordings]
    elif section == "number" and len(words) > 1 and words[-1] in load_lexicon().units:
        wordings = [Wording(Form.NOUN, " ".join(words[:-1]).removesuffix(" in")), *load_lexicon().units[words[-1]]]
    elif section == "number" and singularize_noun(text) != text and phrase.verb not in _MEASURE_VERBS:
        wordings = [Wording(Form.HAVE, text)]  # "pages", "units in stock"
    return [wording._replace(source=source) for wording in wordings]


def _remove_final_preposition(wording: Wording, section: Section) -> Wording:
    """A date brings its own preposition, so `created_at` becomes "was created"."""
    stem, _, last_word = wording.text.rpartition(" ")
    text = stem if stem and last_word in ("in", "on", "at") else wording.text
    is_participle = wording.form is Form.COPULA and bool(find_verb_base(text)[0])
    return wording._replace(text=text, is_past=wording.is_past or (is_participle and section == "date"))


def _find_first_entry(wordings: Sequence[Wording], section: Section) -> list[Wording]:
    return next(filter(None, (load_lexicon().find_entry(section, wording) for wording in wordings)), [])


def _find_paraphrases(wordings: list[Wording], section: Section) -> list[Wording]:
    """Return the lexicon's wordings for the whole name or, failing that, for the longest part of it."""
    wording = wordings[0]
    # The "in" of in_series says nothing of a location.
    triggers = [wording, *(other for other in wordings[1:] if other.text not in PREPOSITIONS)]
    paraphrases = _find_first_entry(triggers, section)
    words = wording.text.split()
    if paraphrases or wording.form not in (Form.NOUN, Form.HAVE, Form.COPULA):
        return paraphrases
    if wording.form is Form.COPULA:
        is_event = section in ("date", "time")
        return _find_first_entry([wording._replace(text=words[-1])], section) if is_event else []

    variants = [wording._replace(text=noun) for noun in _list_noun_variants(wording.text, section)]
    paraphrases = _find_first_entry(variants, section)
    if section == "link" and variants:
        return [paraphrase._replace(source=Source.FALLBACK) for paraphrase in (variants[-1], *paraphrases)]
    if section == "link" and (verb := _find_agent_verb(wording.text)):
        return [Wording(Form.VERB, verb, not wording.is_inverse, source=Source.LEXICON)]
    if not paraphrases and section in ("date", "time") and (verb := find_verb_base(words[0])[0]):
        form, text = (Form.COPULA, conjugate_verb(verb).participle) if is_passive_event(verb) else (Form.VERB, verb)
        return [Wording(form, text, is_past=True, source=Source.LEXICON)]
    return paraphrases


def _list_noun_variants(noun: str, section: Section) -> list[str]:
    """Return the texts to look up for a `noun` that the lexicon lacks, the most specific first."""
    words = noun.split()
    if section in ("date", "time"):
        event_words = _DATE_WORD_PATTERN.sub("", noun).split()
        return [f"{word} {section}" for word in reversed(event_words)] if event_words else [section]
    if section == "boolean" or not PREPOSITIONS.isdisjoint(words):
        return []
    return [" ".join(words[start:]) for start in range(1, len(words))]


def _parse_user_word(word: str, section: Section, name: Wording, paraphrases: list[Wording]) -> list[Wording]:
    """A plain `word` takes its form and direction from the lexicon, or else from the relation's `name`."""
    if marked_wording := parse_wording(word, Source.VOCABULARY):
        return [marked_wording]
    entries = load_lexicon().entries[section]
    adjectives = [wording for entry in entries for wording in entry.wordings if wording.form in ADJECTIVE_FORMS]
    for known in [*paraphrases, *adjectives]:
        if known.text.partition("/")[0] == word.lower() and known.form is not Form.SUBJECT_NOUN:
            return [known._replace(source=Source.VOCABULARY)]
    if find_verb_base(word.lower())[1] == "base":
        wordings = [Wording(Form.VERB, word.lower(), source=Source.VOCABULARY)]
    else:
        wordings = _parse_name(word, section, Source.VOCABULARY)
    return [_orient_wording(wording, name, paraphrases) for wording in wordings]


def _orient_wording(wording: Wording, name: Wording, paraphrases: list[Wording]) -> Wording:
    for known in paraphrases:
        if (known.form, known.text) == (wording.form, wording.text):
            return wording._replace(is_inverse=known.is_inverse)
    if _names_agent(wording) and _names_agent(name) and not wording.is_inverse:
        # An agent is the subject of its verb, and the value of its noun.
        return wording._replace(is_inverse=name.is_inverse != (wording.form is not name.form))
    return wording


def _names_agent(wording: Wording) -> bool:
    """Whether `wording` is a transitive verb, or a noun for the one who does something."""
    if wording.form is Form.VERB:
        return " " not in wording.text
    is_agent = load_lexicon().get_category(wording.text) == "person" or bool(_find_agent_verb(wording.text))
    return wording.form is Form.NOUN and is_agent


def _find_agent_verb(noun: str) -> str:
    """Return "translate" for "translator", or an empty string if `noun` is not derived from a known verb."""
    if not re.fullmatch(r"[a-z]{3,}[eo]r", noun):
        return ""
    stem = noun[:-2]
    for verb in (stem + "e", stem, stem[:-1], re.sub("i$", "y", stem)):
        if find_verb_base(verb) == (verb, "base") and conjugate_verb(verb).gerund.startswith(stem.rstrip("i")):
            return verb
    return ""
