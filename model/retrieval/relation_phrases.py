"""Parses the name of a relation or a class, such as `ACTED_IN` or `unitPrice`, into words and a grammatical form."""

import re
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache

from ...base.inflection import IRREGULAR_VERBS, conjugate_verb, pluralize_noun, remove_s_suffix, singularize_noun

_PREPOSITION_TEXT = """
    about above across after against along among around as at before behind below beside between by during for from
    in inside into near of off on onto out over through to under up upon via with within
"""
# The past form of these verbs before a preposition is active ("acted in"). Any other is passive ("located in").
_INTRANSITIVE_VERB_TEXT = """
    act appear apply arrive belong collaborate come compete consist contribute deal depart depend die dock emigrate
    end enroll evolve expire fall fight flow fly go graduate happen interact invest land lie live major migrate move
    occur originate participate pass perform play race refer reply reside respond retire run sail serve sing sit speak
    specialize stand star start stay stop study subscribe suffer travel vote work
"""
_TRANSITIVE_VERB_TEXT = """
    accept accompany acquire activate administer admit adopt advise affect allow approve assign assist attend border
    borrow carry cause celebrate chair cite close coach collect command commit compose conduct connect consume contain
    control cover create cross cure curate define deliver depict derive describe desire develop diagnose direct
    discover dislike distribute donate edit employ enable endorse entail establish examine exhibit explore export
    extend follow found fund govern guide handle hate head help hire host house hunt illustrate implement imply import
    include influence inhabit inherit inhibit inspire install invent involve join launch like list locate love maintain
    manage manufacture marry mention mentor monitor need nominate offer open operate orbit organize own paint place
    precede prefer prepare prescribe prevent produce protect provide publish purchase receive recommend release repair
    replace represent require resemble resolve rule ship sign sponsor store submit succeed supersede supervise supply
    support surround target touch train translate traverse treat trigger use visit want watch
    wield feature kill defeat block call guard attack
"""
# Alone and in the third person, these read as plural nouns ("reviews"). With a preposition they are verbs.
_NOUN_OR_VERB_TEXT = """
    author award book charge contact design file grade issue label license link measure name order plan point post
    process rank rate record register rent report request review schedule score stock tag test track
"""
_NOUNS_LIKE_VERBS_TEXT = """
    places houses stores ships trains heads lists stops races starts ends sets costs hits runs wins shows drinks cuts
    breeds releases lands majors votes studies deals signs seed speed breed feed bed shed creed
    thought ground shot cast set cost cut hit run read bet fit let put beat quit broadcast left saw rose
"""
_ABBREVIATIONS = {
    "addr": "address", "amt": "amount", "avg": "average", "cnt": "count", "dept": "department",
    "desc": "description", "dob": "date of birth", "dt": "date", "emp": "employee", "lang": "language",
    "mgr": "manager", "nbr": "number", "num": "number", "org": "organization", "pct": "percentage",
    "qty": "quantity", "yr": "year",
}  # fmt: skip
_GERUND_FORMS = {"starring": "stars", "featuring": "features", "following": "follows", "containing": "contains"}
_COPULAS = ("is", "are", "was", "were")
_POSSESSION_VERBS = ("has", "have", "had")
_MODAL_VERBS = ("can", "cannot", "may", "must", "should", "does", "not")
_KEY_SUFFIXES = ("id", "ids", "fk", "uri", "iri", "ref")
_WORD_PATTERN = re.compile(r"[^\W_]+")
_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[a-z]{3}ed)(?=by$)")
_NAMESPACE_PATTERN = re.compile(r"^\S*[/#:.](?=[^\W\d]\S*$)")
_DERIVED_VERB_PATTERN = re.compile(r"\w{4,}ates|\w{3,}(?:i[sz]e|ifie)s")
_SILENT_E_STEM_PATTERN = re.compile(r"(?:[cgsuvz]|[^aeiou][aiou][bdklmt]|[^aeiou][aiu][nr]|[bcdgkpt]l)$")
_UNSTRESSED_IT_PATTERN = re.compile(r"(?:[bfm]|aud|cred|er|os|lic)it$")  # "audit" and "limit" have no silent e
_ADJECTIVE_PATTERN = re.compile(r".*(?:[ai]ble|ful|[^u]lar|ous|ive)|close|next|equal|equivalent|adjacent|distinct|same")
_COUNT_PATTERN = re.compile(r"(?:number|no|count|total number) of (.+)|(?:number|n|total) (.+s)|(.+) count")

