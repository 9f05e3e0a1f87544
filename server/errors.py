"""The errors that a client sees. Each is one line, without a file path or a traceback."""

import logging
import os
import traceback
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from ..base.errors import KgebertError
from ..base.progress import sanitize_terminal_text

_MAX_MESSAGE_LENGTH = 400
_logger = logging.getLogger(__name__)


class RequestError(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(sanitize_terminal_text(message[:_MAX_MESSAGE_LENGTH]))
        self.status = status
        self.headers = headers


def convert_model_error(error: Exception, model_name: str) -> RequestError:
    """Return the client's error for an `error` of the Python API. One that the client did not cause is logged."""
    if isinstance(error, RequestError):
        return error
    if isinstance(error, KgebertError):
        location, separator, cause = str(error).partition(": ")
        if location == model_name and not error.__cause__:
            return RequestError(HTTPStatus.BAD_REQUEST, f"the model {cause}")
        is_about_file = separator and os.sep in location
        if not (is_about_file or error.__cause__):
            return RequestError(HTTPStatus.BAD_REQUEST, str(error))
        _logger.error("%s", error)
    else:
        # The exception's message is omitted because it may quote the question.
        _logger.error("%s at:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return RequestError(HTTPStatus.INTERNAL_SERVER_ERROR, "internal error; the server's standard error has the cause")


def convert_validation_errors(errors: Sequence[Mapping[str, Any]]) -> RequestError:
    """Return the client's error for the first of pydantic's `errors` about a request body."""
    error = errors[0]
    field_name = ".".join(map(str, error["loc"][1:]))
    if error["type"] == "json_invalid":
        message = f"the body is not valid JSON: {error['ctx']['error']} (character {field_name})"
    elif not field_name:
        message = 'the body must be a JSON object, such as {"question": "..."}'
    elif error["type"] == "extra_forbidden":
        message = f"unknown field {field_name!r:.60}; /openapi.json lists the fields"
    else:
        message = f"{field_name}: {error['msg']}"
    return RequestError(HTTPStatus.BAD_REQUEST, message)
