import threading
from contextlib import ExitStack
from http.server import ThreadingHTTPServer

import pytest

SHUTDOWN_POLL_SECONDS = 0.001


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    """Return a function that serves a request handler class on the loopback interface. The download cache is empty."""
    monkeypatch.setenv("KGEBERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:

        def start_server(handler_class):
            monkeypatch.setattr(handler_class, "log_message", lambda *_: None)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler_class))
            threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start_server
