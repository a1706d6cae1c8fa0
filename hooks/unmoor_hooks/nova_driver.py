"""Nova's libvirt driver, with iSCSI and Fibre Channel volumes detached by unmoor."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nova import version
from nova.virt.driver import block_device_info_get_mapping
from nova.virt.libvirt.driver import LibvirtDriver
from oslo_config import cfg
from oslo_context.context import get_current

from unmoor_hooks.client import FORMAT
from unmoor_hooks.files import write_json
from unmoor_hooks.installer import fingerprint
from unmoor_hooks.nova_fit import check_fit
from unmoor_hooks.nova_flows import current_flow
from unmoor_hooks.nova_volumes import ConnectionInfo, Operation, Volumes, is_braked
from unmoor_hooks.records import now_ms

LOG = logging.getLogger(__name__)
CONF = cfg.CONF
CONF.register_opts(
    [
        cfg.StrOpt(
            "mode",
            default="enforce",
            choices=["enforce", "observe"],
            ignore_case=True,
            mutable=True,
            help="Under observe, unmoor keeps records and logs its plan, and os-brick disconnects.",
        ),
        cfg.StrOpt("state_dir", default="/var/lib/unmoor", help="The host worker's state directory."),
        cfg.StrOpt("socket", default="$state_dir/nova-hook.sock", help="The host worker's socket."),
        cfg.FloatOpt("worker_wait", default=10, min=0, mutable=True, help="Seconds to wait for an absent worker."),
        cfg.FloatOpt("detach_wait", default=45, min=1, mutable=True, help="Seconds to wait for a detach."),
    ],
    group="unmoor",
)

VOLUME_TYPES = ("iscsi", "fibre_channel")


def _is_hooked(info: ConnectionInfo | None) -> bool:
    return info is not None and info.get("driver_volume_type") in VOLUME_TYPES


def _observing() -> bool:
    return CONF.unmoor.mode.lower() == "observe" or is_braked(Path(CONF.unmoor.state_dir))


def _volumes() -> Volumes:
    options = CONF.unmoor
    return Volumes(
        Path(options.state_dir),
        options.socket,
        worker_wait=options.worker_wait,
        detach_wait=options.detach_wait,
        multipath=CONF.libvirt.volume_use_multipath,
    )


def _operation(context: Any, instance: Any) -> Operation:
    # Reading an unset field of a Nova object would load it from the database.
    host = instance.host if "host" in instance else None
    flow = current_flow(deleted="deleted" in instance and instance.deleted, elsewhere=host not in (None, CONF.host))
    return Operation(flow, instance.uuid, getattr(context, "request_id", None))


@dataclass
class _Batch:
    """The volumes that one of Nova's loops is about to disconnect. Its first iteration detaches them all."""

    infos: list[ConnectionInfo]
    taken: bool = False

    def take(self, info: ConnectionInfo) -> list[ConnectionInfo]:
        """The volumes to detach when Nova's loop reaches this one."""
        if info not in self.infos:
            return [info]
        if self.taken:
            return []
        self.taken = True
        return self.infos


class _Abort(BaseException):
    """Carries a failure past the `except Exception` with which Nova's loops ignore it and go on to unmap."""

    def __init__(self, failure: Exception) -> None:
        self.failure = failure


_BATCH: ContextVar[_Batch | None] = ContextVar("unmoor_batch", default=None)


@contextmanager
def _batched(block_device_info: Any) -> Iterator[None]:
    infos = [volume["connection_info"] for volume in block_device_info_get_mapping(block_device_info)]
    token = _BATCH.set(_Batch([info for info in infos if _is_hooked(info)]))
    try:
        yield
    except _Abort as abort:
        raise abort.failure from abort.failure.__cause__
    finally:
        _BATCH.reset(token)


