"""The OBO reader. test_rdf.py compares it with the RDF reader."""

import re

import pytest

from kgebert.base.errors import KgebertError
from kgebert.bundle.typed_graph import NodeKind
from kgebert.pipeline.graph.formats.graph_file import ROLES, UNTYPED_LITERAL
from kgebert.pipeline.graph.formats.obo import read_obo


@pytest.fixture
def read_text(save):
    def read_and_check_counts(text):
        file = read_obo(save(text, "graph.obo"))
        assert file.rows_read == len(re.findall(r"(?m)^\s*[\w-]+ ?:", text))
        assert file.rows_read == file.rows_used + file.dropped.total()
        return file

    return read_and_check_counts


def format_triples(file):
    return [" ".join(row) for row in file.triples.select(ROLES).iter_rows()]


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        ('is_a: P:2 ! a comment with {braces} and a " mark', "P:1 is_a P:2"),
        ("is_a:P:2!comment", "P:1 is_a P:2"),
        ('is_a: P:2 {source="a ! b", note=two words} ! comment', "P:1 is_a P:2"),
        ('relationship: has_part P:2 {cardinality="2"}', "P:1 has_part P:2"),
        ('relationship: has_part P:2 {minCardinality="1", maxCardinality="3"}', "P:1 has_part P:2"),
        ('relationship: has_part P:2 {all_only="true", all_some="true"}', "P:1 has_part P:2"),
        ("intersection_of: P:2", "P:1 is_a P:2"),
        ("intersection_of: has_part P:2", "P:1 has_part P:2"),
        ("union_of: P:2", "P:2 is_a P:1"),
        ("equivalent_to: P:2", "P:1 equivalent_to P:2"),
        ('def: "A \\"wide\\" jar!\\nIt has a lid." [B:1 "page 2"]', 'P:1 definition A "wide" jar! It has a lid.'),
        ('def: "A "wide" jar." [B:1]', 'P:1 definition A "wide" jar.'),
        ("def: A jar.", "P:1 definition A jar."),
        ("comment: a line \\\nthat continues", "P:1 comment a line that continues"),
        ('xref: B:1 "a book"', "P:1 xref B:1"),
        ('synonym: "crock" [B:1]', "P:1 related_synonym crock"),
        ('broad_synonym: "pot" []', "P:1 broad_synonym pot"),
    ],
)
def test_a_clause_gives_one_triple(read_text, clause, expected):
    assert format_triples(read_text(f"[Term]\nid: P:1\n{clause}\n")) == [expected]


@pytest.mark.parametrize(
    "clause",
    [
        'relationship: has_part P:2 {cardinality="0"}',
        "relationship: has_part P:2 {cardinality=0} ! lid",
        'relationship: has_part P:2 {minCardinality="0"}',
        'relationship: has_part P:2 {maxCardinality="2"}',
        'relationship: has_part P:2 {all_only="true"}',
        'relationship: has_part P:2 {not_necessary="true"}',
        'intersection_of: has_part P:2 {cardinality="0"}',
        'is_a: P:2 {gci_relation="made_in", gci_filler="P:9"}',
    ],
)
def test_negated_and_conditional_links_are_dropped_with_a_note(read_text, clause):
    file = read_text(f"[Term]\nid: P:1\n{clause}\nis_a: P:3\n")
    assert format_triples(file) == ["P:1 is_a P:3"]
    assert file.notes[0].endswith("dropped clauses: unsupported_axiom 1")


def test_the_syntax_of_version_1_2(read_text):
    file = read_text("""! A comment before the header.
format-version: 1.2
date: some day

[Term] ! a comment
name: salt jar \\! large
! A comment inside a stanza.
id: P:1
synonym: "crock" EXACT
exact_synonym: "salt pig" []
synonym: "sj" EXACT ABBREVIATION [B:1]
kiln-shelf: a custom tag

! A comment between stanzas.

[Annotation]
subject: P:1

[Term]
id: P:1
  is_a : P:2
""")
    assert format_triples(file) == ["P:1 is_a P:2"]
    assert file.names["name"].to_list() == ["salt jar ! large", "crock", "salt pig", "sj"]
    assert file.dropped == {"ontology_metadata": 3, "declaration": 2, "editorial_annotation": 1}


def test_an_instance_has_a_class_and_typed_values(read_text):
    file = read_text("""[Instance]
id: P:5
instance_of: P:1
property_value: height "21.5" xsd:decimal
property_value: fired 2020-05-01 xsd:date
property_value: glaze "ash grey" xsd:string
property_value: maker P:6
""")
    assert file.triples.select("relation", "tail", "tail_kind").rows() == [
        ("instance_of", "P:1", NodeKind.CLASS),
        ("height", "21.5", NodeKind.NUMBER),
        ("fired", "2020-05-01", NodeKind.DATE),
        ("glaze", "ash grey", UNTYPED_LITERAL),
        ("maker", "P:6", NodeKind.ENTITY),
    ]


def test_a_typedef_hierarchy_is_not_a_class_hierarchy(read_text):
    file = read_text("[Term]\nid: P:1\nis_a: P:2\n[Typedef]\nid: lid_of\nis_a: part_of\nis_transitive: true\n")
    assert format_triples(file) == ["P:1 is_a P:2", "lid_of subPropertyOf part_of"]
    assert file.subclass_edges.rows() == [("P:1", "P:2")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[Term]\nid: P:1\nis_obsolete: perhaps\n", "line 3: not valid OBO: is_obsolete must be true or false"),
        ("[Term]\nname: jar\n", "line 1: not valid OBO: a [Term] stanza must have one id, not 0"),
        ("[Term]\nid: P:1\n\nid: P:2\n", "must have one id, not 2"),
        ("[Term]\nid: P:1\nrelationship: has_part\n", "line 3: not valid OBO: relationship takes 2"),
        ('[Term]\nid: P:1\nis_a: P:2 {gci_relation="made', "line 3: not valid OBO: is_a takes 1"),
        ('[Term]\nid: P:1\nsynonym: "cro', "line 3: not valid OBO: synonym takes a text in quotation marks"),
        ("[Term]\nid: P:1\n\n[Ter", "line 4: not valid OBO: expected"),
    ],
)
def test_invalid_files_are_rejected(save, text, cause):
    with pytest.raises(KgebertError, match=re.escape(cause)):
        read_obo(save(text, "graph.obo"))
