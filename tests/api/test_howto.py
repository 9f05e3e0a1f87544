"""Runs the commands of docs/howto.md, with small local substitutes for the downloads and without training steps."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from kgebert import cli
from kgebert.settings import PRESETS

PAGE_TEXT = (Path(__file__).parents[2] / "docs/howto.md").read_text()
RECIPES = {section.partition("\n")[0]: section for section in PAGE_TEXT.split("\n## ")[1:]}
GRAPH_RECIPES = (
    "Answer questions from your own graph",
    "Get facts for a language model",
    "Find out whether the graph helped",
)
READER_RECIPE = "Train a SQuAD reader"
GRAPH_SETTINGS = {"train.epochs": 0, "train.generated_questions": 32}  # the model keeps the shipped weights


def parse_commands(recipe):
    script = "".join(re.findall(r"```sh\n(.*?)```", RECIPES[recipe], re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in script.splitlines()]


@pytest.fixture
def run_recipe(tmp_path, monkeypatch, capsys):
    """Return a function that runs a recipe's commands in `tmp_path`, and returns the output of each."""
    monkeypatch.chdir(tmp_path)
    Path("presets").symlink_to(PRESETS)

    def run_recipe(recipe, settings, substitutes=None):
        outputs = []
        for program, *words in parse_commands(recipe):
            assert program == "./run"
            words = [(substitutes or {}).get(word, word) for word in words]
            arguments = [str(path) for word in words for path in (Path().glob(word) if "*" in word else [word])]
            options = ["--jobs=1", *(f"--set={key}={value}" for key, value in settings.items())]
            monkeypatch.setattr(sys, "argv", ["kgebert", *arguments, *options])
            with pytest.raises(SystemExit) as exit_info:
                cli.main()
            assert not exit_info.value.code, arguments
            outputs.append(capsys.readouterr().out)
        return outputs

    return run_recipe


def save_language_model(directory, tokenizer_directory):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_directory)
    special_ids = {"bos_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1, **special_ids)
    transformers.GPT2LMHeadModel(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def test_every_recipe_is_run():
    assert RECIPES.keys() == {*GRAPH_RECIPES, READER_RECIPE}


def test_graph_recipes_run_in_order(run_recipe, sentence_encoder, tiny_encoder):
    save_language_model("google/flan-t5-small", tiny_encoder)  # a directory takes precedence over the hub's model
    answers, facts, _ = (run_recipe(recipe, GRAPH_SETTINGS) for recipe in GRAPH_RECIPES)
    assert "Maison Verlune" in answers[1] and "The Salt Orchard is written by" in facts[0]
    question_count = len((PRESETS / "demo/library-dev.jsonl").read_text().splitlines())
    assert len(Path("facts.jsonl").read_text().splitlines()) == question_count
    assert json.loads(Path("work/flan/ablation.json").read_text())["questions"]["all"] == question_count
    assert json.loads(Path("work/ablation/ablation.json").read_text())["graph_helped"]
    (report_path,) = Path("work/demo-graph/report").glob("*/report.html")
    assert "The graph helped" in report_path.read_text()


def test_reader_recipe_runs(run_recipe, project, small_settings):
    project.workdir.rename("work")  # its stages are reused
    files = {"data.conceptnet": "conceptnet.csv", "data.train": "train.json", "data.dev": "dev.json"}
    settings = {key: PRESETS / "demo" / name for key, name in files.items()}
    settings |= small_settings | {"data.word_vectors": "", "train.epochs": 0}
    substitutes = {"squad-2.0-dev": "presets/demo/dev.json", "BUNDLE": "work/bundle/*/"}
    run_recipe(READER_RECIPE, settings, substitutes)
    assert len(json.loads(Path("predictions.json").read_text())) == 24
    assert Path("MODEL/kgebert.json").is_file()
