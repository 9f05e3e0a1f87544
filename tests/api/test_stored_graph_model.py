"""`--graph`, standard input and system errors, on a stored model that needs no training."""

import errno
import io
import json
import shutil
import sys
from pathlib import Path

import pytest

import kgebert

STORED_MODEL = Path(__file__).parents[1] / "stored/2/graph/model"
QUESTION = "what does the owl hunt"


@pytest.fixture
def cli_options(tmp_path):
    return ["--workdir", str(tmp_path / "work"), "--jobs", "1"]


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(STORED_MODEL, tmp_path / "model")


def set_trained_setting(model, key, value):
    metadata = json.loads((model / "kgebert.json").read_text())
    metadata["graph"]["settings"][key] = value
    (model / "kgebert.json").write_text(json.dumps(metadata))


def ask_newer_graph(model, graph_text, settings=None):
    graph_path = model.parent / "newer.csv"
    graph_path.write_text(graph_text)
    reader = kgebert.Reader(model, settings=settings, workdir=model.parent / "work", jobs=1, graph=graph_path)
    return [answer["name"] for answer in reader.ask(QUESTION)["answers"]]


def test_a_newer_graph_is_read_with_the_columns_of_training(model):
    set_trained_setting(model, "data.graph_columns", {"head": "target", "tail": "source", "truth": "confirmed"})
    graph_text = "source,relation,target,confirmed\nshrew,hunts,owl,yes\nzebra,hunts,owl,no\nowl,hunts,eagle,yes\n"
    assert ask_newer_graph(model, graph_text) == ["shrew"]
    assert set(ask_newer_graph(model, graph_text, {"data.graph_columns.truth": ""})) == {"shrew", "zebra"}


def test_a_missing_column_is_traced_to_the_settings_of_training(model):
    set_trained_setting(model, "data.graph_columns", {"truth": "confirmed"})
    with pytest.raises(kgebert.KgebertError, match="trained with data.graph_columns truth='confirmed'"):
        ask_newer_graph(model, "head,relation,tail\nowl,hunts,shrew\n")


@pytest.mark.parametrize("key", ["data.names", "data.conceptnet"])
def test_an_input_of_training_that_cannot_be_found_is_not_dropped_silently(model, key):
    set_trained_setting(model, key, ["digest of a local file"])
    shutil.rmtree(model / "graph")
    graph_path = model.parent / "newer.csv"
    graph_path.write_text("head,relation,tail\nowl,hunts,shrew\n")
    with pytest.raises(kgebert.KgebertError, match=f"set {key} to"):
        kgebert.Reader(model, "graph-qa", workdir=model.parent / "work", graph=graph_path)
    assert ask_newer_graph(model, graph_path.read_text(), {key: ""}) == ["shrew"]


def test_a_stored_model_still_follows_the_relations_that_were_merged_for_it(model):
    (model / "relations.json").write_text('["partof", "lives_in"]')
    assert ask_newer_graph(model, "head,relation,tail\nshrew,has_a,owl\n") == ["shrew"]


def test_a_model_of_this_release_follows_relations_as_written(model):
    set_trained_setting(model, "graph.merge_user_relations", False)
    (model / "relations.json").write_text('["has_a", "lives_in"]')
    assert ask_newer_graph(model, "head,relation,tail\nowl,has_a,shrew\n") == ["shrew"]


def test_a_stored_model_gives_facts_and_is_packed(model, tmp_path):
    reader = kgebert.Reader(model, workdir=tmp_path, jobs=1)
    assert [fact["triples"] for fact in kgebert.Facts(reader).about(QUESTION)] == [[["owl", "hunts", "mouse"]]]
    assert kgebert.Reader(reader.pack(tmp_path / "packed"), workdir=tmp_path).ask(QUESTION) == reader.ask(QUESTION)
    assert reader.predict([{"id": "a", "question": QUESTION}]) == {"a": ["mouse"]}


@pytest.fixture
def set_stdin(monkeypatch):
    def set_bytes(content):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="\n"))

    return set_bytes


def parse_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_an_undecodable_line_gets_an_error_and_the_others_their_answers(run_command, set_stdin, capsys):
    set_stdin(f"{QUESTION}\nwhat does the caf\xe9 hunt\n{QUESTION}\n".encode("latin-1"))
    with pytest.raises(SystemExit, match="1 of the lines"):
        run_command("ask", STORED_MODEL, "--json")
    first, second, third = parse_lines(capsys.readouterr().out)
    assert first["answer"] == third["answer"] == "mouse"
    assert "line 2: not UTF-8 text at column 18" in second["error"]


def test_malformed_json_names_its_line_once(run_command, set_stdin, capsys):
    set_stdin(f"{QUESTION}\n{{bad\n".encode())
    with pytest.raises(SystemExit, match="1 of the lines"):
        run_command("ask", STORED_MODEL, "--json")
    assert parse_lines(capsys.readouterr().out)[1]["error"].startswith("line 2: column 2: malformed JSON")


@pytest.mark.parametrize("record", [{"questions": [QUESTION] * 2}, [{"question": QUESTION}] * 2])
def test_a_line_with_two_questions_gets_an_error(run_command, set_stdin, capsys, record):
    set_stdin(json.dumps(record).encode())
    with pytest.raises(SystemExit, match="1 of the lines"):
        run_command("ask", STORED_MODEL, "--json")
    (result,) = parse_lines(capsys.readouterr().out)
    assert "holds 2 questions" in result["error"]


def test_every_line_gets_one_result_with_its_number_and_id(run_command, set_stdin, capsys):
    records = [{"id": 7, "question": QUESTION}, {"qid": "b", "question": QUESTION}, {"question": QUESTION}, {"id": "d"}]
    lines = [json.dumps(record) for record in records]
    lines.insert(1, "")
    set_stdin("\r\n".join(lines).encode("utf-8-sig"))
    with pytest.raises(SystemExit, match="1 of the lines"):  # the blank line does not count
        run_command("ask", STORED_MODEL, "--json")
    results = [(row.get("line"), row.get("id"), row.get("answer")) for row in parse_lines(capsys.readouterr().out)]
    assert results == [(1, 7, "mouse"), (2, None, None), (3, "b", "mouse"), (4, None, "mouse"), (5, "d", None)]


@pytest.mark.parametrize("world_size", ["1", "2"])
def test_rank_does_not_suppress_the_output_of_a_non_distributed_command(run_command, monkeypatch, world_size):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", world_size)
    assert run_command("ask", STORED_MODEL, "--question", QUESTION).startswith("mouse")


@pytest.mark.parametrize("operation", ["predict", "pack", "facts"])
def test_a_full_disk_raises_kgebert_error_and_leaves_no_output(tmp_path, monkeypatch, operation):
    def raise_disk_full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    facts = kgebert.Facts(STORED_MODEL, workdir=tmp_path, jobs=1)
    output_path = tmp_path / "output"
    questions = [{"question": QUESTION}]
    operations = {
        "predict": lambda: facts.reader.predict(questions, output_path),
        "pack": lambda: facts.reader.pack(output_path),
        "facts": lambda: facts.find(questions, out=output_path),
    }
    monkeypatch.setattr(shutil, "copyfile", raise_disk_full)
    monkeypatch.setattr(Path, "replace", raise_disk_full)
    with pytest.raises(kgebert.KgebertError, match=f"^{output_path}: .*No space left on device"):
        operations[operation]()
    assert not list(tmp_path.iterdir())
