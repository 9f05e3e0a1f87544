"""Questions about the demo's model-written graph, through every command. All tests share one trained model."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import kgebert
from kgebert.settings import PRESETS

TRIPLES = [tuple(line.split("\t")) for line in (PRESETS / "demo/library.tsv").read_text().splitlines()]
AUTHORS = {head: tail for head, relation, tail in TRIPLES if relation == "written_by"}
PAGE_COUNTS = {head: int(tail) for head, relation, tail in TRIPLES if relation == "pages"}
VARGA_BOOKS = {book for book, author in AUTHORS.items() if author == "Ilse Varga"}
DEV_PATH = PRESETS / "demo/library-dev.jsonl"
UNTRAINED = {"train.epochs": 0}  # keeps the shipped weights


def write_graph(path, extra_triples=(), unconfirmed_triples=()):
    """Write TRIPLES and the further triples as CSV, with a column that marks which of them are facts."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["head", "relation", "tail", "verified"])
        writer.writerows((*triple, "yes") for triple in [*TRIPLES, *extra_triples])
        writer.writerows((*triple, "no") for triple in unconfirmed_triples)
    return path


def get_names(result):
    return {answer["name"] for answer in result["answers"]}


def list_evidence_triples(member):
    """Return the hops of all the member's paths, each in the graph's direction."""
    paths = [member["path"], *([member["also"]] if "also" in member else []), *member.get("further", ())]
    return {
        (tail, label[1:], head) if label.startswith("*") else (head, label, tail)
        for path in paths
        for head, (label,), tail in zip(path["concepts"], path["relations"], path["concepts"][1:], strict=False)
    }


@pytest.fixture(scope="module")
def library_settings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("library")
    (directory / "names.tsv").write_text("id\tname\nIlse Varga\tIlse Varga\nIlse Varga\tJ. Fenwick\n")
    return {
        "data.triples": str(write_graph(directory / "books.csv")),
        "data.names": str(directory / "names.tsv"),
        "data.graph_columns.truth": "verified",
        "train.generated_questions": 300,
        "train.held_out": 0,
    }


@pytest.fixture(scope="module")
def library_project(library_settings, sentence_encoder, tmp_path_factory):
    project = kgebert.Project("demo-graph", library_settings, tmp_path_factory.mktemp("work"), jobs=1)
    project.run()
    return project


@pytest.fixture(scope="module")
def reader(library_project):
    return kgebert.Reader("latest", workdir=library_project.workdir, jobs=1)


@pytest.fixture(scope="module")
def open_newer_graph(library_project, tmp_path_factory):
    def open_reader(extra_triples, unconfirmed_triples=(), settings=None):
        graph_path = write_graph(tmp_path_factory.mktemp("newer") / "newer.csv", extra_triples, unconfirmed_triples)
        return kgebert.Reader("latest", "full", settings, library_project.workdir, 1, graph_path)

    return open_reader


@pytest.fixture
def cli_options(library_project, library_settings):
    set_arguments = [f"--set={key}={value}" for key, value in library_settings.items()]
    return ["--config", "demo-graph", "--workdir", str(library_project.workdir), "--jobs", "1", *set_arguments]


def test_run_builds_only_the_required_stages_and_reports_the_interpretations(library_project):
    stats = {row["stage"]: row["stats"] for row in library_project.status()}
    expected_stages = {"merge", "index", "links", "questions", "ground", "bundle", "train", "evaluate", "report"}
    assert {path.name for path in library_project.workdir.glob("[a-z]*")} == expected_stages
    assert stats["evaluate"]["total"] == 42 and stats["evaluate"]["exact_match"] >= 95
    assert (stats["ground"]["share_in_graph"], stats["ground"]["share_in_reach"]) == (1, 1)
    rows = pq.read_table(library_project.directory("evaluate") / "answers.parquet").to_pylist()
    report = (library_project.directory("report") / "report.html").read_text()
    assert all(row["status"] and json.dumps(row["interpretation"]) in report for row in rows)
    assert all(answer["path"] for row in rows for answer in row["answers"])


