"""Cinder's PowerMax drivers, with deletes handed to unmoor. Select one with `volume_driver` in cinder.conf."""

from __future__ import annotations

import contextlib
from typing import Any

from cinder import exception, version
from cinder.volume.drivers.dell_emc.powermax import fc, iscsi
from oslo_log import log as logging

from unmoor_hooks import cinder_fit, cinder_worker, installer

LOG = logging.getLogger(__name__)

BEING_DELETED = ("deleting", "error_deleting")
# Taken now, since a later install changes the files but not what this process runs.
FINGERPRINT = installer.fingerprint("cinder")


class _QueuedDeletes:
    """Goes before a stock driver in the list of bases."""

    common: Any
    configuration: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._misfits = cinder_fit.find_misfits(super(), getattr(self, "common", None))
        if self._misfits:
            reason = self._incompatibility()
            LOG.error("unmoor: %s. Cinder's own code does every delete until unmoor's hook is upgraded.", reason)

    def do_setup(self, *args: Any, **kwargs: Any) -> Any:
        # cinder-volume makes the driver before it forks, and calls this afterwards.
        report = {"backend": self.configuration.config_group, "array": self._array(), "misfits": self._misfits}
        cinder_worker.keep_reporting({**report, "cinder": version.version_string(), "hook": FINGERPRINT})
        return super().do_setup(*args, **kwargs)  # type: ignore[misc]

    def delete_volume(self, volume: Any, *args: Any, **kwargs: Any) -> None:
        reason = self._incompatibility() or self._replication(volume) or self._queue(volume)
        if reason:
            _log_hand_over(f"volume {volume.id}", reason)
            super().delete_volume(volume, *args, **kwargs)  # type: ignore[misc]

    def delete_snapshot(self, snapshot: Any, *args: Any, **kwargs: Any) -> None:
        self._wait_until_deletable(snapshot)
        super().delete_snapshot(snapshot, *args, **kwargs)  # type: ignore[misc]

    def delete_group_snapshot(
        self, context: Any, group_snapshot: Any, snapshots: Any, *args: Any, **kwargs: Any
    ) -> Any:
        for snapshot in snapshots:
            self._wait_until_deletable(snapshot)
        return super().delete_group_snapshot(context, group_snapshot, snapshots, *args, **kwargs)  # type: ignore[misc]

    def _incompatibility(self) -> str | None:
        if not self._misfits:
            return None
        return f"the hook does not fit the driver of Cinder {version.version_string()}: {'; '.join(self._misfits)}"

    def _replication(self, volume: Any) -> str | None:
        """Says how the volume is replicated, if it is. Raises if Cinder's own code would leave both halves behind."""
        if cinder_fit.failed_over(self.common):
            if volume.replication_status == "failed-over" and self._array() not in (volume.provider_location or ""):
                raise _failure(
                    f"volume {volume.id}",
                    "it is failed over, and Cinder's own code would forget it and leave both of its devices behind. "
                    "Reset it to available, and delete it after the failback.",
                )
            return "the backend is failed over"
        extra_specs = self.common.utils.get_volumetype_extra_specs(volume) or {}
        if extra_specs.get("replication_enabled") == "<is> True":
            return "its type is replicated"
        # The old half of a migration has the new volume's type.
        if "device_id" in (volume.replication_driver_data or "") or volume.metadata.get("ReplicationEnabled") == "True":
            return "its record names a replica"
        return None

    def _queue(self, volume: Any) -> str | None:
        """Has the worker queue the delete, or says why Cinder's own code is to do it."""
        subject = f"volume {volume.id}"
        was_being_deleted = volume.status in BEING_DELETED

        def status() -> str:
            if was_being_deleted:
                volume.refresh()
            return str(volume.status)

        def request() -> dict[str, Any]:
            return {
                **self._request_about("delete-volume", volume),
                "volumeId": volume.id,
                "nameId": volume._name_id,
                "status": status(),
                "temporary": not volume.use_quota,
            }

        reply = cinder_worker.ask(subject, request)
        if was_being_deleted and status() not in BEING_DELETED:
            # Success would drop the record, and any other exception would mark it for deletion again.
            LOG.warning("unmoor: %s is kept: it was reset to %s while its delete waited", subject, volume.status)
            raise exception.VolumeIsBusy(volume_name=volume.name)
        if reply["outcome"] == "refused":
            raise _failure(subject, reply["message"])
        if reply["workflowId"]:
            # The delete is durably queued, even if the worker has gone away since it said so.
            cinder_worker.confirm(subject, reply["workflowId"])
            return None
        if reply["outcome"] == "done":
            return None
        if outage := self._array_outage():
            raise _failure(subject, f"{reply['message']}, and {outage}")
        return str(reply["message"])

    def _wait_until_deletable(self, snapshot: Any) -> None:
        """Returns once Cinder's own code may delete the snapshot, or raises to keep it."""
        subject = f"snapshot {snapshot.id}"
        if incompatibility := self._incompatibility():
            return _log_hand_over(subject, incompatibility)
        if cinder_fit.failed_over(self.common):
            return _log_hand_over(subject, "the backend is failed over")
        # When it deletes a volume or a group snapshot, Cinder ignores a busy snapshot and drops its record too.
        cascade = snapshot.volume.status == "deleting" or bool(snapshot.group_snapshot_id)
        request = {**self._request_about("release-snapshot", snapshot), "cascade": cascade}
        reply = cinder_worker.ask(subject, lambda: request)
        reason = reply["message"]
        if reply["outcome"] in ("stock", "absent"):
            if not (outage := self._array_outage()):
                return _log_hand_over(subject, reason)
            reason = f"{reason}, and {outage}"
        LOG.warning("unmoor: %s is kept: %s", subject, reason)
        raise _failure(subject, reason) if cascade else exception.SnapshotIsBusy(snapshot_name=snapshot.name)

    def _array_outage(self) -> str | None:
        """Says so if the array is unreachable. Cinder's own code would then report success and delete nothing."""
        with contextlib.suppress(exception.CinderException, OSError):
            if self.common.rest.get_array_detail(self._array()):
                return None
        return f"array {self._array()} does not answer Cinder"

    def _array(self) -> str:
        return str(self.configuration.safe_get("powermax_array"))

    def _request_about(self, action: str, resource: Any) -> dict[str, Any]:
        context = getattr(resource, "_context", None)
        return {
            "action": action,
            "array": self._array(),
            "providerLocation": resource.provider_location,
            "requestId": getattr(context, "request_id", None),
            "user": getattr(context, "user_id", None),
        }


def _log_hand_over(subject: str, reason: str) -> None:
    LOG.info("unmoor: %s goes to Cinder's own code: %s", subject, reason)


def _failure(subject: str, reason: str) -> Any:
    return exception.VolumeBackendAPIException(data=f"unmoor: {subject}: {reason}")


class PowerMaxISCSIDriver(_QueuedDeletes, iscsi.PowerMaxISCSIDriver):
    """The stock iSCSI driver, whose deletes go through unmoor's queue."""


class PowerMaxFCDriver(_QueuedDeletes, fc.PowerMaxFCDriver):
    """The stock FC driver, whose deletes go through unmoor's queue."""


# Cinder has this driver since 2025.2.
with contextlib.suppress(ImportError):
    from cinder.volume.drivers.dell_emc.powermax import nvme_tcp

    class PowerMaxNVMETCPDriver(_QueuedDeletes, nvme_tcp.PowerMaxNVMETCPDriver):
        """The stock NVMe/TCP driver, whose deletes go through unmoor's queue."""
