"""Search, URLs, scrolling, line breaks and the suggested commands, in a browser."""

import shlex
import shutil

import pytest

from kgebert.pipeline.report.page import write_answer_page

SCORES = {"hits_at_1": 50.0, "f1": 50.0, "total": 2}
QUESTIONS = {
    "curly": "Who was Luther’s friend in 1517–1521?",
    "straight": "Who was Calvin's friend in 1536-1541?",
    "comma": "Is Paris, France larger than 1,000 acres?",
    "reversed": "Does France contain Paris?",
    "a&b=#c?": "What is C# used for?",
}
SEARCH_RESULTS = {
    "luther's": ["curly"],
    "calvin’s": ["straight"],
    "1517-1521": ["curly"],
    "1536–1541": ["straight"],
    '"friend"': ["curly", "straight"],
    "'contain'": ["reversed"],
    "“paris france”": ["comma"],
    "acres, paris": ["comma"],
    "acres,paris": ["comma"],
    "1,000": ["comma"],
    "c#": ["a&b=#c?"],
    "written_by": ["curly"],
    "second condition": ["curly"],
    '"': list(QUESTIONS),
}
# The browser would only send the resize event with its next animation frame.
RESIZE = """
    const resize = (width, height) => {
      Object.assign(frame, { width, height });
      frame.getBoundingClientRect();
      page.defaultView.dispatchEvent(new Event("resize"));
    };"""


def create_answer(name, relations, concepts=None):
    concepts = concepts or [f"concept {index}" for index in range(len(relations))]
    path = {"concepts": [*concepts, name], "relations": [[relation] for relation in relations]}
    return {"name": name, "score": 0.5, "right": True, "path": path, "also": None}


def build_graph_report(build_report, questions, answers_by_id):
    records = [{"id": id, "question": text, "answers": ["gold"]} for id, text in questions.items()]
    answers = [{"id": id, "f1": float(id in answers_by_id), "answers": answers_by_id.get(id, [])} for id in questions]
    return build_report(records, answers, SCORES)


def test_search_ignores_punctuation_and_covers_relation_names(build_report, run_in_browser):
    answer = create_answer("Ada", ["*written_by"])
    answer["also"] = create_answer("Ada", ["second_condition"])["path"]
    page = build_graph_report(build_report, QUESTIONS, {"curly": [answer]})
    results = run_in_browser(page, f"return {list(SEARCH_RESULTS)}.map(type);")
    expected = {query: [QUESTIONS[id] for id in ids] for query, ids in SEARCH_RESULTS.items()}
    assert dict(zip(SEARCH_RESULTS, results, strict=True)) == expected


def test_a_url_opens_one_question_and_a_reload_keeps_the_search(build_report, run_in_browser):
    questions = {f"q{index}": f"Filler {index}?" for index in range(300)} | QUESTIONS
    page = build_graph_report(build_report, questions, {"curly": [create_answer("Ada", ["knows"])]})
    script = """
        const getState = () => [all("input")[0].value, all("select")[0].value, texts(".question")[0]];
        const selectedRow = all("[aria-selected]")[0].getBoundingClientRect();
        const isRowVisible = selectedRow.top >= 0 && selectedRow.bottom <= page.defaultView.innerHeight;
        const opened = getState();

        Object.assign(all("select")[0], { value: "wrong" }).dispatchEvent(new Event("change"));
        type("paris & <b>");
        await reload();
        const withoutMatches = getState();
        type("paris");
        all(".list > div")[1].click();
        await reload();
        const reloaded = [...getState(), texts(".list > div").length];

        all("nav a").at(-1).click();
        await reload();
        const afterNavigation = [...getState(), all("#examples")[0].getBoundingClientRect().top < 0];
        page.location.hash = "#examples?question=unknown";
        await runTimers();
        return { opened, isRowVisible, withoutMatches, reloaded, afterNavigation, unknown: texts(".detail") };"""
    assert run_in_browser(page, script, height=650, fragment="#examples?question=a%26b%3D%23c%3F") == {
        "opened": ["", "all", QUESTIONS["a&b=#c?"]],
        "isRowVisible": True,
        "withoutMatches": ["paris & <b>", "wrong", None],
        "reloaded": ["paris", "wrong", QUESTIONS["reversed"], 2],
        "afterNavigation": ["paris", "wrong", QUESTIONS["reversed"], True],
        "unknown": ["No listed question has the id unknown."],
    }