def test_predict_and_score_agree_with_the_run(library_project, run_command, tmp_path):
    run_command("predict", "latest", DEV_PATH, "--out", tmp_path / "answers.json")
    scores = run_command("score", DEV_PATH, tmp_path / "answers.json", "--json")
    assert scores.keys() == {"hits_at_1", "f1", "exact_match", "total"}
    assert scores.items() <= library_project.run("evaluate")[-1]["stats"].items()
    assert "Hits@1" in run_command("run") and ", EM " in run_command("models")


def test_score_accepts_an_alias_only_if_the_settings_name_the_graph(library_project, library_settings):
    questions = [{"id": "q", "question": "Who wrote The Paper Admiral?", "answers": ["J. Fenwick"]}]
    predictions = {"q": ["Ilse Varga"]}
    assert kgebert.score(questions, predictions)["exact_match"] == 0
    assert (
        kgebert.score(questions, predictions, "full", library_settings, library_project.workdir)["exact_match"] == 100
    )


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which books did Ilse Varga not write?", AUTHORS.keys() - VARGA_BOOKS),
        ("How many books did Ilse Varga write?", {"3"}),
        ("Which books did Ilse Varga write besides The Paper Admiral?", VARGA_BOOKS - {"The Paper Admiral"}),
        ("Which book has the most pages?", {max(PAGE_COUNTS, key=PAGE_COUNTS.get)}),
        ("Which books have more than 500 pages?", {book for book, count in PAGE_COUNTS.items() if count > 500}),
        ("Did Ilse Varga write The Paper Admiral?", {"yes"}),
    ],
)
def test_operators_that_the_training_file_lacks_are_answered_with_evidence(reader, question, expected):
    result = reader.ask(question)
    assert (result["status"], get_names(result)) == ("answered", expected), result
    assert result["answer"] == result["answers"][0]["name"] and result["interpretation"] and result["query"]
    for member in result.get("members", result["answers"]):
        assert member["path"]["concepts"][-1] == member["name"]
        assert set() < list_evidence_triples(member) <= set(TRIPLES)
    (predicted,) = reader.predict([{"question": question}]).values()
    assert set(predicted) == expected


@pytest.mark.parametrize(
    ("question", "unknown_word"),
    [
        ("Who translated The Paper Admiral?", "translated"),
        ("Who published The Paper Admiral?", "published"),
        ("Which books did Ilse Varga read?", "read"),
        ("When was Ilse Varga born?", None),
    ],
)
def test_a_question_about_a_relation_that_the_graph_lacks_is_refused(reader, question, unknown_word):
    result = reader.ask(question)
    assert (result["status"], result["answer"], result["answers"]) == ("not_understood", "", []), result
    assert result["confidence"] < 0.5 and result["reason"]
    assert unknown_word is None or (unknown_word in result["unused_words"] and unknown_word in result["reason"])
    assert list(reader.predict([{"question": question}]).values()) == [[]]


def test_the_headline_has_all_answers_and_a_refusal_has_no_confidence(run_command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("What did Ilse Varga write?\nWho translated The Paper Admiral?\n"))
    headline, interpretation, *lines = run_command("ask", "latest").splitlines()
    assert all(book in headline for book in VARGA_BOOKS) and "confidence" in headline
    assert interpretation.startswith("Understood as: ") and all("written_by" in line for line in lines[:3])
    assert lines[3] == "(not understood)" and "translated" in lines[4]


def test_a_long_question_is_answered_or_names_the_limit(reader):
    preamble = "Our club meets on Tuesdays, and lately we have argued a lot about what to pick next. " * 9
    for question in (f"I enjoyed The Copper Tide. {preamble}Who wrote The Paper Admiral?", f"{preamble}Who wrote it?"):
        result = reader.ask(question)
        assert (result["status"], result["answers"]) == ("limit_exceeded", []) and "limit of" in result["reason"]


