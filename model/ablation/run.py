"""Did the graph help? Trains each variant with the same seeds, data order and schedule, and compares them on dev."""

import gc
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...base.digests import hash_input
from ...base.errors import KgebertError
from ...base.file_io import read_json, write_json
from ...base.progress import console
from ...bundle.bundle import Bundle
from ..evaluation import evaluate
from ..metadata import METADATA_FILE
from ..registry import get_model_spec
from ..settings import VARIANTS, ModelSettings, TrainSettings
from ..tasks.registry import get_task
from ..training.distributed import is_main_process
from .comparison import DevSet
from .results_io import open_output_directory, write_ablation

_WITHOUT_SEPARATOR = "-without-"


def run_ablation(
    bundle_directory: Path,
    output_directory: Path,
    variants: list[str] | None,
    seed_count: int,
    model_settings: ModelSettings,
    train_settings: TrainSettings,
    jobs: int,
) -> list[dict[str, Any]]:
    """Return a row for each variant, with its gain over `text`, or else over the first.

    Finished runs are not repeated. The result covers every run in `output_directory`, requested or not.
    """
    bundle = Bundle.open(bundle_directory)
    task_variants = get_task(bundle.task).variants
    variants = variants or list(task_variants)
    if seed_count < 1:
        raise KgebertError("an ablation needs at least one seed")
    finished_runs = [
        (path.parents[1].name, path.parent.name.removeprefix("seed-"))
        for path in sorted(output_directory.glob(f"*/seed-*/{METADATA_FILE}"))
    ]
    existing_runs = [
        (name, int(seed))
        for name, seed in finished_runs
        if name.partition(_WITHOUT_SEPARATOR)[0] in VARIANTS and seed.isdecimal()
    ]
    requested_runs = [
        (name, seed) for seed in range(train_settings.seed, train_settings.seed + seed_count) for name in variants
    ]
    names = sorted(
        {name for name, _ in requested_runs + existing_runs},
        key=lambda name: (VARIANTS.index(name) if name in VARIANTS else len(VARIANTS), name),
    )
    settings_by_name = {name: _build_model_settings(name, model_settings, task_variants) for name in names}
    dev_set = DevSet(bundle)
    output = open_output_directory(output_directory, None)
    runs: dict[str, dict[int, Any]] = {name: {} for name in settings_by_name}
    # Existing runs come first, so that one with other settings raises before any training.
    for name, seed in dict.fromkeys(existing_runs + requested_runs):
        run_directory = output_directory / name / f"seed-{seed}"
        console.print(f"{name}, seed {seed}")
        run_settings = train_settings.with_overrides({"seed": seed})
        get_model_spec(bundle.task).train(bundle, run_directory, settings_by_name[name], run_settings, jobs, False)
        gc.collect()  # a finished run's weights are in reference cycles, and would exhaust GPU memory
        runs[name][seed] = _load_dev_answers(run_directory, bundle, jobs) if is_main_process() else None
    if not is_main_process():
        return []

    return write_ablation(output, {"encoder": model_settings.encoder, **dev_set.compare(runs)})


def _load_dev_answers(run_directory: Path, bundle: Bundle, jobs: int) -> pa.Table:
    """Return the run's dev answers. They are recomputed if the bundle or the run's metadata has changed."""
    source_path = run_directory / "dev" / "source.json"
    source_digests = [bundle.hash_content(), hash_input(run_directory / METADATA_FILE)]
    if not (source_path.is_file() and read_json(source_path) == source_digests):
        evaluate(run_directory, bundle.directory, run_directory / "dev", jobs)
        write_json(source_path, source_digests)
    path = run_directory / "dev" / "answers.parquet"
    # DevSet.compare takes the compared metric from `f1`. That is also where earlier releases stored Hits@1.
    metric = get_task(bundle.task).metric
    metric_column = metric if metric in pq.read_schema(path).names else "f1"
    columns = pq.read_table(path, columns=["text", metric_column, "forced_f1"])
    return columns.rename_columns(["text", "f1", "forced_f1"])


def _build_model_settings(name: str, model_settings: ModelSettings, task_variants: tuple[str, ...]) -> ModelSettings:
    variant, _, without = name.partition(_WITHOUT_SEPARATOR)
    if variant not in task_variants:
        raise KgebertError(
            f"unknown variant {name!r}; choose from {', '.join(task_variants)}, or full{_WITHOUT_SEPARATOR}paths+roles"
        )
    return model_settings.with_overrides(
        {"variant": variant, "without": [*model_settings.without, *without.split("+")]}
    )
