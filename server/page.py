"""Inlines the page's style and scripts, and the report's, into one document that holds nothing from the graph."""

import base64
import hashlib
from pathlib import Path
from string import Template

from ..pipeline.report.page import read_asset as read_report_asset

_REPORT_SCRIPTS = ("elements.js", "paths.js", "example.js")


def build_page() -> tuple[str, dict[str, str]]:
    """Return the HTML, and response headers that let it run only its own script and contact only this server."""
    script = "\n".join([*map(read_report_asset, _REPORT_SCRIPTS), _read_asset("page.js")])
    style = read_report_asset("page.css") + _read_asset("page.css")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    directives = [
        "default-src 'none'",
        f"script-src 'sha256-{script_hash}'",
        "style-src 'unsafe-inline'",
        "img-src data:",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
    ]
    page = Template(_read_asset("page.html")).substitute(style=style, script=script)
    return page, {"Content-Security-Policy": "; ".join(directives)}


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
