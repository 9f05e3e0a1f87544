"""The Python API. Each name is imported lazily, so a GPU host needs none of the pipeline's libraries."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .dataset import Dataset as Dataset
    from .embedding import embed_deepwalk as embed_deepwalk
    from .embedding import embed_glove as embed_glove
    from .embedding import embed_transe as embed_transe
    from .evaluation import check as check
    from .evaluation import score as score
    from .facts import Facts as Facts
    from .langchain_retriever import LangChainRetriever as LangChainRetriever
    from .model_registry import models as models
    from .project import Project as Project
    from .reader import Reader as Reader
    from .training import ablate as ablate
    from .training import train as train
    from .validation import check_graph as check_graph

# public name -> the module that defines it
NAMES = {
    "check_graph": "validation",
    "Dataset": "dataset",
    "embed_deepwalk": "embedding",
    "embed_glove": "embedding",
    "embed_transe": "embedding",
    "models": "model_registry",
    "Facts": "facts",
    "Project": "project",
    "Reader": "reader",
    "check": "evaluation",
    "score": "evaluation",
    "ablate": "training",
    "train": "training",
}
_OPTIONAL_NAMES = {"LangChainRetriever": "langchain_retriever"}  # these need an extra, so `import *` omits them


def __getattr__(name: str) -> Any:
    module_names = NAMES | _OPTIONAL_NAMES
    if name not in module_names:
        raise AttributeError(f"module 'kgebert' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{module_names[name]}", __name__), name)