def test_a_batch_gets_the_answers_of_single_questions(reader):
    questions = ["Where was Ilse Varga born?", "Who translated The Paper Admiral?", "Where was Ilse Varga born?"]
    statuses = [(result["status"], result["answer"]) for result in reader.iter_answers(questions)]
    assert statuses == [(result["status"], result["answer"]) for result in map(reader.ask, questions)]


def test_a_long_result_is_paged(reader, tmp_path):
    question = "Which books did Ilse Varga not write?"
    answers = reader.ask(question)["answers"]
    page = reader.ask(question, max_answers=5, offset=30, html=tmp_path / "answer.html")
    assert (page["answers"], page["total"]) == (answers[30:], 33)
    assert page["interpretation"] in (tmp_path / "answer.html").read_text()
    count_page = reader.ask("How many books did Ilse Varga write?", max_answers=1, offset=1)
    assert (count_page["answer"], len(count_page["members"]), count_page["total"]) == ("3", 1, 3)
    assert count_page["members"][0]["path"]
    with pytest.raises(kgebert.KgebertError, match="offset must be a whole number"):
        reader.ask(question, offset=-1)


@pytest.fixture(scope="module")
def near_name_reader(open_newer_graph, tmp_path_factory):
    names_path = tmp_path_factory.mktemp("near") / "names.tsv"
    names_path.write_text("id\tname\nk1\tStill Harbour\nk2\tStill Harbour\n")
    authors = {"25": "Nadia Okonne", "-25": "Anselm Rooke", "7": "Pilar Estvane", "AB-": "Greta Lindqvar"}
    authors |= {"k1": "Ilse Varga", "k2": "Corwin Ashgrove", "Fern Oakley": "Fern Oakley"}
    triples = [(book, "written_by", author) for book, author in authors.items()]
    triples += [(book, "type", "book") for book in authors]
    return open_newer_graph(triples, settings={"data.names": names_path})


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("-25", {"Anselm Rooke"}),
        ("25", {"Nadia Okonne"}),
        ("7.25", set()),
        ("AB+", set()),
        ("Farewell to The Paper Admiral", set()),
        ("Fern Oakley", {"Fern Oakley"}),
    ],
)
def test_a_name_is_not_taken_for_a_similar_one(near_name_reader, title, expected):
    result = near_name_reader.ask(f"Who wrote {title}?")
    assert get_names(result) == expected, result


def test_namesakes_are_reported_as_ambiguous(near_name_reader):
    result = near_name_reader.ask("Who wrote Still Harbour?")
    assert result["status"] == "ambiguous" and len(result["suggestions"]) == 2
    assert all(author in " ".join(result["suggestions"]) for author in ("Ilse Varga", "Corwin Ashgrove"))


def test_a_newer_graph_inherits_the_columns_and_names_and_may_have_new_relations(open_newer_graph, tmp_path):
    newer_reader = open_newer_graph(
        [("The Paper Admiral", "illustrated_by", "Odo Marsh"), ("The Tin Heron", "type", "book")],
        unconfirmed_triples=[("The Paper Admiral", "written_by", "Anselm Rooke")],
    )
    assert get_names(newer_reader.ask("Who wrote The Paper Admiral?")) == {"Ilse Varga"}
    assert get_names(newer_reader.ask("Where was J. Fenwick born?")) == {"Fennmoor"}
    assert get_names(newer_reader.ask("Who illustrated The Paper Admiral?")) == {"Odo Marsh"}
    result = newer_reader.ask("Who wrote The Tin Heron?")
    assert (result["status"], result["answers"]) == ("empty", []), result
    with pytest.raises(kgebert.KgebertError, match="without `graph`"):
        newer_reader.pack(tmp_path / "packed")


