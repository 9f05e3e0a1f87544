"""The contents of the report, and how a browser renders them."""

import itertools
import json
import random
import re
from pathlib import Path

import pytest

from kgebert.base.errors import KgebertError
from kgebert.model.tasks.registry import get_task
from kgebert.pipeline.report.page import write_answer_page

HTML_INJECTION = "</script><script>document.title='hit'</script><!--<img src=x onerror=alert(1)> $data &amp;?"
CONTEXT = "🦉🦉 İ <b>Owls</b>  nest in an old barn."
START = CONTEXT.index("old")
QUESTIONS = [
    {"id": "a", "context": "Bees make honey.", "question": "Who eats it?", "answer": ""},
    {"id": "b", "title": HTML_INJECTION, "context": CONTEXT, "question": HTML_INJECTION, "answer": "barn"},
]
ANSWERS = [
    {"id": "a", "text": "", "start": None, "end": None, "confidence": 0.9, "f1": 1.0},
    {"id": "b", "text": "old barn", "start": START, "end": START + 8, "confidence": 0.5, "f1": 2 / 3},
]
GOLD = {"a": [], "b": ["barn"]}
compute_metrics = get_task("span").compute_metrics
SCORES = compute_metrics(GOLD, {"a": "", "b": "old barn"}) | {
    "always_abstain": compute_metrics(GOLD, {"a": "", "b": ""})
}
FORCED = {"mean": 60.0, "gain": 2.0, "interval": [1.0, 3.0]}
ABLATION = {
    "format_version": 2,
    "metric": "F1",
    "encoder": "/home/someone/tiny",
    "baseline": "text",
    "graph_helped": False,
    "verdict": "`full` is too close to call.",
    "variants": [
        {"variant": name, "mean": 50 + gain, "runs": [51.0, 52.0], "gain": gain, "interval": [gain - 2, gain + 2]}
        | {"slices": {"forced": FORCED}}
        for name, gain in {"text": 0.0, "parse": 1.0, "full-without-paths": 0.5, "full": 1.5}.items()
    ],
}
CHOICE = {"id": "c", "question": "Where?", "choices": ["barn", "A", "nest"], "answerKey": "A"}
CHOICE_PREDICTION = {"id": "c", "text": "C", "start": 0, "end": 4, "confidence": 0.4, "f1": 0.0}


def read_page_data(page: Path) -> dict:
    return json.loads(re.search('type="application/json">(.*?)</script>', page.read_text(encoding="utf-8"))[1])


def decode_paths(data: dict, example: dict) -> list[list]:
    return [[score, *(data["texts"][index] for index in indices)] for score, *indices in example.get("paths", [])]


def test_the_page_contains_the_run_and_no_local_paths(build_report, tmp_path):
    page = build_report(QUESTIONS, ANSWERS, SCORES, ablation=ABLATION)
    data, text = read_page_data(page), page.read_text(encoding="utf-8")
    assert {name: count for name, count in data["relations"] if count} == {"isa": 1, "atlocation": 2}
    assert data["neighbours"]["transe"]["owl"] == [["bird", 0.99], ["nest", 0.71], ["barn", -1.0]]
    assert [decode_paths(data, example) for example in data["examples"]] == [
        [],
        [[0.5, "nest", "*atlocation", "bird", "*isa", "owl"]],
    ]
    assert data["examples"][1]["question"] == HTML_INJECTION
    assert (text.count("<script"), text.count("</script>"), "<img" in text) == (2, 2, False)
    assert str(tmp_path) not in text and "someone" not in text
    assert re.findall(r"https?://[^\"]*", text) == ["http://www.w3.org/2000/svg"]


