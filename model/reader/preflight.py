"""Detects, before the pipeline runs, the errors that would stop a reader's training after it."""

from ...base.errors import KgebertError
from ..device import scoped_torch_state, select_training_device
from ..encoders.loading import load_encoder
from ..input_spec import InputSpec
from ..metadata import read_metadata
from ..settings import ModelSettings
from .data.windows import Windower


def check_reader(settings: ModelSettings) -> None:
    with scoped_torch_state(1, select_training_device()):
        read_metadata(settings.encoder)
        encoder, tokenizer, _ = load_encoder(settings.encoder, settings.window)
    Windower(tokenizer, settings, InputSpec())
    embedding_count = encoder.get_input_embeddings().num_embeddings
    if len(tokenizer) > embedding_count:
        raise KgebertError(
            f"{settings.encoder}: its tokenizer has {len(tokenizer):,} tokens, but its weights {embedding_count:,}"
        )
