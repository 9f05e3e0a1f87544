"""Writes model-written questions about a graph: conjunctions on MetaQA's, or one and two hops on FB15k-237's.

    python benchmarks/graph_questions.py conjunctions|hops TRIPLES DIRECTORY [--train N]

It writes train.jsonl, tune.jsonl and test.jsonl, which share no topic. In each list of templates the last two are held
out, one for each of the latter files, where it is sampled with probability 1/3. An id ends in "new" if it used one.
"""

import argparse
import json
import random
import re
import zlib
from collections import Counter, defaultdict
from pathlib import Path

from kgebert.base.file_io import open_text

SPLITS = ("train", "tune", "test")
MAX_ANSWERS = 100
FILM_CLAUSES = {
    "directed_by": "were directed by {}|did {} direct|have {} as director|has {} directed|were made by director {}"
    "|had {} in the director's chair|came out under the direction of {}",
    "written_by": "were written by {}|did {} write|have a screenplay by {}|have {} as writer|were scripted by {}"
    "|did {} write the script for|credit {} as a screenwriter",
    "starred_actors": "star {}|did {} act in|feature {}|have {} in the cast|does {} appear in"
    "|have the actor {} in them|had {} playing a role",
    "has_genre": "are of the genre {}|are {} films|count as {}|belong to the {} genre|are in the category {}"
    "|fall under {}|are classed as {}",
    "release_year": "were released in {}|came out in {}|are from {}|date from the year {}|opened in {}"
    "|premiered in {}|had their release in {}",
    "in_language": "are in {}|have {} as their language|are spoken in {}|use the {} language|were shot in {}"
    "|have dialogue in {}|are {} speaking",
    "has_tags": "are about {}|are tagged {}|have the tag {}|deal with {}|can be described by {}"
    "|have {} as a topic|carry the label {}",
}
ADJECTIVE_RELATIONS = ("has_genre", "release_year", "in_language")
FILM_QUESTION_TEMPLATES = (
    "which {}|what {}|tell me which {}|do you know what {}|I wonder which {}|say what {}|could you list which {}"
)
CONJUNCTIONS = "and|and also|as well as|but also|and at the same time"
PROJECTION_TEMPLATES = {
    "directed_by": "who directed {}|who is the director of {}|name the directors of {}|who was directing {}"
    "|which person directed {}",
    "release_year": "when were {} released|what is the release year of {}|in what year did {} come out"
    "|when did {} come out|give the year of release of {}",
    "starred_actors": "who acted in {}|who are the stars of {}|name the actors in {}|who starred in {}"
    "|which actors appear in {}",
}
FORWARD_TEMPLATES = (
    "the {0} of {1}|{1}'s {0}|the {0} for {1}|the {0} that {1} has|the {0} listed under {1}|the {0} belonging to {1}"
)
BACKWARD_TEMPLATES = (
    "whatever has {1} as its {0}|the things whose {0} is {1}|anything with {1} for a {0}|those that have the {0} {1}"
    "|everything whose {0} happens to be {1}|the ones having {1} as their {0}"
)
QUESTION_TEMPLATES = "what is {}?|name {}|tell me {}|which is {}?|I am looking for {}|do you know {}?|please find {}"


