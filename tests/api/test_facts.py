"""Facts on a small model-written graph. Under the test encoders, a word is similar to itself and to little else."""

import json

import pyarrow.parquet as pq
import pytest
import torch
import transformers

import kgebert
from kgebert.model.tasks.registry import get_task

TRIPLES = """owl hunts vole
owl hunts mouse
vole habitat meadow
mouse habitat barn
barn owner ada
ship relatedto harbour
ship atlocation harbour
ships relatedto harbour
ship relatedto ships
ship usedfor trade
trade atlocation market
"""


@pytest.fixture
def cli_options(tmp_path, monkeypatch, sentence_encoder):
    """Mock the encoder of choices with a one-hot vector for each word, and return the options for the graph TRIPLES."""
    word_ids = {}

    def encode_texts(self, texts):
        rows = torch.zeros(len(texts), 256)
        for row, text in zip(rows, texts, strict=True):
            row[[word_ids.setdefault(word.rstrip("s?"), len(word_ids)) for word in text.lower().split()]] = 1
        return torch.nn.functional.normalize(rows).numpy()

    monkeypatch.setattr("kgebert.model.text_encoder.TextEncoder.__init__", lambda *_: None)
    monkeypatch.setattr("kgebert.model.text_encoder.TextEncoder.__call__", encode_texts)
    (tmp_path / "graph.tsv").write_text("head\trelation\ttail\n" + TRIPLES.replace(" ", "\t"))
    return [
        "--config",
        "graph-qa",
        "--workdir",
        str(tmp_path / "work"),
        "--set",
        f"data.triples={tmp_path / 'graph.tsv'}",
    ]


def test_the_pretrained_scorer_ranks_facts_for_a_graph_in_the_settings(run_command, tmp_path):
    facts_arguments = ["facts", "--json", "--set", "facts.wording.Hunts={head} preys on {tail}", "--question"]
    facts = run_command(*facts_arguments, "What is the habitat of what the owl hunts?")
    # Equivalent queries give the clauses in different orders.
    assert sorted(sorted(fact["text"].lower().rstrip(".").split(", and ")) for fact in facts) == [
        ["owl preys on mouse", "the habitat of mouse is barn"],
        ["owl preys on vole", "the habitat of vole is meadow"],
    ]
    assert run_command(*facts_arguments, "What colour is an owl?") == []
    assert not (tmp_path / "work/train").exists()
    with pytest.raises(SystemExit, match="'eats', which is not a relation"):
        run_command(*facts_arguments, "Who hunts the vole?", "--set", "facts.wording.eats={head} eats {tail}")


def test_a_question_whose_only_verb_is_have_follows_has_a(sentence_encoder, tmp_path):
    triples = [
        {"head": "car", "relation": "has_a", "tail": "wheel"},
        {"head": "car", "relation": "needs", "tail": "fuel"},
    ]
    facts = kgebert.Facts(graph=triples, settings={"train.generated_questions": 200}, workdir=tmp_path / "work", jobs=1)
    assert [fact["text"] for fact in facts.about("What does a car have?")] == ["Car has a wheel."]


def test_facts_for_choices_train_no_model(cli_options, tmp_path):
    facts = kgebert.Facts(graph=tmp_path / "graph.tsv", workdir=tmp_path / "work", jobs=1)
    assert facts.about("Where are ships?", choices=["harbour", "barn"])
    assert not (tmp_path / "work/train").exists()


def test_facts_for_choices_are_specific_and_not_repeated(run_command):
    facts = run_command(
        "facts",
        "--json",
        "--question",
        "Where are ships?",
        "--choice",
        "harbour",
        "--choice",
        "market",
        "--choice",
        "barn",
    )
    assert [fact["text"] for fact in facts] == [
        "Ship is found at harbour.",
        "Ship is used for trade, and trade is found at market.",
    ]


def test_a_file_gets_a_line_for_each_question_in_order(run_command, tmp_path):
    (tmp_path / "questions.csv").write_text("id,question\nb,Who is the owner of the barn?\na,Who is Zed?\n")
    assert (
        run_command("facts", tmp_path / "questions.csv", "--out", tmp_path / "facts.jsonl", "--json")["with_facts"] == 1
    )
    first, second = map(json.loads, (tmp_path / "facts.jsonl").read_text().splitlines())
    assert (first["id"], first["facts"][0]["text"], second) == (
        "b",
        "The owner of barn is ada.",
        {"id": "a", "facts": []},
    )
    with pytest.raises(SystemExit, match="is also an input"):
        run_command("facts", tmp_path / "questions.csv", "--out", tmp_path / "graph.tsv")


