"""Speaks to the local unmoor worker: one line of JSON in, one line of JSON out.

It shares no state and waits only in `socket` and `time`, which eventlet patches, so any kind of thread may call it.
"""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Mapping
from typing import Any

FORMAT = 1
MAX_REQUEST_BYTES = 1024 * 1024
RECONNECT_SECONDS = 0.1


class WorkerError(Exception):
    """The request was not carried out, and the message says why."""


class WorkerUnavailable(WorkerError):
    """No answer came. The request may or may not have arrived."""


def encode(request: Mapping[str, Any]) -> bytes:
    line = json.dumps({"format": FORMAT, **request}).encode() + b"\n"
    if len(line) > MAX_REQUEST_BYTES:
        raise WorkerError("the request to unmoor is larger than 1 MB")
    return line


def call(path: str, request: Mapping[str, Any], *, connect_timeout: float, reply_timeout: float) -> dict[str, Any]:
    """Sends `request` with the format version added, and returns the reply.

    A worker that is absent, or dies before it answers, is given `connect_timeout` seconds to come back and is then
    asked again, so a request must be safe to repeat. `reply_timeout` bounds the whole call.
    """
    line = encode(request)
    deadline = time.monotonic() + reply_timeout
    absent_since = None
    while True:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as worker:
                worker.settimeout(max(deadline - time.monotonic(), RECONNECT_SECONDS))
                worker.connect(path)
                absent_since = None
                return _exchange(worker, line)
        except OSError as error:
            now = time.monotonic()
            if absent_since is None:
                absent_since = now
            if now >= min(deadline, absent_since + connect_timeout):
                raise WorkerUnavailable(f"no unmoor worker answers at {path}: {error}") from error
            time.sleep(RECONNECT_SECONDS)


def _exchange(worker: socket.socket, line: bytes) -> dict[str, Any]:
    worker.sendall(line)
    with worker.makefile("rb") as stream:
        answer = stream.readline()
    if not answer.endswith(b"\n"):
        raise ConnectionResetError("it ended before it answered")
    reply: dict[str, Any] = json.loads(answer)
    if "error" in reply:
        raise WorkerError(reply["error"])
    return reply
