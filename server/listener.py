"""The listening socket. It is opened before the model is loaded, so that a port in use is reported at once."""

import os
import socket

from ..base.errors import KgebertError

_BACKLOG = 2048
_WILDCARD_ADDRESSES = ("0.0.0.0", "::")


def open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise KgebertError(f"cannot listen on {host}, port {port}: {cause}; change --host or --port") from None
    # Connections inherit this. asyncio does not set it for a socket whose `proto` is 0, and Nagle's algorithm would
    # then delay each response by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_url(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    host = socket.gethostname() if address in _WILDCARD_ADDRESSES else address
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
