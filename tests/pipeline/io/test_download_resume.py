"""Range requests, Retry-After and Content-Encoding, against a server on the loopback interface."""

import gzip
import hashlib
import random
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler

import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.io import download
from kgebert.pipeline.io.download import Source, fetch_source

CONTENT = b"0" + random.Random(0).randbytes(99_999)
CHANGED_CONTENT = b"1" + random.Random(1).randbytes(99_999)
COMPRESSED = gzip.compress(CONTENT)
CURRENT_TIME = 1_800_000_000


@dataclass
class Reply:
    body: bytes = CONTENT
    status: int = 200
    headers: dict = field(default_factory=lambda: {"ETag": '"v1"'})
    max_bytes: int | None = None  # the connection is closed after this many bytes of the body
    supports_range: bool = True
    supports_if_range: bool = True
    range_start: int | None = None  # overrides the requested offset


class Handler(BaseHTTPRequestHandler):
    """Sends the server's replies in order, and then repeats the last one."""

    def do_GET(self):
        reply_index = min(len(self.server.offsets), len(self.server.replies) - 1)
        reply = self.server.replies[reply_index]
        offset = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        self.server.offsets.append(offset)
        is_current = self.headers.get("If-Range") in (None, *reply.headers.values()) or not reply.supports_if_range

        status, body, headers = reply.status, reply.body, dict(reply.headers)
        if status == 200 and offset and reply.supports_range and is_current:
            start = offset if reply.range_start is None else reply.range_start
            status = 206 if start < len(body) else 416
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body = body[start:]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: reply.max_bytes])


@pytest.fixture
def server(start_server, monkeypatch):
    server = start_server(Handler)
    server.offsets = []
    server.delays = []
    monkeypatch.setattr(download.time, "sleep", server.delays.append)
    return server


def create_source(server, file_name="edges.csv", content=None):
    """Without `content` the source has no checksum, so only the protocol protects it from corruption."""
    source = Source("edges", f"http://127.0.0.1:{server.server_port}/{file_name}", "CC0", "the tests")
    if content is None:
        return source
    return replace(source, checksum=f"sha256:{hashlib.sha256(content).hexdigest()}", bytes=len(content))


