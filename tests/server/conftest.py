"""One model of the demo's tables, real servers on loopback, and a headless browser."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest

from kgebert.server.access import AccessPolicy
from kgebert.server.backend import Backend
from kgebert.server.http_server import build_http_server
from kgebert.server.listener import format_url, open_listener
from kgebert.server.service import Service
from kgebert.settings import PRESETS

STORED_SAMPLES = Path(__file__).parents[1] / "stored"
BROWSER_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    "disable-sync no-proxy-server remote-debugging-pipe"
)
BROWSER_TIMEOUT_SECONDS = 120


@pytest.fixture(scope="session")
def markup_name():
    return "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="session")
def shop_directory(tmp_path_factory, markup_name):
    """The demo's tables, with one more product of Huerta Solmira, whose name is markup."""
    directory = shutil.copytree(PRESETS / "demo/shop", tmp_path_factory.mktemp("tables") / "shop")
    with (directory / "products.csv").open("a") as file:
        file.write(f"23,{markup_name},4,6,9.90,5\n")
    return directory


@pytest.fixture(scope="session")
def model_options(tmp_path_factory, sentence_encoder):
    settings = {"train.generated_questions": 32, "train.epochs": 0}
    return {"settings": settings, "workdir": tmp_path_factory.mktemp("work"), "jobs": 1}


@pytest.fixture(scope="session")
def backends(shop_directory, model_options):
    """Two copies of the graph model. A test may call one directly while no request is in progress."""
    return [Backend(None, shop_directory, model_options) for _ in range(2)]


@pytest.fixture(scope="session")
def service(backends):
    return Service(backends, timeout=120)


@contextmanager
def run_server(service, token=""):
    """Run uvicorn in a thread, on a free loopback port, and yield an HTTP client for it."""
    server = build_http_server(service, AccessPolicy("127.0.0.1", token=token))
    with open_listener("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        base_url = format_url(listener)
        thread.start()
        try:
            with httpx2.Client(base_url=base_url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def client(service):
    with run_server(service) as client:
        yield client


@pytest.fixture(scope="session")
def token():
    return "test-token-0123456789"


@pytest.fixture(scope="session")
def protected_client(service, token):
    """A client that does not send the token, for a server that requires it."""
    with run_server(service, token) as client:
        yield client


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda service: stack.enter_context(run_server(service))


@pytest.fixture(scope="session")
def reader_clients(tmp_path_factory):
    """Task -> (client, the model's directory) for the stored span and choice readers."""
    options = {"workdir": tmp_path_factory.mktemp("readers"), "jobs": 1}
    models = {"span": STORED_SAMPLES / "1/model", "choice": STORED_SAMPLES / "2/choice/model"}
    with ExitStack() as stack:
        yield {
            task: (stack.enter_context(run_server(Service([Backend(model, None, options)], timeout=120))), model)
            for task, model in models.items()
        }


class BrowserTab:
    """Drives Chromium through the DevTools protocol, since the page forbids frames and any script but its own."""

    def __init__(self, connection):
        self._connection = connection
        self._buffer = b""
        self._message_ids = itertools.count(1)
        self._session = {}
        self.events = []
        target = self.call_method("Target.createTarget", url="about:blank")
        self._session = self.call_method("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call_method(f"{domain}.enable")

    def call_method(self, method, **parameters):
        message_id = next(self._message_ids)
        request = {"id": message_id, "method": method, "params": parameters} | self._session
        self._connection.sendall(json.dumps(request).encode() + b"\0")
        while (message := self._read_message()).get("id") != message_id:
            pass
        assert "error" not in message
        return message["result"]

    def open_page(self, url, width=1000, color_scheme="light"):
        self.events.clear()
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call_method("Emulation.setDeviceMetricsOverride", **metrics)
        self.call_method(
            "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": color_scheme}]
        )
        self.call_method("Page.navigate", url=str(url))
        while not self.list_events("Page.loadEventFired"):
            self._read_message()
        self.wait_until("document.querySelector('form:not([hidden])')")

    def evaluate_script(self, script):
        result = self.call_method("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in result
        return result["result"].get("value")

    def wait_until(self, condition):
        self.evaluate_script(f"new Promise(function poll(end) {{ {condition} ? end() : setTimeout(poll, 20, end); }})")

    def get_texts(self, selector):
        """Return the text of each visible element that matches `selector`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate_script(
            f"{elements}.filter((node) => node.checkVisibility()).map((node) => node.textContent)"
        )

    def type_text(self, text):
        """Replace the text of the focused field."""
        self.evaluate_script("document.activeElement.select()")
        self.call_method("Input.insertText", text=text)

    def press_key(self, key):
        fields = {"Tab": {"windowsVirtualKeyCode": 9}, "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"}}[key]
        for event_type in ("keyDown", "keyUp"):
            self.call_method("Input.dispatchKeyEvent", type=event_type, key=key, **fields)

    def list_events(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def _read_message(self):
        while b"\0" not in self._buffer:
            chunk = self._connection.recv(1 << 16)
            assert chunk, "the browser exited"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message


@contextmanager
def open_browser_tab(executable, profile_directory):
    flags = [*BROWSER_FLAGS.split(), f"user-data-dir={profile_directory}", *(["no-sandbox"] * (os.geteuid() == 0))]
    connection, browser_end = socket.socketpair()
    # Chromium reads commands from descriptor 3, and writes to descriptor 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&0', "sh", executable, *(f"--{flag}" for flag in flags)]
    with subprocess.Popen(command, stdin=browser_end, stderr=subprocess.DEVNULL), connection:
        browser_end.close()
        connection.settimeout(BROWSER_TIMEOUT_SECONDS)
        yield BrowserTab(connection)  # Chromium exits when `connection` closes


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("needs Chromium or Chrome on PATH")
    with open_browser_tab(executable, tmp_path_factory.mktemp("profile")) as browser_tab:
        yield browser_tab