def test_a_refusal_does_not_call_a_name_of_the_graph_unknown(open_newer_graph):
    result = open_newer_graph([("Quillon", "mascot_of", "Harrow Rovers")]).ask("Who wrote Quillon?")
    assert (result["status"], result["suggestions"]) == ("not_understood", [])
    assert "Quillon" not in result["reason"].partition("not understood")[2]


def test_a_graph_setting_does_not_replace_the_models_graph(run_command, tmp_path):
    graph_path = write_graph(tmp_path / "newer.csv", [("The Tin Heron", "written_by", "Ilse Varga")])
    with pytest.raises(SystemExit, match="data.triples cannot take effect.*--graph"):
        run_command("ask", "latest", "--question", "Who wrote The Tin Heron?", "--set", f"data.triples={graph_path}")


def test_check_reports_the_fractions_of_answers_in_the_graph_and_reachable(library_project, library_settings):
    answers = (["Ilse Varga"], ["Norland"], ["Nobody", "fantasy"])
    records = [{"question": "Who wrote The Paper Admiral?", "answers": names} for names in answers]
    result = kgebert.check(records, "graph-qa", library_settings | {"paths.hops": 2}, library_project.workdir)
    assert (result["share_in_graph"], result["share_in_reach"]) == (0.75, 0.5)


def test_packed_model_is_self_contained(reader, tmp_path):
    packed_reader = kgebert.Reader(reader.pack(tmp_path / "packed"), workdir=tmp_path, jobs=1)
    assert packed_reader.ask("Where was Ilse Varga born?") == reader.ask("Where was Ilse Varga born?")


def test_the_schema_names_and_example_questions_describe_the_graph(reader):
    schema = reader.describe_schema()
    class_counts = {item["name"]: item["count"] for item in schema["classes"]}
    assert class_counts == {"book": 36, "author": 12, "town": 6, "country": 3} and schema["triple_count"] == len(
        TRIPLES
    )
    relations = {item["name"]: (item["count"], item["domain"], item["range"]) for item in schema["relations"]}
    assert relations["written_by"] == (36, ["book"], ["author"])
    assert (relations["population"], relations["release_date"][2]) == ((6, ["town"], ["number"]), ["date"])
    assert reader.find_names("paper admirl", 3)[0] == "The Paper Admiral"
    questions = reader.generate_example_questions(3)
    assert [reader.ask(question)["status"] for question in questions] == ["answered"] * 3
    json.dumps(schema)


def test_facts_are_the_evidence_for_the_answers_and_say_when_they_are_cut(reader):
    facts = kgebert.Facts(reader)
    assert [fact["triples"] for fact in facts.about("Where was Ilse Varga born?")] == [
        [["Ilse Varga", "born_in", "Fennmoor"]]
    ]
    assert not any(" of 3 " in fact["text"] for fact in facts.about("What did Ilse Varga write?", top=3))
    first, last = facts.about("What did Ilse Varga write?", top=2)
    assert "2 of 3" in last["text"] and last["total"] == 3 and "total" not in first
    count, *members = facts.about("How many books did Ilse Varga write?")
    assert count["text"].endswith(": 3.") and len(members) == 3
    assert {fact["text"] for fact in members} == {f"{book} is written by Ilse Varga." for book in VARGA_BOOKS}
    assert facts.about("List all countries.")[0]["text"] == "Norland is a country."
    assert facts.about("Who translated The Paper Admiral?") == []
    with pytest.raises(kgebert.KgebertError, match="answers questions about a graph"):
        facts.about("Who?", "Me.")