PREPOSITIONS = frozenset(_PREPOSITION_TEXT.split())
_INTRANSITIVE_VERBS = frozenset(_INTRANSITIVE_VERB_TEXT.split())
_NOUN_OR_VERB = frozenset(_NOUN_OR_VERB_TEXT.split())
_NOUNS_LIKE_VERBS = frozenset(_NOUNS_LIKE_VERBS_TEXT.split())
_VERBS = IRREGULAR_VERBS | _INTRANSITIVE_VERBS | _NOUN_OR_VERB | frozenset(_TRANSITIVE_VERB_TEXT.split())


class PhraseForm(Enum):
    """The values are sentence templates, in which `{text}` stands for `RelationPhrase.text`."""

    NOUN = "the {text} of {head} is {tail}"  # unitPrice, hasManager
    INVERSE_NOUN = "{head} is the {text} of {tail}"  # capital_of, isParentOf
    ACTIVE = "{head} {text} {tail}"  # wrote, ACTED_IN, reports_to, borders
    PASSIVE = "{head} is {text} by {tail}"  # directed_by
    PREPOSITIONAL = "{head} is {text} {tail}"  # born_in, in_language, similar_to
    ADJECTIVE = "{head} is {text}"  # is_active; the tail is a boolean


@dataclass(frozen=True)
class RelationPhrase:
    form: PhraseForm
    words: tuple[str, ...]  # the whole name, in lower case
    text: str  # the words that fill the form's template
    verb: str = ""  # the base form, if the phrase starts with a verb or a participle
    preposition: str = ""  # "in" for acted_in, born_in and in_language
    noun: str = ""  # singular: a noun form's text, or the tail's noun in starred_actors and in_language
    is_past: bool = False

    @property
    def counted_noun(self) -> str:
        """The plural noun of a name like `num_reviews` or `pageCount`, or else an empty string."""
        match = _COUNT_PATTERN.fullmatch(" ".join(self.words))
        return pluralize_noun(singularize_noun(match[match.lastindex or 0])) if match else ""

    def build_template(self, has_date_tail: bool = False) -> str:
        """Return a sentence with the placeholders `{head}` and, unless the form is ADJECTIVE, `{tail}`."""
        if has_date_tail and self.form is PhraseForm.ACTIVE and self.is_past and len(self.words) == 1:
            copula = "was " * is_passive_event(self.verb)
            return f"{{head}} {copula}{self.text} in {{tail}}"
        template = self.form.value.replace("{text}", self.text)
        if self.form is PhraseForm.ACTIVE and self.noun:
            return f"{{head}} {self.text.removesuffix(self.words[-1])}{{tail}}"
        if self.form is PhraseForm.PREPOSITIONAL and self.noun:
            template = template.replace(f" {self.noun} ", " ")
        return template.replace(" is ", " was ", 1) if self.is_past else template


@cache
def split_name(name: str) -> tuple[str, ...]:
    """Return the lower-case words of `name`, without its namespace, and with common abbreviations expanded."""
    local_name = _WORD_BOUNDARY_PATTERN.sub(" ", _NAMESPACE_PATTERN.sub("", name.strip("<>")))
    words = _WORD_PATTERN.findall(local_name.lower())
    if len(words) > 1 and words[0] in ("sub", "super"):  # subClassOf
        words[:2] = [words[0] + words[1]]
    if len(words) > 1 and words[-1] == "s":  # the plural marker of release_date_s
        words.pop()
    return tuple(" ".join(_ABBREVIATIONS.get(word, word) for word in words).split()) or (name,)