class _RecordingVolumeDriver:
    """Wraps one of Nova's volume drivers, to record each connect and send each disconnect to unmoor."""

    def __init__(self, stock: Any) -> None:
        self._stock = stock

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def connect_volume(self, connection_info: ConnectionInfo, instance: Any, *args: Any, **kwargs: Any) -> None:
        _volumes().connect(
            connection_info,
            instance.uuid,
            os_brick=lambda: self._stock.connect_volume(connection_info, instance, *args, **kwargs),
            undo=lambda: self.disconnect_volume(connection_info, instance),
            operation=None if _observing() else _operation(get_current(), instance),
        )

    def disconnect_volume(self, connection_info: ConnectionInfo, instance: Any, *args: Any, **kwargs: Any) -> None:
        if _observing():
            self._stock.disconnect_volume(connection_info, instance, *args, **kwargs)
        else:
            _volumes().detach(_operation(get_current(), instance), [connection_info])


class UnmoorDriver(LibvirtDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        nova = version.version_string()
        check_fit(nova)
        super().__init__(*args, **kwargs)
        LOG.info("unmoor's hook is loaded into Nova %s, in %s mode", nova, "observe" if _observing() else "enforce")
        loaded = {"format": FORMAT, "nova": nova, "hook": fingerprint("nova"), "host": CONF.host, "loadedAt": now_ms()}
        try:
            write_json(Path(CONF.unmoor.state_dir, "host", "nova-hook", "loaded.json"), loaded)
        except OSError as error:
            LOG.error('No SAN volume can be connected until "unmoor serve host" has run here once: %s', error)

    def _get_volume_driver(self, connection_info: ConnectionInfo) -> Any:
        stock = super()._get_volume_driver(connection_info)
        return _RecordingVolumeDriver(stock) if _is_hooked(connection_info) else stock

    def _disconnect_volume(
        self,
        context: Any,
        connection_info: ConnectionInfo,
        instance: Any,
        encryption: Any = None,
        destroy_secrets: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        def stock() -> None:
            LibvirtDriver._disconnect_volume(
                self, context, connection_info, instance, encryption, destroy_secrets, *args, **kwargs
            )

        if not _is_hooked(connection_info):
            stock()
            return
        if _observing():
            _volumes().observe(_operation(context, instance), connection_info, stock)
            return
        batch = _BATCH.get()
        try:
            infos = batch.take(connection_info) if batch else [connection_info]
            self._detach(context, infos, instance, encryption, destroy_secrets)
        except Exception as failure:
            if batch:
                raise _Abort(failure) from None
            raise

    def _detach(
        self, context: Any, infos: list[ConnectionInfo], instance: Any, encryption: Any, destroy_secrets: bool
    ) -> None:
        """Nova's own multiattach rule is left out: it lets two simultaneous removals both skip the disconnect."""
        if not infos:
            return
        operation = _operation(context, instance)
        for info in infos:
            try:
                self._detach_encryptor(context, info, encryption=encryption, destroy_secrets=destroy_secrets)
            except Exception:
                if operation.flow == "detach":
                    raise
                LOG.exception("An encryptor did not close, so unmoor closes it or names what holds it")
        _volumes().detach(operation, infos)

    def _cleanup(
        self, context: Any, instance: Any, network_info: Any, block_device_info: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        with _batched(block_device_info):
            return super()._cleanup(context, instance, network_info, block_device_info, *args, **kwargs)

    def post_live_migration(
        self, context: Any, instance: Any, block_device_info: Any, *args: Any, **kwargs: Any
    ) -> Any:
        with _batched(block_device_info):
            return super().post_live_migration(context, instance, block_device_info, *args, **kwargs)

    def migrate_disk_and_power_off(
        self,
        context: Any,
        instance: Any,
        dest: str,
        flavor: Any,
        network_info: Any,
        block_device_info: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        with _batched(block_device_info):
            return super().migrate_disk_and_power_off(
                context, instance, dest, flavor, network_info, block_device_info, *args, **kwargs
            )
