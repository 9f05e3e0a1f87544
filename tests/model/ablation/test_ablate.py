import json
from xml.etree import ElementTree

import pyarrow.compute as pc
import pytest

from kgebert.base.errors import KgebertError
from kgebert.bundle.shard import Shard
from kgebert.model.ablation.run import run_ablation
from kgebert.model.evaluation import evaluate
from kgebert.model.report_data import build_model_summary


def test_an_ablation_detects_a_planted_gain_resumes_and_keeps_earlier_runs(bundles, model, quick, tmp_path):
    quick = quick.with_overrides({"epochs": 1})
    first_rows = run_ablation(
        bundles["choice"], tmp_path, ["full", "full-without-paths+embeddings+facts"], 1, model, quick, 1
    )
    weights_mtime = (tmp_path / "full/seed-0/model.safetensors").stat().st_mtime_ns
    assert first_rows[1]["gain"] < -30

    rows = run_ablation(bundles["choice"], tmp_path, ["text", "parse", "full"], 2, model, quick, 1)
    assert (tmp_path / "full/seed-0/model.safetensors").stat().st_mtime_ns == weights_mtime
    assert [len(row["runs"]) for row in rows] == [2, 2, 2, 1] and rows[2]["runs"][0] == first_rows[0]["mean"]
    assert rows[2]["gain"] == pytest.approx(rows[2]["mean"] - rows[0]["mean"])
    assert 30 < rows[2]["interval"][0] < rows[2]["gain"] < rows[2]["interval"][1]
    result = json.loads((tmp_path / "ablation.json").read_text())
    assert (result["variants"], result["graph_helped"], result["parse_helped"]) == (rows, True, None)
    assert "The graph helped" in (tmp_path / "ablation.md").read_text()
    assert len(ElementTree.parse(tmp_path / "ablation.svg").findall("{*}circle")) == 4

    run_ablation(bundles["choice"], tmp_path, ["text"], 1, model, quick, 1)
    assert json.loads((tmp_path / "ablation.json").read_text()) == result
    assert build_model_summary(tmp_path / "full/seed-0", bundles["choice"], tmp_path)["ablation"]["graph_helped"]
    with pytest.raises(KgebertError, match="ablation of other questions"):
        build_model_summary(tmp_path / "full/seed-0", bundles["text"], tmp_path)


def test_a_gain_from_the_parse_is_not_attributed_to_the_graph(bundles, model, quick, tmp_path):
    quick = quick.with_overrides({"epochs": 1})
    run_ablation(bundles["parse"], tmp_path, ["match", "parse", "full"], 2, model, quick, 1)
    result = json.loads((tmp_path / "ablation.json").read_text())
    assert result["full_over"]["match"]["all"]["gain"] > 50
    assert (result["parse_helped"], result["graph_helped"]) == (True, False)


def test_dev_questions_that_were_trained_on_are_reported_and_excluded(planted, write_bundle, model, quick, tmp_path):
    seen_shard = planted("text", 40, 1)
    new_shard = planted("text", 25, 2)
    quick = quick.with_overrides({"epochs": 1, "batch_size": 40})
    uppercased_tables = {
        name: table.set_column(table.column_names.index("text"), "text", pc.utf8_upper(table["text"]))
        for name, table in seen_shard.tables.items()
        if "text" in table.column_names
    }
    results = {}
    for name, dev in {
        "mixed": [seen_shard | Shard(uppercased_tables), new_shard],
        "new": [new_shard],
        "same": [seen_shard],
    }.items():
        bundle = write_bundle(tmp_path / name, train=[seen_shard], dev=dev)
        output_directory = tmp_path / f"{name} ablation"
        run_ablation(bundle, output_directory, ["parse", "full"], 2, model, quick, 1)
        results[name] = (
            evaluate(output_directory / "full/seed-0", bundle, tmp_path / "scores", 1),
            json.loads((output_directory / "ablation.json").read_text()),
        )
    assert results["mixed"][0] == results["new"][0] | {"seen_in_training": 40} and results["new"][0]["total"] == 25
    assert results["mixed"][1]["variants"][0]["runs"] == results["new"][1]["variants"][0]["runs"]
    assert "40 dev questions are also in training" in results["mixed"][1]["verdict"]
    assert results["same"][0].items() >= {"total": 40, "seen_in_training": 40, "training_score": True}.items()
    assert results["same"][1]["graph_helped"] is None and "training scores" in results["same"][1]["verdict"]


def test_slices_agree_with_the_official_metric(bundles, model, quick, tmp_path):
    (row,) = run_ablation(
        bundles["text"], tmp_path, ["match"], 1, model, quick.with_overrides({"learning_rate": 1e-4, "epochs": 1}), 1
    )
    metrics = evaluate(tmp_path / "match/seed-0", bundles["text"], tmp_path / "again", 1)
    for name, key in {"all": "f1", "HasAns": "HasAns_f1", "NoAns": "NoAns_f1", "AvNA": "AvNA"}.items():
        assert row["slices"][name]["mean"] == pytest.approx(metrics[key])
    assert "cannot say" in (tmp_path / "ablation.md").read_text()


@pytest.mark.parametrize(("variants", "seeds"), [(["txet"], 1), (["full-without-nothing"], 1), (["text"], 0)])
def test_invalid_arguments_raise_before_any_training(variants, seeds, bundles, model, quick, tmp_path):
    with pytest.raises(KgebertError):
        run_ablation(bundles["text"], tmp_path, ["match", *variants], seeds, model, quick, 1)
    assert not list(tmp_path.iterdir())
