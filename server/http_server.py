"""Configures uvicorn."""

import uvicorn

from .access import AccessPolicy
from .http_app import build_http_app
from .middleware import RESPONSE_HEADERS
from .service import Service

_KEEP_ALIVE_SECONDS = 75  # longer than clients keep an idle connection, so none reuses one that is being closed


def build_http_server(service: Service, policy: AccessPolicy) -> uvicorn.Server:
    config = uvicorn.Config(
        build_http_app(service, policy),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        headers=RESPONSE_HEADERS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        # A request has one timeout for its body and one for its answer. After that, its client is not reading.
        timeout_graceful_shutdown=int(2 * service.timeout) + 1,
    )
    return uvicorn.Server(config)
