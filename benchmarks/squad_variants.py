"""From a SQuAD bundle to a table of dev scores and speeds, for the reader's variants and transformers' Trainer.

python benchmarks/squad_variants.py BUNDLE OUTPUT_DIRECTORY --seeds 2 --parallel 4

The same command resumes: finished runs are kept, and kgebert's unfinished ones continue from their checkpoints. Runs
that share a GPU slow each other down, so the speeds are measured first, with nothing else running.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import pyarrow.parquet as pq
from measure import print_table
from training import build_bundle_parser, compare_speeds, run_trainer
from transformers import AutoTokenizer

from kgebert.base.file_io import read_json, write_json
from kgebert.bundle.bundle import Bundle
from kgebert.model.ablation.comparison import DevSet
from kgebert.model.device import describe_device, scoped_torch_state, select_device
from kgebert.model.evaluation import evaluate
from kgebert.model.reader.trainer import train
from kgebert.settings import load_settings, parse_overrides

TRAINER = "Trainer"  # in place of a variant: the text alone, with the no-answer threshold at 0
METRICS = ("f1", "exact", "AvNA")


def train_and_score(bundle_directory, run_directory, variant, model_settings, train_settings, jobs):
    start_time = time.perf_counter()
    if variant == TRAINER:
        with scoped_torch_state(jobs, select_device()):
            model, examples_per_second = run_trainer(Bundle.open(bundle_directory), model_settings, train_settings)
        model.save_pretrained(run_directory)
        AutoTokenizer.from_pretrained(model_settings.encoder).save_pretrained(run_directory)
    else:
        model_settings = model_settings.with_overrides({"variant": variant})
        metrics = train(bundle_directory, run_directory, model_settings, train_settings, jobs, score_dev=False)
        examples_per_second = metrics["examples_per_second"]
    scores = evaluate(run_directory, bundle_directory, run_directory / "dev", jobs)
    result = {"variant": variant, "seed": train_settings.seed} | {metric: scores[metric] for metric in METRICS}
    result |= {"examples/s": examples_per_second, "seconds": time.perf_counter() - start_time}
    write_json(run_directory / "result.json", result)
    print(result, flush=True)


def measure_speeds(bundle_directory, output_path, settings, timed_steps, jobs):
    with scoped_torch_state(jobs, select_device()):
        rows = compare_speeds(Bundle.open(bundle_directory), settings.model, settings.train, timed_steps, 1)
        write_json(output_path, {"device": describe_device(select_device()), "rows": rows})


def report_scores(bundle, output_directory):
    results = {path.parent: read_json(path) for path in sorted(output_directory.glob("*/seed-*/result.json"))}
    print_table("Each run, with the device shared among the parallel ones", list(results.values()))
    answers = {}
    for run_directory, result in results.items():
        table = pq.read_table(run_directory / "dev" / "answers.parquet", columns=["text", "f1", "forced_f1"])
        answers.setdefault(result["variant"], {})[result["seed"]] = table
    comparison, rows = DevSet(bundle).compare(answers), []
    for row in comparison["variants"]:
        runs = [result for result in results.values() if result["variant"] == row["variant"]]
        means = {metric: fmean(run[metric] for run in runs) for metric in METRICS}
        rows.append({"variant": row["variant"], "seeds": len(runs), **means, "F1 gain": format_gain(row)})
    print_table(f"Dev scores, and the gain over {comparison['baseline']} with its 95% interval", rows)
    for other, gains in comparison["full_over"].items():
        print(f"full over {other}: {format_gain(gains['all'])}")


def format_gain(gain):
    low, high = gain["interval"]
    return f"{gain['gain']:+.2f} ({low:+.2f} to {high:+.2f})"


def main():
    parser = build_bundle_parser(__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--variants", nargs="*", default=["text", "kge-bert", "parse", "full", TRAINER])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--parallel", type=int, default=1, help="the number of runs that share the device")
    options = parser.parse_args()
    settings = load_settings(options.config, parse_overrides(options.set))
    speeds_path = options.output_directory / "speeds.json"
    # A new process for each run returns its GPU memory when it ends.
    with ProcessPoolExecutor(options.parallel, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        if options.timed_steps and not speeds_path.exists():
            pool.submit(
                measure_speeds, options.bundle, speeds_path, settings, options.timed_steps, options.jobs
            ).result()
        futures = []
        for seed in range(options.seeds):
            for variant in options.variants:
                run_directory = options.output_directory / variant / f"seed-{seed}"
                if not (run_directory / "result.json").exists():
                    run_settings = settings.model, settings.train.with_overrides({"seed": seed})
                    jobs = max(options.jobs // options.parallel, 1)
                    futures.append(
                        pool.submit(train_and_score, options.bundle, run_directory, variant, *run_settings, jobs)
                    )
        for future in futures:
            future.result()
    if speeds_path.exists():
        speeds = read_json(speeds_path)
        print_table(f"Training speed on {speeds['device']}", speeds["rows"])
    report_scores(Bundle.open(options.bundle), options.output_directory)


if __name__ == "__main__":
    main()
