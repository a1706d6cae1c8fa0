"""Times os-brick and the Nova hook in one warm process. Takes one JSON request a line, and answers with seconds."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from brick import connector_for
from unmoor_hooks.nova_volumes import DetachFailed, Operation, Volumes

hook = Volumes(Path("/var/lib/unmoor"), "/var/lib/unmoor/nova-hook.sock", worker_wait=10, detach_wait=120)


def with_os_brick(instance):
    for info in instance["volumes"]:
        connector_for(info).disconnect_volume(info["data"], None)


def with_unmoor(instance):
    hook.detach(Operation("detach", instance["id"], None), instance["volumes"])


def timed(detach, instance):
    started = time.monotonic()
    try:
        detach(instance)
    except DetachFailed:
        if not instance.get("stuck"):
            raise
    return time.monotonic() - started


def serve(request):
    instances = request["instances"]
    for instance in instances if request["peer"] == "unmoor" else []:
        for info in instance["volumes"]:
            # The devices are attached already; this leaves the record that a connect through the hook does.
            hook.connect(info, instance["id"], lambda: None, lambda: None)
    if "hold" in request:
        held = os.open(instances[0]["volumes"][0]["data"]["device_path"], os.O_RDONLY)
        threading.Timer(request["hold"], os.close, [held]).start()
    detach = with_unmoor if request["peer"] == "unmoor" else with_os_brick
    with ThreadPoolExecutor(len(instances)) as pool:
        return list(pool.map(lambda instance: timed(detach, instance), instances))


for line in sys.stdin:
    print(json.dumps(serve(json.loads(line))), flush=True)
