"""Prediction from text to answers, beside transformers in fp32 and ONNX Runtime in int8, both sorted by length.

python benchmarks/prediction.py dev-v2.0.json deepset/tinyroberta-squad2 --questions 500

`--onnx DIRECTORY` adds ONNX Runtime (pip install onnx onnxruntime), and keeps the exported model in that directory.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from measure import print_table, time_call
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from kgebert.model.precision import has_cpu_extension
from kgebert.model.reader.predictor import Predictor
from kgebert.model.settings import ModelSettings
from kgebert.model.tasks.span import TASK
from kgebert.pipeline.questions.reader import Questions, read_questions

ScoreFunction = Callable[[dict[str, np.ndarray]], Any]  # a padded batch -> start and end scores


def predict_with_baseline(
    score_batch: ScoreFunction, batch_size: int, tokenizer: Any, settings: ModelSettings, questions: Questions
) -> dict[str, str]:
    """Written without kgebert's windows or decoder, so that it checks them too."""
    items = questions.items
    windows = tokenizer(
        [item.text for item in items],
        [item.context for item in items],
        truncation="only_second",
        max_length=settings.window,
        stride=settings.stride,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    span_lengths = np.arange(settings.window) - np.arange(settings.window)[:, None]
    is_valid_span = (span_lengths >= 0) & (span_lengths < settings.longest_answer)
    length_mask = np.where(is_valid_span, 0, -np.inf).astype(np.float32)
    order = np.argsort([len(ids) for ids in windows["input_ids"]]).tolist()
    best_spans: dict[str, tuple[float, str]] = {}
    null_scores: dict[str, float] = {}
    for rows in (order[offset : offset + batch_size] for offset in range(0, len(order), batch_size)):
        batch = {name: [windows[name][row] for row in rows] for name in tokenizer.model_input_names}
        for row, starts, ends in zip(rows, *score_batch(dict(tokenizer.pad(batch, return_tensors="np"))), strict=True):
            context_mask = np.array([0 if side == 1 else -np.inf for side in windows.sequence_ids(row)], np.float32)
            token_count = len(context_mask)
            scores = (
                (starts[:token_count] + context_mask)[:, None]
                + (ends[:token_count] + context_mask)
                + length_mask[:token_count, :token_count]
            )
            start, end = divmod(int(scores.argmax()), token_count)
            item = items[windows["overflow_to_sample_mapping"][row]]
            offsets = windows["offset_mapping"][row]
            candidate = (scores[start, end], item.context[offsets[start][0] : offsets[end][1]].strip())
            best_spans[item.id] = max(best_spans.get(item.id, candidate), candidate)
            null_scores[item.id] = min(null_scores.get(item.id, np.inf), starts[0] + ends[0])
    return {id: text if score > null_scores[id] else "" for id, (score, text) in best_spans.items()}


def score_with_torch(model: Any, batch: dict[str, np.ndarray]) -> list[np.ndarray]:
    with torch.inference_mode():
        return [logits.numpy() for logits in model(**{name: torch.from_numpy(ids) for name, ids in batch.items()})[:2]]


def load_onnx_scorer(name: str, tokenizer: Any, directory: Path, jobs: int) -> ScoreFunction:
    """With ONNX Runtime's own fusions for transformers, and its dynamic quantisation."""
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    # ONNX Runtime advises this for CPUs without VNNI, whose sums would overflow.
    reduce_range = not has_cpu_extension("avx512_vnni")
    fp32_path = directory / "fp32.onnx"
    quantized_path = directory / f"int{8 - reduce_range}.onnx"
    if not fp32_path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        model = AutoModelForQuestionAnswering.from_pretrained(name, attn_implementation="eager")
        sample = dict(tokenizer(["a", "a b"], ["b", "c d"], padding=True, return_tensors="pt"))
        names = {"input_names": list(sample), "output_names": ["starts", "ends"]}
        axes = {key: {0: "batch", 1: "token"} for key in (*sample, "starts", "ends")}
        torch.onnx.export(
            model, (), fp32_path, kwargs=sample, dynamic_axes=axes, opset_version=17, dynamo=False, **names
        )
        optimize_model(
            str(fp32_path), "bert", model.config.num_attention_heads, model.config.hidden_size, opt_level=0
        ).save_model_to_file(str(fp32_path))
    if not quantized_path.exists():
        extra_options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(
            fp32_path, quantized_path, ["MatMul", "Attention"], True, reduce_range, extra_options=extra_options
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = jobs
    return partial(onnxruntime.InferenceSession(quantized_path, options).run, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", help="a Hugging Face question-answering checkpoint, or a `text` model")
    parser.add_argument("--questions", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8], help="the baselines' batch sizes")
    parser.add_argument("--onnx", type=Path)
    parser.add_argument("--jobs", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.jobs)
    questions = Questions(random.Random(0).sample(read_questions([options.data], {}).items, options.questions))
    predictor = Predictor(options.model, ModelSettings(), options.jobs)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    baselines = {
        "transformers, fp32": partial(score_with_torch, AutoModelForQuestionAnswering.from_pretrained(options.model))
    }
    if options.onnx:
        baselines["ONNX Runtime, int8"] = load_onnx_scorer(options.model, tokenizer, options.onnx, options.jobs)

    def predict_with_kgebert(selected_questions: Questions) -> dict[str, str]:
        return {
            answer.id: answer.text for shard in selected_questions.iter_shards() for answer in predictor.predict(shard)
        }

    systems = {
        f"{name}, batches of {batch_size}": partial(
            predict_with_baseline, score_batch, batch_size, tokenizer, predictor.settings
        )
        for name, score_batch in baselines.items()
        for batch_size in options.batch
    } | {f"kgebert, {predictor.runner.precision}": predict_with_kgebert}
    for predict in systems.values():
        predict(Questions(questions.items[:4]))
    rounds = [[time_call(partial(predict, questions)) for predict in systems.values()] for _ in range(options.rounds)]
    seconds = [median(elapsed for _, elapsed in runs) for runs in zip(*rounds, strict=True)]
    rows = [
        {
            "side": name,
            "questions/s": len(predictions) / elapsed,
            "kgebert / this": elapsed / seconds[-1],
            "F1": TASK.compute_metrics(questions.get_gold_answers(), predictions)["f1"],
            "answers as the first": sum(predictions[id] == text for id, text in rounds[0][0][0].items()),
        }
        for name, (predictions, _), elapsed in zip(systems, rounds[0], seconds, strict=True)
    ]
    print_table(f"{options.model}, {options.jobs} threads, {options.questions} questions", rows)


if __name__ == "__main__":
    main()
