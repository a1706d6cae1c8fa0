"""Stands in for running guests, until standard input closes. Each argument is a volume id and its device, or `-`.

Each guest is a process with a small QEMU's threads and descriptors, and libvirt's two files of the usual size.
"""

import os
import sys
import threading
import uuid
from pathlib import Path

THREADS, DESCRIPTORS, CONTROLLERS = 4, 30, 45
DEFINED, RUNNING = Path("/etc/libvirt/qemu"), Path("/run/libvirt/qemu")


def domain_xml(name, volume, device):
    disk = f"<disk type='block' device='disk'><source dev='{device}'/><serial>{volume}</serial></disk>"
    image = f"<disk type='file' device='disk'><source file='/var/lib/nova/instances/{name}/disk'/></disk>"
    controllers = "".join(
        f"""
    <controller type='pci' index='{n}' model='pcie-root-port'>
      <model name='pcie-root-port'/>
      <target chassis='{n}' port='{n + 8:#x}'/>
      <alias name='pci.{n}'/>
      <address type='pci' domain='0x0000' bus='0x00' slot='{n // 8 + 1:#x}' function='{n % 8:#x}'/>
    </controller>"""
        for n in range(CONTROLLERS)
    )
    devices = f"{disk if device else image}{controllers}"
    return f"<domain type='kvm'><name>{name}</name><uuid>{uuid.uuid4()}</uuid><devices>{devices}</devices></domain>"


def run_guest(device, ready):
    for path in [device or os.devnull] + [__file__] * (DESCRIPTORS - 1):
        os.open(path, os.O_RDONLY)
    for _ in range(THREADS - 1):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.close(ready)
    os.read(0, 1)
    os._exit(0)


all_ready, ready = os.pipe()
files = []
for number, argument in enumerate(sys.argv[1:]):
    name = f"bench-{number}"
    volume, _, device = argument.partition("=")
    xml = domain_xml(name, volume, device)
    for directory, text in ((DEFINED, xml), (RUNNING, f"<domstatus state='running'>{xml}</domstatus>")):
        files.append(directory / f"{name}.xml")
        files[-1].write_text(text)
    if os.fork() == 0:
        run_guest(device, ready)
os.close(ready)
os.read(all_ready, 1)
print("running", flush=True)
for _ in sys.argv[1:]:
    os.wait()
for path in files:
    path.unlink()
