"""Prints the results of commands in human-readable form."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.progress import console
from .formatting import (
    MAX_LIST_LINES,
    flatten_dict,
    format_path,
    format_value,
    print_line,
    print_table,
    print_truncation_notice,
)

Rows = Sequence[Mapping[str, Any]]

_SUMMARY_STAT_KEYS = {
    "download": ("missing",),
    "merge": ("rows_read", "rows_kept", "concepts"),
    "index": ("edges", "components"),
    "questions": ("questions", "answerable", "repaired", "skipped"),
    "ground": ("mentions", "coverage", "share_in_graph", "share_of_questions_in_reach"),
    "entities": ("entities", "entities_in_graph"),
    "paths": ("paths", "questions_at_budget"),
    "bundle": ("concepts", "megabytes"),
    "train": ("examples_per_second", "generated_examples"),
    "evaluate": ("total",),
}
_DEFAULT_STAT_COUNT = 3  # for a stage that is not in _SUMMARY_STAT_KEYS
_METRIC_LABELS = {
    "hits_at_1": "Hits@1",
    "exact": "EM",
    "exact_match": "EM",
    "f1": "F1",
    "AvNA": "AvNA",
    "HasAns_exact": "HasAns EM",
    "HasAns_f1": "HasAns F1",
    "NoAns_f1": "NoAns",
    "accuracy": "accuracy",
}
_SECONDS_PER_UNIT = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
_REFUSAL_HEADLINES = {
    "not_understood": "(not understood)",
    "ambiguous": "(ambiguous)",
    "limit_exceeded": "(limit exceeded)",
}
_SAMPLE_ANSWER_COUNT = 5
_MAX_SAMPLE_CHARACTERS = 200


def print_metrics(metrics: Mapping[str, Any]) -> None:
    print_table(None, [[key, value] for key, value in flatten_dict(metrics).items()])


def print_stages(rows: Rows) -> None:
    print_table(["stage", "state", "seconds", "peak MB", "counts"], [_format_stage_row(row) for row in rows])
    finished_stages = {row["stage"]: row for row in rows if row["state"] == "done"}
    scores = finished_stages.get("train", {}).get("stats", {}).get("start")
    if scores and scores.get("before") is not None:
        print_line(
            f"On the held-out questions: {scores['before']:.1f} before training, and {scores['after']:.1f} after it.\n"
        )
    if evaluation := finished_stages.get("evaluate"):
        _print_scores(evaluation["stats"])
        _print_sample_answers(Path(finished_stages["bundle"]["directory"]), Path(evaluation["directory"]))
    outputs = (("bundle", "bundle", ""), ("model", "train", ""), ("report", "report", "report.html"))
    for label, stage, file_name in outputs:
        if stage in finished_stages:
            print_line(f"{label}: {_shorten_path(Path(finished_stages[stage]['directory'], file_name))}")


def print_unused(rows: Rows) -> None:
    for row in rows:
        console.print(f"{row['bytes'] / 1e6:10,.1f} MB  {row['directory']}")


def print_removed(rows: Rows) -> None:
    print_line(f"Removed {len(rows)} directories, {sum(row['bytes'] for row in rows) / 1e6:,.1f} MB.")


def print_models(rows: Rows) -> None:
    if rows:
        print_table(["model", "data", "settings", "dev", "age"], [_format_model_row(row) for row in rows])
    else:
        print_line("No trained models.")


def print_check_result(result: Mapping[str, Any]) -> None:
    for file in result.get("files", ()):
        print_line(f"{file['file']}: {file['format']}")
        column_lines = [f"{role}: {column}" for role, column in file["columns"].items()]
        for line in column_lines if file["format"].startswith("table") else [", ".join(column_lines)]:
            print_line(line)
        print_table(["head", "relation", "tail"], file["first"])
    for note in result["notes"][:MAX_LIST_LINES]:
        print_line(note)
    print_truncation_notice(len(result["notes"]))
    counts = {key: value for key, value in result.items() if key not in ("notes", "files", "classes")}
    class_counts = list(result.get("classes", {}).items())
    print_metrics(counts | {"classes": dict(class_counts[:MAX_LIST_LINES])})
    print_truncation_notice(len(class_counts))


def print_mentions(rows: Rows) -> None:
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        print_line("No concepts.")


def print_paths(result: Rows | Mapping[str, Any]) -> None:
    """Print a list of paths, or the counts of a command that wrote them to a file."""
    if isinstance(result, Mapping):
        return print_metrics(result)
    for path in result:
        print_line(f"{path['score']:.3f}  {format_path(path)}")
    if not result:
        print_line("No paths within these limits.")


def print_facts(result: Rows | Mapping[str, Any]) -> None:
    """Print a list of facts, or the counts of a command that wrote them to a file."""
    if isinstance(result, Mapping):
        return print_metrics(result)
    for fact in result:
        print_line(f"{fact['score']:.2f}  {fact['text']}")
    if not result:
        print_line("No relevant facts.")


def print_answer(result: Mapping[str, Any]) -> None:
    if "error" in result:
        return print_line(result["error"])
    print_line(_format_headline(result))
    _print_interpretation(result)
    _print_member_evidence(result.get("members", result.get("answers", ())))
    _print_model_inputs(result)


def print_ablation(rows: Rows) -> None:
    columns = ["variant", "mean", "runs", "gain", "interval"]
    print_table(columns, [[row[column] for column in columns] for row in rows])


def _format_stage_row(row: Mapping[str, Any]) -> list[Any]:
    state = row["state"]
    if state == "done" and "built" in row:
        state = "built" if row["built"] else "cached"
    stats = flatten_dict(row["stats"])
    stat_keys = _SUMMARY_STAT_KEYS.get(row["stage"], list(stats)[:_DEFAULT_STAT_COUNT])
    counts = ", ".join(f"{key} {format_value(stats[key])}" for key in stat_keys if key in stats)
    name = ":".join(filter(None, (row["stage"], row["split"])))
    return [name, state, row["seconds"], row["peak_rss_mb"], counts]


def _format_model_row(row: Mapping[str, Any]) -> list[Any]:
    scores = row["scores"]
    score_text = ", ".join(
        f"{label} {scores[key]:.1f}" for key, label in _METRIC_LABELS.items() if key in scores and "Ans" not in key
    )
    if seen_count := scores.get("seen_in_training"):
        score_text += " (training score)" if scores["training_score"] else f" (without {seen_count:,} seen in training)"
    settings = ", ".join(f"{key.partition('.')[2]}={format_value(value)}" for key, value in row["settings"].items())
    name = str(_shorten_path(Path(row["directory"])))
    if row["latest"]:
        name += " (latest)"
    return [name, row["data"], settings, score_text, _format_age(row["age_seconds"])]


def _format_age(age_seconds: int) -> str:
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if age_seconds >= unit_seconds:
            return f"{age_seconds // unit_seconds} {unit}"
    return "0 s"


def _format_headline(result: Mapping[str, Any]) -> str:
    """Return all the answers and their confidence. A refusal has no answer for a confidence to be about."""
    names = list(dict.fromkeys(answer["name"] for answer in result.get("answers", ()))) or [result["answer"]]
    text = ("; " if any("," in name for name in names) else ", ").join(names[:MAX_LIST_LINES])
    if len(names) > MAX_LIST_LINES:
        text += f" and {len(names) - MAX_LIST_LINES:,} more"
    if not text and result.get("status") in _REFUSAL_HEADLINES:
        return _REFUSAL_HEADLINES[result["status"]]
    return f"{text or '(no answer)'}  (confidence {result['confidence']:.2f})"


def _print_interpretation(result: Mapping[str, Any]) -> None:
    if result.get("reason"):
        print_line(f"Reason: {result['reason']}.")
    if result.get("suggestions"):
        print_line(f"Did you mean: {'; '.join(result['suggestions'])}")
    if result.get("interpretation"):
        is_rejected = result["status"] in _REFUSAL_HEADLINES and not result["answer"]
        print_line(f"{'Closest query, not used' if is_rejected else 'Understood as'}: {result['interpretation']}")


def _print_member_evidence(members: Rows) -> None:
    for member in members[:MAX_LIST_LINES]:
        paths = [*(member[key] for key in ("path", "also") if key in member), *member.get("further", ())]
        print_line("  " + ("; ".join(map(format_path, paths)) or member["name"]))
    print_truncation_notice(len(members))


def _print_model_inputs(result: Mapping[str, Any]) -> None:
    if result.get("entities") or result.get("paths"):
        print("\nEvidence that the model was given, not its reasoning:")
    if result.get("facts"):
        print_facts(result["facts"])
    if result.get("entities"):
        print_line("entities: " + ", ".join(result["entities"]))
    if result.get("paths"):
        print_paths(result["paths"])


def _print_scores(stats: Mapping[str, Any]) -> None:
    """Print the dev metrics of the model and of each baseline, from the `stats` of the evaluate stage."""
    metric_keys = [key for key in _METRIC_LABELS if key in stats]
    if not metric_keys:
        return print_line("The dev questions have no answers, so there are predictions but no scores.")
    model_label = "model, training score" if stats.get("training_score") else "model"
    scores_by_system = {
        model_label: stats,
        "always abstain": stats.get("always_abstain"),
        "chance": stats.get("chance"),
        "commonest answer": stats.get("most_common"),
    }
    rows = [[label, *(scores[key] for key in metric_keys)] for label, scores in scores_by_system.items() if scores]
    print_table(["", *(_METRIC_LABELS[key] for key in metric_keys)], rows)
    if seen_count := stats.get("seen_in_training"):
        consequence = "so this is a training score" if stats["training_score"] else "and are left out of these scores"
        print_line(f"{seen_count:,} dev questions are also in training, {consequence}.\n")


def _print_sample_answers(bundle_directory: Path, evaluation_directory: Path) -> None:
    """Print evenly spaced questions of the first dev shard, with their predicted answers."""
    from ..base.file_io import read_json
    from ..bundle.bundle import Bundle

    predictions = read_json(evaluation_directory / "predictions.json")
    shard = next(Bundle.open(bundle_directory).iter_shards("dev", "questions", "paragraphs"))
    rows = [row for row in shard["questions"].to_pylist() if row["choice"] in (None, predictions[row["id"]])]
    stride = max(1, len(rows) // _SAMPLE_ANSWER_COUNT)
    for row in rows[::stride][:_SAMPLE_ANSWER_COUNT]:
        answer = shard["paragraphs"]["text"][row["paragraph"]].as_py() if row["choice"] else predictions[row["id"]]
        question_text = row["text"].strip()[:_MAX_SAMPLE_CHARACTERS]
        answer_text = format_value(answer)[:_MAX_SAMPLE_CHARACTERS]
        print_line(f"{question_text}  ->  {answer_text or '(no answer)'}")
    print()


def _shorten_path(path: Path) -> Path:
    """Return `path` relative to the current directory, if it is inside that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
