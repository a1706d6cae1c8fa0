"""Debian's nova-api, over a database that the test fills. No compute service runs, so a delete stays `deleting`."""

import nova.monkey_patch  # noqa: F401, I001 (it must come first)

import sys
import uuid

import nova.conf
import seeding
from nova import config, context, objects, service
from nova.network import model
from oslo_log import log
from oslo_utils import timeutils

CONF = nova.conf.CONF
PROJECT = "0123456789abcdef0123456789abcdef"


def admin():
    return context.get_admin_context()


def add_host(host):
    objects.Service(admin(), host=host, binary="nova-compute", topic="compute", report_count=0).create()


def add_server(vm_state, task_state, launched, actions, host=None):
    owner = context.RequestContext(PROJECT, PROJECT)
    flavor = objects.Flavor(
        id=1, flavorid="1", name="small", vcpus=1, memory_mb=512, root_gb=0, ephemeral_gb=0, swap=0, extra_specs={}
    )
    names = {"uuid": str(uuid.uuid4()), "project_id": PROJECT, "user_id": PROJECT, "host": host}
    states = {"vm_state": vm_state, "task_state": task_state, "launched_at": timeutils.utcnow() if launched else None}
    ports = objects.InstanceInfoCache(network_info=model.NetworkInfo())
    instance = objects.Instance(owner, flavor=flavor, image_ref="", info_cache=ports, **names, **states)
    instance.create()
    # Every real instance has been saved since. Nova shows one that has not as updated just now.
    instance.progress = 100
    instance.save()
    objects.InstanceMapping(
        owner, instance_uuid=instance.uuid, project_id=PROJECT, user_id=PROJECT, cell_mapping=CELL
    ).create()
    for action in reversed(actions):
        objects.InstanceAction.action_start(context.RequestContext(PROJECT, PROJECT), instance.uuid, action)
    return instance.uuid


def delete_server(instance):
    objects.Instance.get_by_uuid(admin(), instance).destroy()


def map_volume(instance, **mapping):
    kinds = {"source_type": "volume", "destination_type": "volume", "device_name": "/dev/vdb"}
    objects.BlockDeviceMapping(admin(), instance_uuid=instance, **kinds, **mapping).create()


config.parse_args(sys.argv)
log.setup(CONF, "nova")
objects.register_all()
CELL = objects.CellMapping(
    admin(), uuid=str(uuid.uuid4()), name="cell1", transport_url="fake:/", database_connection=CONF.database.connection
)
CELL.create()
service.WSGIService("osapi_compute").start()
seeding.serve([add_host, add_server, delete_server, map_volume])