def parse_class_name(name: str) -> str:
    """Return the singular noun for a member of the class `name`: `OrderLines` gives "order line"."""
    return singularize_noun(" ".join(split_name(name)))


@cache
def parse_relation_name(name: str, has_literal_tail: bool = False) -> RelationPhrase:
    """Parse `name`. Unless `has_literal_tail`, a key suffix is dropped, so that `supplier_id` is "supplier"."""
    words = split_name(name)
    if len(words) > 1 and words[-1] in _KEY_SUFFIXES and not has_literal_tail:
        words = words[:-1]
    first_word, *other_words = words
    if first_word in _GERUND_FORMS and not other_words:
        return replace(parse_relation_name(_GERUND_FORMS[first_word]), words=words)
    if first_word in _POSSESSION_VERBS and other_words not in ([], ["a"], ["an"]):
        if other_words[0] == "been" and len(other_words) > 1:
            return _parse_complement(words, other_words[1:], is_past=True)
        if other_words[0] in ("a", "an", "the") and len(other_words) > 1:
            return _parse_noun(words, other_words[1:])
        return _parse_verb(words, other_words, is_participle=True) or _parse_noun(words, other_words)
    if first_word in _COPULAS and other_words:
        return _parse_complement(words, other_words, is_past=first_word in ("was", "were"))
    if first_word in _COPULAS or first_word in _POSSESSION_VERBS or first_word in _MODAL_VERBS:
        return RelationPhrase(PhraseForm.ACTIVE, words, " ".join(words), "have" * (first_word in _POSSESSION_VERBS))
    if verb_phrase := _parse_verb(words, list(words)):
        return verb_phrase
    if first_word in PREPOSITIONS or words[-1] in PREPOSITIONS:
        return _parse_complement(words, list(words), is_past=False)
    return _parse_noun(words, list(words))


def is_passive_event(verb: str) -> bool:
    """Whether the date of `verb` is said in the passive: "was founded in 2006", but "died in 2006"."""
    return verb not in _INTRANSITIVE_VERBS and verb not in ("join", "open", "close", "begin", "leave", "finish")


def find_verb_base(word: str) -> tuple[str, str]:
    """Return the base form of the verb `word` and the name of its field in VerbForms, or two empty strings."""
    if known_form := _index_verb_forms().get(word):
        return known_form
    if _DERIVED_VERB_PATTERN.fullmatch(word):
        return remove_s_suffix(word), "third_person"
    if len(word) < 5 or not word.endswith("ed") or word.endswith("eed"):
        return "", ""
    stem = word[:-2]
    if stem.endswith("i"):
        return stem[:-1] + "y", "past"
    if stem[-1] == stem[-2]:
        return (stem if stem[-1] in "flsz" else stem[:-1]), "past"
    has_silent_e = _SILENT_E_STEM_PATTERN.search(stem) and not _UNSTRESSED_IT_PATTERN.search(stem)
    return (stem + "e" if has_silent_e else stem), "past"


@cache
def _index_verb_forms() -> dict[str, tuple[str, str]]:
    """Map each form of each known verb to its base and field name. Of two equal forms, the later field is kept."""
    fields = ("participle", "past", "third_person", "base")
    return {getattr(conjugate_verb(verb), field): (verb, field) for field in fields for verb in sorted(_VERBS)} | {
        "found": ("find", "past")
    }


def _parse_noun(words: tuple[str, ...], noun_words: list[str]) -> RelationPhrase:
    text = " ".join(noun_words)
    if len(noun_words) > 1 and noun_words[0] == "number" and noun_words[1] != "of" and text.endswith("s"):
        text = text.replace("number", "number of", 1)
    noun = singularize_noun(text)
    has_postmodifier = not PREPOSITIONS.isdisjoint(noun_words)  # "units in stock" stays plural
    return RelationPhrase(PhraseForm.NOUN, words, text if has_postmodifier else noun, noun=noun)


