"""The `serve` command."""

import gc
import os
import signal
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..base.errors import KgebertError
from .commands import CommonOptions, GraphOption, register_command

if TYPE_CHECKING:
    from ..server.service import Service

_MIN_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS = 0.1, 3600
_DEFAULT_FULL_GC_THRESHOLD = 10
# A question releases the GIL hundreds of times. Beside a slow question, each release can cost one such interval.
_GIL_SWITCH_SECONDS = 0.0002


@register_command(printer="print_metrics")
def serve(
    common: CommonOptions,
    model: Annotated[
        str | None,
        Argument(
            help="A trained model, `latest`, or a Hugging Face checkpoint. Without it, one is trained on --graph."
        ),
    ] = None,
    graph: GraphOption = None,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs KGEBERT_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients reach this server by; repeat it.")
    ] = None,
    stdio: Annotated[bool, Option("--stdio", help="Speak MCP on standard input and output, and open no port.")] = False,
    timeout: Annotated[float, Option(help="The seconds that a request may take.")] = 30,
    workers: Annotated[int, Option(min=1, help="Copies of the model. A slow question occupies one.")] = 2,
    log_questions: Annotated[bool, Option("--log-questions", help="Print each question on standard error.")] = False,
) -> Any:
    """Serve a page for people, HTTP for programs and MCP for agents."""
    from ..server.access import TOKEN_VARIABLE, AccessPolicy
    from ..server.listener import format_url, open_listener

    if not _MIN_TIMEOUT_SECONDS <= timeout <= _MAX_TIMEOUT_SECONDS:
        raise KgebertError(f"--timeout must be from {_MIN_TIMEOUT_SECONDS} to {_MAX_TIMEOUT_SECONDS}, not {timeout:g}")

    def load_service() -> "Service":
        from ..server.backend import Backend
        from ..server.service import Service

        service = Service([Backend(model, graph or None, common) for _ in range(workers)], timeout, log_questions)
        _tune_interpreter()
        return service

    if stdio:
        from ..server.mcp_tools import build_mcp_server

        build_mcp_server(load_service()).run("stdio")
        return

    policy = AccessPolicy(host, allow_host or (), os.environ.get(TOKEN_VARIABLE, "").strip())
    with open_listener(host, port) as listener:
        from ..server.http_server import build_http_server

        server = build_http_server(load_service(), policy)
        # After its graceful shutdown, uvicorn raises the signal again. With these handlers, the exit status is 0.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, server.handle_exit)
        yield {"url": format_url(listener)}
        server.run([listener])


def _tune_interpreter() -> None:
    # `main` made full collections rare, which suits only a short-lived process. They now skip the loaded objects.
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], _DEFAULT_FULL_GC_THRESHOLD)
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