def test_the_arrow_keys_keep_the_question_and_its_row_in_view(build_report, run_in_browser):
    tall_answers = [create_answer("Ada", ["a", "b"], ["topic", f"long name {index} " * 6]) for index in range(12)]
    questions = {f"q{index}": f"Question {index}?" for index in range(60)}
    page = build_graph_report(build_report, questions, {f"q{index}": tall_answers for index in range(60) if index % 7})
    script = """
        const isVisible = (selector) => {
          const element = all(selector)[0];
          const { left, top, bottom } = element.getBoundingClientRect();
          return [top + 2, bottom - 2].every((y) => element.contains(page.elementFromPoint(left + 5, y)));
        };
        const failures = [];
        for (const [width, height] of [[1366, 650], [1024, 450], [400, 650]]) {
          resize(width, height);
          all("#examples")[0].scrollIntoView();
          for (const key of [...Array(15).fill("ArrowDown"), "PageDown", "ArrowUp", "PageUp"]) {
            all(".list")[0].dispatchEvent(new KeyboardEvent("keydown", { key }));
            if (!isVisible(".question") || !isVisible("[aria-selected]")) failures.push([width, texts(".question")[0]]);
          }
        }
        return [failures, texts(".question")];"""
    assert run_in_browser(page, RESIZE + script) == [[], ["Question 42?"]]


@pytest.mark.parametrize("task", ["span", "graph"])
def test_relation_names_do_not_break_into_letters(build_report, run_in_browser, tmp_path, task):
    relations = ["receivesaction", "*hassubevent", "people.person.place_of_birth", "*alternativeHeadlineTranslation"]
    concepts = ["musical instrument", "symphony orchestra", "public performance", "entertainment industry"]
    answer = create_answer("concert hall", relations, concepts)
    if task == "graph":
        page = build_graph_report(build_report, {"q": "Where?"}, {"q": [answer]})
    else:
        page = tmp_path / "answer.html"
        span_answer = {"answer": "hall", "start": 0, "end": 4, "paths": [answer["path"] | {"score": 0.5}]}
        write_answer_page(page, "Where?", "hall", (), span_answer)
    script = """
        const findBrokenWords = (element) => {
          const walker = page.createTreeWalker(element, NodeFilter.SHOW_TEXT);
          const brokenWords = [];
          while (walker.nextNode()) {
            for (const word of walker.currentNode.data.matchAll(/[a-z]+/gi)) {
              const range = page.createRange();
              range.setStart(walker.currentNode, word.index);
              range.setEnd(walker.currentNode, word.index + word[0].length);
              if (range.getClientRects().length > 1) brokenWords.push(word[0]);
            }
          }
          return brokenWords;
        };
        const failures = [];
        for (const width of [400, 640, 700, 860, 861, 900, 960, 1024, 1100, 1180, 1366]) {
          resize(width, 650);
          const { scrollWidth, clientWidth } = all(".example")[0];
          if (scrollWidth > clientWidth) failures.push([width, "overflow"]);
          failures.push(...all(".hop, .concept").flatMap(findBrokenWords).map((word) => [width, word]));
        }
        return [all(".hop").length, failures];"""
    assert run_in_browser(page, RESIZE + script) == [4, []]


def test_the_ablate_command_names_the_work_directory_that_holds_the_report(build_report, run_in_browser, tmp_path):
    page = build_graph_report(build_report, QUESTIONS, {})
    work_directory = tmp_path / "Ada's $wörk 100% #1"
    stage_directory = shutil.copytree(page.parent, work_directory / "report" / "0123456789abcdef")
    commands = run_in_browser(stage_directory / page.name, 'return texts(".finding pre")[0];')
    ablate, run = map(shlex.split, commands.splitlines())
    assert ablate == ["kgebert", "ablate", str(work_directory / "bundle" / "bundle"), "--out", "ablation"]
    assert run[2:5] == ["report", "--workdir", str(work_directory)]
