"""`kgebert serve` as a process."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from mcp import Client, StdioServerParameters

from kgebert import cli
from kgebert.server.listener import open_listener

QUESTION = "Which country is Maison Verlune in?"


@pytest.fixture
def serve_arguments(backends, shop_directory, model_options):
    """The arguments of Python that serve the model which `backends` has already trained."""
    assignments = [f"--set={key}={value}" for key, value in model_options["settings"].items()]
    options = [f"--graph={shop_directory}", f"--workdir={model_options['workdir']}", "--jobs=1", "--workers=1"]
    return ["-P", "-m", "kgebert", "serve", *options, *assignments]


def wait_until_refused(address):
    for _ in range(3000):
        try:
            socket.create_connection(address).close()
        except ConnectionError:
            return
        time.sleep(0.02)
    pytest.fail(f"{address} still accepts connections")


def test_sigterm_finishes_the_request_in_progress_and_nothing_is_logged(serve_arguments, token):
    body = json.dumps({"question": QUESTION}).encode()
    headers = ["POST /ask HTTP/1.1", "Host: localhost", "Content-Type: application/json", "Expect: 100-continue"]
    headers += [f"Content-Length: {len(body)}", f"Authorization: Bearer {token}"]
    command = [sys.executable, *serve_arguments, "--port=0", "--json"]
    environment = os.environ | {"KGEBERT_TOKEN": token}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        try:
            url = urlsplit(json.loads(process.stdout.readline())["url"])
            assert url.hostname == "127.0.0.1"
            with socket.create_connection((url.hostname, url.port), timeout=120) as connection:
                connection.sendall(b"GET /schema HTTP/1.1\r\nHost: localhost\r\n\r\n")
                assert connection.recv(12) == b"HTTP/1.1 401"
            with socket.create_connection((url.hostname, url.port), timeout=120) as connection:
                connection.sendall("\r\n".join([*headers, "", ""]).encode())
                stream = connection.makefile("rb")
                assert stream.readline().startswith(b"HTTP/1.1 100")
                process.send_signal(signal.SIGTERM)
                wait_until_refused((url.hostname, url.port))
                connection.sendall(body)
                response = stream.read()
            assert json.loads(response.rpartition(b"\r\n\r\n")[2])["answer"] == "France"
            assert (process.communicate(timeout=120), process.returncode) == ((b"", b""), 0)
        finally:
            process.kill()


def test_mcp_on_standard_input(serve_arguments):
    async def ask_question():
        parameters = StdioServerParameters(command=sys.executable, args=[*serve_arguments, "--stdio"], env=os.environ)
        async with Client(parameters, mode="legacy") as session:
            return await session.call_tool("ask", {"question": QUESTION})

    assert asyncio.run(ask_question()).structured_content["answer"] == "France"


def test_port_in_use_and_invalid_timeout_are_reported_before_loading(monkeypatch):
    with open_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        for option, message in [("--timeout=9", f"port {port}: Address already in use"), ("--timeout=nan", "not nan")]:
            monkeypatch.setattr(sys, "argv", ["kgebert", "serve", "missing-model", f"--port={port}", option])
            with pytest.raises(SystemExit, match=message):
                cli.main()