def test_a_graph_without_a_model_trains_once_and_keeps_the_latest_model(library_project, tmp_path):
    workdir = library_project.workdir
    shop = shutil.copytree(PRESETS / "demo/shop", tmp_path / "shop")
    question = "Which supplier in France has the most products?"
    latest_model = library_project.directory("train")
    first_reader = kgebert.Reader(graph=shop, settings=UNTRAINED, workdir=workdir, jobs=1)
    assert get_names(first_reader.ask(question)) == {"Maison Verlune"}
    build_time = (first_reader.model / "kgebert.json").stat().st_mtime_ns
    facts = kgebert.Facts(graph=shop, settings=UNTRAINED, workdir=workdir, jobs=1)
    assert "Maison Verlune" in facts.about(question)[0]["text"]
    assert (first_reader.model / "kgebert.json").stat().st_mtime_ns == build_time
    assert len(kgebert.models(workdir)) == 2

    with (shop / "products.csv").open("a") as file:
        file.writelines(f"{number},Batch {number} Preserve,4,2,5.00,10\n" for number in range(30, 34))
    second_reader = kgebert.Reader(graph=shop, settings=UNTRAINED, workdir=workdir, jobs=1)
    assert second_reader.model != first_reader.model
    assert get_names(second_reader.ask(question)) == {"Ferme Aubrac-Noir"}
    assert kgebert.Reader("latest", workdir=workdir).model == latest_model


def test_rows_are_counted_by_table_where_two_tables_refer_to_one(sentence_encoder, tmp_path):
    tables = {
        "members": "id,name\n1,Ines Maro\n2,Odile Fenn\n3,Bram Tolle",
        "loans": "id,member_id\n1,1\n2,1\n3,2",
        "reservations": "id,member_id\n1,2\n2,2\n3,2\n4,3",
    }
    (tmp_path / "tables").mkdir()
    for name, text in tables.items():
        (tmp_path / f"tables/{name}.csv").write_text(text)
    reader = kgebert.Reader(graph=tmp_path / "tables", settings=UNTRAINED, workdir=tmp_path / "work", jobs=1)
    result = reader.ask("Which member has the most loans?")
    assert get_names(result) == {"Ines Maro"} and result["answers"][0]["also"]["relations"] == [["*member"]]
    assert get_names(reader.ask("Which member has the most reservations?")) == {"Odile Fenn"}


def test_run_trains_without_questions_and_ask_reuses_that_model(sentence_encoder, tmp_path):
    graph_path = PRESETS / "demo/library.tsv"
    settings = {"train.generated_questions": 32}
    rows = kgebert.Project("graph-qa", settings | {"data.triples": graph_path}, tmp_path, jobs=1).run()
    assert [row["stage"] for row in rows] == ["download", "merge", "index", "links", "bundle", "train"]
    assert rows[-1]["stats"]["examples"] == 0 and rows[-1]["stats"]["generated_examples"] > 0
    assert kgebert.Reader(graph=graph_path, settings=settings, workdir=tmp_path).model == Path(rows[-1]["directory"])
    with pytest.raises(kgebert.KgebertError, match="give a model, or a graph"):
        kgebert.Reader(workdir=tmp_path)


def test_a_copied_bundle_is_ablated_without_the_pipelines_libraries(library_project, tmp_path):
    bundle = shutil.copytree(library_project.directory("bundle"), tmp_path / "bundle")
    blocked_modules = ["spacy", "luigi", "polars", "igraph", "dask"]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules})); from kgebert.cli import main; main()"
    arguments = ["ablate", bundle, "--out", tmp_path / "ablation", "--seeds", "1", "--json", "--jobs", "1"]
    arguments += ["--config", "graph-qa", "--set", "train.epochs=0"]
    rows = json.loads(subprocess.check_output([sys.executable, "-P", "-c", script, *arguments]))
    scores = {row["variant"]: row["mean"] for row in rows}
    assert scores.pop("full") > 70 and scores.keys() == {"text", "shuffled"} and max(scores.values()) < 50


def test_span_file_is_rejected_as_graph_questions(library_settings, tmp_path):
    dev_path = tmp_path / "dev.csv"
    dev_path.write_text("story,question,answer\nOwls hunt mice at night in the barn.,What do owls hunt?,mice\n")
    with pytest.raises(kgebert.KgebertError, match="story"):
        kgebert.Project("graph-qa", library_settings | {"data.dev": dev_path}, tmp_path).run()
