"""The floor under any detach: only the kernel's removals, all at once and with no check. Prints their seconds.

Each argument is a map's kernel name.
"""

import fcntl
import os
import struct
import sys
import threading
import time
from pathlib import Path

DM_DEV_REMOVE = 0xC138FD04
DM_IOCTL_BYTES = 312


def remove_map(uuid):
    request = bytearray(DM_IOCTL_BYTES)
    struct.pack_into("5I", request, 0, 4, 0, 0, DM_IOCTL_BYTES, DM_IOCTL_BYTES)
    request[176 : 176 + len(uuid)] = uuid
    fcntl.ioctl(control, DM_DEV_REMOVE, request)


def delete_disk(name):
    os.write(os.open(f"/sys/block/{name}/device/delete", os.O_WRONLY), b"1")


def at_once(call, arguments):
    """Starts the threads, and gives a function that lets them run and waits for them."""
    go = threading.Event()
    threads = [threading.Thread(target=lambda each=each: go.wait() and call(each)) for each in arguments]
    for thread in threads:
        thread.start()
    return lambda: (go.set(), [thread.join() for thread in threads])


maps = [Path("/sys/block", name) for name in sys.argv[1:]]
disks = {disk.name for each in maps for disk in (each / "slaves").iterdir()}
control = os.open("/dev/mapper/control", os.O_RDWR)
remove_maps = at_once(remove_map, [(each / "dm/uuid").read_bytes().strip() for each in maps])
delete_disks = at_once(delete_disk, disks)
began = time.monotonic()
remove_maps()
delete_disks()
print(time.monotonic() - began)
