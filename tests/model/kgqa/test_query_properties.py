"""Seeded random queries on random graphs: the executor against a SPARQL engine, and the evidence against the edges."""

import json
import random
from collections import Counter
from typing import get_args

import numpy as np
import pyoxigraph
import pytest

from kgebert.bundle.typed_graph import TypedGraph
from kgebert.model.kgqa import executor as executor_module
from kgebert.model.kgqa import query as q
from kgebert.model.kgqa.evidence import MAX_CHAINS_PER_CONDITION, find_evidence
from kgebert.model.kgqa.executor import Executor
from kgebert.model.kgqa.interpretation import describe_query, serialize_query

SEEDS = range(4)
QUERY_COUNT = 250
ENTITIES = [f"node{letter}" for letter in "abcdefghijkl"]
CLASSES = ["Tool", "Plant"]
NUMBERS = ["-2", "0", "1", "2.5", "3", "7"]
CLASS_RELATIONS = ["type", "instance_of"]
LINK_RELATIONS = ["knows", "made_by", "owner"]
VALUE_RELATIONS = ["price", "weight"]
SPARQL_CONDITIONS = {
    "=": "{value} >= {low} && {value} <= {high}",
    "<": "{value} < {low}",
    "<=": "{value} <= {high}",
    ">": "{value} > {high}",
    ">=": "{value} >= {low}",
}


