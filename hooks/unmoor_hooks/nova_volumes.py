"""Connects and detaches for Nova, through the records, the socket and the spool. It imports nothing of Nova."""

from __future__ import annotations

import logging
import os
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unmoor_hooks import client, sysfs
from unmoor_hooks.files import write_json
from unmoor_hooks.nova_flows import ABANDONS_CONNECT, CAN_FAIL, FAILED_CONNECT
from unmoor_hooks.records import Record, RecordError, Records, now_ms

LOG = logging.getLogger(__name__)

ConnectionInfo = dict[str, Any]

# Nova stores this with the attachment. It outlives a Cinder migration, which gives the volume another's id.
WWID_KEY = "unmoor_wwid"
# A file's times come from a clock that lags by up to one timer tick.
TICK_SECONDS = 0.01
BRIEF_CALL_SECONDS = 5
REPLY_MARGIN_SECONDS = 10


class DetachFailed(Exception):
    """The host is not clean. Nova shows tenants only the class name of an exception that is not its own."""


class VolumeQuarantined(Exception):
    """The volume's quarantined map from an earlier attachment is still open on this host."""


@dataclass(frozen=True)
class Operation:
    flow: str
    instance: str
    request_id: str | None


def volume_id(info: ConnectionInfo) -> str:
    return str(info["data"].get("volume_id") or info.get("volume_id") or info["serial"]).lower()


def is_braked(state_dir: Path) -> bool:
    """The file puts the hook into observe mode at once. SIGHUP would end a nova-compute that runs native threads."""
    return os.access(state_dir / "observe", os.F_OK)


def _name(info: ConnectionInfo) -> str:
    try:
        return volume_id(info)
    except (KeyError, AttributeError):
        return "with no id"


def _explain(error: Exception) -> str:
    expected = isinstance(error, (client.WorkerError, RecordError, OSError))
    return str(error) if expected else f"unmoor's hook met an unexpected {error!r}"


