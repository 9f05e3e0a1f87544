"""Compares the variants' answers to the dev questions, overall and by slice."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...base.errors import KgebertError
from ...bundle.bundle import Bundle
from ...bundle.schema import SCHEMAS
from ...bundle.shard import Shard, compute_question_offsets, group_question_rows
from ..dev_metrics import compute_counted_mask
from ..tasks.registry import get_task
from .significance import compute_paired_gain

Runs = Mapping[int, pa.Table]  # seed -> the columns of answers.parquet


class DevSet:
    """For each dev question: its group, and whether it is counted, answerable, and linked by a one-hop path."""

    def __init__(self, bundle: Bundle, is_trained: bool = True) -> None:
        self.bundle = bundle
        self.task = get_task(bundle.task)
        group_ids: list[int] = []
        golds: list[Any] = []
        linked: list[bool] = []
        table_names = ["paragraphs", "questions"] if bundle.adjacency else ["paragraphs", "questions", "paths"]
        for shard in bundle.iter_shards("dev", *table_names) if bundle.count_questions("dev") else ():
            first_rows = compute_question_offsets(shard)[:-1]
            _, fine_keys = self.task.get_group_keys(shard, first_rows)
            group_ids += map(hash, fine_keys)
            golds += map(self.task.get_gold, group_question_rows(shard))
            linked += _compute_linked_mask(shard, first_rows).tolist()
        if all(gold is None for gold in golds):
            raise KgebertError(f"{bundle.directory}: has no labelled dev questions to compare the variants on")
        labelled_mask = np.array([gold is not None for gold in golds])
        self.counted_mask, self.overlap_metrics = compute_counted_mask(bundle, labelled_mask, is_trained)
        self.group_ids = np.array(group_ids)
        self.answerable_mask = np.array([bool(gold) for gold in golds])
        self.linked_mask = np.array(linked)

    def compare(self, runs: Mapping[str, Runs]) -> dict[str, Any]:
        """Return the comparison for ablation.json. `runs` is keyed by variant."""
        slices = {
            variant: {seed: self._compute_slices(tables[seed]) for seed in sorted(tables)}
            for variant, tables in runs.items()
        }
        baseline = "text" if "text" in runs else next(iter(runs))
        masks = {slice_name: mask for slice_name, (mask, _) in next(iter(slices[baseline].values())).items()}

        def stack_scores(variant: str, slice_name: str, seeds: list[int]) -> np.ndarray:
            """Return (seeds, questions) percentages."""
            return np.array([100.0 * slices[variant][seed][slice_name][1][masks[slice_name]] for seed in seeds])

        def compute_gains(variant: str, control: str) -> dict[str, Any]:
            """Use the seeds that both have. If there are none, use equally many of each."""
            seeds, control_seeds = list(slices[variant]), list(slices[control])
            shared_pairs = [(seed, seed) for seed in seeds if seed in control_seeds]
            pairs = shared_pairs or list(zip(seeds, control_seeds, strict=False))
            seeds, control_seeds = map(list, zip(*pairs, strict=True))
            return {
                slice_name: compute_paired_gain(
                    stack_scores(variant, slice_name, seeds),
                    stack_scores(control, slice_name, control_seeds),
                    self.group_ids[mask],
                )
                for slice_name, mask in masks.items()
            }

        rows = []
        for variant in runs:
            gains = compute_gains(variant, baseline)
            seeds = list(slices[variant])
            metrics = {name: _summarize_runs(stack_scores(variant, name, seeds)) | gains[name] for name in masks}
            rows.append({"variant": variant, **metrics["all"], "slices": metrics})
        counts = {slice_name: int(mask.sum()) for slice_name, mask in masks.items()}
        full_controls = [control for control in runs if control != "full" and "full" in runs]
        parse_controls = [control for control in ("text", "match") if {"parse", control} <= set(runs)]
        return {
            "bundle": self.bundle.hash_content(),
            "metric": self.task.metric_label,
            "baseline": baseline,
            "control": self.task.control_variant,
            "complete_control": self.bundle.format_version > 1,
            "questions": counts,
            **self.overlap_metrics,
            "always_abstain": 100 * counts.get("NoAns", 0) / counts["all"] if "AvNA" in counts else None,
            "variants": rows,
            "full_over": {control: compute_gains("full", control) for control in full_controls},
            "parse_over": {control: compute_gains("parse", control) for control in parse_controls},
        }

    def _compute_slices(self, table: pa.Table) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return slice name -> (mask, scores), both (questions,), for each slice that is not empty."""
        answers = {name: table[name].to_numpy() for name in table.column_names} | {"answerable": self.answerable_mask}
        slices = {
            "all": (self.counted_mask, answers["f1"]),
            **(self.task.compute_slices(answers) if "forced_f1" in answers else {}),
            "covered": (self.linked_mask, answers["f1"]),
        }
        return {
            slice_name: (mask & self.counted_mask, scores)
            for slice_name, (mask, scores) in slices.items()
            if (mask & self.counted_mask).any()
        }


def _compute_linked_mask(shard: Shard, first_rows: np.ndarray) -> np.ndarray:
    """Return whether each question that starts at `first_rows` has a one-hop path."""
    paths = shard.tables.get("paths", SCHEMAS["paths"].empty_table())
    linked_rows = paths["question"].filter(pc.equal(pc.list_value_length(paths["relations"]), 1)).to_numpy()
    linked_questions = np.searchsorted(first_rows, linked_rows, "right") - 1
    return np.isin(np.arange(len(first_rows)), linked_questions)


def _summarize_runs(scores: np.ndarray) -> dict[str, Any]:
    """`scores` is (seeds, questions)."""
    run_means = scores.mean(axis=1)
    return {
        "mean": float(run_means.mean()),
        "spread": float(run_means.std(ddof=1)) if len(run_means) > 1 else None,
        "runs": run_means.tolist(),
    }
