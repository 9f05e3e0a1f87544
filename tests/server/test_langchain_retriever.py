"""`kgebert.LangChainRetriever`, through LangChain's interface."""

import asyncio
import sys

import pytest
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool

import kgebert

QUESTION = "Which products does Maison Verlune supply?"


def test_documents_are_the_facts(backends, shop_directory, model_options):
    retriever = kgebert.LangChainRetriever(graph=shop_directory, k=3, tags=["shop"], **model_options)
    assert isinstance(retriever, BaseRetriever) and retriever.tags == ["shop"]
    documents = retriever.invoke(QUESTION)
    assert [{"text": item.page_content} | item.metadata for item in documents] == backends[0].facts.about(
        QUESTION, top=3
    )
    assert len(documents) == 3 and all("Maison Verlune" in item.page_content for item in documents)
    assert len(retriever.invoke(QUESTION, k=1)) == len(asyncio.run(retriever.ainvoke(QUESTION, k=1))) == 1
    assert retriever.batch([QUESTION, "zzz qqq", QUESTION]) == [documents, [], documents]
    assert documents[0].page_content in create_retriever_tool(retriever, "shop", "Facts.").invoke({"query": QUESTION})


def test_loaded_facts_are_shared_and_unknown_arguments_raise(backends):
    assert len(kgebert.LangChainRetriever(backends[0].facts).invoke(QUESTION)) == 5
    with pytest.raises(ValueError, match="top"):
        kgebert.LangChainRetriever(backends[0].facts, top=3)


def test_missing_extra_is_named_and_does_not_break_other_imports(monkeypatch):
    monkeypatch.delitem(sys.modules, "kgebert.api.langchain_retriever", raising=False)
    monkeypatch.setitem(sys.modules, "langchain_core.retrievers", None)
    assert all(getattr(kgebert, name) for name in kgebert.__all__)
    with pytest.raises(kgebert.KgebertError, match=r"kgebert\[langchain\]"):
        _ = kgebert.LangChainRetriever
