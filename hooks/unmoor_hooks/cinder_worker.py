"""The Cinder hook's conversation with the control worker on this machine."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from oslo_config import cfg
from oslo_log import log as logging

from unmoor_hooks import client

LOG = logging.getLogger(__name__)
CONF = cfg.CONF
CONF.register_opts(
    [
        cfg.StrOpt("socket", default="/run/unmoor/cinder-hook.sock", help="The control worker's socket."),
        cfg.FloatOpt("worker_wait", default=5, min=0, help="Seconds to wait for an absent worker."),
        cfg.FloatOpt("reply_wait", default=15, min=1, help="Seconds to wait for each of the worker's answers."),
    ],
    group="unmoor",
)

# The worker holds a report for a minute at most.
REPORT_WAIT_SECONDS = 90
REPORT_AGAIN_SECONDS = 1
REFUSED_REPORT_AGAIN_SECONDS = 60


def ask(subject: str, request: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Asks for as long as the worker answers `pending`, which the worker limits.

    The outcome is the worker's, or `refused` for its error, or `absent`. A `workflowId`, once named, is kept.
    """
    started = time.monotonic()
    reply: dict[str, Any] = {"outcome": "pending", "message": "", "workflowId": None}
    while reply["outcome"] == "pending":
        progress = {"workflowId": reply["workflowId"], "waitedSeconds": time.monotonic() - started}
        last_message = reply["message"]
        try:
            reply |= _call({**request(), **progress})
        except client.WorkerUnavailable as error:
            return reply | {"outcome": "absent", "message": str(error)}
        except client.WorkerError as error:
            return reply | {"outcome": "refused", "message": str(error)}
        if reply["outcome"] in ("pending", "done") and reply["message"] != last_message:
            LOG.info("unmoor: %s: %s", subject, reply["message"])
    return reply


def confirm(subject: str, workflow_id: str) -> None:
    """Says that Cinder is about to be told "done". A worker that can't ask Cinder erases nothing without this."""
    try:
        _call({"action": "confirm-done", "workflowId": workflow_id})
    except client.WorkerError as error:
        LOG.warning("unmoor: %s: its delete stays queued as %s, unconfirmed: %s", subject, workflow_id, error)


def keep_reporting(report: dict[str, Any]) -> None:
    """The worker answers a report when `unmoor doctor` asks, and the next one shows that this process is alive."""

    def run() -> None:
        while True:
            try:
                request = {"action": "report", **report}
                client.call(CONF.unmoor.socket, request, connect_timeout=0, reply_timeout=REPORT_WAIT_SECONDS)
            except client.WorkerUnavailable:
                time.sleep(REPORT_AGAIN_SECONDS)
            except client.WorkerError:
                time.sleep(REFUSED_REPORT_AGAIN_SECONDS)

    threading.Thread(target=run, name="unmoor-report", daemon=True).start()


def _call(request: dict[str, Any]) -> dict[str, Any]:
    options = CONF.unmoor
    # A worker that handles the request late must not queue what Cinder's own code has taken over.
    dated = {**request, "expiresAt": (time.time() + options.reply_wait) * 1000}
    return client.call(options.socket, dated, connect_timeout=options.worker_wait, reply_timeout=options.reply_wait)
