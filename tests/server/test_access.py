"""The access policy on its own. These tests open no socket."""

import socket

import pytest

from kgebert import KgebertError
from kgebert.server.access import AccessPolicy
from kgebert.server.errors import RequestError

TOKEN = "test-token-0123456789"


def get_status(policy, host):
    try:
        policy.check_request("/ask", {"host": host, "authorization": f"Bearer {TOKEN}"})
    except RequestError as error:
        return error.status
    return 200


@pytest.mark.parametrize(
    ("host", "allowed_hosts"), [("0.0.0.0", []), ("::", []), ("", []), ("kg.example", []), ("::1", ["kg.example"])]
)
def test_any_name_but_loopback_needs_a_token(host, allowed_hosts):
    with pytest.raises(KgebertError, match="set KGEBERT_TOKEN"):
        AccessPolicy(host, allowed_hosts)


@pytest.mark.parametrize("token", ["short", "sixteen characters with spaces", "é" * 16])
def test_weak_or_unsendable_token_is_rejected(token):
    with pytest.raises(KgebertError, match="at least 16 ASCII"):
        AccessPolicy("127.0.0.1", token=token)


@pytest.mark.parametrize(
    ("host", "loopback_status", "public_status"),
    [
        ("localhost:8000", 200, 200),
        ("LOCALHOST", 200, 200),
        ("127.0.0.1:9", 200, 200),
        ("[::1]:8000", 200, 200),
        ("192.0.2.7:8000", 403, 200),
        ("kg.example:8000", 403, 200),
        ("other.example", 403, 403),
        ("localhost.other.example", 403, 403),
        ("127.0.0.1.other.example", 403, 403),
        ("localhost@other.example", 403, 403),
        ("", 403, 403),
    ],
)
def test_host_header(host, loopback_status, public_status):
    assert get_status(AccessPolicy("127.0.0.1"), host) == loopback_status
    assert get_status(AccessPolicy("0.0.0.0", ["KG.example"], TOKEN), host) == public_status


def test_public_server_accepts_the_name_that_it_prints():
    assert get_status(AccessPolicy("0.0.0.0", token=TOKEN), f"{socket.gethostname()}:8000") == 200
