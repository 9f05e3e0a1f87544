import configparser
import contextlib
import random
import re
from pathlib import Path

import pytest

from kgebert import KgebertError
from kgebert.settings import PRESETS, Settings, load_settings, parse_overrides

ROOT = Path(__file__).parents[1]


def test_full_preset_has_the_published_hyperparameters():
    full = load_settings()
    assert (full.data.conceptnet, full.data.word_vectors) == ("conceptnet-5.6", "glove-wiki-gigaword-300")
    assert (full.deepwalk.dim, full.entities.count, full.model.window, full.model.stride) == (300, 5, 384, 128)
    assert full.model.encoder == "google-bert/bert-base-uncased"


def test_file_overrides_preset_and_overrides_take_precedence_over_both(tmp_path, monkeypatch):
    file = tmp_path / "settings/mine.toml"
    file.parent.mkdir()
    text = '\ufeffpreset = "demo"\r\n[data]\r\ntrain = ["a.json", "squad-2.0-dev"]\r\ncolumns.context = "Text"\r\n'
    file.write_bytes(text.encode())
    monkeypatch.chdir(tmp_path)
    overrides = parse_overrides(["data.dev=2024", "data.columns.question = Q 1", "paths.top=3", "graph.digits=True"])
    settings = load_settings(file, overrides)
    assert settings.data.train == (str(file.parent / "a.json"), "squad-2.0-dev")
    assert (settings.data.dev, settings.data.conceptnet) == (
        (str(tmp_path / "2024"),),
        str(PRESETS / "demo/conceptnet.csv"),
    )
    assert settings.data.columns == {"context": "Text", "question": "Q 1"}
    assert (settings.paths.top, settings.graph.digits) == (3, True)
    assert load_settings("full", settings.to_flat_dict()) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[paths]\nhop = 2", "unknown setting paths.hop; did you mean paths.hops"),
        ("hops = 2", "unknown setting hops"),
        ("[paths]\nhops = 2.5", "paths.hops must be a whole number"),
        ("[paths]\nmin_score = nan", "paths.min_score must be from 0 to 1"),
        ("[paths\nhops = 2", "malformed TOML: .*line 1"),
        ("a = " + "[" * 5000, "malformed TOML"),
        ("preset = 'huge'", "preset must be one of"),
    ],
)
def test_error_for_an_invalid_file_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(KgebertError, match=f"mine.toml: {message}"):
        load_settings(tmp_path / "mine.toml")


def test_fuzzed_settings_raise_only_kgebert_error(tmp_path):
    rng = random.Random(0)
    keys = [*Settings().to_flat_dict(), "", "preset", "data", "a.b.c", "data.columns.x", "paths.top.x"]
    values = ["", "-1", "1e999", "9" * 5000, "9" * 400, "[]", "[1]", "[[]]", "{}", "{a=1}", '"\\u0000"', "~x/y", "nan"]
    values += ["2027-01-01", "true", "'" + "x" * 5000 + "'", "1", '["a", ""]']
    accepted_count = 0
    for _ in range(400):
        assignment = f"{rng.choice(keys)}={rng.choice(values)}"
        (tmp_path / "fuzz.toml").write_text(assignment)
        with contextlib.suppress(KgebertError):
            load_settings(tmp_path / "fuzz.toml")
        with contextlib.suppress(KgebertError):
            accepted_count += isinstance(load_settings("full", parse_overrides([assignment])), Settings)
    assert 0 < accepted_count < 400


def test_documentation_lists_exactly_the_existing_settings():
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    sections = "|".join(vars(Settings()))
    documented_names = set(re.findall(rf"^\| `((?:{sections})\.\w+)`", pages, re.MULTILINE))
    documented_keys = {name for name in documented_names if not name.endswith((".npy", ".safetensors"))}
    assert documented_keys == set(Settings().to_flat_dict())


def test_setup_cfg_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    packages = {
        ".".join(["kgebert", *path.relative_to(ROOT).parts[:-1]])
        for path in ROOT.glob("[a-z]*/**/__init__.py")
        if path.relative_to(ROOT).parts[0] not in ("build", "work")
    } | {"kgebert"}
    assert set(setup["options"]["packages"].split()) == packages
