"""The page in Chromium, operated by keyboard."""

import json

import pytest

from kgebert.server import backend
from kgebert.server.corrections import build_corrections

FOCUSED_TEXT = "document.activeElement.textContent"


def submit_form(tab):
    tab.press_key("Enter")
    tab.wait_until("document.querySelector('#result[aria-busy=false] .card')")


def ask_question(tab, question):
    tab.type_text(question)
    submit_form(tab)


def focus_by_keyboard(tab, selector):
    for _ in range(20):
        if tab.evaluate_script(f"document.activeElement.matches({json.dumps(selector)})"):
            return
        tab.press_key("Tab")
    pytest.fail(f"the Tab key does not reach {selector}")


def test_answer_with_markup_stays_text_and_fits_a_dark_phone_screen(tab, client, markup_name):
    question = "Which products does Huerta Solmira supply?"
    tab.open_page(client.base_url, width=400, color_scheme="dark")
    ask_question(tab, question)
    assert set(tab.get_texts(".route .target bdi")) == {"Fig Marmalade", "Tiger Nut Milk", markup_name}
    expected_interpretation = client.post("/ask", json={"question": question}).json()["interpretation"]
    assert tab.get_texts(".interpretation bdi") == [expected_interpretation]
    assert tab.evaluate_script("document.images.length") == 0
    focus_by_keyboard(tab, "summary")
    tab.press_key("Enter")
    assert len(tab.get_texts("#schema tbody tr")) == len(client.get("/schema").json()["relations"])
    assert tab.evaluate_script("document.documentElement.scrollWidth") <= 400
    assert tab.evaluate_script("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 64")
    urls = {event["request"]["url"] for event in tab.list_events("Network.requestWillBeSent")}
    assert urls - {"data:,"} == {str(client.base_url), str(client.base_url.join("view"))}
    errors = [event for event in tab.list_events("Log.entryAdded") if event["entry"]["level"] == "error"]
    assert errors == tab.list_events("Runtime.exceptionThrown") == []


def test_example_question_is_asked_by_its_button(tab, client):
    tab.open_page(client.base_url)
    assert tab.get_texts("#examples button") == client.get("/schema").json()["example_questions"]
    focus_by_keyboard(tab, "#examples button")
    question = tab.evaluate_script(FOCUSED_TEXT)
    submit_form(tab)
    assert tab.get_texts(".question") == [question] and tab.get_texts("mark")


def test_refusal_is_stated_with_the_schema_and_a_correction(tab, client):
    tab.open_page(client.base_url)
    ask_question(tab, "What is the unit price of Hazlnut Prlns?")
    assert tab.get_texts(".finding h3") == ["The question was not understood"]
    assert '"Hazlnut Prlns"' in tab.get_texts(".finding p")[0]
    assert len(tab.get_texts("#schema .chip")) == 3 and not tab.get_texts("mark")
    focus_by_keyboard(tab, ".finding button")
    assert tab.evaluate_script(FOCUSED_TEXT) == "Hazelnut Pralines"
    submit_form(tab)
    assert tab.get_texts(".question") == ["What is the unit price of Hazelnut Pralines?"]
    assert list(map(float, tab.get_texts("mark"))) == [14.6]


def test_truncation_and_errors_are_stated(tab, client, monkeypatch):
    monkeypatch.setattr(backend, "_MAX_DISPLAYED_ANSWERS", 2)
    tab.open_page(client.base_url)
    ask_question(tab, "Which products does Maison Verlune supply?")
    assert tab.get_texts(".finding h3") == ["Only the first 2 of 5 results are listed"]
    ask_question(tab, " ")
    assert tab.get_texts("#result > *") == ["The question is empty."]


def test_token_is_requested_once(tab, protected_client, token):
    tab.open_page(protected_client.base_url)
    assert tab.get_texts("label") == ["This server needs its token"]
    ask_question(tab, "wrong-token")
    assert tab.get_texts("[role=alert]") == ["The token is wrong."]
    tab.type_text(token)
    tab.press_key("Enter")
    tab.wait_until("document.activeElement.id === 'question'")
    tab.open_page(protected_client.base_url)
    ask_question(tab, "Which country is Maison Verlune in?")
    assert tab.get_texts("mark") == ["France"]


def test_readers_get_a_field_for_their_text(tab, reader_clients):
    (span_client, span_model), (choice_client, _) = reader_clients.values()
    case = next(
        case for case in json.loads((span_model.parent / "answers.json").read_text()) if case["expected"]["answer"]
    )
    for client, field, text, question, expected in [
        (span_client, "#context", case["context"], case["question"], case["expected"]["answer"]),
        (choice_client, "#choices", "fish\nfrog\n", "What does the otter hunt?", "fish"),
    ]:
        tab.open_page(client.base_url)
        focus_by_keyboard(tab, field)
        tab.type_text(text)
        focus_by_keyboard(tab, "#question")
        ask_question(tab, question)
        assert tab.get_texts(".paragraph mark, .choices mark") == [expected]
        assert not tab.get_texts("#schema")


@pytest.mark.parametrize(
    ("question", "unused_words", "name", "expected"),
    [
        ("Who supplies Celar Blu?", ["Celar", "Blu"], "Cellar Blue", "Who supplies Cellar Blue?"),
        ("Is Aged Hil Weel cheap?", ["Weel", "cheap"], "Aged Hill Wheel", "Is Aged Hill Wheel cheap?"),
        ("price of nord havn's tea", ["nord", "havn"], "Nordhavn", "price of Nordhavn's tea"),
        ("who is AC/DX", ["AC/DX"], "AC/DC \\1", "who is AC/DC \\1"),
    ],
)
def test_correction_replaces_the_most_similar_span(question, unused_words, name, expected):
    assert build_corrections(question, unused_words, [name]) == [{"name": name, "question": expected}]
    assert build_corrections(question, [], [name]) == []
