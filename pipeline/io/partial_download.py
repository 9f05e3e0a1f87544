"""A file that is received over several HTTP requests, and possibly several runs (RFC 9110, sections 13.1.5 and 14)."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from ...base.file_io import read_json, write_json
from ...base.progress import show_progress

if TYPE_CHECKING:
    from requests import Response

_CHUNK_SIZE = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (?P<start>\d+)-\d+/(?P<total_size>\d+|\*)")


class DownloadError(Exception):
    """A request did not deliver the expected file. Another request may."""


class CorruptDownloadError(DownloadError):
    """The stored bytes are not the start of the expected file, and must be discarded."""


@dataclass(frozen=True)
class Representation:
    """The response headers that identify one version of a file. Ranges of two versions are never joined."""

    etag: str | None
    last_modified: str | None
    is_gzip_encoded: bool
    total_size: int | None

    @classmethod
    def from_response(cls, response: "Response", total_size: str) -> "Representation":
        return cls(
            etag=response.headers.get("ETag"),
            last_modified=response.headers.get("Last-Modified"),
            is_gzip_encoded=response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip"),
            total_size=int(total_size) if total_size.isdecimal() else None,
        )

    @property
    def strong_etag(self) -> str | None:
        return self.etag if self.etag and not self.etag.startswith("W/") else None

    def matches(self, other: "Representation") -> bool:
        """A 206 response may omit Last-Modified, and a chunked response has no size."""
        if (self.etag, self.is_gzip_encoded) != (other.etag, other.is_gzip_encoded):
            return False
        optional_pairs = [(self.last_modified, other.last_modified), (self.total_size, other.total_size)]
        return all(left == right for left, right in optional_pairs if left is not None and right is not None)


@dataclass(frozen=True)
class PartialDownload:
    """The response body in `path`, without content decoding, because byte ranges refer to the encoded body.

    `has_checksum` says that the caller verifies the complete file. Otherwise only a strong ETag permits resuming.
    """

    url: str
    path: Path
    expected_size: int | None
    has_checksum: bool

    @property
    def metadata_path(self) -> Path:
        return self.path.with_name("representation.json")

    def read_representation(self) -> Representation | None:
        if not self.metadata_path.exists():
            return None
        return Representation(**read_json(self.metadata_path))

    def get_resume_offset(self) -> int:
        """The number of stored bytes that the next request need not transfer again."""
        representation = self.read_representation()
        if representation is None or not self.path.exists():
            return 0
        if not (self.has_checksum or representation.strong_etag):
            return 0
        return self.path.stat().st_size

    def discard(self) -> None:
        self.metadata_path.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    def receive_remainder(self, timeout: float) -> Representation:
        """Complete `path` with one request, or raise. `timeout` is the longest wait for data, in seconds."""
        import requests

        offset = self.get_resume_offset()
        stored = self.read_representation() if offset else None
        if stored and offset == stored.total_size:
            return stored

        headers = _build_request_headers(offset, stored)
        with requests.get(self.url, headers=headers, stream=True, timeout=timeout) as response:
            if stored and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise CorruptDownloadError("the file changed on the server")
            response.raise_for_status()
            chunks = _read_chunks(response)
            if response.status_code == HTTPStatus.PARTIAL_CONTENT:
                representation = _validate_range(response, offset, stored)
            else:
                representation = Representation.from_response(response, response.headers.get("Content-Length", ""))
                offset = 0
            if offset == 0:
                chunks = _reject_error_page(chunks)
                self.discard()
                write_json(self.metadata_path, asdict(representation))
            self._append_chunks(chunks, offset, representation)
        return representation

    def _append_chunks(self, chunks: Iterator[bytes], offset: int, representation: Representation) -> None:
        # expected_size is the size after content decoding.
        expected_size = None if representation.is_gzip_encoded else self.expected_size
        total_size = representation.total_size or expected_size
        size = offset
        with (
            self.path.open("ab") as file,
            show_progress(f"download {self.path.name}", total_size, offset) as report_progress,
        ):
            for chunk in chunks:
                size += file.write(chunk)
                check_max_size(size, expected_size)
                report_progress(len(chunk), f"{size / 1e6:,.0f} MB")
        if total_size is not None and size < total_size:
            raise DownloadError(f"{size:,} of {total_size:,} bytes arrived")


def check_max_size(size: int, expected_size: int | None) -> None:
    if expected_size is not None and size > expected_size:
        raise CorruptDownloadError(f"it is larger than the expected {expected_size:,} bytes")


def _build_request_headers(offset: int, stored: Representation | None) -> dict[str, str]:
    headers = {"Accept-Encoding": "identity"}
    if stored:
        headers["Range"] = f"bytes={offset}-"
        if validator := stored.strong_etag or stored.last_modified:
            headers["If-Range"] = validator
    return headers


def _read_chunks(response: "Response") -> Iterator[bytes]:
    """Unlike `read`, `read1` does not buffer, so a timeout loses no received bytes."""
    while chunk := response.raw.read1(_CHUNK_SIZE, decode_content=False):
        yield chunk


def _reject_error_page(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Check the first chunk eagerly, so that a proxy's login page does not replace the stored bytes."""
    first_chunk = next(chunks, b"")
    check_file_prefix(first_chunk, DownloadError)
    return itertools.chain([first_chunk], chunks)


def check_file_prefix(prefix: bytes, error_type: type[DownloadError]) -> None:
    if not prefix:
        raise error_type("the server sent an empty file")
    if prefix.lstrip().startswith(b"<"):
        raise error_type("the server sent a web page instead of the file")


def _validate_range(response: "Response", offset: int, stored: Representation | None) -> Representation:
    """Check a 206 response against the stored bytes, because some servers ignore If-Range."""
    content_range = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    if not content_range or int(content_range["start"]) != offset:
        raise CorruptDownloadError(f"the server sent a range that does not start at byte {offset:,}")
    representation = Representation.from_response(response, content_range["total_size"])
    if stored and not stored.matches(representation):
        raise CorruptDownloadError("the file changed on the server")
    return representation
