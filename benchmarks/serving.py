"""Throughput, latency and memory of `kgebert serve` under concurrent clients, compared with `predict`.

python benchmarks/serving.py GRAPH [--model MODEL] [--clients 16] [--requests 5000] [--heavy-question TEXT]

The questions are generated from GRAPH, and are distinct unless it is too small. With --heavy-question, it also measures
the latency of other requests while that question runs. The exit status is 1 if an answer differs or a request fails.
"""

import argparse
import http.client
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import psutil
from measure import print_table, time_call

import kgebert
from kgebert.model.kgqa.generation.generator import generate_questions
from kgebert.server.access import TOKEN_VARIABLE
from kgebert.settings import parse_overrides

WARM_UP_COUNT = 64
MEMORY_SAMPLE_COUNT = 5
SEED = 7


class Response(NamedTuple):
    status: int
    content: Any
    seconds: float


class Client(threading.local):
    """One persistent connection for each thread."""

    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def send_request(self, path, body=None):
        start_time = time.perf_counter()
        headers = {"Content-Type": "application/json"}
        self.connection.request("POST" if body else "GET", path, body and json.dumps(body).encode(), headers)
        response = self.connection.getresponse()
        return Response(response.status, json.load(response), time.perf_counter() - start_time)

    def ask_question(self, question, **fields):
        return self.send_request("/ask", {"question": question, **fields})


@contextmanager
def start_server(arguments):
    command = [sys.executable, "-P", "-m", "kgebert", "serve", *filter(None, [arguments.model]), "--port=0", "--json"]
    command += [f"--graph={arguments.graph}", f"--workdir={arguments.workdir}", f"--jobs={arguments.jobs}"]
    command += ["--timeout=600", *(f"--set={assignment}" for assignment in arguments.set)]
    with psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | {TOKEN_VARIABLE: ""}) as process:
        try:
            yield process, Client(json.loads(process.stdout.readline())["url"])
        finally:
            process.terminate()


def predict_answers(reader, questions):
    return list(reader.predict([{"question": question} for question in questions]).values())


def matches_prediction(result, expected_names):
    """The server pages a very long list, so only its first page can be compared."""
    names = list(dict.fromkeys(answer["name"] for answer in result["answers"]))
    is_truncated = "total" in result and "members" not in result
    return names == (expected_names[: len(names)] if is_truncated else expected_names)


def summarize_latency(responses):
    median, tail, maximum = 1000 * np.percentile([response.seconds for response in responses], [50, 99, 100])
    return {"median ms": float(median), "p99 ms": float(tail), "max ms": float(maximum)}


def measure_load(process, client, questions, client_count):
    """Return the responses, the seconds, the server's CPU seconds, and its memory at regular request counts."""
    sample_interval = max(1, len(questions) // MEMORY_SAMPLE_COUNT)
    memory_rows = [{"requests": 0, "resident MB": process.memory_info().rss >> 20}]
    responses = []
    start_time, start_cpu_seconds = time.perf_counter(), sum(process.cpu_times()[:2])
    with ThreadPoolExecutor(client_count) as pool:
        for response in pool.map(client.ask_question, questions):
            responses.append(response)
            if len(responses) % sample_interval == 0:
                memory_rows.append({"requests": len(responses), "resident MB": process.memory_info().rss >> 20})
    return responses, time.perf_counter() - start_time, sum(process.cpu_times()[:2]) - start_cpu_seconds, memory_rows


def measure_interference(client, heavy_question, light_question):
    """Return latency rows for `light_question` and /health, alone and while `heavy_question` runs."""

    def send_until_done(future, send):
        responses = [send()]
        while not future.done():
            time.sleep(0.05)
            responses.append(send())
        return responses

    senders = {"light": lambda: client.ask_question(light_question), "health": lambda: client.send_request("/health")}
    responses_by_name = {f"{name}, alone": [send() for _ in range(20)] for name, send in senders.items()}
    with ThreadPoolExecutor(1 + len(senders)) as pool:
        heavy_future = pool.submit(client.ask_question, heavy_question)
        futures = {name: pool.submit(send_until_done, heavy_future, send) for name, send in senders.items()}
    responses_by_name |= {f"{name}, during heavy": future.result() for name, future in futures.items()}
    responses_by_name["heavy"] = [heavy_future.result()]
    return [
        {"request": name, "count": len(responses), "errors": count_errors(responses)} | summarize_latency(responses)
        for name, responses in responses_by_name.items()
    ]


def count_errors(responses):
    return sum(response.status != 200 for response in responses)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", help="a graph file, or a directory of tables")
    parser.add_argument("--model", help="by default, one is trained on GRAPH")
    parser.add_argument("--workdir", default="work")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=0)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--heavy-question")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    settings = parse_overrides(arguments.set)
    reader = kgebert.Reader(arguments.model, "full", settings, arguments.workdir, arguments.jobs, arguments.graph)
    generated = generate_questions(reader.session.predictor.graph, WARM_UP_COUNT + arguments.requests, SEED)
    texts = itertools.cycle(question.text for question in generated)
    warm_up_questions = list(itertools.islice(texts, WARM_UP_COUNT))
    questions = list(itertools.islice(texts, arguments.requests))

    predict_answers(reader, warm_up_questions)
    start_cpu_seconds = time.process_time()
    predictions, predict_seconds = time_call(lambda: predict_answers(reader, questions))
    predict_cpu_seconds = time.process_time() - start_cpu_seconds

    with start_server(arguments) as (process, client):
        measure_load(process, client, warm_up_questions, arguments.clients)
        responses, seconds, cpu_seconds, memory_rows = measure_load(process, client, questions, arguments.clients)
        if arguments.heavy_question:
            _, light_question = min(zip((response.seconds for response in responses), questions, strict=True))
            print_table(
                "Beside a heavy question", measure_interference(client, arguments.heavy_question, light_question)
            )

    mismatch_count = sum(
        response.status == 200 and not matches_prediction(response.content, expected_names)
        for response, expected_names in zip(responses, predictions, strict=True)
    )
    rows = [
        {"command": name, "questions/s": len(questions) / wall, "CPU ms/question": 1000 * cpu / len(questions)}
        for name, wall, cpu in [("predict", predict_seconds, predict_cpu_seconds), ("serve", seconds, cpu_seconds)]
    ]
    rows[1] |= {
        "of predict": predict_seconds / seconds,
        "errors": count_errors(responses),
        "mismatches": mismatch_count,
    }
    rows[1] |= summarize_latency(responses)
    print_table(f"{len(questions):,} requests ({len(set(questions)):,} distinct), {arguments.clients} clients", rows)
    print_table("The server's memory", memory_rows)
    sys.exit(bool(mismatch_count or count_errors(responses)))


if __name__ == "__main__":
    main()
