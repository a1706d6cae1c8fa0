"""Nova's operations on one instance, entered through the compute manager's own methods wherever they decide anything.

The database, Cinder, Neutron and Placement are stubs. The Cinder stub notes each attachment that Nova deletes.
"""

import contextlib
import functools
import inspect
import itertools
import json
import os
from unittest import mock

from nova import context as nova_context
from nova import exception, objects
from nova.compute import manager as compute_manager
from nova.network.model import NetworkInfo
from nova.virt import block_device

IDS = itertools.count(1)
KEY_ID = "00000000-0000-0000-0000-000000000000"
PROVIDERS = {
    "plain": {"provider": "plain", "cipher": "aes-xts-plain64", "key_size": 256},
    "luks": {"provider": "luks", "cipher": "aes-xts-plain64", "key_size": 256},
}
SERVERS = {}


def stub_the_cloud():
    objects.BlockDeviceMapping.destroy = lambda bdm: None
    objects.Instance.save = objects.BlockDeviceMapping.save = lambda *args, **kwargs: None
    compute_manager.compute_utils = mock.MagicMock()
    objects.BlockDeviceMappingList.get_by_instance_uuid = lambda context, uuid, **kwargs: SERVERS[uuid].bdms
    objects.InstanceList.get_uuids_by_host = lambda context, host: list(SERVERS)
    objects.VirtualInterfaceList.get_by_instance_uuid = lambda context, uuid: []
    if hasattr(objects, "ShareMappingList"):
        objects.ShareMappingList.get_by_instance_uuid = lambda context, uuid: []


class Cinder:
    def __init__(self):
        self.volumes, self.unmapped, self.refusing = {}, [], set()

    def get(self, context, volume, microversion=None):
        users = {uuid: {} for uuid, server in SERVERS.items() if volume in [bdm.volume_id for bdm in server.bdms]}
        return {"id": volume, "size": 1, "shared_targets": False, "attachments": users, **self.volumes[volume]}

    def get_volume_encryption_metadata(self, context, volume):
        provider = PROVIDERS[self.volumes[volume]["encryption"]]
        return {**provider, "control_location": "front-end", "encryption_key_id": KEY_ID}

    def attachment_update(self, context, volume, *args):
        return {"connection_info": json.loads(json.dumps(self.volumes[volume]["connectionInfo"]))}

    def attachment_complete(self, context, volume):
        if volume in self.refusing:
            raise RuntimeError("Cinder refuses to complete the attachment")

    def attachment_create(self, context, volume, instance):
        return {"id": volume}

    def attachment_delete(self, context, volume):
        self.unmapped.append(volume)

    def migrate_volume_completion(self, context, old, new, error):
        return {"save_volume_id": old}

    def roll_detaching(self, context, volume):
        pass


class Manager:
    """ComputeManager's real methods over stubbed collaborators."""

    REAL = """_shutdown_instance _get_instance_block_device_info _terminate_volume_connections _detach_volume
        _shelve_offload_instance _destroy_evacuated_instances _cleanup_running_deleted_instances _swap_volume
        _init_volume_connection _remove_volume_connection _cleanup_volumes _build_resources _unshelve_instance
        _do_rebuild_instance _rebuild_default_impl _decode_files""".split()

    def __init__(self, driver, cinder):
        self.driver, self.volume_api, self.host = driver, cinder, "compute-1"
        self.stubs = mock.MagicMock()
        self.stubs.network_api.get_instance_nw_info.return_value = NetworkInfo()
        for name in self.REAL:
            setattr(self, name, functools.partial(getattr(compute_manager.ComputeManager, name), self))
        # Without their decorators, which only write to the database.
        for name in ("_do_build_and_run_instance", "revert_resize"):
            setattr(self, name, functools.partial(inspect.unwrap(getattr(compute_manager.ComputeManager, name)), self))

    def _prep_block_device(self, context, instance, bdms):
        return self._get_instance_block_device_info(context, instance, bdms=bdms)

    def _block_device_info_to_legacy(self, info):
        pass

    def _power_off_instance(self, *args, **kwargs):
        # After Zed, a context comes before the instance.
        self.driver.power_off(next(arg for arg in args if isinstance(arg, objects.Instance)))

    def _get_power_state(self, instance):
        return 4

    def __getattr__(self, name):
        return getattr(self.stubs, name)


