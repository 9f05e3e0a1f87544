"""Inflects English nouns and verbs. The `inflect` library has no verb forms, and takes seconds to import."""

import re
from functools import cache
from typing import NamedTuple

# Each entry is singular:plural.
_IRREGULAR_NOUNS = """
    person:people child:children man:men woman:women foot:feet tooth:teeth mouse:mice goose:geese leaf:leaves
    life:lives wife:wives knife:knives shelf:shelves half:halves wolf:wolves hero:heroes potato:potatoes
    tomato:tomatoes volcano:volcanoes criterion:criteria phenomenon:phenomena analysis:analyses thesis:theses
    diagnosis:diagnoses crisis:crises alumnus:alumni genus:genera taxon:taxa matrix:matrices vertex:vertices
    quiz:quizzes movie:movies cookie:cookies calorie:calories pie:pies tie:ties cache:caches niche:niches bus:buses
    status:statuses campus:campuses virus:viruses bonus:bonuses census:censuses alias:aliases gas:gases lens:lenses
    atlas:atlases canvas:canvases menu:menus sku:skus cpu:cpus gpu:gpus api:apis taxi:taxis chairman:chairmen
    salesman:salesmen salesperson:salespeople monarch:monarchs epoch:epochs index:indices
    rookie:rookies smoothie:smoothies zombie:zombies selfie:selfies
"""
_INVARIANT_NOUN_TEXT = """
    series species news staff aircraft spacecraft sheep fish deer equipment software hardware data media music
    information research personnel headquarters physics mathematics economics politics lyrics offspring furniture
"""
# Each entry is base:past:participle.
_IRREGULAR_VERBS = """
    bear:bore:born beat:beat:beaten become:became:become begin:began:begun bind:bound:bound break:broke:broken
    breed:bred:bred bring:brought:brought broadcast:broadcast:broadcast build:built:built buy:bought:bought
    catch:caught:caught choose:chose:chosen come:came:come cost:cost:cost cut:cut:cut deal:dealt:dealt do:did:done
    draw:drew:drawn drink:drank:drunk drive:drove:driven eat:ate:eaten fall:fell:fallen feed:fed:fed
    fight:fought:fought find:found:found fit:fit:fit fly:flew:flown get:got:gotten give:gave:given go:went:gone
    grow:grew:grown hang:hung:hung have:had:had hear:heard:heard hit:hit:hit hold:held:held keep:kept:kept
    know:knew:known lead:led:led leave:left:left lend:lent:lent let:let:let lie:lay:lain lose:lost:lost
    make:made:made mean:meant:meant meet:met:met oversee:oversaw:overseen pay:paid:paid put:put:put quit:quit:quit
    read:read:read ride:rode:ridden rise:rose:risen run:ran:run say:said:said see:saw:seen sell:sold:sold
    send:sent:sent set:set:set shoot:shot:shot show:showed:shown sing:sang:sung sink:sank:sunk sit:sat:sat
    speak:spoke:spoken spend:spent:spent stand:stood:stood steal:stole:stolen swim:swam:swum take:took:taken
    teach:taught:taught tell:told:told throw:threw:thrown undergo:underwent:undergone wear:wore:worn win:won:won
    write:wrote:written
"""
_DOUBLING_VERBS = frozenset({"admit", "commit", "control", "equip", "occur", "patrol", "permit", "prefer", "refer"}) | {
    "submit", "transfer", "transmit", "emit", "program"
}  # fmt: skip
_SHORT_SYLLABLE_PATTERN = re.compile(r"[^aeiou]*[aeiou][^aeiouwxy]")
_PARTICIPLE_PATTERN = re.compile(r"\w{3,}[^e]ed|written|spoken|won")
_POSTMODIFIER_PATTERN = re.compile(r" (?:of|in|on|per|for|at|to|by|with|from) .*|(?<=s) \w{3,}ed$")
_VOWEL_SOUND_PATTERN = re.compile(r"(?!eu|one\b|u[bcfklrst][aeiou]|uni[^mn])[aeiou]|hour|honou?r", re.IGNORECASE)

_PLURALS = dict(entry.split(":") for entry in _IRREGULAR_NOUNS.split())
_PLURALS |= {noun: noun for noun in _INVARIANT_NOUN_TEXT.split()}
_SINGULARS = {plural: singular for singular, plural in _PLURALS.items()}
_PAST_FORMS = {base: forms for base, *forms in (entry.split(":") for entry in _IRREGULAR_VERBS.split())}
IRREGULAR_VERBS = frozenset(_PAST_FORMS)


class VerbForms(NamedTuple):
    base: str  # write
    third_person: str  # writes
    past: str  # wrote
    participle: str  # written
    gerund: str  # writing


@cache
def conjugate_verb(base: str) -> VerbForms:
    stem = base + base[-1] if base in _DOUBLING_VERBS or _SHORT_SYLLABLE_PATTERN.fullmatch(base) else base
    regular_past = re.sub(r"(?<=[^aeiou])y$", "i", stem).removesuffix("e") + "ed"
    past, participle = _PAST_FORMS.get(base, (regular_past, regular_past))
    gerund = re.sub(r"(?<=[^e])e$", "", re.sub(r"ie$", "y", stem)) + "ing"
    third_person = {"have": "has", "go": "goes", "do": "does", "undergo": "undergoes"}.get(base) or _add_s_suffix(base)
    return VerbForms(base, third_person, past, participle, gerund)


@cache
def pluralize_noun(phrase: str) -> str:
    """Return the plural of the singular noun `phrase`: "place of birth" gives "places of birth"."""
    prefix, head, suffix = _split_at_head(phrase)
    is_participle = bool(_PARTICIPLE_PATTERN.fullmatch(head))  # "people involved"
    return phrase if is_participle else prefix + (_PLURALS.get(head) or _add_s_suffix(head)) + suffix


@cache
def singularize_noun(phrase: str) -> str:
    """Return the singular of the noun `phrase`, which may be singular already."""
    prefix, head, suffix = _split_at_head(phrase)
    if head in _SINGULARS:
        head = _SINGULARS[head]
    elif head not in _PLURALS and len(head) > 2 and not head.endswith(("ss", "us", "is")):
        head = remove_s_suffix(head)
    return prefix + head + suffix


def remove_s_suffix(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes")) else word.removesuffix("s")


def add_indefinite_article(phrase: str) -> str:
    return f"an {phrase}" if _VOWEL_SOUND_PATTERN.match(phrase) else f"a {phrase}"


def _add_s_suffix(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "sh", "ch", "x", "z")) else "s")


def _split_at_head(phrase: str) -> tuple[str, str, str]:
    """Return the text before the head noun of `phrase`, the head noun, and the text after it."""
    postmodifier = _POSTMODIFIER_PATTERN.search(phrase)
    head_end = postmodifier.start() if postmodifier else len(phrase)
    head_start = phrase.rfind(" ", 0, head_end) + 1
    return phrase[:head_start], phrase[head_start:head_end], phrase[head_end:]
