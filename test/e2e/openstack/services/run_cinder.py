"""Debian's cinder-api, cinder-scheduler and cinder-volume in one process, joined by oslo.messaging's in-memory bus."""

import cinder.cmd.volume  # noqa: F401, I001 (it patches the standard library for eventlet, which must come first)

import datetime
import sys
import uuid

import seeding
from cinder import context, coordination, db, objects, quota, rpc, service
from cinder.volume import rpcapi
from oslo_config import cfg
from oslo_log import log

CONF = cfg.CONF
PROJECT = "0123456789abcdef0123456789abcdef"
BACKENDS = {}


def admin():
    return context.get_admin_context()


def add_volume(replicated=False, **columns):
    type_id = objects.VolumeType.get_by_name_or_id(admin(), "replicated" if replicated else "__DEFAULT__").id
    row = {"size": 10, "project_id": PROJECT, "user_id": PROJECT, "availability_zone": "nova", "use_quota": True}
    quota.QUOTAS.commit(
        admin(), quota.QUOTAS.reserve(admin(), project_id=PROJECT, volumes=1, gigabytes=10), project_id=PROJECT
    )
    return db.volume_create(admin(), {**row, "attach_status": "detached", "volume_type_id": type_id, **columns}).id


def add_snapshot(volume_id, provider_location, **columns):
    type_id = db.volume_get(admin(), volume_id).volume_type_id
    row = {"status": "available", "volume_size": 10, "project_id": PROJECT, "user_id": PROJECT, "use_quota": False}
    given = {"volume_id": volume_id, "volume_type_id": type_id, "provider_location": provider_location}
    return db.snapshot_create(admin(), {**row, **given, **columns}).id


def add_group(host, consistent=False):
    specs = {"consistent_group_snapshot_enabled": "<is> True"} if consistent else {}
    type_id = db.group_type_create(admin(), {"name": str(uuid.uuid4()), "group_specs": specs})["id"]
    row = {"status": "available", "project_id": PROJECT, "user_id": PROJECT, "availability_zone": "nova"}
    volume_type = objects.VolumeType.get_by_name_or_id(admin(), "__DEFAULT__")
    given = {"host": host, "group_type_id": type_id, "volume_type_ids": [volume_type.id], "name": "group"}
    return db.group_create(admin(), {**row, **given}).id


def add_group_snapshot(group_id):
    row = {"status": "available", "project_id": PROJECT, "user_id": PROJECT, "group_id": group_id}
    return db.group_snapshot_create(admin(), {**row, "group_type_id": db.group_get(admin(), group_id).group_type_id}).id


def delete_as_backup_does(volume_id):
    rpcapi.VolumeAPI().delete_volume(admin(), objects.Volume.get_by_id(admin(), volume_id))


def set_failed_over(backend, value):
    common = BACKENDS[backend].manager.driver.common
    setattr(common, "failedover" if hasattr(common, "failedover") else "failover", value)


def attach(volume_id, instance, status, host=None, connection_info=None):
    attachment = objects.VolumeAttachment(admin(), volume_id=volume_id, instance_uuid=instance, attach_status="reserved")
    attachment.create()
    db.volume_update(admin(), volume_id, {"status": "reserved"})
    if status != "reserved":
        attachment.connector = {"host": host, "initiator": f"iqn.1993-08.org.debian:{host}", "multipath": True}
        attachment.connection_info = connection_info
        attachment.save()
        db.volume_attached(admin(), attachment.id, instance, host, "/dev/vdb", "rw", status == "attached")
    return attachment.id


def set_status(volume_id, status, seconds):
    updated_at = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).replace(tzinfo=None)
    db.volume_update(admin(), volume_id, {"status": status, "updated_at": updated_at})


def quota_drift():
    """The volumes that the project is charged for, less those that it has."""
    charged = db.quota_usage_get_all_by_project(admin(), PROJECT)["volumes"]["in_use"]
    return charged - db.volume_data_get_for_project(admin(), PROJECT)[0]


objects.register_all()
CONF(sys.argv[1:], project="cinder")
log.setup(CONF, "cinder")
rpc.init(CONF)
if "replicated" not in db.volume_type_get_all(admin()):
    db.volume_type_create(admin(), {"name": "replicated", "extra_specs": {"replication_enabled": "<is> True"}})
coordination.COORDINATOR.start()
service.Service.create(binary="cinder-scheduler").start()
for backend in CONF.enabled_backends:
    host = f"{CONF.host}@{backend}"
    BACKENDS[backend] = service.Service.create(host=host, service_name=backend, binary="cinder-volume")
    BACKENDS[backend].start()
service.WSGIService("osapi_volume").start()
seeding.serve(
    [
        add_volume,
        add_snapshot,
        add_group,
        add_group_snapshot,
        delete_as_backup_does,
        set_failed_over,
        attach,
        set_status,
        quota_drift,
    ]
)
