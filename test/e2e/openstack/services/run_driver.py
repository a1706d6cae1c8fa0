"""Cinder's own PowerMax drivers, unmodified, outside cinder-volume. A test plays the volume manager."""

import eventlet

eventlet.monkey_patch()

import functools  # noqa: E402
import os  # noqa: E402
import sys  # noqa: E402
from types import SimpleNamespace  # noqa: E402

import seeding  # noqa: E402
from cinder import objects  # noqa: E402

objects.register_all()

from cinder import coordination  # noqa: E402
from cinder.common import config  # noqa: E402
from cinder.volume import configuration, driver, manager  # noqa: E402
from oslo_utils import importutils  # noqa: E402

UNSET = "volume_type_id migration_status replication_status group group_id display_name provider_location".split()


class Row(SimpleNamespace):
    """A volume or a snapshot, as the manager would have read it from the database."""

    def get(self, name):
        return getattr(self, name, None)


def as_row(fields):
    row = {**dict.fromkeys(UNSET), "name": "volume-" + fields["id"], "metadata": {}, **fields}
    row["volume_attachment"] = [SimpleNamespace(connector=each) for each in fields.get("connectors", [])]
    if "volume" in fields:
        row["volume"] = as_row(fields["volume"])
    return Row(**row)


@functools.cache
def driver_of(backend):
    options = configuration.Configuration(driver.volume_opts + manager.volume_backend_opts, config_group=backend)
    return importutils.import_object(options.volume_driver, configuration=options)


def start(backend):
    driver_of(backend)


def call(backend, method, rows, rest):
    return getattr(driver_of(backend), method)(*map(as_row, rows), *rest)


def delete_at_once(backend, volumes):
    def delete(volume):
        try:
            driver_of(backend).delete_volume(as_row(volume))
        except Exception as error:
            return repr(error)
        return None

    return list(eventlet.GreenPool().imap(delete, volumes))


config.CONF(sys.argv[1:], project="cinder")
config.CONF.set_override("state_path", os.path.dirname(sys.argv[2]))
coordination.COORDINATOR.start()
seeding.serve([start, call, delete_at_once])