def test_every_question_is_found_with_whole_words_first_and_a_paragraph_is_stored_once(build_report, run_in_browser):
    filler = "Hoo. " * 4000
    contexts = [f"{filler}owl p{number}. {filler}" for number in range(30)]
    questions = [{"id": f"q{n}", "context": contexts[n // 50], "question": f"Who is No{n}?"} for n in range(1500)]
    for number, text in {3: "Is it a category?", 700: "Where is the Cät?"}.items():
        questions[number]["question"] = text
    questions[1499]["context"] += " A cat."
    prediction = {"text": "owl", "start": len(filler), "end": len(filler) + 3, "confidence": 1.0, "f1": None}
    page = build_report(questions, [{"id": f"q{n}", **prediction} for n in range(1500)], {})
    assert page.stat().st_size < 1_600_000
    script = """
        const tabStopCount = all("main *").filter((node) => node.tabIndex >= 0 && node.className !== "cut").length;
        for (let n = 0; n < 150; n++) all(".list")[0].dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
        const selected = texts(".question");
        const results = [type("cat"), type("no149").slice(0, 2), type("q1498"), type("p29 who").length, type("(")];
        type("no7");
        const collapsedLength = texts(".paragraph")[0].length;
        all(".cut").forEach((button) => button.click());
        return [tabStopCount, selected, results, collapsedLength < 1500, texts(".paragraph")];"""
    assert run_in_browser(page, script) == [
        3,
        ["Who is No150?"],
        [
            ["Where is the Cät?", "Who is No1499?", "Is it a category?"],
            ["Who is No149?", "Who is No1490?"],
            ["Who is No1498?"],
            50,
            [],
        ],
        True,
        [contexts[0]],
    ]


@pytest.mark.parametrize("seed", range(10))
def test_the_paths_shown_include_the_best_of_each_length(tmp_path, seed):
    rng = random.Random(seed)
    paths = [
        {"concepts": rng.choices("abc", k=hops + 1), "relations": [["isa"]] * hops, "score": (1 + n) / 10**hops}
        for hops in (1, 2, 3)
        for n in rng.sample(range(9), rng.randrange(10))
    ]
    answer = {"answer": "barn", "label": "B", "paths": paths}
    write_answer_page(tmp_path / "a.html", "Where?", None, ["oven", "barn"], answer)
    data = read_page_data(tmp_path / "a.html")
    displayed = decode_paths(data, data["examples"][0])
    assert len(displayed) == min(7, len(paths))
    for _, same_length in itertools.groupby(paths, lambda path: len(path["concepts"])):
        best = max(same_length, key=lambda path: path["score"])
        assert [best["score"], *best["concepts"]] in [[row[0], *row[1::2]] for row in displayed]


def test_an_ablation_of_another_version_is_rejected(build_report):
    with pytest.raises(KgebertError, match="ablation.json: has format version 9"):
        build_report(QUESTIONS, ANSWERS, SCORES, ablation=ABLATION | {"format_version": 9})


def test_searching_in_a_browser(build_report, run_in_browser):
    script = """
        const [before, after] = [type(""), type("BARN nest")];
        return {
            before, after, title: page.title, foreign: all("main img, main script").length,
            sections: texts("h2"), tiles: texts(".tiles b"), question: texts(".question"),
            paragraph: texts(".paragraph"), marked: texts(".paragraph mark"), gold: texts(".paragraph .gold"),
            entities: texts(".chip"), concepts: texts(".concept"), ablation: texts("#ablation tr:last-child td"),
            once: texts("#learning .tile"), findings: texts(".finding h3"), hops: texts(".hop"),
            main: page.querySelector("main").outerHTML,
        };"""
    actual = run_in_browser(build_report(QUESTIONS, ANSWERS, SCORES, ablation=ABLATION), script)
    main = actual.pop("main")
    assert actual == {
        "before": ["Who eats it?", HTML_INJECTION],
        "after": [HTML_INJECTION],
        "title": "kgebert report",
        "foreign": 0,
        "sections": ["Summary", "Examples", "Ablation", "Learning", "Graph", "Embeddings", "Stages"],
        "tiles": ["83.3", "50.0", "100.0", "66.7", "100.0"],
        "question": [HTML_INJECTION],
        "paragraph": [CONTEXT],
        "marked": ["old ", "barn"],
        "gold": ["barn"],
        "entities": ["barn owl", "row 1"],
        "concepts": ["nest", "bird", "owl"],
        "ablation": [
            "fullEvery input, the graph's included.",
            "51.5each seed: 51.0, 52.0",
            "+1.5 (-0.5 to +3.5)",
            "60.0gain +2.0 (+1.0 to +3.0)",
        ],
        "once": ["61.5Measured once, at step 899."],
        "findings": ["The model is 33.3 points better than always abstaining", "The graph gave no measurable gain"],
        "hops": ["←\xa0atlocation", "←\xa0isa"],
    }
    assert "evidence that the model was given" in main and "75.0%" in main
    assert not re.search("NaN|undefined|Infinity|object Object|false| title=", main)


@pytest.mark.parametrize(
    ("scores", "title", "expected_text"),
    [
        ({"f1": 42.0, "always_abstain": {"f1": 50.1}}, "8.1 points worse than always abstaining", "would be 50.1."),
        ({"accuracy": 21.0, "chance": {"accuracy": 20.0}}, "1.0 points better than guessing", "may be luck"),
        ({"accuracy": 40.0, "chance": {"accuracy": 20.0}, "seen_in_training": 7}, "20.0 points better", "Another 7"),
        ({"accuracy": 99.0, "chance": {"accuracy": 20.0}, "training_score": True}, "only a training score", "Every"),
    ],
)
def test_the_summary_compares_the_model_with_its_baseline(build_report, run_in_browser, scores, title, expected_text):
    page = build_report([CHOICE], [CHOICE_PREDICTION], scores | {"total": 1000})
    titles, (model, graph) = run_in_browser(page, 'return [".finding h3", ".finding"].map(texts);')
    assert title in titles[0] and expected_text in model and ("luck" in model) == ("luck" in expected_text)
    assert "not known" in titles[1] and "kgebert ablate WORKDIR/bundle/bundle " in graph


def test_nothing_is_clipped_in_a_narrow_viewport(build_report, run_in_browser):
    questions = [QUESTIONS[0], QUESTIONS[1] | {"question": "W" * 300}]
    script = """
        type("nest");
        const isClipped = (node) => node.getBoundingClientRect().right > 400 ||
            (node instanceof page.defaultView.HTMLElement && node.scrollWidth > node.clientWidth + 1);
        return [texts(".path").length, all("body *").filter(isClipped).map((node) => node.outerHTML.slice(0, 60))];"""
    assert run_in_browser(build_report(questions, ANSWERS, SCORES, ablation=ABLATION), script, 400) == [1, []]


def test_multiple_choice_shows_its_passage_and_the_evidence_of_the_chosen_answer(build_report, run_in_browser):
    page = build_report(
        [CHOICE | {"context": CONTEXT}], [CHOICE_PREDICTION], {"accuracy": 0.0, "total": 1}, variant="kge-bert"
    )
    script = 'return [".question", ".paragraph", "li mark", "li .gold", ".chip", ".example .note"].map(texts);'
    *actual, notes = run_in_browser(page, script)
    assert actual == [["Where?"], [CONTEXT], ["nest"], ["barn"], ["barn owl", "row 2"]]
    assert notes[-1] == "This is evidence that the model was given, not its reasoning."


def test_the_facts_that_were_read_come_first(build_report, run_in_browser):
    prediction = CHOICE_PREDICTION | {"facts": [{"text": HTML_INJECTION, "score": 0.5}]}
    page = build_report([CHOICE], [prediction], {"accuracy": 0.0, "total": 1}, variant="facts")
    facts, headings = run_in_browser(page, 'return [".read li", ".example h4"].map(texts);')
    assert facts == [HTML_INJECTION] and headings == [
        "Facts that were read after the chosen answer",
        "Paths in the graph",
    ]


@pytest.mark.parametrize("width", [1200, 400])
def test_a_graph_question_shows_its_paths_and_answers(build_report, run_in_browser, width):
    def create_answer(middle, name, right=True):
        path = {"concepts": ["barn_owl", middle, name], "relations": [["*eats"], ["lives in"]]}
        return {"name": name, "score": 0.5, "right": right, "path": path, "also": path | {"concepts": [*"xy", middle]}}

    ranked = [
        create_answer("hawk", "cliff"),
        create_answer(HTML_INJECTION, "den", False),
        create_answer("hawk", "tree"),
    ]
    ranked += [create_answer("hawk", f"w{number}") for number in range(11)]
    questions = [{"id": id, "question": f"Where do {id} live?", "answers": ["cliff", "sky"]} for id in ("foes", "kin")]
    answers = [{"id": "foes", "f1": 0.4, "answers": ranked, "reason": None}]
    answers += [{"id": "kin", "f1": 0.0, "answers": [], "reason": "it names no concept"}]
    script = """
        const getLabels = (node) => [...node.querySelectorAll(".concept, .hop")].map((box) => box.textContent);
        const labels = all(".route").map(getLabels);
        const results = [labels, texts(".example > .ends"), type("w10"), type("sky"), texts("h2")];
        const pageWidth = page.documentElement.scrollWidth;
        type("kin");
        return [...results, pageWidth, texts(".finding h3")[0], page.querySelector("main").textContent];"""
    page = build_report(questions, answers, {"hits_at_1": 50.0, "f1": 20.0, "total": 2})
    (path_labels, second_path_labels), listed, name_matches, gold_matches, sections, page_width, title, text = (
        run_in_browser(page, script, width)
    )
    assert [name.replace("\xa0", " ") for name in path_labels] == [
        *("barn_owl", "← eats", "hawk", "lives in →", "✓ cliff 0.50", "✓ tree 0.50"),
        *(f"✓ w{number} 0.50" for number in range(9)),
        *(HTML_INJECTION, "lives in →", "× den 0.50"),
    ]
    assert second_path_labels[-2:] == ["hawk", HTML_INJECTION] and listed == ["✓ w9✓ w10", "cliffsky"]
    assert (name_matches, len(gold_matches), title) == (["Where do foes live?"], 2, "The model scores 50.0")
    assert "Embeddings" not in sections and page_width <= width
    assert "no answer: it names no concept." in text and not re.search("NaN|undefined|object Object|false", text)


def test_a_graph_question_shows_its_status_interpretation_and_all_evidence(build_report, run_in_browser):
    def create_member(name):
        conditions = [{"concepts": [name, tail], "relations": [["eats"]]} for tail in ("vole", "shrew")]
        path = {"concepts": ["bird", name], "relations": [["*type"]]}
        return {"name": name, "score": 0.9, "path": path, "also": conditions[0], "further": conditions[1:]}

    members = [create_member(f"owl {number}") for number in range(15)]
    count_answers = [{"name": "15", "score": 0.9, "path": None, "also": None, "further": None}]
    defaults = {"status": "answered", "confidence": 0.9, "members": None, "reason": None, "suggestions": []}
    rows = [
        {"id": "list", "answers": members, "interpretation": "the owls"},
        {"id": "count", "answers": count_answers, "members": members, "interpretation": HTML_INJECTION},
        {"id": "refused", "answers": [], "status": "not_understood", "interpretation": "the hawks"},
    ]
    rows[-1] |= {"reason": "no query fits", "suggestions": ["barn owl"]}
    questions = [{"id": row["id"], "question": f"Question {row['id']}?", "answers": ["15"]} for row in rows]
    script = """
        return all(".list > div").map((row) => {
          row.click();
          const countPaths = () => all(".route").map((tree) => tree.querySelectorAll(".ends .concept").length);
          const initialCounts = countPaths();
          all(".example > button")[0]?.click();
          const [headline] = texts(".said");
          return [headline, texts(".interpretation")[0], initialCounts, countPaths(), texts(".chip")];
        });"""
    page = build_report(questions, [defaults | row for row in rows], {"hits_at_1": 50.0, "total": 3})
    listed, counted, refused = run_in_browser(page, script)
    assert listed[0].startswith("model " + " | ".join(member["name"] for member in members))
    assert listed[1:] == ["Understood as: the owls", [12, 24], [15, 30], []]
    assert counted[0].startswith("model 15") and counted[1:4] == [
        f"Understood as: {HTML_INJECTION}",
        [12, 24],
        [15, 30],
    ]
    assert "confidence" in counted[0] and "confidence" not in refused[0] and "status not understood" in refused[0]
    assert refused[1:] == ["Closest query, not used: the hawks", [], [], ["barn owl"]]


def test_answers_without_a_path_are_listed(tmp_path):
    write_answer_page(tmp_path / "a.html", "Who?", None, (), {"answers": [{"name": "owl", "score": 0.5}]})
    data = read_page_data(tmp_path / "a.html")
    assert (data["texts"], data["examples"][0]["answers"], data["examples"][0]["paths"]) == (["owl"], [0], [])


def test_the_page_for_one_answer(tmp_path, run_in_browser):
    context = "Hoo. " * 500 + CONTEXT
    paths = [{"concepts": ["owl", f"w{n}"], "relations": [["isa"]], "score": 0.9 - n / 100} for n in range(10)]
    paths += [{"concepts": ["owl", "<i>", "barn"], "relations": [["isa", "*partof"]] * 2, "score": 0.1}]
    answer = {"answer": "old", "start": 2500 + START, "end": 2503 + START, "confidence": 0.5}
    write_answer_page(
        tmp_path / "answer.html", HTML_INJECTION, context, (), answer | {"paths": paths, "entities": [HTML_INJECTION]}
    )
    script = 'return [".question", ".paragraph", ".paragraph mark", ".chip", ".path", ".example"].map(texts);'
    *actual, rows, (example_text,) = run_in_browser(tmp_path / "answer.html", script)
    assert actual == [[HTML_INJECTION], [context], ["old"], [HTML_INJECTION]] and "7 of 11" in example_text
    assert rows[-1].replace("\xa0", " ") == "owlisa →, ← partof<i>isa →, ← partofbarn0.10"

    write_answer_page(tmp_path / "text.html", "Which?", context, (), answer | {"paths": [], "entities": []})
    (example_text,) = run_in_browser(tmp_path / "text.html", 'return texts(".example");')
    assert (
        "takes no entities and no paths" in example_text
        and "evidence" not in example_text
        and "Paths" not in example_text
    )
