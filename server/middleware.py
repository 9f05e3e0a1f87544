"""Checks every HTTP request, including those of MCP, before it is routed."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import AccessPolicy
from .errors import RequestError

MAX_BODY_BYTES = 1 << 20
RESPONSE_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


class JsonResponse(JSONResponse):
    """Serializes as `--json` does. The output is ASCII, so a lone surrogate in a name cannot fail to encode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode() + b"\n"


def build_error_response(error: RequestError) -> JsonResponse:
    return JsonResponse({"error": str(error)}, error.status, error.headers)


class RequestGuard:
    """ASGI middleware that applies `policy`, and limits the size of a body and the `timeout` seconds to receive it."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy, timeout: float) -> None:
        self._app = app
        self._policy = policy
        self._timeout = timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            self._policy.check_request(scope["path"], request.headers)
            body = await self._read_body(request)
        except RequestError as error:
            return await build_error_response(error)(scope, receive, send)
        except ClientDisconnect:
            return
        buffered_messages = [{"type": "http.request", "body": body}]

        async def receive_buffered() -> Message:
            return buffered_messages.pop() if buffered_messages else await receive()

        await self._app(scope, receive_buffered, send)

    async def _read_body(self, request: Request) -> bytes:
        _check_body_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                async for chunk in request.stream():
                    body += chunk
                    _check_body_size(len(body))
        except TimeoutError:
            message = f"the body did not arrive within {self._timeout:g} s"
            raise RequestError(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if body and media_type != "application/json":
            raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the header `Content-Type: application/json`")
        return bytes(body)


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        raise RequestError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body exceeds the limit of {MAX_BODY_BYTES:,} bytes"
        )
