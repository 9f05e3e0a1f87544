"""The MCP tools over HTTP, through the SDK's client. test_command.py covers standard input."""

import asyncio
import json

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

QUESTION = "Which products does Maison Verlune supply?"


def run_session(client, function, mode="auto", headers=None):
    """Return the result of the coroutine `function` for an MCP client of the server behind the HTTP `client`."""

    async def connect_client():
        async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http_client:
            transport = streamable_http_client(str(client.base_url.join("mcp")), http_client=http_client)
            async with Client(transport, mode=mode) as session:
                return await function(session)

    return asyncio.run(connect_client())


def call_tool(client, name, **arguments):
    return run_session(client, lambda session: session.call_tool(name, arguments))


def list_tools(client, **options):
    return {tool.name: tool for tool in run_session(client, lambda session: session.list_tools(), **options).tools}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_tools_are_described_and_read_only(protected_client, token, mode):
    tools = list_tools(protected_client, mode=mode, headers={"Authorization": f"Bearer {token}"})
    assert tools.keys() == {"ask", "get_facts", "find_names", "get_schema"}
    for tool in tools.values():
        assert tool.description and tool.annotations.read_only_hint
        assert all(parameter["description"] for parameter in tool.input_schema["properties"].values())
    assert "context" not in tools["ask"].input_schema["properties"]


@pytest.mark.parametrize(("tool", "key"), [("ask", "answers"), ("get_facts", "facts"), ("get_schema", "relations")])
def test_following_next_offset_lists_everything(client, tool, key):
    arguments = {} if tool == "get_schema" else {"question": QUESTION}
    pages, offset = [], 0
    while offset is not None:
        result = call_tool(client, tool, **arguments, offset=offset, limit=2)
        assert json.loads(result.content[0].text) == result.structured_content
        pages.append(result.structured_content)
        offset = pages[-1]["next_offset"]
    expected = {
        "ask": lambda: client.post("/ask", json=arguments).json()["answers"],
        "get_facts": lambda: client.post("/facts", json=arguments).json(),
        "get_schema": lambda: client.get("/schema").json()["relations"],
    }[tool]()
    assert [item for page in pages for item in page[key]] == expected and len(expected) >= 5
    assert {page.get("total") or page["relation_count"] for page in pages} == {len(expected)}


def test_find_names(client):
    assert call_tool(client, "find_names", text="mason verlun").structured_content["names"][0] == "Maison Verlune"


def test_invalid_arguments_are_tool_errors_that_name_the_cause(client):
    for arguments, expected_text in [({"question": " "}, "is empty"), ({"question": "who", "limit": 0}, "limit")]:
        result = call_tool(client, "ask", **arguments)
        assert result.is_error and expected_text in result.content[0].text


def test_malformed_message_gets_a_client_error(client):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    response = client.post("/mcp", content=b"{", headers=headers)
    assert response.status_code == 400 and "\n" not in response.json()["error"]["message"]


def test_readers_offer_only_the_tools_that_they_support(reader_clients):
    (span_client, _), (choice_client, _) = reader_clients.values()
    assert [(name, "`context`" in tool.description) for name, tool in list_tools(span_client).items()] == [
        ("ask", True)
    ]
    assert list_tools(choice_client).keys() == {"ask", "get_facts"}
    arguments = {"question": "What does the otter hunt?", "choices": ["fish", "frog"]}
    assert call_tool(choice_client, "ask", **arguments).structured_content["answer"] == "fish"
    assert (
        call_tool(choice_client, "get_facts", **arguments).structured_content["facts"][0]["text"] == "Otter hunts fish."
    )