class QuestionGenerator:
    def __init__(self, triples, split):
        self.split = split
        self.rng = random.Random(split)
        self.used_held_out = False
        self.adjacency = defaultdict(lambda: defaultdict(set))
        for head, relation, tail in triples:
            if head != tail:
                self.adjacency[head][relation, True].add(tail)
                self.adjacency[tail][relation, False].add(head)
        self.topics = [topic for topic in self.adjacency if self.is_in_split(topic)]
        self.phrases = _build_relation_phrases({relation for _, relation, _ in triples})

    def is_in_split(self, topic):
        return SPLITS[max(0, zlib.crc32(topic.encode()) % 10 - 7)] == self.split

    def sample_template(self, templates):
        *training_templates, tune, test = templates.split("|")
        if self.split != "train" and self.rng.random() < 1 / 3:
            self.used_held_out = True
            return tune if self.split == "tune" else test
        return self.rng.choice(training_templates)

    def follow_step(self, concepts, step):
        return set().union(*(self.adjacency[concept].get(step, ()) for concept in concepts))

    def generate_hop_question(self):
        topic = text = self.rng.choice(self.topics)
        answers = {topic}
        for _ in range(self.rng.choice((1, 2))):
            step = self.rng.choice(sorted(self.adjacency[self.rng.choice(sorted(answers))]))
            relation, is_forward = step
            answers = self.follow_step(answers, step)
            template = self.sample_template(FORWARD_TEMPLATES if is_forward else BACKWARD_TEMPLATES)
            text = template.format(self.phrases[relation], text)
        return self.sample_template(QUESTION_TEMPLATES).format(text), answers

    def generate_conjunction_question(self):
        """The topic is a person. A fifth of the training questions have no second condition."""
        topic = self.rng.choice(self.topics)
        steps = [step for step in sorted(self.adjacency[topic]) if step[0] in list(FILM_CLAUSES)[:3] and not step[1]]
        if not steps:
            return "", set()
        step = self.rng.choice(steps)
        films = self.adjacency[topic][step]
        film = self.adjacency[self.rng.choice(sorted(films))]
        others = [(relation, tail) for relation in FILM_CLAUSES for tail in sorted(film.get((relation, True), ()))]
        others = [(relation, tail) for relation, tail in others if tail.lower() != topic.lower()]
        clauses = [self.sample_template(FILM_CLAUSES[step[0]]).format(topic)]
        noun = self.rng.choice(("films", "movies"))
        if not others:
            return "", set()
        if self.split != "train" or self.rng.random() > 0.2:
            relation = self.rng.choice(sorted({relation for relation, _ in others}))
            other = self.rng.choice([tail for other_relation, tail in others if other_relation == relation])
            films = films & self.adjacency[other][relation, False]
            if relation in ADJECTIVE_RELATIONS and self.rng.random() < 0.6:
                plural = re.sub("y$", "ie", other.lower()) + "s"
                noun = (
                    plural
                    if other in ("Comedy", "Drama", "Thriller", "Western", "Musical", "Documentary", "Mystery")
                    else f"{other} {noun}"
                )
            else:
                clauses.insert(self.rng.randrange(2), self.sample_template(FILM_CLAUSES[relation]).format(other))
        condition = f" {self.sample_template(CONJUNCTIONS)} ".join(clauses) if len(clauses) > 1 else clauses[0]
        projection = self.rng.choice(list(PROJECTION_TEMPLATES))
        if self.rng.random() < 0.2 and projection != step[0] and not re.search(r"\b(did|does|has)\b", condition):
            question = self.sample_template(PROJECTION_TEMPLATES[projection]).format(f"the {noun} that {condition}")
            return question, self.follow_step(films, (projection, True))
        return self.sample_template(FILM_QUESTION_TEMPLATES).format(f"{noun} {condition}"), films


def _build_relation_phrases(relations):
    """Map each relation to the last segments of its name, as few as distinguish it from the others."""

    def get_suffix(relation, count):
        words = " ".join(relation.replace(".", "").split("/")[-count:]).replace("_", " ").split()
        return " ".join(dict.fromkeys(words))

    counts = {count: Counter(get_suffix(relation, count) for relation in relations) for count in range(1, 8)}
    return {
        name: next((get_suffix(name, n) for n in counts if counts[n][get_suffix(name, n)] == 1), get_suffix(name, 7))
        for name in relations
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["conjunctions", "hops"])
    parser.add_argument("triples", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--train", type=int, default=10_000)
    options = parser.parse_args()
    with open_text(options.triples) as file:
        triples = [re.split(r"[|\t]", line) for line in file.read().splitlines()]
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for split in SPLITS:
        generator = QuestionGenerator(triples, split)
        generate = (
            generator.generate_hop_question if options.kind == "hops" else generator.generate_conjunction_question
        )
        records = {}
        while len(records) < (options.train if split == "train" else 2000):
            generator.used_held_out = False
            question, answers = generate()
            if 0 < len(answers) <= MAX_ANSWERS:
                id = f"{split}-{len(records)}-{'new' if generator.used_held_out else 'usual'}"
                records.setdefault(question, {"id": id, "question": question, "answers": sorted(answers)})
        (options.output_directory / f"{split}.jsonl").write_text(
            "".join(json.dumps(record) + "\n" for record in records.values())
        )


if __name__ == "__main__":
    main()