def fetch_bytes(source):
    stats = fetch_source(source, "data.conceptnet")
    content = source.path.read_bytes()
    assert stats == {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    assert not source.path.with_name("partial").exists()
    return content


@pytest.mark.parametrize(("headers", "content"), [({"ETag": '"v1"'}, None), ({}, CONTENT)], ids=["etag", "checksum"])
def test_a_download_resumes_for_as_long_as_it_makes_progress(server, headers, content):
    server.replies = [Reply(headers=headers, max_bytes=10_000)]
    assert fetch_bytes(create_source(server, content=content)) == CONTENT
    assert server.offsets == list(range(0, 100_000, 10_000))


def test_the_next_run_resumes_and_an_error_page_discards_nothing(server):
    source = create_source(server)
    login_page = Reply(b"<html>Log in</html>", supports_range=False)
    server.replies = [Reply(max_bytes=90_000), login_page, Reply(status=503), Reply()]
    with pytest.raises(KgebertError, match="answered 503"):
        fetch_bytes(source)
    assert not source.path.exists()
    assert fetch_bytes(source) == CONTENT
    assert server.offsets == [0, 90_000, 90_000, 90_000]


def test_a_complete_file_is_not_requested_again_after_an_interrupt(server, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    source = create_source(server, "edges.csv.gz")
    server.replies = [Reply(COMPRESSED)]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(download, "_check_gzip", interrupt)
        fetch_bytes(source)
    assert fetch_bytes(source) == COMPRESSED
    assert server.offsets == [0]


@pytest.mark.parametrize(
    ("reply", "expected_offsets"),
    [
        (Reply(supports_range=False), [0, 60_000]),
        (Reply(range_start=50_000), [0, 60_000, 0]),
        (Reply(CHANGED_CONTENT, headers={"ETag": '"v2"'}), [0, 60_000]),
        (Reply(CHANGED_CONTENT, headers={"ETag": '"v2"'}, supports_if_range=False), [0, 60_000, 0]),
        (Reply(CHANGED_CONTENT + b"longer"), [0, 60_000, 0]),
        (Reply(CHANGED_CONTENT[:100]), [0, 60_000, 0]),
    ],
    ids=["range-ignored", "wrong-range", "changed", "if-range-ignored", "same-etag-longer", "same-etag-shorter"],
)
def test_an_invalid_continuation_restarts_the_download(server, reply, expected_offsets):
    server.replies = [Reply(max_bytes=60_000), reply]
    assert fetch_bytes(create_source(server)) == reply.body
    assert server.offsets == expected_offsets


def test_an_undeclared_change_is_detected_by_the_gzip_checksum(server):
    changed = gzip.compress(CHANGED_CONTENT)
    server.replies = [Reply(COMPRESSED, max_bytes=60_000), Reply(changed, max_bytes=45_000)]
    assert fetch_bytes(create_source(server, "edges.csv.gz")) == changed
    assert server.offsets == [0, 60_000, 0, 45_000, 90_000]


def test_a_file_without_a_checksum_or_a_strong_etag_is_not_resumed(server):
    headers = {"ETag": 'W/"v1"'}
    server.replies = [Reply(headers=headers, max_bytes=60_000), Reply(CHANGED_CONTENT, headers=headers)]
    assert fetch_bytes(create_source(server)) == CHANGED_CONTENT
    assert server.offsets == [0, 0]


def test_repeated_restarts_end_with_an_error(server):
    cycle = [Reply(max_bytes=1_000, supports_range=False), Reply(max_bytes=1_000)]
    server.replies = [*cycle * 20, Reply()]
    with pytest.raises(KgebertError, match="connection was dropped"):
        fetch_bytes(create_source(server))
    assert len(server.offsets) < 10


@pytest.mark.parametrize(
    ("status", "header", "expected_delay"),
    [
        (429, "120", 120),
        (503, formatdate(CURRENT_TIME + 45, usegmt=True), 45),
        (503, formatdate(CURRENT_TIME - 45, usegmt=True), 1),
        (503, "soon", 1),
    ],
)
def test_retry_after_sets_the_delay(server, monkeypatch, status, header, expected_delay):
    monkeypatch.setattr(download.time, "time", lambda: CURRENT_TIME)
    server.replies = [Reply(b"", status, {"Retry-After": header}), Reply()]
    assert fetch_bytes(create_source(server)) == CONTENT
    assert server.delays == [expected_delay]


def test_retry_after_above_the_limit_fails_without_waiting(server):
    server.replies = [Reply(b"", 429, {"Retry-After": "301"}), Reply()]
    with pytest.raises(KgebertError, match="429 .* Retry-After: 301, which exceeds the limit of 300 seconds"):
        fetch_bytes(create_source(server))
    assert server.delays == []


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize(
    ("file_name", "body", "expected"),
    [
        ("edges.csv.gz", COMPRESSED, COMPRESSED),
        ("edges.csv.gz", gzip.compress(COMPRESSED), COMPRESSED),
        ("edges.csv", COMPRESSED, CONTENT),
    ],
    ids=["gz-labelled", "gz-compressed-twice", "plain-compressed"],
)
@pytest.mark.parametrize("max_bytes", [None, 60_000])
def test_content_encoding_gives_the_file_that_the_url_names(server, file_name, body, expected, has_checksum, max_bytes):
    server.replies = [Reply(body, headers={"ETag": '"v1"', "Content-Encoding": "gzip"}, max_bytes=max_bytes)]
    source = create_source(server, file_name, expected if has_checksum else None)
    assert fetch_bytes(source) == expected
