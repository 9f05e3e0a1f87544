"""Parses the stanzas of OBO 1.0 to 1.4. Only the syntax that all versions share is checked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ....base.errors import KgebertError
from ...io.line_reader import read_text_blocks, reject_nul_characters

QUOTED_STRING = r'"(?:[^"\\]|\\.)*+"'
_STANZA_HEADER = re.compile(r"\[(\w+)]\s*(?:!.*)?")
_TAG_AND_VALUE = re.compile(r"([\w-]+)\s*:\s*(.*)")
_BEFORE_COMMENT = re.compile(rf'(?:{QUOTED_STRING}|\\.|[^!\\"]++|["\\])*+')
_QUALIFIER = rf'([\w:/#.-]++)\s*=\s*({QUOTED_STRING}|[^,"{{}}]++)'
_QUALIFIER_LIST = re.compile(rf"(?<!\\)\{{(?:\s*{_QUALIFIER}\s*[,;]?)++\s*}}$")
_ESCAPE_SEQUENCE = re.compile(r"\\(.)")
_WHITESPACE_ESCAPES = "ntW"


class Clause(NamedTuple):
    line_number: int
    tag: str
    value: str  # still escaped, without the qualifiers and the comment
    qualifiers: dict[str, str]


@dataclass
class Stanza:
    line_number: int
    type: str  # "Term", "Typedef" or "Instance"; "" for the header of the file
    clauses: list[Clause] = field(default_factory=list)


def iter_stanzas(path: Path) -> Iterator[Stanza]:
    stanza = Stanza(1, "")
    for line_number, line in _iter_logical_lines(path):
        if header := _STANZA_HEADER.fullmatch(line):
            yield stanza
            stanza = Stanza(line_number, header[1])
        elif match := _TAG_AND_VALUE.fullmatch(line):
            stanza.clauses.append(_parse_clause(line_number, *match.groups()))
        else:
            raise build_syntax_error(path, line_number, f"expected `tag: value` or `[Term]`, found {line!r:.60}")
    yield stanza


def unescape_text(text: str) -> str:
    """Resolve the backslash escapes in `text`. An escaped line break or tab becomes a space."""
    return _ESCAPE_SEQUENCE.sub(lambda match: " " if match[1] in _WHITESPACE_ESCAPES else match[1], text)


def build_syntax_error(path: Path, line_number: int, reason: str) -> KgebertError:
    return KgebertError(f"{path}, line {line_number}: not valid OBO: {reason}")


def _iter_logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (line number, stripped text) without blank lines and comments. A final backslash continues a line."""
    continued_parts: list[str] = []
    line_number = 0
    for first_line, text in read_text_blocks(path):
        reject_nul_characters(path, first_line, text)
        for line_number, line in enumerate(text.split("\n"), first_line):
            if not continued_parts and line.lstrip()[:1] in ("", "!"):
                continue
            backslash_count = len(line) - len(line.rstrip("\\"))
            if backslash_count % 2:
                continued_parts.append(line[:-1])
            else:
                yield line_number - len(continued_parts), "".join([*continued_parts, line]).strip()
                continued_parts = []
    if continued_parts:
        raise build_syntax_error(path, line_number, "the last line ends in a backslash")


def _parse_clause(line_number: int, tag: str, value: str) -> Clause:
    if "!" in value and (match := _BEFORE_COMMENT.match(value)):
        value = match[0].rstrip()
    qualifiers = {}
    if value.endswith("}") and (match := _QUALIFIER_LIST.search(value)):
        value = value[: match.start()].rstrip()
        qualifiers = {name: text.strip('" ') for name, text in re.findall(_QUALIFIER, match[0])}
    return Clause(line_number, tag, value, qualifiers)
