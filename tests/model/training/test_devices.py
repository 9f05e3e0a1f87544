"""The GPU code paths that can be tested without a GPU, and the precisions on a CPU."""

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kgebert.base.errors import KgebertError
from kgebert.base.file_io import read_json, write_json
from kgebert.bundle.bundle import Bundle
from kgebert.model import precision
from kgebert.model.encoders.loading import load_encoder
from kgebert.model.encoders.packed_attention import Groups
from kgebert.model.reader.abstention_distillation import AbstentionDistillation
from kgebert.model.reader.batch_inference import InferenceRunner
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.features.registry import build_input_spec
from kgebert.model.reader.network import Network, compute_summed_loss
from kgebert.model.reader.predictor import Predictor
from kgebert.model.reader.trainer import train

CPU, META = torch.device("cpu"), torch.device("meta")


def _build_reader(bundle, model):
    """Return a network whose added weights are all non-zero, and the dev examples."""
    torch.manual_seed(0)
    opened_bundle = Bundle.open(bundle)
    encoder, tokenizer, _ = load_encoder(model.encoder, model.window)
    network = Network(encoder, model, input_spec := build_input_spec(model, opened_bundle))
    for weight in network.added.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    return network, Examples.from_split(opened_bundle, "dev", Windower(tokenizer, model, input_spec))


class _SingleDeviceMode(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor) and leaf.ndim]
        assert len({tensor.device for tensor in tensors}) <= 1, operation
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("signal_name", ["text", "choice"])
def test_no_tensor_is_left_on_the_cpu(signal_name, bundles, model):
    network, examples = _build_reader(bundles[signal_name], model)
    network, indices = network.to(META).train(), np.arange(9)
    with _SingleDeviceMode():
        batch = examples.build_batch(indices, META)
        scores = network(batch)
        distillation_loss = (
            AbstentionDistillation(examples, indices, 0).compute_loss(scores, batch, indices)
            if signal_name == "text"
            else 0
        )
        (compute_summed_loss(scores, batch) + distillation_loss).backward()
        assert examples.task.decode_scores(scores.detach(), model).shape == (9, 6)
    # Several processes would wait for the gradient of a weight that is left unused.
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize(("signal_name", "uses_grouped_attention"), [("path", False), ("path", True), ("choice", True)])
def test_bf16_learns_with_every_feature(
    signal_name, uses_grouped_attention, bundles, model, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "kgebert.model.encoders.packed_attention.attends_per_window", lambda _: not uses_grouped_attention
    )
    if not uses_grouped_attention:
        monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    monkeypatch.setattr("kgebert.model.encoders.packed_attention._WIDTH_STEP", 8)
    metrics = train(bundles[signal_name], tmp_path, model, quick.with_overrides({"precision": "bf16", "epochs": 1}), 1)
    assert metrics["precision"] == "bf16" and metrics.get("f1", metrics.get("accuracy")) > 90


def test_an_accelerator_gets_a_few_widths_and_little_padding():
    lengths = np.random.default_rng(0).lognormal(5.1, 0.35, 500).astype(int).clip(max=384).tolist()
    groups = Groups.from_lengths(lengths, CPU)
    token_indices = torch.cat([group_indices.ravel() for group_indices in groups.token_indices])
    assert len(groups.token_indices) <= 6 and len(token_indices) < 1.25 * sum(lengths)
    assert token_indices[groups.output_indices].tolist() == list(range(sum(lengths)))


def test_no_kernel_is_fetched_from_the_hub(tiny_encoder, monkeypatch):
    load = transformers.AutoModelForQuestionAnswering.from_pretrained
    load_options = {}
    monkeypatch.setattr(
        transformers.AutoModelForQuestionAnswering,
        "from_pretrained",
        lambda source, **options: load_options.update(options) or load(source, **options),
    )
    assert not load_encoder(tiny_encoder, 32)[0].use_kernels and load_options["use_kernels"] is False


def test_a_gpu_that_cannot_be_used_stops_training(bundles, model, quick, tmp_path, monkeypatch, capsys):
    ones = torch.ones

    def raise_driver_error(*sizes, **options):
        if options.get("device") == "cuda":
            raise RuntimeError("The NVIDIA driver on your system is too old")
        return ones(*sizes, **options)

    monkeypatch.delenv("ACCELERATE_USE_CPU", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raise_driver_error)
    with pytest.raises(KgebertError, match="too old.*ACCELERATE_USE_CPU"):
        train(bundles["text"], tmp_path, model, quick, 1)
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    train(bundles["text"], tmp_path, model, quick.with_overrides({"epochs": 0}), 1, score_dev=False)
    assert "training on the CPU (threads: 1) in fp32" in capsys.readouterr().err