@pytest.mark.parametrize(
    ("generated_text", "expected_score"),
    [("(B)", 1), ("b", 1), ("the harbour", 1), ("a market", 0), ("(A) harbour", 0), ("", 0)],
)
def test_generated_text_is_parsed_as_a_choice(generated_text, expected_score):
    rows = [{"choice": "A", "paragraph": "market"}, {"choice": "B", "paragraph": "harbour"}]
    assert get_task("choice").score_generated_text(rows, "B", generated_text) == expected_score


def test_ablation_reports_a_gain_for_a_model_that_answers_from_facts(run_command, tmp_path, monkeypatch):
    class FactEchoGenerator:
        def __init__(self, name):
            pass

        def __call__(self, prompts, label):
            return [prompt.partition("Question:")[0].rpartition(" is ")[2] for prompt in prompts]

    monkeypatch.setattr("kgebert.model.ablation.language_model.AnswerGenerator", FactEchoGenerator)
    (tmp_path / "graph.tsv").write_text("".join(f"barn{number}\towner\tfarmer{number}\n" for number in range(30)))
    (tmp_path / "dev.csv").write_text(
        "question,answer\n" + "".join(f"Who is the owner of barn{number}?,farmer{number}\n" for number in range(30))
    )
    bundle = run_command("run", "bundle", "--set", f"data.dev={tmp_path / 'dev.csv'}", "--json")[-1]["directory"]
    rows = run_command("ablate", bundle, "--out", tmp_path / "out", "--language-model", "parrot", "--json")
    assert {row["variant"]: row["mean"] for row in rows} == {"text": 0, "shuffled": 0, "full": 100}
    assert json.loads((tmp_path / "out/ablation.json").read_text())["graph_helped"] is True
    with pytest.raises(SystemExit, match="holds an ablation of parrot"):
        run_command("ablate", bundle, "--out", tmp_path / "out")


@pytest.mark.parametrize("model_type", ["gpt2", "t5"])
def test_causal_and_seq2seq_models_read_the_facts_of_a_reader_bundle(
    model_type, open_project, choice_settings, tiny_encoder, tmp_path
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_encoder)
    config_values = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "decoder_start_token_id": 0}
    config_values["num_decoder_layers"] = 1
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **config_values)
    model_class = transformers.AutoModelForSeq2SeqLM if model_type == "t5" else transformers.AutoModelForCausalLM
    model_class.from_config(config).save_pretrained(tmp_path / model_type)
    tokenizer.save_pretrained(tmp_path / model_type)
    bundle = open_project(choice_settings).directory("bundle")
    kgebert.ablate(
        bundle,
        tmp_path / "out",
        settings={"facts.encoder": str(tiny_encoder)},
        language_model=tmp_path / model_type,
        jobs=1,
    )
    result = json.loads((tmp_path / "out/ablation.json").read_text())
    assert (result["questions"]["all"], result["graph_helped"]) == (8, False) and result["questions_with_facts"] > 4


def test_multiple_choice_model_reads_facts_and_ranks_them(open_project, choice_settings, tmp_path):
    project = open_project(choice_settings)
    project.run()
    model, question_arguments = project.directory("train"), ("What guides a ship?", None, ["lighthouse", "bread"])
    facts = kgebert.Facts(model, workdir=project.workdir, jobs=1)
    assert any("lighthouse" in fact["triples"][-1] for fact in facts.about(*question_arguments))
    assert facts.about("Zzz qqq?", choices=["xxx", "yyy"]) == []
    reader = kgebert.Reader(model, jobs=1)
    answer = reader.ask(*question_arguments[:2], ["lighthouse", "the lighthouse"])
    assert 1 <= len(answer["facts"]) <= 2 and all("lighthouse" in fact["text"].lower() for fact in answer["facts"])
    assert kgebert.Reader(reader.pack(tmp_path / "packed")).ask(*question_arguments) == reader.ask(*question_arguments)
    facts_by_question = pq.read_table(project.directory("evaluate") / "answers.parquet")["facts"].to_pylist()
    report = (project.directory("report") / "report.html").read_text()
    assert any(facts_by_question)
    assert any(question_facts[0]["text"] in report for question_facts in facts_by_question if question_facts)
    with pytest.raises(kgebert.KgebertError, match="answers multiple-choice questions"):
        facts.about("What guides a ship?", "The lighthouse stands by the sea.")
    with pytest.raises(kgebert.KgebertError, match="leave --model out"):
        kgebert.Facts(open_project().directory("train"))
