"""Downloads, against a server on the loopback interface."""

import gzip
import hashlib
import io
import random
import re
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.io import download
from kgebert.pipeline.io.download import Source, fetch_source, load_manifest

BODY = gzip.compress(random.Random(0).randbytes(200_000))
SHA256 = hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Sends the server's replies in order, and then repeats the last. A reply is a body, a status or a failure mode."""

    def do_GET(self):
        server = self.server
        reply = server.replies[min(len(server.requests), len(server.replies) - 1)]
        server.requests.append(self.path)
        body = reply if isinstance(reply, bytes) else BODY if isinstance(reply, str) else b""
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Location", "/moved")
        if reply != "truncate":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if isinstance(reply, str) else body)
        if reply == "stall":
            server.finished.wait()


@pytest.fixture
def server(start_server, monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0))
    server = start_server(Handler)
    server.replies = [BODY]
    server.requests = []
    server.finished = threading.Event()
    url = f"http://127.0.0.1:{server.server_port}/edges.csv.gz"
    server.source = Source("edges", url, "CC0", "the tests", f"sha256:{SHA256}")
    yield server
    server.finished.set()


def get_fetch_error(source: Source, is_resumable: bool = False) -> str:
    with pytest.raises(KgebertError) as exc_info:
        fetch_source(source, "data.conceptnet")
    message = str(exc_info.value)
    assert all(part in message for part in (source.url, "--set data.conceptnet=")) and "\n" not in message
    assert [path.name for path in source.path.parent.iterdir() if path.name != "lock"] == ["partial"] * is_resumable
    return message


def serve_archive(server, *members: tuple[str, str | None]) -> Source:
    """Serve an archive. A member is a name and, for a link, its target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = (tarfile.SYMTYPE, target, 0) if target else (b"0", "", 2)
            tar.addfile(member, io.BytesIO(b"{}"))
    server.replies = [buffer.getvalue()]
    return replace(server.source, checksum=None, folder="package/model")


def test_concurrent_fetches_download_a_file_once(server):
    with ThreadPoolExecutor(4) as pool:
        stats = list(pool.map(fetch_source, [server.source] * 4, ["data.conceptnet"] * 4))
    assert stats == [{"bytes": len(BODY), "sha256": SHA256}] * 4
    assert (server.source.path.read_bytes(), len(server.requests)) == (BODY, 1)


@pytest.mark.parametrize("failure", ["drop", "truncate", 503, 429, 302, b"<html>Busy</html>", b""])
@pytest.mark.parametrize("checksum", [None, f"md5:{hashlib.md5(BODY).hexdigest()}"])
def test_a_transient_failure_is_retried(server, failure, checksum):
    server.replies = [failure, BODY]
    source = replace(server.source, checksum=checksum)
    assert fetch_source(source, "data.conceptnet")["sha256"] == SHA256
    assert source.path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("reply", "expected_message", "request_count"),
    [
        (404, "answered 404", 1),
        (503, "answered 503", 3),
        ("drop", "connection was dropped", 3),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page", 3),
        (BODY[:-1] + b"!", f"not {SHA256}", 3),
    ],
    ids=["404", "503", "drop", "page", "checksum"],
)
def test_a_persistent_failure_is_reported_and_leaves_only_resumable_bytes(
    server, reply, expected_message, request_count
):
    server.replies = [reply]
    assert expected_message in get_fetch_error(server.source, is_resumable=reply == "drop")
    assert len(server.requests) == request_count


def test_a_stalled_download_times_out(server, monkeypatch):
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 0.1)
    server.replies = ["stall"]
    assert "nothing arrived for 0.1 seconds" in get_fetch_error(server.source, is_resumable=True)


def test_the_size_is_checked(server):
    assert "larger than the expected 10 bytes" in get_fetch_error(replace(server.source, bytes=10))
    assert "of 999,999 bytes arrived" in get_fetch_error(replace(server.source, bytes=999_999))


def test_a_refused_connection_is_reported(server):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        message = get_fetch_error(
            replace(server.source, url=f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}/edges.csv.gz")
        )
    assert "cannot download edges.csv.gz" in message and "refused" in message


def test_a_partial_file_without_metadata_is_discarded(server):
    partial_file = server.source.path.parent / "partial" / "edges.csv.gz"
    partial_file.parent.mkdir(parents=True)
    partial_file.write_bytes(BODY + BODY)
    fetch_source(server.source, "data.conceptnet")
    assert (server.source.path.read_bytes(), partial_file.exists()) == (BODY, False)


def test_the_configured_directory_is_extracted_from_an_archive(server):
    source = serve_archive(server, ("package/setup.py", None), ("package/model/meta.json", None))
    fetch_source(source, "data.spacy_model")
    assert [(path.name, path.read_text()) for path in source.path.iterdir()] == [("meta.json", "{}")]


def test_an_archive_cannot_write_outside_its_directory(server, tmp_path):
    for members in ([("../../../../../escaped", None)], [("package", str(tmp_path)), ("package/escaped", None)]):
        assert "cannot be unpacked safely" in get_fetch_error(serve_archive(server, *members))
    assert "has no directory" in get_fetch_error(serve_archive(server, (str(tmp_path / "escaped"), None)))
    assert list(tmp_path.rglob("escaped")) == []


def test_every_manifest_entry_is_verifiable():
    sources = load_manifest().values()
    assert len({source.path for source in sources}) == len(sources) > 0
    for source in sources:
        assert source.url.startswith("https://") and source.licence and source.credit
        assert (
            re.fullmatch(r"sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", source.checksum) if source.checksum else source.rows
        )