class Volumes:
    def __init__(
        self, state_dir: Path, socket: str, *, worker_wait: float, detach_wait: float, multipath: bool = True
    ) -> None:
        self._multipath = multipath
        self._records = Records(state_dir / "host")
        self._spool = state_dir / "host" / "nova-hook" / "spool"
        self._socket = socket
        self._worker_wait = worker_wait
        self._detach_wait = detach_wait

    def connect(
        self,
        info: ConnectionInfo,
        instance: str,
        os_brick: Callable[[], None],
        undo: Callable[[], None],
        operation: Operation | None = None,
    ) -> None:
        """Runs `os_brick` so that no earlier detach can take the device, and `undo` if the device can't be used.

        With `operation`, what a failed connect has left is detached where Nova would leave it behind.
        """
        volume = volume_id(info)
        known = info["data"].get(WWID_KEY) or self._records.read(volume)["wwid"]
        if known:
            self._refuse_quarantined(known)
        began = time.time() - TICK_SECONDS
        was_connected = self._records.connect(volume, instance, multiattach=bool(info.get("multiattach")))
        if was_connected and known and info["data"].get("multipath_id"):
            # A detach that was superseded may have left Fibre Channel paths with no map, which os-brick would not add.
            with suppress(client.WorkerError):
                self._call_briefly({"op": "restore", "wwid": known})
        try:
            try:
                os_brick()
            except Exception:
                if not known or self._records.acted_at(known) < began:
                    raise
                os_brick()
            # os-brick asks for a map only once, and multipathd may be busy with a detach that had the same sdX.
            if self._claim(info, undo) >= began or self._lacks_map(info):
                LOG.info("A detach may have disturbed the connect of volume %s, so it is connected again", volume)
                os_brick()
                self._claim(info, undo)
        except Exception as error:
            if not was_connected:
                self._records.leave(volume, instance)
                if operation and operation.flow in ABANDONS_CONNECT and not isinstance(error, VolumeQuarantined):
                    self._clear_failed_connect(operation, info)
            raise

    def _lacks_map(self, info: ConnectionInfo) -> bool:
        """Fibre Channel shows every path even where Nova does not use multipath."""
        return self._multipath and sysfs.lacks_map(info["data"]["device_path"])

    def _clear_failed_connect(self, operation: Operation, info: ConnectionInfo) -> None:
        """os-brick leaves a Fibre Channel volume's paths and map. They are removed by address, and never by force."""
        if not self._records.read(volume_id(info))["instances"]:
            self.detach(replace(operation, flow=FAILED_CONNECT), [info])

    def _claim(self, info: ConnectionInfo, undo: Callable[[], None]) -> float:
        """Records the device's WWID, and gives the last time at which the device may have been disturbed."""
        path = info["data"]["device_path"]
        wwid = sysfs.wwid_of(path)
        if not wwid:
            return 0 if Path(path).exists() else time.time()
        info["data"][WWID_KEY] = wwid
        acted_at = self._records.claim(volume_id(info), wwid)
        if not sysfs.is_quarantined(wwid):
            return acted_at
        try:
            self._refuse_quarantined(wwid)
        except VolumeQuarantined:
            undo()
            raise
        return time.time()

    def _refuse_quarantined(self, wwid: str) -> None:
        if not sysfs.is_quarantined(wwid):
            return
        try:
            openers = self._call({"op": "release", "wwid": wwid}).get("openers")
        except client.WorkerError as error:
            openers = f"its opener is unknown, because {error}"
        if openers and sysfs.is_quarantined(wwid):
            raise VolumeQuarantined(f"unmoor-quarantine-{wwid} must be closed before it is connected again: {openers}")

    def detach(self, operation: Operation, infos: Sequence[ConnectionInfo]) -> None:
        """Returns when Nova may go on, and raises DetachFailed when it must not."""
        request = None
        try:
            wanted = [info for info in infos if not self._belongs_to_others(operation, info)]
            if not wanted:
                return
            request = self._request("detach", operation, wanted)
            reply = self._call(request)
            verdict, message = reply["verdict"], reply["message"]
            if verdict not in ("clean", "proceed", "fail"):
                raise client.WorkerError(f"the worker answered {verdict!r}, which this hook does not know")
        except Exception as error:
            if operation.flow in CAN_FAIL:
                raise DetachFailed(f"{_explain(error)}. {self._after_failure(request, error)}") from error
            if len(infos) > 1 and not isinstance(error, client.WorkerUnavailable):
                # The fault may be one volume's, and Nova will not come back for the others.
                for info in infos:
                    self.detach(operation, [info])
            else:
                self._leave_for_worker(operation, infos, request, error)
            return
        if verdict == "fail":
            raise DetachFailed(message)
        level = logging.INFO if verdict == "clean" and not reply.get("writesLost") else logging.WARNING
        LOG.log(level, "unmoor, %s of instance %s: %s", operation.flow, operation.instance, message)

    def _after_failure(self, request: dict[str, Any] | None, cause: Exception) -> str:
        """A worker that is down gets the request later, and then treats it as a detach that was blocked."""
        if request and isinstance(cause, client.WorkerUnavailable):
            with suppress(OSError):
                self._write_to_spool(request)
                return 'The volumes are detached once the worker is back. Then see "unmoor status".'
        return "The volumes stay attached. Repeat the operation once that is fixed."

    def _write_to_spool(self, request: dict[str, Any]) -> Path:
        path = self._spool / f"{request['ticket']}.json"
        write_json(path, {"format": client.FORMAT, **request})
        return path

    def _belongs_to_others(self, operation: Operation, info: ConnectionInfo) -> bool:
        """A reap lists every volume that the instance ever had, and some are other instances' by now."""
        if operation.flow != "reap":
            return False
        record = self._record_of(info, operation.instance)
        if not record["instances"] or operation.instance in record["instances"]:
            return False
        users = ", ".join(record["instances"])
        LOG.info("unmoor, reap of instance %s: volume %s stays for %s", operation.instance, record["volume"], users)
        return True

    def _leave_for_worker(
        self, operation: Operation, infos: Sequence[ConnectionInfo], request: dict[str, Any] | None, cause: Exception
    ) -> None:
        outcome = 'Run "unmoor scan" for what it leaves.'
        if request:
            try:
                outcome = f"The request is left for the worker in {self._write_to_spool(request)}."
            except Exception as error:
                outcome = f"The request could not be kept: {error}. {outcome}"
        left = f"Nova goes on, with volume {', '.join(map(_name, infos))} still on this host. {outcome}"
        LOG.error("unmoor, %s of instance %s: %s. %s", operation.flow, operation.instance, _explain(cause), left)

    def observe(self, operation: Operation, info: ConnectionInfo, os_brick: Callable[[], None]) -> None:
        """Logs what unmoor would do, and runs `os_brick`. Nothing of unmoor's can fail the operation."""
        volume = _name(info)
        try:
            request = self._request("plan", operation, [info])
            volume = request["volumes"][0]["volumeId"]
            plan = self._call_briefly(request)["message"]
        except Exception as error:
            plan = f"no plan: {_explain(error)}"
        LOG.info("unmoor is observing %s of instance %s: %s", operation.flow, operation.instance, plan)
        try:
            os_brick()
        finally:
            try:
                self._records.leave(volume, operation.instance)
            except Exception:
                LOG.exception("unmoor could not update the record of volume %s", volume)

    def _request(self, op: str, operation: Operation, infos: Sequence[ConnectionInfo]) -> dict[str, Any]:
        return {
            "op": op,
            "flow": operation.flow,
            "instance": operation.instance,
            "requestId": operation.request_id,
            "ticket": str(uuid.uuid4()),
            "requestedAt": now_ms(),
            "waitMs": int(self._detach_wait * 1000),
            "volumes": [self._describe(info, operation) for info in infos],
        }

    def _record_of(self, info: ConnectionInfo, instance: str) -> Record:
        record = self._records.read(volume_id(info))
        wwid = info["data"].get(WWID_KEY)
        if wwid and wwid != record["wwid"]:
            # Cinder has migrated it, and it was connected under its temporary id.
            owner = self._records.owner(wwid)
            record = owner if owner and instance in owner["instances"] else record
        return record

    def _describe(self, info: ConnectionInfo, operation: Operation) -> dict[str, Any]:
        record = self._record_of(info, operation.instance)
        # A connect that failed has not shown that the volume still has the WWID that it once had.
        wwid = None if operation.flow == FAILED_CONNECT else info["data"].get(WWID_KEY) or record["wwid"]
        return {
            "volumeId": record["volume"],
            "generation": record["generation"],
            "wwid": wwid,
            "connectionInfo": {
                "driver_volume_type": info["driver_volume_type"],
                "multiattach": bool(info.get("multiattach")),
                "data": {key: value for key, value in info["data"].items() if "auth" not in key},
            },
        }

    def _call(self, request: dict[str, Any]) -> dict[str, Any]:
        reply_timeout = self._worker_wait + self._detach_wait + REPLY_MARGIN_SECONDS
        return client.call(self._socket, request, connect_timeout=self._worker_wait, reply_timeout=reply_timeout)

    def _call_briefly(self, request: dict[str, Any]) -> dict[str, Any]:
        """For answers that Nova can do without."""
        return client.call(self._socket, request, connect_timeout=0, reply_timeout=BRIEF_CALL_SECONDS)
