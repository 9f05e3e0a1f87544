"""Facts as LangChain documents. langchain-core is an optional extra."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError
from .facts import Facts
from .options import DataSource
from .reader import Reader

try:
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import run_in_executor
except ModuleNotFoundError:
    raise KgebertError("LangChainRetriever needs langchain-core; install the extra kgebert[langchain]") from None


class LangChainRetriever(BaseRetriever):
    """Retrieves one `Document` for each fact: its sentence, with its `triples` and `score` as metadata.

    The arguments are those of `Facts`, and `model` may also be a `Facts`. `k` is the most documents for a question, by
    default facts.top, and `invoke` can override it. `fields` are those of `BaseRetriever`, such as `tags`.
    """

    model_config = {"extra": "forbid"}

    facts: Facts
    k: int | None = None
    _lock: threading.Lock

    def __init__(
        self,
        model: str | Path | Reader | Facts | None = None,
        config: str | Path = "full",
        settings: Mapping[str, Any] | None = None,
        workdir: str | Path = "work",
        jobs: int = 0,
        graph: DataSource = None,
        k: int | None = None,
        **fields: Any,
    ) -> None:
        facts = model if isinstance(model, Facts) else Facts(model, config, settings, workdir, jobs, graph)
        fields |= {"facts": facts, "k": k}
        super().__init__(**fields)
        self._lock = threading.Lock()  # `batch` and `ainvoke` use threads, and `Facts` is not thread-safe

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, k: int | None = None
    ) -> list[Document]:
        with self._lock:
            facts = self.facts.about(query, top=self.k if k is None else k)
        return [
            Document(fact["text"], metadata={key: value for key, value in fact.items() if key != "text"})
            for fact in facts
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, k: int | None = None
    ) -> list[Document]:
        return await run_in_executor(None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), k=k)