def _parse_verb(words: tuple[str, ...], verb_words: list[str], is_participle: bool = False) -> RelationPhrase | None:
    """Parse `verb_words` as a phrase that starts with a verb, or return None. `is_participle` is set after "has"."""
    first_word, *other_words = verb_words
    verb, field = find_verb_base(first_word)
    preposition = next((word for word in reversed(other_words) if word in PREPOSITIONS), "")
    has_particle = bool(other_words) and other_words[0] in PREPOSITIONS and other_words[0] != "of"
    if not verb and has_particle and len(other_words) == 1 and re.search(r"[^su]s$", first_word):
        verb, field = remove_s_suffix(first_word), "third_person"
    is_past = field in ("past", "participle")
    if not verb or (is_participle and not is_past):
        return None
    if not is_past and not has_particle:
        is_noun = field == "base" or first_word in _NOUNS_LIKE_VERBS or verb in _NOUN_OR_VERB
        is_noun |= find_verb_base(verb_words[-1])[1] in ("past", "participle")  # works_written
        if (is_noun or preposition == "of") and verb != "consist":
            return None
    if is_past and first_word in _NOUNS_LIKE_VERBS and not has_particle:
        return None

    can_be_passive = first_word == conjugate_verb(verb).participle and (is_past or verb in ("set", "run"))
    can_be_passive &= other_words == ["by"] or verb not in _INTRANSITIVE_VERBS
    if can_be_passive and not is_participle and other_words and other_words[-1] in PREPOSITIONS:
        return _parse_complement(words, verb_words, is_past=verb == "bear")
    if first_word == "born":
        return RelationPhrase(PhraseForm.PREPOSITIONAL, words, "born in", verb, "in", is_past=True)

    object_words = other_words[other_words.index(preposition) + 1 :] if preposition else other_words
    noun = singularize_noun(" ".join(object_words)) if object_words else ""
    if is_past and noun.rpartition(" ")[2] in ("date", "time", "year", "price", "amount", "value", "quantity", "cost"):
        return _parse_noun(words, verb_words)  # the participle of shipped_date is an adjective
    forms = conjugate_verb(verb)
    text = " ".join([forms.past if is_past else forms.third_person, *other_words])
    return RelationPhrase(PhraseForm.ACTIVE, words, text, verb, preposition, noun, is_past)


def _parse_complement(words: tuple[str, ...], complement: list[str], is_past: bool) -> RelationPhrase:
    """Parse `complement`, the words that follow "is" in a sentence."""
    text, first_word, last_word = " ".join(complement), complement[0], complement[-1]
    if text in ("a", "an"):
        return RelationPhrase(PhraseForm.PREPOSITIONAL, words, text)
    verb, field = find_verb_base(first_word)
    verb = verb if field in ("past", "participle") or (last_word == "by" and len(complement) == 2) else ""
    if first_word in PREPOSITIONS and last_word not in PREPOSITIONS:
        noun = " ".join(complement[1:])
        return RelationPhrase(PhraseForm.PREPOSITIONAL, words, text, "", first_word, noun, is_past)
    if last_word not in PREPOSITIONS:
        return RelationPhrase(PhraseForm.ADJECTIVE, words, text, verb, is_past=is_past)
    if verb and complement[1:] == ["by"]:
        return RelationPhrase(PhraseForm.PASSIVE, words, first_word, verb, "by", is_past=is_past)
    noun = re.sub(r"^(?:an?|the) ", "", " ".join(complement[:-1]))
    if last_word == "of" and noun and noun != "part" and not verb and not _ADJECTIVE_PATTERN.fullmatch(noun):
        return RelationPhrase(PhraseForm.INVERSE_NOUN, words, noun, "", "of", noun, is_past)
    return RelationPhrase(PhraseForm.PREPOSITIONAL, words, text, verb, last_word, is_past=is_past)