class RandomGraph:
    """One list of triples, as a TypedGraph and as an RDF store. The store is built from the triples' texts alone."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.triples = set()
        for relations, tails, count in (
            (CLASS_RELATIONS, CLASSES, 6),
            (LINK_RELATIONS, ENTITIES, 14),
            (VALUE_RELATIONS, NUMBERS * 2 + ["unknown"], 14),
        ):
            self.triples |= {(rng.choice(ENTITIES), name, rng.choice(tails)) for name in relations * count}
        self.graph = TypedGraph.from_triples(sorted(self.triples))
        self.names = self.graph.adjacency.names.to_pylist()
        self.labels = self.graph.adjacency.labels

        statements = [f"<n:{head}> <r:{relation}> <n:{tail}> ." for head, relation, tail in self.triples]
        statements += [f"<n:{number}> <r:value> {float(number):e} ." for number in NUMBERS]
        self.store = pyoxigraph.Store()
        self.store.load("\n".join(statements), pyoxigraph.RdfFormat.TURTLE)
        self.variable_count = 0
        self.queries = [self.sample_query() for _ in range(QUERY_COUNT)]

    def sample_nodes(self, names, max_count):
        nodes = [self.names.index(name) for name in names if name in self.names]
        return tuple(sorted(self.rng.sample(nodes, self.rng.randint(1, min(max_count, len(nodes))))))

    def sample_relation(self, names):
        is_inverse = names is LINK_RELATIONS and self.rng.random() < 0.5
        return self.labels.index("*" * is_inverse + self.rng.choice(names))

    def sample_path(self, last_names, min_length=0):
        length = max(min_length, self.rng.choice([0, 1, 1, 1, 1, 2, 2]))
        return tuple(self.sample_relation(names) for names in [LINK_RELATIONS, last_names][2 - length :])

    def sample_intervals(self):
        bounds = [sorted(self.rng.choices([0.0, 1.0, 2.0, 3.0], k=2)) for _ in range(self.rng.randint(1, 2))]
        return tuple(map(tuple, bounds))

    def sample_step(self):
        rng = self.rng
        comparator = rng.choice(list(SPARQL_CONDITIONS))
        flag = rng.random() < 0.5
        steps = [
            q.Follow(self.sample_relation(LINK_RELATIONS)),
            q.Follow(self.sample_relation(rng.choice([LINK_RELATIONS, LINK_RELATIONS, VALUE_RELATIONS]))),
            q.FilterClass(self.sample_nodes(CLASSES, 1)[0]),
            q.FilterLinked(self.sample_path(LINK_RELATIONS), self.sample_nodes(ENTITIES, 5), flag),
            q.FilterLinked(self.sample_path(LINK_RELATIONS, 1), None, flag),
            q.FilterValue(self.sample_path(VALUE_RELATIONS), comparator, self.sample_intervals(), flag),
            q.FilterCompared(
                self.sample_path(VALUE_RELATIONS, 1),
                comparator,
                self.sample_nodes(ENTITIES, 2),
                self.sample_path(VALUE_RELATIONS, 1),
            ),
            q.FilterCount(self.sample_relation(LINK_RELATIONS), comparator, self.sample_intervals()),
            q.ExcludeStart(),
            q.Superlative(self.sample_path(VALUE_RELATIONS), flag),
            q.Superlative(self.sample_path(LINK_RELATIONS, 1), flag, by_count=True),
        ]
        return rng.choice(steps)

    def sample_query(self):
        starts = [
            q.StartAtNodes(self.sample_nodes(ENTITIES, 4)),
            q.StartAtClass(self.sample_nodes(CLASSES, 1)[0]),
            q.StartAtTails(self.sample_relation(LINK_RELATIONS)),
        ]
        steps = [self.rng.choice(starts), *(self.sample_step() for _ in range(self.rng.randint(0, 3)))]
        function = self.rng.choice([*get_args(q.AggregateFunction), *[None] * 6])
        if function:
            relation = self.sample_relation(VALUE_RELATIONS) if function in ("sum", "average") else None
            steps.append(q.Aggregate(function, relation))
        return tuple(steps)

    def create_variable(self):
        self.variable_count += 1
        return f"?v{self.variable_count}"

    def format_nodes(self, nodes):
        return " ".join(f"<n:{self.names[node]}>" for node in nodes)

    def format_path(self, path, *suffix):
        steps = [f"<r:{self.labels[relation]}>".replace("<r:*", "^<r:") for relation in path]
        return "/".join([*steps, *suffix])

    def format_condition(self, value, comparator, intervals):
        conditions = [SPARQL_CONDITIONS[comparator].format(value=value, low=low, high=high) for low, high in intervals]
        return " || ".join(f"({condition})" for condition in conditions)

    def translate_set(self, steps, member):
        """Return a SPARQL pattern that binds the variable `member` once to each node in the result of `steps`."""
        return f"{{ SELECT DISTINCT {member} {{ {self.translate_step(steps, member)} }} }}"

    def translate_counts(self, steps, path, member, count):
        end = self.create_variable()
        pattern = f"{self.translate_set(steps, member)} OPTIONAL {{ {member} {self.format_path(path)} {end} }}"
        return f"{{ SELECT {member} (COUNT(DISTINCT {end}) AS {count}) {{ {pattern} }} GROUP BY {member} }}"

    def translate_step(self, steps, member):
        other, value, other_value, low, high = (self.create_variable() for _ in range(5))
        class_path = "|".join(f"<r:{name}>" for name in CLASS_RELATIONS)
        match steps[-1]:
            case q.StartAtNodes(nodes):
                return f"VALUES {member} {{ {self.format_nodes(nodes)} }}"
            case q.StartAtClass(class_node):
                return f"{member} {class_path} {self.format_nodes([class_node])}"
            case q.StartAtTails(relation):
                return f"{other} {self.format_path([relation])} {member}"
            case q.Follow(relation):
                return f"{self.translate_set(steps[:-1], other)} {other} {self.format_path([relation])} {member}"

        members = self.translate_set(steps[:-1], member)
        match steps[-1]:
            case q.FilterClass(class_node):
                return f"{members} {member} {class_path} {self.format_nodes([class_node])}"
            case q.ExcludeStart():
                return f"{members} MINUS {self.translate_set(steps[:1], member)}"
            case q.FilterLinked(path, nodes, is_negated):
                pattern = f"{member} {self.format_path(path)} {other}" if path else ""
                if nodes is not None:
                    pattern += f" FILTER({other if path else member} IN ({self.format_nodes(nodes).replace(' ', ',')}))"
                return f"{members} FILTER {'NOT ' * is_negated}EXISTS {{ {pattern} }}"
            case q.FilterValue(path, comparator, intervals, is_negated):
                condition = self.format_condition(value, comparator, intervals)
                pattern = f"{member} {self.format_path(path, '<r:value>')} {value} FILTER({condition})"
                return f"{members} FILTER {'NOT ' * is_negated}EXISTS {{ {pattern} }}"
            case q.FilterCompared(path, comparator, nodes, reference_path):
                value_path, other_path = (self.format_path(one, "<r:value>") for one in (path, reference_path))
                references = f"VALUES {other} {{ {self.format_nodes(nodes)} }} {other} {other_path} {other_value}"
                bounds = f"{{ SELECT (MIN({other_value}) AS {low}) (MAX({other_value}) AS {high}) {{ {references} }} }}"
                condition = self.format_condition(value, comparator, [(low, high)])
                return f"{members} {member} {value_path} {value} {bounds} FILTER({condition})"
            case q.FilterCount(relation, comparator, intervals):
                counts = self.translate_counts(steps[:-1], [relation], member, value)
                return f"{counts} FILTER({self.format_condition(value, comparator, intervals)})"
            case q.Superlative(path, is_maximum, by_count):
                if by_count:
                    keys = self.translate_counts(steps[:-1], path, member, value)
                    other_keys = self.translate_counts(steps[:-1], path, other, other_value)
                else:
                    value_path = self.format_path(path, "<r:value>")
                    keys = f"{members} {member} {value_path} {value}"
                    other_keys = f"{self.translate_set(steps[:-1], other)} {other} {value_path} {other_value}"
                extreme = f"{{ SELECT ({'MAX' if is_maximum else 'MIN'}({other_value}) AS {high}) {{ {other_keys} }} }}"
                # Where no member has an edge, none has the most.
                return f"{keys} {extreme} FILTER({value} = {high}{f' && {high} > 0' * (by_count and is_maximum)})"

    def execute_sparql(self, query):
        """Return a set of names, a number or a boolean."""
        step = query[-1]
        if not isinstance(step, q.Aggregate):
            solutions = self.store.query(f"SELECT ?member {{ {self.translate_set(query, '?member')} }}")
            return {solution[0].value.removeprefix("n:") for solution in solutions}
        members = self.translate_set(query[:-1], "?member")
        if step.function == "exists":
            return bool(self.store.query(f"ASK {{ {members} }}"))
        if step.function == "count":
            return int(next(self.store.query(f"SELECT (COUNT(?member) AS ?count) {{ {members} }}"))[0].value)
        pattern = f"{members} ?member {self.format_path([step.relation])} ?tail . ?tail <r:value> ?value"
        function = "SUM" if step.function == "sum" else "AVG"
        total, count = next(self.store.query(f"SELECT ({function}(?value) AS ?a) (COUNT(*) AS ?b) {{ {pattern} }}"))
        return pytest.approx(float(total.value)) if int(count.value) else set()

    def has_edge(self, hop):
        head, label, tail = self.names[hop.head], self.labels[hop.relation], self.names[hop.tail]
        return ((tail, label[1:], head) if label.startswith("*") else (head, label, tail)) in self.triples


@pytest.fixture(scope="module", params=SEEDS)
def random_graph(request):
    return RandomGraph(request.param)


def test_executor_agrees_with_sparql(random_graph, monkeypatch):
    nonempty_counts = Counter()
    for query in random_graph.queries:
        expected = random_graph.execute_sparql(query)
        for max_forward_size in (0, len(random_graph.names)):  # both strategies of FilterLinked
            monkeypatch.setattr(executor_module, "_MAX_FORWARD_FILTER_SIZE", max_forward_size)
            result = Executor(random_graph.graph).execute(query)
            if isinstance(result, np.ndarray):
                assert (np.diff(result) > 0).all()
                result = {random_graph.names[node] for node in result}
            assert result == expected, query
        if result:
            nonempty_counts.update(map(type, query))
    assert set(nonempty_counts) == set(get_args(q.Step))


def test_evidence_consists_of_edges_that_connect_the_start_to_each_member(random_graph):
    executor = Executor(random_graph.graph)
    for query in random_graph.queries:
        steps = tuple(step for step in query if not isinstance(step, q.Aggregate))
        evidence = find_evidence(executor, query, max_members=100)
        assert [member.node for member in evidence] == executor.execute(steps).tolist()
        assert find_evidence(executor, query, max_members=2, offset=1) == evidence[1:3]
        references = {node for step in steps if isinstance(step, q.FilterCompared) for node in step.nodes}
        for member in evidence:
            path_nodes = [hop.head for hop in member.path] + [member.node]
            assert [hop.tail for hop in member.path] == path_nodes[1:]
            for chain in (member.path, *member.also):
                assert all(map(random_graph.has_edge, chain)), query
                assert [hop.tail for hop in chain[:-1]] == [hop.head for hop in chain[1:]]
            assert {chain[0].head for chain in member.also} <= {*path_nodes, *references}
            assert len(member.also) <= 2 * MAX_CHAINS_PER_CONDITION * len(query)

            # Each node of the path is in the result of the steps up to the next Follow.
            hop_index = int(not isinstance(steps[0], q.StartAtNodes))
            for length, step in enumerate(steps, 1):
                hop_index += isinstance(step, q.Follow)
                assert path_nodes[hop_index] in executor.execute(steps[:length])


def test_evidence_alone_proves_a_query_without_negations_or_counts(random_graph):
    monotonic_types = (q.Start, q.Follow, q.FilterClass, q.FilterLinked, q.FilterValue)
    executor = Executor(random_graph.graph)
    checked_count = 0
    for query in random_graph.queries:
        if any(not isinstance(step, monotonic_types) or getattr(step, "is_negated", False) for step in query):
            continue
        for member in find_evidence(executor, query, max_members=3):
            statements = [f"<n:{number}> <r:value> {float(number):e} ." for number in NUMBERS]
            for hop in (hop for chain in (member.path, *member.also) for hop in chain):
                label = random_graph.labels[hop.relation]
                head, tail = (hop.tail, hop.head) if label.startswith("*") else (hop.head, hop.tail)
                head, tail = random_graph.format_nodes([head, tail]).split()
                statements.append(f"{head} <r:{label.removeprefix('*')}> {tail} .")
            store = pyoxigraph.Store()
            store.load("\n".join(statements), pyoxigraph.RdfFormat.TURTLE)
            pattern = random_graph.translate_set(query, "?member")
            assert store.query(f"ASK {{ {pattern} FILTER(?member = {random_graph.format_nodes([member.node])}) }}")
            checked_count += 1
    assert checked_count > 20


def test_every_query_has_a_description_and_a_json_form(random_graph):
    for query in random_graph.queries:
        description = describe_query(random_graph.graph, query)
        assert description == " ".join(description.split())
        assert len(json.loads(json.dumps(serialize_query(random_graph.graph, query), allow_nan=False))) == len(query)
        for step in query:
            if getattr(step, "nodes", None):
                assert random_graph.names[step.nodes[0]] in description
