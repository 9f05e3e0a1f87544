"""The download stage: fetches and verifies the sources in data_manifest.yaml, and stores them in the shared cache."""

import gzip
import hashlib
import shutil
import tarfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import yaml

from ...base.errors import KgebertError
from ...base.file_io import atomic_write, get_cache_directory, read_json, write_json
from ...base.progress import console, sanitize_terminal_text, show_progress
from .partial_download import CorruptDownloadError, DownloadError, PartialDownload, check_file_prefix, check_max_size
from .squad_subset import subsample_squad_file

MANIFEST = Path(__file__).parents[2] / "data_manifest.yaml"
RETRY_DELAYS = (1.0, 4.0)  # seconds before each retry; a request that makes progress starts the sequence again
READ_TIMEOUT_SECONDS = 30.0
MAX_RETRY_AFTER_SECONDS = 300
_CHUNK_SIZE = 1 << 20
_PREFIX_SIZE = 200  # bytes that are checked for an HTML error page
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Source:
    """One entry of the manifest, whose header explains the fields."""

    name: str
    url: str
    licence: str
    credit: str
    checksum: str | None = None
    bytes: int | None = None
    rows: int | None = None
    folder: str | None = None
    sample: int | None = None

    @property
    def identity(self) -> str:
        return (self.checksum or self.url) + (f"#{self.sample}" if self.sample else "")

    @property
    def file_name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name

    @property
    def path(self) -> Path:
        """Exists only when the download is complete and verified. It changes with `identity`."""
        version = hashlib.sha256(self.identity.encode()).hexdigest()[:8]
        directory = get_cache_directory() / "downloads" / f"{self.name}-{version}"
        return directory / Path(self.folder or self.file_name).name

    @property
    def receipt_path(self) -> Path:
        return self.path.with_name("receipt.json")


def load_manifest() -> dict[str, Source]:
    return _parse_manifest(MANIFEST.read_text(encoding="utf-8"))


@cache  # the task graph loads the manifest hundreds of times
def _parse_manifest(text: str) -> dict[str, Source]:
    return {name: Source(name, **entry) for name, entry in yaml.safe_load(text).items()}


def fetch_source(source: Source, setting: str) -> dict[str, Any]:
    """Download `source` to `source.path` unless it is cached, and return its `bytes` and `sha256`.

    `setting` is the key that the error message suggests for using a local copy.
    """
    from filelock import FileLock
    from urllib3.exceptions import HTTPError

    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(source.path.with_name("lock")):
            if not (source.path.exists() and source.receipt_path.exists()):
                _install_source(source)
            return read_json(source.receipt_path)
    except (DownloadError, HTTPError, OSError) as error:  # the errors of requests are OSErrors
        raise KgebertError(
            f"cannot download {source.file_name} from {source.url}: {_describe_error(error)}; "
            f"to use a local copy{', unpacked' if source.folder else ''}, add --set {setting}=PATH"
        ) from None


def _install_source(source: Source) -> None:
    """Download, verify and unpack. After a failure, only bytes that the next run can resume from remain."""
    partial_directory = source.path.with_name("partial")
    partial_directory.mkdir(exist_ok=True)
    file = partial_directory / source.file_name
    has_checksum = bool(source.checksum) or file.suffix == ".gz"
    partial = PartialDownload(source.url, file, source.bytes, has_checksum)
    try:
        receipt = _download_with_retries(source, partial)
        partial.metadata_path.unlink(missing_ok=True)  # the steps below modify the file
        if source.sample:
            subsample_squad_file(file, source.sample)
        if not source.path.exists():
            result_path = _extract_archive(file, source.folder) if source.folder else file
            result_path.rename(source.path)
        write_json(source.receipt_path, receipt)
    finally:
        if not partial.get_resume_offset():
            shutil.rmtree(partial_directory)


def _download_with_retries(source: Source, partial: PartialDownload) -> dict[str, Any]:
    """Retry while requests add bytes.

    Only a new `max_offset` resets `retry_count`, so a server that keeps forcing restarts cannot cause an endless loop.
    """
    from requests import RequestException
    from urllib3.exceptions import HTTPError

    retry_count = 0
    max_offset = partial.get_resume_offset()
    while True:
        start_offset = partial.get_resume_offset()
        try:
            return _attempt_download(source, partial)
        except (DownloadError, HTTPError, RequestException) as error:
            if isinstance(error, CorruptDownloadError):
                partial.discard()
            end_offset = partial.get_resume_offset()
            if end_offset > max_offset:
                max_offset = end_offset
                retry_count = 0
            elif end_offset > start_offset:  # progress after a restart does not use up a retry
                retry_count = max(retry_count - 1, 0)
            if retry_count == len(RETRY_DELAYS) or _is_permanent(error):
                raise
            delay = max(RETRY_DELAYS[retry_count], _get_retry_after(error))
            retry_count += 1
            console.print(f"{source.file_name}: {_describe_error(error)}; trying again in {delay:.0f} s")
            time.sleep(delay)