def test_training_continues_when_the_compiler_fails(bundles, model, quick, tmp_path, monkeypatch, capsys):
    def raise_compiler_error(*_, **__):
        raise OSError("no C compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: raise_compiler_error)
    assert train(bundles["path"], tmp_path, model, quick.with_overrides({"compile": "on", "epochs": 1}), 1)["f1"] > 90
    assert "without torch.compile, which failed: no C compiler" in capsys.readouterr().err


def test_inference_halves_a_micro_batch_that_runs_out_of_memory(bundles, model, monkeypatch):
    (network, examples), forward = _build_reader(bundles["text"], model), Network.forward
    runner, indices = InferenceRunner(network, "fp32"), np.arange(101)
    expected = runner.decode_examples(examples, indices, model)

    def forward_with_token_limit(self, batch):
        if len(batch.ids) > max_tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch)

    monkeypatch.setattr(Network, "forward", forward_with_token_limit)
    max_tokens = 90
    np.testing.assert_allclose(runner.decode_examples(examples, indices, model).tolist(), expected.tolist(), atol=1e-5)
    max_tokens = 5
    with pytest.raises(KgebertError, match="ran out of memory"):
        runner.decode_examples(examples, indices, model)


@pytest.fixture(scope="module")
def wide_model(tiny_encoder, model, tmp_path_factory):
    """Wide enough for int8, and with a feature far larger than the rest, as trained encoders have."""
    torch.manual_seed(0)
    config = transformers.BertConfig.from_pretrained(tiny_encoder, hidden_size=256, intermediate_size=320)
    encoder, directory = transformers.BertForQuestionAnswering(config), tmp_path_factory.mktemp("wide")
    encoder.bert.embeddings.LayerNorm.bias.data[7] = 20
    encoder.save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(directory)
    return model.with_overrides({"encoder": str(directory)})


@pytest.mark.parametrize(("requested_precision", "extensions"), [("auto", True), ("auto", False), ("bf16", True)])
def test_low_precision_scores_are_close_and_independent_of_the_batch(
    requested_precision, extensions, wide_model, bundles, monkeypatch
):
    if not extensions:
        monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    network, examples = _build_reader(bundles["text"], wide_model)
    runner, indices = InferenceRunner(network, requested_precision), np.arange(40)
    if runner.precision != {"auto": "int8"}.get(requested_precision, requested_precision):
        pytest.skip("this CPU has no int8 kernels")

    def compute_scores(runner, indices):
        return runner.map_scores(examples, indices, lambda logits: logits[:, [0, 5, 6]].flatten(1))

    quantized, exact = compute_scores(runner, indices), compute_scores(InferenceRunner(network, "fp32"), indices)
    assert 0 < (quantized - exact).std() < 0.05 * (exact - exact.mean(0)).std()
    unbatched = np.concatenate([compute_scores(runner, indices[[row]]) for row in indices])
    np.testing.assert_allclose(unbatched, quantized, atol=1e-5)


@pytest.mark.parametrize(
    ("capabilities", "family", "hidden_size", "expected"),
    [
        (["avx512_bf16"], "roberta", 768, ("bf16", "int8")),
        ([], "roberta", 768, ("fp32", "int8")),
        (["avx512_bf16"], "modernbert", 768, ("bf16", "bf16")),
        (["avx512_bf16"], "bert", 32, ("fp32", "fp32")),
    ],
)
def test_auto_precision_depends_on_the_cpu(capabilities, family, hidden_size, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(capabilities, True))
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    arguments = "auto", CPU, transformers.AutoConfig.for_model(family, hidden_size=hidden_size)
    assert (
        precision.select_training_precision(*arguments),
        precision.select_inference_precision(*arguments),
    ) == expected


def test_a_model_of_format_version_1_predicts_in_fp32(wide_model, bundles, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    train(bundles["text"], tmp_path, wide_model, quick.with_overrides({"epochs": 0}), 1, score_dev=False)
    assert Predictor(tmp_path, wide_model, 1, "bf16").runner.precision == "bf16"
    metadata = read_json(tmp_path / "kgebert.json")
    del metadata["run"]
    write_json(tmp_path / "kgebert.json", metadata | {"format_version": 1})
    assert Predictor(tmp_path, wide_model, 1).runner.precision == "fp32"
