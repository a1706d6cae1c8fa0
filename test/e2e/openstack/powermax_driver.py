"""Run Cinder's own PowerMax driver, unmodified, outside cinder-volume.

Usage: powermax_driver.py CINDER_CONF. Prints "ready", reads a JSON list of
volumes, deletes them all at once, and prints a JSON list of errors or nulls.
"""

import eventlet

eventlet.monkey_patch()

import json  # noqa: E402
import os  # noqa: E402
import sys  # noqa: E402
from types import SimpleNamespace  # noqa: E402

from cinder import objects  # noqa: E402

objects.register_all()

from cinder import coordination  # noqa: E402
from cinder.common import config  # noqa: E402
from cinder.volume import configuration, driver  # noqa: E402
from cinder.volume.drivers.dell_emc.powermax import iscsi  # noqa: E402

config.CONF(["--config-file", sys.argv[1]], project="cinder")
config.CONF.set_override("state_path", os.path.dirname(sys.argv[1]))
coordination.COORDINATOR.start()
backend = configuration.Configuration(driver.volume_opts, config_group="powermax")
powermax = iscsi.PowerMaxISCSIDriver(configuration=backend)


def delete(wanted):
    volume = SimpleNamespace(
        id=wanted["volumeId"],
        name="volume-" + wanted["volumeId"],
        provider_location=repr({"array": wanted["array"], "device_id": wanted["device"]}),
        volume_type_id=None,
        migration_status=None,
    )
    try:
        powermax.delete_volume(volume)
    except Exception as error:
        return repr(error)
    return None


print("ready", flush=True)
volumes = json.load(sys.stdin)
print(json.dumps(list(eventlet.GreenPool().imap(delete, volumes))), flush=True)
