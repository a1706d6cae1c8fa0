"""The floor under the checks: only the kernel's answers, with nothing done with them. Prints their seconds.

It reads what a detach must: each process's threads and descriptors, each disk's identity twice, and libvirt's files.
"""

import os
import time
from contextlib import suppress
from glob import glob


def read(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.read(descriptor, 65536)
    os.close(descriptor)


def search(process):
    os.listdir(f"{process}/task")
    directory = os.open(f"{process}/fd", os.O_RDONLY)
    for name in os.listdir(directory):
        os.access(name, os.F_OK, dir_fd=directory)
    os.close(directory)


processes = glob("/proc/[0-9]*")
identities = glob("/sys/block/sd*/device/vpd_pg83") + glob("/sys/block/dm-*/dm/uuid")
files = 2 * identities + glob("/*/libvirt/qemu/*.xml")
# The first round has the emulator translate the code.
for _ in range(2):
    began = time.monotonic()
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError):
            search(process)
    for path in files:
        read(path)
print(time.monotonic() - began)
