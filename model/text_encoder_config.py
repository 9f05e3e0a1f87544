"""Reads a sentence-transformers model's configuration without importing that library, which takes seconds."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

from .settings import DEFAULT_TEXT_ENCODER

_MEAN_POOLING_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])


def is_mean_pooled(encoder: str, max_token_count: int) -> bool:
    """Whether `encoder`'s embedding is the mean of its outputs for the first `max_token_count` tokens of the bare text.

    That is also assumed of a model without modules.json. Raises ValueError for a configuration that
    sentence-transformers would replace with a default.
    """
    if encoder == DEFAULT_TEXT_ENCODER and not Path(encoder).is_dir():
        return True  # needs no request, and no file that an offline cache may lack
    modules = _read_config(encoder, "modules.json")
    if not modules:
        return True
    model_config = _read_config(encoder, "config_sentence_transformers.json")
    _validate_config(encoder, modules, model_config)

    module_types = [_get_module_type(module) for module in modules]
    if module_types not in _MEAN_POOLING_MODULES or modules[0]["path"]:
        return False
    if any(model_config.get("prompts", {}).values()) or model_config.get("truncate_dim"):
        return False
    if _get_pooling_modes(_read_module_config(encoder, modules[1])) not in (["mean"], ["mean_tokens"]):
        return False
    transformer_config = _read_config(encoder, "sentence_bert_config.json")
    max_sequence_length = transformer_config.pop("max_seq_length", None) or 0
    return max_sequence_length >= max_token_count and not any(transformer_config.values())


def _validate_config(encoder: str, modules: list[dict[str, Any]], model_config: dict[str, Any]) -> None:
    model_type = model_config.get("model_type", "SentenceTransformer")
    if model_type != "SentenceTransformer":
        raise ValueError(f"its model_type is {model_type}, not SentenceTransformer")
    for module in modules:
        if _get_module_type(module) == "Dense":
            activation = _read_module_config(encoder, module).get("activation_function")
            if activation and not activation.startswith("torch."):
                raise ValueError(f"its activation_function {activation} is custom code, which kgebert does not run")


def _get_module_type(module: dict[str, Any]) -> str:
    """The class name for a module of sentence-transformers itself, and otherwise the full import path."""
    import_path = module["type"]
    return import_path.rpartition(".")[2] if import_path.startswith("sentence_transformers.") else import_path


def _get_pooling_modes(config: dict[str, Any]) -> list[str]:
    """Current releases store `pooling_mode`, and earlier ones a flag for each mode."""
    if "pooling_mode" in config:
        return [config["pooling_mode"]]
    prefix = "pooling_mode_"
    return [key.removeprefix(prefix) for key, is_enabled in config.items() if key.startswith(prefix) and is_enabled]


def _read_module_config(encoder: str, module: dict[str, Any]) -> dict[str, Any]:
    return _read_config(encoder, str(PurePosixPath(module["path"], "config.json")))


def _read_config(encoder: str, file_name: str) -> Any:
    """The parsed file, or {} if the model has no such file."""
    path = _find_file(encoder, file_name)
    return json.loads(path.read_bytes()) if path else {}


def _find_file(encoder: str, file_name: str) -> Path | None:
    """None only if the file is known to be absent. An unreachable hub raises, so it never implies mean pooling."""
    if Path(encoder).is_dir():
        path = Path(encoder, file_name)
        return path if path.exists() else None
    cached_path = try_to_load_from_cache(encoder, file_name)
    if cached_path is _CACHED_NO_EXIST:
        return None
    try:
        return Path(cached_path or hf_hub_download(encoder, file_name))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        response = getattr(error.__cause__, "response", None)
        if response is not None and response.status_code == 404:  # a mirror omits the hub's error code
            return None
        raise FileNotFoundError(f"its {file_name} is not cached, and the Hugging Face hub is unreachable") from None
