"""Derives edges from the OWL class expressions that require a superclass or a value, and drops the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .rdf_statements import (
    BLANK_PREFIX,
    OBJECT,
    PREDICATE,
    SUBJECT,
    Statement,
    StatementPool,
    build_statement_table,
    has_node,
    has_subject,
    iter_statements,
)
from .rdf_vocabulary import BUILTIN_NAMESPACES, EQUIVALENT_CLASS, OWL, SUBCLASS_OF, TYPE, XSD, is_builtin

_INTERSECTION_OF = f"{OWL}intersectionOf"
_INVERSE_OF = f"{OWL}inverseOf"
_ON_PROPERTY = f"{OWL}onProperty"
_ON_CLASS = f"{OWL}onClass"
_EXISTENTIAL_PREDICATES = (f"{OWL}someValuesFrom", f"{OWL}hasValue")
_LOWER_BOUND_PREDICATES = (f"{OWL}qualifiedCardinality", f"{OWL}minQualifiedCardinality")
# The predicate that lists the members of a class -> the predicate from each member to that class.
_MEMBER_PREDICATES = {f"{OWL}unionOf": SUBCLASS_OF, f"{OWL}disjointUnionOf": SUBCLASS_OF, f"{OWL}oneOf": TYPE}
_UNSUPPORTED_NAMES = (
    "allValuesFrom hasSelf complementOf cardinality minCardinality maxCardinality maxQualifiedCardinality "
    "onProperties onDataRange onDatatype withRestrictions datatypeComplementOf members distinctMembers "
    "propertyChainAxiom hasKey"
)
_EXPRESSION_PREDICATES = (
    _INTERSECTION_OF,
    _ON_PROPERTY,
    _ON_CLASS,
    *_EXISTENTIAL_PREDICATES,
    *_LOWER_BOUND_PREDICATES,
    *_MEMBER_PREDICATES,
    *(f"{OWL}{name}" for name in _UNSUPPORTED_NAMES.split()),
)


def expand_class_expressions(pool: StatementPool) -> None:
    """Replace the statements of class expressions by the edges that they entail. Lists must be flattened first."""
    is_expression = PREDICATE.is_in(_EXPRESSION_PREDICATES)
    is_datatype_facet = PREDICATE.str.starts_with(XSD)
    is_expression_part = is_expression | is_datatype_facet | (PREDICATE == _INVERSE_OF)
    anonymous_nodes = pool.find_subjects(is_expression_part & SUBJECT.str.starts_with(BLANK_PREFIX))
    pool.drop("declaration", has_subject(anonymous_nodes) & PREDICATE.eq(TYPE) & is_builtin(OBJECT))
    statements = list(iter_statements(pool.drop("unsupported_axiom", is_expression | has_node(anonymous_nodes))))
    expander = _ExpressionExpander(statements)
    pool.add(build_statement_table(edge for statement in statements for edge in expander.derive_edges(statement)))


class _ExpressionExpander:
    """Each derived statement accumulates the `sources` of all statements on the way to it."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._statements: defaultdict[tuple[str, str], list[Statement]] = defaultdict(list)
        for statement in statements:
            self._statements[statement.subject, statement.predicate].append(statement)

    def derive_edges(self, statement: Statement) -> Iterator[Statement]:
        subject, predicate, *_ = statement
        if predicate == EQUIVALENT_CLASS:
            subclass_statement = statement._replace(predicate=SUBCLASS_OF)
            yield from self.derive_edges(subclass_statement)
            yield from self.derive_edges(_reverse_statement(subclass_statement))
        elif _is_blank(subject):
            if predicate == SUBCLASS_OF and not _is_blank(statement.object):
                for member in self._follow(_reverse_statement(statement), *_MEMBER_PREDICATES):
                    yield from _derive_member_edge(member)
        elif predicate in (SUBCLASS_OF, TYPE):
            yield from self._derive_superclass_edges(statement)
        # In the remaining cases, a named class is itself the expression.
        elif predicate == _INTERSECTION_OF:
            yield from self._derive_superclass_edges(statement._replace(predicate=SUBCLASS_OF))
        elif predicate == _ON_PROPERTY:
            yield from self._derive_restriction_edges(statement._replace(object=subject))
        elif predicate in _MEMBER_PREDICATES:
            yield from _derive_member_edge(statement)

    def _derive_superclass_edges(self, statement: Statement) -> Iterator[Statement]:
        for conjunct in self._iter_conjuncts(statement):
            if _is_named_value(conjunct):
                yield conjunct
            else:
                yield from self._derive_restriction_edges(conjunct)

    def _derive_restriction_edges(self, restriction: Statement) -> Iterator[Statement]:
        """Derive `wing partOf bird` from: a wing is a subclass of the things that are part of some bird."""
        fillers = self._follow(restriction, *_EXISTENTIAL_PREDICATES)
        for bound in self._follow(restriction, *_LOWER_BOUND_PREDICATES):
            if bound.object.strip().lstrip("+0").isdigit():  # at least 1
                fillers += self._follow(restriction._replace(sources=bound.sources), _ON_CLASS)
        conjuncts = (conjunct for filler in fillers for conjunct in self._iter_conjuncts(filler))
        for value in filter(_is_named_value, conjuncts):
            for on_property in self._follow(restriction._replace(sources=value.sources), _ON_PROPERTY):
                if not _is_blank(on_property.object):
                    yield value._replace(predicate=on_property.object, sources=on_property.sources)
                elif value.literal_kind is None:
                    for inverse in self._follow(on_property, _INVERSE_OF):
                        if not _is_blank(inverse.object):
                            yield _reverse_statement(value)._replace(predicate=inverse.object, sources=inverse.sources)

    def _iter_conjuncts(self, statement: Statement) -> Iterator[Statement]:
        """Yield `statement` and, if its object is an anonymous intersection, a copy for each nested member."""
        conjuncts = [statement]
        visited_nodes = set()
        for conjunct in conjuncts:  # grows during the iteration
            yield conjunct
            if _is_blank(conjunct.object) and conjunct.object not in visited_nodes:
                visited_nodes.add(conjunct.object)
                members = self._follow(conjunct, _INTERSECTION_OF)
                conjuncts += [member._replace(predicate=statement.predicate) for member in members]

    def _follow(self, statement: Statement, *predicates: str) -> list[Statement]:
        """Return the statements about the object of `statement` that have `predicates`, moved to its subject."""
        return [
            successor._replace(subject=statement.subject, sources=statement.sources + successor.sources)
            for predicate in predicates
            for successor in self._statements.get((statement.object, predicate), ())
        ]


def _derive_member_edge(member: Statement) -> Iterator[Statement]:
    if member.literal_kind is None and _is_named_value(member):
        yield _reverse_statement(member)._replace(predicate=_MEMBER_PREDICATES[member.predicate])


def _reverse_statement(statement: Statement) -> Statement:
    return statement._replace(subject=statement.object, object=statement.subject)


def _is_blank(node: str) -> bool:
    return node.startswith(BLANK_PREFIX)


def _is_named_value(statement: Statement) -> bool:
    """Return whether the object is a literal, or an IRI other than a built-in one such as owl:Thing or xsd:int."""
    return statement.literal_kind is not None or not statement.object.startswith((BLANK_PREFIX, *BUILTIN_NAMESPACES))
