"""JSON-RPC 2.0: requests, notifications, batches and errors. It knows nothing of our methods."""

import json
import math
from collections.abc import Awaitable, Callable
from enum import IntEnum
from typing import Any, NoReturn

MAX_BATCH_CALLS = 1000
MAX_BODY_BYTES = 256 * 2**20
MAX_CONTAINERS = 10_000_000

Call = Callable[[str, dict[str, Any] | list[Any]], Awaitable[str]]
"""Carries out a method, given its name and parameters, and returns the result as JSON text."""


class ErrorCode(IntEnum):
    """The `code` of an error reply. docs/reference/rpc.md says what each means."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    # The specification leaves the range below to the server.
    FORBIDDEN = -32001
    OUTSIDE_ROOT = -32002
    UNREADABLE_NOTEBOOK = -32003
    INVALID_NOTEBOOK = -32004
    FILE_ERROR = -32005
    CLUSTER_ERROR = -32006


class RpcError(Exception):
    """An error that the caller gets as a reply."""

    def __init__(self, code: ErrorCode, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def reply_to(self, request_id: Any) -> str:
        """The error as the JSON text of a reply."""
        error = {"code": int(self.code), "message": str(self)}
        if self.data is not None:
            error["data"] = self.data
        return json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}, allow_nan=False)


async def answer(body: bytes, call: Call) -> str | None:
    """The JSON text that answers a request's body, or None if the body held only notifications."""
    try:
        message = _parse(body)
    except RpcError as error:
        return error.reply_to(None)
    if not isinstance(message, list):
        return await _answer_one(message, call)
    # In turn, so that one batch cannot take all the threads, and a call sees what those before it did.
    replies = [await _answer_one(request, call) for request in message]
    return f"[{', '.join(filter(None, replies))}]" if any(replies) else None


def _parse(body: bytes) -> Any:
    # Before parsing, which holds up the whole server, and makes 60 bytes of each `[]`.
    if len(body) > MAX_BODY_BYTES or body.count(b"[") + body.count(b"{") > MAX_CONTAINERS:
        raise RpcError(
            ErrorCode.INVALID_REQUEST,
            f"A request holds at most {MAX_BODY_BYTES // 2**20} MiB and {MAX_CONTAINERS:,} opening brackets. "
            "Send the notebook without its outputs, or only its path.",
        )
    try:
        message = json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise RpcError(ErrorCode.PARSE_ERROR, "The request is nested too deeply.") from None
    except MemoryError:
        raise RpcError(ErrorCode.PARSE_ERROR, "The request does not fit in the server's memory.") from None
    except ValueError as error:
        raise RpcError(ErrorCode.PARSE_ERROR, f"The request is not JSON: {error}.") from None
    if isinstance(message, list) and not 1 <= len(message) <= MAX_BATCH_CALLS:
        raise RpcError(
            ErrorCode.INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH_CALLS} calls, not {len(message)}."
        )
    return message


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


async def _answer_one(request: Any, call: Call) -> str | None:
    if not isinstance(request, dict):
        return RpcError(ErrorCode.INVALID_REQUEST, "A request must be an object.").reply_to(None)
    request_id = request.get("id")
    if not _is_id(request_id):
        return RpcError(ErrorCode.INVALID_REQUEST, "'id' must be a string, a number or null.").reply_to(None)
    if problem := _problem_with(request):
        return RpcError(ErrorCode.INVALID_REQUEST, problem).reply_to(request_id)
    try:
        result = await call(request["method"], request.get("params", {}))
        reply = f'{{"jsonrpc": "2.0", "id": {json.dumps(request_id)}, "result": {result}}}'
    except RpcError as error:
        reply = error.reply_to(request_id)
    return reply if "id" in request else None


def _is_id(value: Any) -> bool:
    # By exact type, as True is an int; and 1e999 parses to a float that JSON cannot write back.
    return value is None or type(value) in (str, int) or (type(value) is float and math.isfinite(value))


def _problem_with(request: dict[str, Any]) -> str | None:
    if request.get("jsonrpc") != "2.0":
        return "'jsonrpc' must be \"2.0\"."
    if not isinstance(request.get("method"), str):
        return "'method' must be a string."
    if not isinstance(request.get("params", {}), dict | list):
        return "'params' must be an object, or be left out."
    return None
