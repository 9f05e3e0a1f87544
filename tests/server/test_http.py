"""The HTTP API of a real server."""

import csv
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kgebert import KgebertError
from kgebert.model.kgqa.executor import Executor
from kgebert.server.middleware import MAX_BODY_BYTES
from kgebert.server.service import Service

QUESTION = "Which products does Maison Verlune supply?"
JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def products(shop_directory):
    with (shop_directory / "products.csv").open() as file:
        return list(csv.DictReader(file))


def get_names(result):
    return [answer["name"] for answer in result["answers"]]


def assert_error_line(response, status, expected_text):
    assert response.status_code == status
    (message,) = response.json().values()
    assert expected_text in message and message.isprintable() and len(message) <= 400


def test_ask_and_facts_return_the_json_of_the_commands(client, backends, products):
    result = client.post("/ask", json={"question": QUESTION}).json()
    assert set(get_names(result)) == {row["name"] for row in products if row["supplier_id"] == "1"}
    assert result == json.loads(json.dumps(backends[0].reader.ask(QUESTION)))
    facts = client.post("/facts", json={"question": QUESTION, "top": 2}).json()
    assert len(facts) == 2 and facts == json.loads(json.dumps(backends[0].facts.about(QUESTION, top=2)))


def test_pages_cover_the_whole_result(client):
    expected = get_names(client.post("/ask", json={"question": QUESTION}).json())
    bodies = [{"question": QUESTION, "max_answers": 2, "offset": offset} for offset in range(0, 8, 2)]
    pages = [client.post("/ask", json=body).json() for body in bodies]
    assert [name for page in pages for name in get_names(page)] == expected
    assert {page["total"] for page in pages} == {5}
    assert all(answer["path"] for page in pages for answer in page["answers"])


def test_result_that_exceeds_the_default_page_has_its_total(client, service, monkeypatch):
    ask_question = service.ask_question

    def ask_with_smaller_default(body):
        vars(body)["max_answers"] = 3  # unlike an assignment, this leaves the field unset
        return ask_question(body)

    monkeypatch.setattr(service, "ask_question", ask_with_smaller_default)
    result = client.post("/ask", json={"question": QUESTION}).json()
    assert (len(result["answers"]), result["total"]) == (3, 5)


def test_concurrent_clients_get_the_answers_of_predict(client, backends, products):
    questions = [f"What is the unit price of {row['name']}?" for row in products[:22]] + [QUESTION, "zzz qqq"]
    expected = backends[0].reader.predict([{"question": question} for question in questions])
    with ThreadPoolExecutor(16) as pool:
        *responses, invalid_response = pool.map(
            lambda question: client.post("/ask", json={"question": question}), [*questions, " "]
        )
    assert [get_names(response.json()) for response in responses] == list(expected.values())
    assert len({response.json()["answer"] for response in responses}) > 20
    assert_error_line(invalid_response, 400, "the question is empty")


def test_blocked_query_delays_neither_its_batch_nor_health(client, backends, monkeypatch):
    slow_node = backends[0].reader.session.predictor.graph.adjacency.names.to_pylist().index("Cellar Blue")
    is_blocked, release = threading.Event(), threading.Event()
    execute = Executor.execute

    def execute_blocking(executor, query, cache=None):
        if slow_node in getattr(query[0], "nodes", ()):
            is_blocked.set()
            assert release.wait(100)
        return execute(executor, query, cache)

    monkeypatch.setattr(Executor, "execute", execute_blocking)
    questions = [QUESTION] * 4 + ["What is the unit price of Cellar Blue?"] + [QUESTION] * 4
    with ThreadPoolExecutor(len(questions)) as pool:
        futures = [pool.submit(client.post, "/ask", json={"question": question}) for question in questions]
        slow_future = futures.pop(4)
        try:
            assert is_blocked.wait(60)
            assert {future.result(60).json()["status"] for future in futures} == {"answered"}
            assert client.get("/health").json() == {"status": "ok"}
            assert not slow_future.done()
        finally:
            release.set()
        assert float(slow_future.result().json()["answer"]) == 18.9


def test_schema_and_its_examples(client, products):
    schema = client.get("/schema").json()
    assert sorted(item["count"] for item in schema["classes"]) == [4, 7, len(products)]
    assert schema["example_questions"]
    for question in schema["example_questions"]:
        assert client.post("/ask", json={"question": question}).json()["status"] == "answered"


def test_openapi_describes_the_public_routes_and_the_keys_of_an_answer(client):
    document = client.get("/openapi.json").json()
    assert document["paths"].keys() == {"/health", "/schema", "/ask", "/facts"}
    result = client.post("/ask", json={"question": "How many products are there?", "offset": 0}).json()
    assert result.keys() <= document["components"]["schemas"]["AskResult"]["properties"].keys()


