"""Training and ablation, whose only input is a bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError, convert_os_errors
from ..base.parallel import resolve_job_count
from ..base.progress import console
from ..bundle.bundle import Bundle
from ..model.metadata import read_ranker_metadata
from ..model.registry import get_model_spec
from ..model.tasks.registry import validate_same_task
from ..pipeline.engine.latest_model import record_latest_model
from ..pipeline.stored_settings import check_settings_unchanged
from ..settings import Settings, list_override_keys, load_settings

StrPath = str | Path
Overrides = Mapping[str, Any] | None


@convert_os_errors
def train(
    bundle: StrPath,
    out: StrPath,
    config: StrPath = "full",
    settings: Overrides = None,
    jobs: int = 0,
    workdir: StrPath | None = None,
) -> dict[str, Any]:
    """Train a model on `bundle`, or resume, and return its metrics. It becomes the `latest` model of `workdir`."""
    resolved_settings, loaded_bundle = _load_settings_and_bundle(bundle, config, settings)
    metrics = get_model_spec(loaded_bundle.task).train(
        loaded_bundle, Path(out), resolved_settings.model, resolved_settings.train, resolve_job_count(jobs), True
    )
    if workdir is not None:
        record_latest_model(Path(workdir), Path(out))
    return metrics


@convert_os_errors
def ablate(
    bundle: StrPath,
    out: StrPath,
    variants: Sequence[str] | None = None,
    seeds: int = 3,
    config: StrPath = "full",
    settings: Overrides = None,
    jobs: int = 0,
    language_model: StrPath | None = None,
    model: StrPath | None = None,
    workdir: StrPath = "work",
) -> list[dict[str, Any]]:
    """Train each variant with each seed, or resume, and report whether the graph improved the score.

    With `language_model`, train nothing, and report whether facts improve that model's score. `model` then optionally
    ranks the facts.
    """
    resolved_settings, loaded_bundle = _load_settings_and_bundle(bundle, config, settings)
    if language_model:
        if variants:
            raise KgebertError("--language-model has its own three variants; leave --variants out")
        ranker = _resolve_ranker(model, workdir, loaded_bundle) if model else None
        from ..model.ablation.language_model import ablate_language_model

        return ablate_language_model(
            loaded_bundle, Path(out), str(language_model), ranker, resolved_settings.facts, resolve_job_count(jobs)
        )
    if model:
        raise KgebertError("--model ranks the facts for --language-model; give that too, or leave it out")
    from ..model.ablation.run import run_ablation

    return run_ablation(
        Path(bundle),
        Path(out),
        list(variants or ()),
        seeds,
        resolved_settings.model,
        resolved_settings.train,
        resolve_job_count(jobs),
    )


def _resolve_ranker(model: StrPath, workdir: StrPath, bundle: Bundle) -> Path:
    """Return the directory of `model`, after validating that it can rank the facts of `bundle`."""
    from .model_registry import resolve_model

    model_directory = Path(resolve_model(model, workdir))
    input_spec = read_ranker_metadata(model_directory).input_spec
    validate_same_task(input_spec.task, bundle.task, model)
    if input_spec.wording and input_spec.wording != bundle.relation_texts:
        raise KgebertError(f"{model}: was trained on a graph with other relations than {bundle.directory}")
    return model_directory


def _load_settings_and_bundle(bundle_path: StrPath, config: StrPath, overrides: Overrides) -> tuple[Settings, Bundle]:
    """Load both, and raise if one of `overrides` contradicts a setting that the bundle was built with."""
    settings = load_settings(config, overrides)
    bundle = Bundle.open(Path(bundle_path))
    bundle_settings = bundle.made_with | bundle.graph.get("settings", {})
    override_keys = list_override_keys(overrides)
    split_keys = [key for key in override_keys if key in ("data.train", "data.dev")]
    if split_keys and not bundle_settings:
        console.print(
            f"{split_keys[0]} is not used: the questions are those in {bundle_path}, "
            "which does not say where they came from"
        )
    advice = "build another with `kgebert run bundle`"
    check_settings_unchanged(
        override_keys, settings.to_flat_dict(), settings.data, bundle_settings, bundle_path, advice
    )
    return settings, bundle