class Server:
    def __init__(self, uuid):
        flavor = objects.Flavor(
            id=1, flavorid="1", name="tiny", memory_mb=64, vcpus=1, root_gb=0, ephemeral_gb=0, swap=0, extra_specs={}
        )
        unset = """numa_topology vcpu_model device_metadata ephemeral_key_uuid migration_context resources os_type
            default_ephemeral_device default_swap_device task_state old_flavor new_flavor vm_mode"""
        self.instance = objects.Instance(
            **dict.fromkeys(unset.split()),
            **dict.fromkeys("image_ref kernel_id ramdisk_id config_drive".split(), ""),
            id=os.getpid() * 1000 + next(IDS),
            uuid=uuid,
            host="compute-1",
            node="compute-1",
            deleted=False,
            display_name="server",
            user_id="user",
            project_id="project",
            vm_state="active",
            root_device_name="/dev/vda",
            root_gb=0,
            ephemeral_gb=0,
            flavor=flavor,
            system_metadata={"image_disk_format": "raw"},
            info_cache=objects.InstanceInfoCache(network_info=NetworkInfo()),
            pci_devices=objects.PciDeviceList(objects=[]),
            pci_requests=objects.InstancePCIRequests(requests=[]),
        )
        self.bdms = []


class Operations:
    def __init__(self, driver, cinder, uuid):
        self.driver, self.cinder = driver, cinder
        self.server = SERVERS.get(uuid) or SERVERS.setdefault(uuid, Server(uuid))
        self.instance, self.bdms = self.server.instance, self.server.bdms
        self.manager = Manager(driver, cinder)
        self.context = nova_context.RequestContext("user", "project", is_admin=True)

    def _devices(self):
        return self.manager._get_instance_block_device_info(self.context, self.instance, bdms=self.bdms)

    def _bdm(self, volume):
        return next(bdm for bdm in self.bdms if bdm.volume_id == volume)

    def _attach(self, volume, plug):
        self.cinder.volumes[volume["id"]] = volume
        bdm = objects.BlockDeviceMapping(
            **dict.fromkeys("connection_info snapshot_id image_id guest_format tag volume_type no_device".split()),
            uuid=volume["id"],
            instance_uuid=self.instance.uuid,
            volume_id=volume["id"],
            attachment_id=volume["id"],
            source_type="volume",
            destination_type="volume",
            device_name=f"/dev/vd{chr(ord('a') + len(self.bdms))}",
            boot_index=None if self.bdms else 0,
            disk_bus="virtio",
            device_type="disk",
            volume_size=1,
            delete_on_termination=False,
        )
        block_device.convert_volume(bdm)._volume_attach(
            self.context, volume, {}, self.instance, self.cinder, self.driver, volume["id"], do_driver_attach=plug
        )
        self.bdms.append(bdm)

    def _spawn(self):
        self.driver.spawn(
            self.context, self.instance, self.instance.image_meta, [], None, {}, NetworkInfo(), self._devices()
        )

    def reserve(self, volumes):
        for volume in volumes:
            self._attach(volume, plug=False)

    def boot(self, volumes):
        self.reserve(volumes)
        self._spawn()

    def build(self, volumes, setup_fails=False):
        """A build that fails, in its spawn or before it."""
        self.reserve(volumes)

        def build_and_run(*args):
            try:
                with self.manager._build_resources(self.context, self.instance, [], [], {}, self.bdms, None, None):
                    self._spawn()
            except Exception as error:
                raise exception.BuildAbortException(instance_uuid=self.instance.uuid, reason=str(error))

        self.break_hypervisor("start")
        self.manager._build_and_run_instance = build_and_run
        if setup_fails:
            self.manager._prep_block_device = mock.Mock(side_effect=exception.InvalidBDM())
        return self.manager._do_build_and_run_instance(
            self.context, self.instance, {}, None, {}, None, [], [], [], self.bdms, "compute-1"
        )

    def attach(self, volume, cinder_refuses=False, connect_fails=False):
        if cinder_refuses:
            self.cinder.refusing.add(volume["id"])
        if connect_fails:
            self._fail_after_connecting(volume)
        self._attach(volume, plug=True)

    def _fail_after_connecting(self, volume):
        """As os-brick does from 2023.1, when the map that it has built fails its check."""
        stock = self.driver._get_volume_driver(volume["connectionInfo"])._stock
        connect = stock.connect_volume

        def connect_then_fail(info, instance):
            connect(info, instance)
            if info["serial"] == volume["id"]:
                raise RuntimeError("no good map")

        stock.connect_volume = connect_then_fail

    def refresh(self, volume):
        """The compute host's part of `nova-manage volume_attachment refresh`."""
        with mock.patch.object(objects.BlockDeviceMapping, "get_by_volume_and_instance", lambda *_: self._bdm(volume)):
            inspect.unwrap(compute_manager.ComputeManager.remove_volume_connection)(
                self.manager, self.context, volume, self.instance
            )

    def delete_with_a_surprise(self):
        """The hook's own code raises what it does not expect, inside Nova's loop over the volumes."""
        detach = self.driver._detach

        def surprise(context, infos, instance, *args):
            if instance is self.instance:
                raise KeyError("surprise")
            detach(context, infos, instance, *args)

        self.driver._detach = surprise
        self.delete()

    def detach(self, volume):
        block_device.convert_volume(self._bdm(volume))._do_detach(self.context, self.instance, self.cinder, self.driver)
        self.bdms.remove(self._bdm(volume))

    def delete(self):
        self.manager._shutdown_instance(self.context, self.instance, self.bdms)
        self.bdms.clear()

    def reboot(self):
        self.driver.reboot(self.context, self.instance, NetworkInfo(), "HARD", self._devices())

    def stop(self):
        self.driver.power_off(self.instance)

    def start(self):
        self.driver.power_on(self.context, self.instance, NetworkInfo(), self._devices())

    def shelve(self):
        self.manager._shelve_offload_instance(self.context, self.instance, False)

    def unshelve(self):
        self.manager._unshelve_instance_key_scrub = lambda instance: {}
        self.manager.rt.instance_claim.return_value = contextlib.nullcontext()
        self.manager.reportclient.get_allocations_for_consumer.return_value = {}
        self.manager._unshelve_instance(self.context, self.instance, None, {}, "compute-1", None, None)

    def resize(self):
        self.driver._is_path_shared_with = lambda *args: True
        self.driver.migrate_disk_and_power_off(
            self.context, self.instance, "compute-2", self.instance.flavor, NetworkInfo(), self._devices()
        )
        self.manager._terminate_volume_connections(self.context, self.instance, self.bdms)

    def revert_resize(self):
        self.manager._error_out_instance_on_exception = lambda *args: contextlib.nullcontext()
        self.manager.revert_resize(self.context, self.instance, mock.Mock(), None)

    def rebuild(self):
        self.manager._get_accel_info = lambda *args: []
        method = self.manager._do_rebuild_instance
        arguments = dict.fromkeys(inspect.signature(method).parameters)
        arguments.update(context=self.context, instance=self.instance, image_meta=self.instance.image_meta)
        method(**{**arguments, "bdms": self.bdms, "allocations": {}})

    def migrate_away(self):
        self.stop()
        self.driver.post_live_migration(self.context, self.instance, self._devices())
        self.manager._terminate_volume_connections(self.context, self.instance, self.bdms)

    def roll_back_migration(self):
        self.instance.host = "compute-2"
        for bdm in self.bdms:
            self.manager._remove_volume_connection(self.context, bdm, self.instance, delete_attachment=True)
        self.driver.rollback_live_migration_at_destination(self.context, self.instance, NetworkInfo(), self._devices())

    def start_after_evacuation(self):
        """The instance still names this host, as it does until the destination has rebuilt it."""
        self.manager._get_instances_on_driver = lambda context: [self.instance]
        self.manager._is_instance_storage_shared = lambda *args, **kwargs: True
        migration = mock.Mock(instance_uuid=self.instance.uuid)
        with mock.patch.object(objects.MigrationList, "get_by_filters", return_value=[migration]):
            self.manager._destroy_evacuated_instances(self.context, {})

    def reap(self):
        self.manager._running_deleted_instances = lambda context: [self.instance]
        self.manager._cleanup_running_deleted_instances(self.context)

    def swap(self, old, new, by_cinder=False):
        self.cinder.volumes[new["id"]] = new
        bdm = self._bdm(old)
        saved, info = self.manager._swap_volume(
            self.context, self.instance, bdm, {}, old, {"multiattach": False, **new}, 0, new["id"], by_cinder
        )
        # What ComputeManager._do_swap_volume stores.
        bdm.volume_id = info["serial"] = info["volume_id"] = info["data"]["volume_id"] = saved["save_volume_id"]
        bdm.attachment_id, bdm.connection_info = new["id"], json.dumps(info)

    def break_hypervisor(self, call):
        self.driver._host.get_connection().broken.add((self.instance.uuid, call))

    def read_disk(self, name="vda"):
        """How many bytes the running guest gets from the target, through the descriptor that it has."""
        descriptor = self.driver._host.get_connection().domains[self.instance.uuid].open_disks[name]
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return len(os.pread(descriptor, 512, 0))
