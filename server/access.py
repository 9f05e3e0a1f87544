"""Decides which requests may read the graph, from their Host, Origin and Authorization headers."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable, Mapping
from http import HTTPStatus

from ..base.errors import KgebertError
from .errors import RequestError

TOKEN_VARIABLE = "KGEBERT_TOKEN"
_MIN_TOKEN_LENGTH = 16
_TOKEN = re.compile(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}")
_HOST_HEADER = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?", re.ASCII)
_PUBLIC_PATHS = ("/", "/health")  # these hold nothing from the graph, and a browser's navigation sends no token


class AccessPolicy:
    def __init__(self, host: str, allowed_hosts: Iterable[str] = (), token: str = "") -> None:
        """`host` is the address to listen on. `allowed_hosts` are further names that clients may reach it by."""
        host_names = {name.lower() for name in (host, *allowed_hosts)}
        public_names = sorted(name for name in host_names if not _is_loopback(name))
        if token and not _TOKEN.fullmatch(token):
            raise KgebertError(
                f"{TOKEN_VARIABLE} must be at least {_MIN_TOKEN_LENGTH} ASCII characters, without spaces"
            )
        if public_names and not token:
            raise KgebertError(
                f"{public_names[0]!r} is not a loopback address, so clients need a token; set {TOKEN_VARIABLE} to a "
                f"secret of at least {_MIN_TOKEN_LENGTH} characters"
            )
        self._token = token
        self._is_public = bool(public_names)
        self._host_names = host_names | {socket.gethostname().lower()} if public_names else host_names

    def check_request(self, path: str, headers: Mapping[str, str]) -> None:
        """Raise RequestError unless the request is allowed. The keys of `headers` are in lower case."""
        host = headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            message = f"the Host header {host!r:.80} is not allowed; the server's --allow-host adds a name"
            raise RequestError(HTTPStatus.FORBIDDEN, message)
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise RequestError(HTTPStatus.FORBIDDEN, f"requests from the origin {origin!r:.80} are not allowed")
        if self._token and path not in _PUBLIC_PATHS and not self._has_token(headers.get("authorization", "")):
            message = "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`"
            raise RequestError(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})

    def _is_allowed_host(self, header: str) -> bool:
        """Rejecting unknown names defeats DNS rebinding, in which a page's own name resolves to this server."""
        if not (match := _HOST_HEADER.fullmatch(header)):
            return False
        name = match["address"] or match["name"]
        return _is_loopback(name) or name in self._host_names or (self._is_public and bool(_parse_address(name)))

    def _has_token(self, header: str) -> bool:
        scheme, _, credentials = header.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(credentials.strip().encode(), self._token.encode())


def _is_loopback(name: str) -> bool:
    address = _parse_address(name)
    return address.is_loopback if address else name == "localhost"


def _parse_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
