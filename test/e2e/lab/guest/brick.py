"""A warm os-brick, as root and without its privilege daemon. Takes one JSON request a line; each runs in a thread."""

import json
import sys
import threading
import time

import os_brick
from os_brick import privileged
from os_brick.initiator import connector
from oslo_concurrency import lockutils

lockutils.set_defaults("/var/lib/nova/tmp")
os_brick.setup(lockutils.CONF)
privileged.default.set_client_mode(False)
output = threading.Lock()


def connector_for(info, multipath=True):
    return connector.InitiatorConnector.factory(info["driver_volume_type"], "env", use_multipath=multipath)


def serve(request):
    info = request["info"]
    started = time.monotonic()
    try:
        brick = connector_for(info, request["multipath"])
        if request["call"] == "connect":
            reply = {"device": brick.connect_volume(info["data"])}
        else:
            reply = {"device": brick.disconnect_volume(info["data"], None, force=request["force"])}
    except Exception as error:
        reply = {"error": repr(error)}
    with output:
        print(json.dumps({"id": request["id"], "seconds": time.monotonic() - started, **reply}), flush=True)


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        threading.Thread(target=serve, args=(json.loads(line),)).start()