@pytest.mark.parametrize("path", ["/ask", "/facts", "/view"])
@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        (b"", "must be a JSON object"),
        (b'{"question": ', "not valid JSON"),
        (b'["who"]', "must be a JSON object"),
        (b'{"question": "\xff"}', "body"),
        (b"[" * 200_000, "body"),
        (b"{}", "question: Field required"),
        (b'{"question": 7}', "question: Input should be a valid string"),
        (b'{"question": " "}', "the question is empty"),
        (b'{"question": "\\ud800"}', "question"),
        (b'{"question": "%s"}' % (b"a" * 10_001), "at most 10000 characters"),
        (b'{"question": "who", "html": "page.html"}', "unknown field 'html'"),
        (b'{"question": "who", "a\\nb": 1}', "unknown field"),
        (b'{"question": "who", "offset": -1}', "offset"),
        (b'{"question": "who", "top": 0}', "top"),
        (b'{"question": "who", "choices": "ab"}', "choices: Input should be a valid list"),
        (b'{"question": "who", "context": "A text."}', "graph"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_malformed_body(client, model_options, path, body, expected_text):
    response = client.post(path, content=body, headers=JSON_HEADERS)
    assert_error_line(response, 400, expected_text)
    assert str(model_options["workdir"]) not in response.text


def test_wrong_media_type_method_and_path(client):
    assert_error_line(client.post("/ask", data={"question": QUESTION}), 415, "Content-Type: application/json")
    assert_error_line(client.get("/ask"), 405, "GET /ask: Method Not Allowed")
    assert_error_line(client.get("/docs%0a"), 404, "Not Found")


@pytest.mark.parametrize("path", ["/ask", "/mcp"])
def test_oversized_body_with_and_without_a_declared_length(client, path):
    body = b" " * (MAX_BODY_BYTES + 1)
    for content in (body, iter([body[:1000], body[1000:]])):
        assert_error_line(client.post(path, content=content, headers=JSON_HEADERS), 413, "1,048,576 bytes")


@pytest.mark.parametrize(("method", "path"), [("GET", "/schema"), ("GET", "/view"), ("POST", "/ask"), ("POST", "/mcp")])
def test_other_hosts_origins_and_tokens_are_rejected(client, protected_client, token, method, path):
    assert_error_line(client.request(method, path, headers={"Host": "other.example"}), 403, "--allow-host")
    for origin in ("http://other.example", "null", "http://127.0.0.1"):
        assert_error_line(client.request(method, path, headers={"Origin": origin}), 403, origin)
    for authorization in ("", f"Bearer {token}x", f"Basic {token}", "Bearer é".encode()):
        response = protected_client.request(method, path, headers={"Authorization": authorization})
        assert_error_line(response, 401, "Authorization: Bearer")
        assert response.headers["WWW-Authenticate"] == "Bearer"


def test_token_grants_access_and_public_routes_hold_nothing_from_the_graph(protected_client, token):
    assert "supplier" in protected_client.get("/schema", headers={"Authorization": f"Bearer {token}"}).text.lower()
    for path in ("/", "/health"):
        response = protected_client.get(path)
        assert response.status_code == 200 and "supplier" not in response.text.lower()


def test_timeouts_of_the_body_and_of_the_answer(start_server, backends, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(backends[0], "describe_schema", lambda: None)
    monkeypatch.setattr(backends[0], "find_facts", lambda body: release.wait(60))
    client = start_server(Service(backends[:1], timeout=0.2))
    assert_error_line(client.post("/facts", json={"question": QUESTION}), 504, "timeout of 0.2 s")
    release.set()
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("error", [ValueError("secret question"), KgebertError("/secret/edges.npy: is damaged")])
def test_internal_error_reveals_nothing_to_the_client(client, backends, monkeypatch, caplog, error):
    def raise_error(body):
        raise error

    for backend in backends:
        monkeypatch.setattr(backend, "find_facts", raise_error)
    response = client.post("/facts", json={"question": QUESTION})
    assert_error_line(response, 500, "internal error")
    assert "secret" not in response.text
    assert caplog.text and "secret question" not in caplog.text


def test_questions_are_logged_on_request(start_server, backends, monkeypatch, capsys):
    monkeypatch.setattr(backends[0], "describe_schema", lambda: None)
    start_server(Service(backends[:1], 60, log_questions=True)).post("/ask", json={"question": "two\nlines"})
    assert capsys.readouterr().err == "ask: 'two\\nlines'\n"


@pytest.mark.parametrize("task", ["span", "choice"])
def test_readers_reproduce_their_stored_answers(reader_clients, task):
    client, model = reader_clients[task]
    for case in json.loads((model.parent / "answers.json").read_text()):
        expected = case.pop("expected")
        result = client.post("/ask", json=case.get("asked", case)).json()
        assert result["confidence"] == pytest.approx(expected["confidence"], abs=1e-3)
        assert (result["answer"], result["paths"]) == (expected["answer"], expected["paths"])
    assert_error_line(client.get("/schema"), 404, "no schema")
    assert_error_line(client.post("/ask", json={"question": "Who?"}), 400, "needs a context or choices")


def test_readers_facts_and_errors_name_no_directory(reader_clients):
    body = {"question": "What does the otter hunt?", "choices": ["fish", "frog"]}
    (span_client, _), (choice_client, _) = reader_clients.values()
    assert choice_client.post("/facts", json=body).json()[0]["triples"] == [["otter", "hunts", "fish"]]
    assert_error_line(span_client.post("/facts", json=body), 404, "ranks facts")
    response = span_client.post("/ask", json=body)
    assert_error_line(response, 400, "the model answers")
    assert "stored" not in response.text