def _is_permanent(error: Exception) -> bool:
    response = getattr(error, "response", None)
    return response is not None and 400 <= response.status_code < 500 and response.status_code not in (408, 429)


def _get_retry_after(error: Exception) -> float:
    """The seconds that the response's Retry-After header asks for, or 0 if it is absent or malformed."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    response = getattr(error, "response", None)
    if response is None:
        return 0
    try:
        seconds = Retry().get_retry_after(response.raw) or 0
    except (InvalidHeader, ValueError, OverflowError):
        return 0
    if seconds > MAX_RETRY_AFTER_SECONDS:
        header = sanitize_terminal_text(response.headers["Retry-After"])
        raise DownloadError(
            f"{_describe_error(error)} with Retry-After: {header}, "
            f"which exceeds the limit of {MAX_RETRY_AFTER_SECONDS} seconds"
        )
    return seconds


def _attempt_download(source: Source, partial: PartialDownload) -> dict[str, Any]:
    representation = partial.receive_remainder(READ_TIMEOUT_SECONDS)
    if representation.is_gzip_encoded and _has_content_encoding(partial.path):
        partial.metadata_path.unlink()  # the decoded file has other offsets
        _decode_content(partial.path, source.bytes)
    return _verify_file(source, partial.path)


def _has_content_encoding(file: Path) -> bool:
    """Servers often label a .gz file with Content-Encoding: gzip without compressing it a second time."""
    if file.suffix != ".gz":
        return True
    return next(_decompress_chunks(file), b"").startswith(_GZIP_MAGIC)


def _decode_content(file: Path, expected_size: int | None) -> None:
    with atomic_write(file) as decoded_path, decoded_path.open("wb") as decoded_file:
        for chunk in _decompress_chunks(file):
            decoded_file.write(chunk)
            check_max_size(decoded_file.tell(), expected_size)


def _verify_file(source: Source, file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        check_file_prefix(stream.read(_PREFIX_SIZE), CorruptDownloadError)
    size = file.stat().st_size
    check_max_size(size, source.bytes)
    if source.bytes is not None and size < source.bytes:
        raise CorruptDownloadError(f"{size:,} of {source.bytes:,} bytes arrived")
    sha256 = _hash_file(file, "sha256")
    if source.checksum:
        algorithm, expected = source.checksum.split(":")
        actual = sha256 if algorithm == "sha256" else _hash_file(file, algorithm)
        if actual != expected:
            raise CorruptDownloadError(f"its {algorithm} checksum is {actual}, not {expected}")
    elif file.suffix == ".gz":
        _check_gzip(file)
    return {"bytes": size, "sha256": sha256}


def _hash_file(file: Path, algorithm: str) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def _check_gzip(file: Path) -> None:
    with show_progress(f"check {file.name}", None) as report_progress:
        for chunk in _decompress_chunks(file):
            report_progress(len(chunk))


def _decompress_chunks(file: Path) -> Iterator[bytes]:
    try:
        with gzip.open(file) as stream:
            while chunk := stream.read(_CHUNK_SIZE):
                yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CorruptDownloadError(f"its gzip data is damaged ({error})") from None


def _extract_archive(archive: Path, directory: str) -> Path:
    root = archive.with_name("unpacked")
    try:
        with tarfile.open(archive) as members:
            members.extractall(root, filter="data")  # rejects device files, and paths and links outside `root`
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise CorruptDownloadError(f"the archive cannot be unpacked safely ({error})") from None
    if not (root / directory).is_dir():
        raise CorruptDownloadError(f"the archive has no directory {directory}")
    return root / directory


def _describe_error(error: BaseException) -> str:
    """Describe the root cause, which requests wraps in three layers of pool and retry exceptions."""
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    while not isinstance(error, DownloadError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, TimeoutError):
        return f"nothing arrived for {READ_TIMEOUT_SECONDS:g} seconds"
    if type(error).__name__ == "IncompleteRead":
        return "the connection was dropped"
    return " ".join(str(error).split())
