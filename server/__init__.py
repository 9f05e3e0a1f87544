"""Serves a `Reader` and its `Facts` over HTTP and MCP, and as a page. Nothing here depends on the model's task."""
