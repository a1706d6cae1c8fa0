"""The hook, on a driver whose shape a later Cinder has changed."""

from cinder.volume.drivers.dell_emc.powermax import iscsi
from unmoor_hooks.cinder_driver import _QueuedDeletes


class _Changed(iscsi.PowerMaxISCSIDriver):
    def delete_snapshot(self, context, snapshot):
        super().delete_snapshot(snapshot)


class Driver(_QueuedDeletes, _Changed):
    pass
