"""Cinder's PowerMax drivers, with deletes handed to unmoor. Select one with `volume_driver` in cinder.conf."""

from __future__ import annotations

import time
from typing import Any

from cinder import exception
from cinder.volume.drivers.dell_emc.powermax import fc, iscsi
from oslo_config import cfg
from oslo_log import log as logging

from unmoor_hooks import client

LOG = logging.getLogger(__name__)
CONF = cfg.CONF
CONF.register_opts(
    [
        cfg.StrOpt("socket", default="/run/unmoor/cinder-hook.sock", help="The control worker's socket."),
        cfg.FloatOpt("worker_wait", default=20, min=0, help="Seconds to wait for an absent worker."),
        cfg.FloatOpt("reply_wait", default=60, min=1, help="Seconds to wait for each of the worker's answers."),
    ],
    group="unmoor",
)


def _ask(subject: str, request: dict[str, Any]) -> dict[str, Any]:
    """Repeats the request for as long as the worker answers that it is pending."""
    options = CONF.unmoor
    started = time.monotonic()
    reply: dict[str, Any] = {"outcome": "pending", "message": ""}
    while reply["outcome"] == "pending":
        again = {"workflowId": reply.get("workflowId"), "waitedSeconds": time.monotonic() - started}
        said = reply["message"]
        reply = client.call(
            options.socket, {**request, **again}, connect_timeout=options.worker_wait, reply_timeout=options.reply_wait
        )
        if reply["message"] != said:
            LOG.info("unmoor: %s: %s", subject, reply["message"])
    return reply


class _QueuedDeletes:
    """Goes before a stock driver in the list of bases."""

    common: Any
    configuration: Any

    def delete_volume(self, volume: Any) -> None:
        # Nothing here raises VolumeIsBusy: Cinder would offer the volume again, though an earlier request for it
        # may have been accepted.
        if not self._is_replicated(volume):
            request = {
                **self._describe("delete-volume", volume),
                "volumeId": volume.id,
                "nameId": getattr(volume, "_name_id", None),
                "status": getattr(volume, "status", None),
            }
            try:
                reply = _ask(f"volume {volume.id}", request)
            except client.WorkerError as error:
                raise exception.VolumeBackendAPIException(data=f"unmoor: volume {volume.id}: {error}") from error
            if reply["outcome"] == "done":
                return
        super().delete_volume(volume)  # type: ignore[misc]

    def delete_snapshot(self, snapshot: Any) -> None:
        if not self.common.failover:
            request = {**self._describe("release-snapshot", snapshot), "cascade": snapshot.volume.status == "deleting"}
            try:
                reply = _ask(f"snapshot {snapshot.id}", request)
            except client.WorkerError as error:
                reply = {"outcome": "busy", "message": str(error)}
            if reply["outcome"] != "stock":
                LOG.warning("unmoor: snapshot %s is kept: %s", snapshot.id, reply["message"])
                raise exception.SnapshotIsBusy(snapshot_name=snapshot.name)
        super().delete_snapshot(snapshot)  # type: ignore[misc]

    def _is_replicated(self, volume: Any) -> bool:
        extra_specs = self.common.utils.get_volumetype_extra_specs(volume) or {}
        return bool(self.common.failover) or extra_specs.get("replication_enabled") == "<is> True"

    def _describe(self, action: str, resource: Any) -> dict[str, Any]:
        context = getattr(resource, "_context", None)
        return {
            "action": action,
            "array": self.configuration.safe_get("powermax_array"),
            "providerLocation": resource.provider_location,
            "requestId": getattr(context, "request_id", None),
            "user": getattr(context, "user_id", None),
        }


class PowerMaxISCSIDriver(_QueuedDeletes, iscsi.PowerMaxISCSIDriver):
    """The stock iSCSI driver, whose deletes go through unmoor's queue."""


class PowerMaxFCDriver(_QueuedDeletes, fc.PowerMaxFCDriver):
    """The stock FC driver, whose deletes go through unmoor's queue."""
