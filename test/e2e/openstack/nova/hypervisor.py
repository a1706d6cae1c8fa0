"""Stands in for the connection to libvirtd. A domain leaves libvirt's files, and holds its disks open while it runs."""

import itertools
import os
from pathlib import Path

import libvirt
from lxml import etree
from nova.virt.libvirt import event

ROOT = Path(os.environ.get("LIBVIRT_ROOT", "/"))
DEFINED, RUNNING = ROOT / "etc/libvirt/qemu", ROOT / "run/libvirt/qemu"
CAPABILITIES = """<capabilities><host><uuid>c0ffee00-0000-4000-8000-000000000001</uuid>
<cpu><arch>x86_64</arch><model>qemu64</model></cpu></host>
<guest><os_type>hvm</os_type><arch name="x86_64"><machine>pc</machine><domain type="qemu"/></arch></guest>
</capabilities>"""
IDS = itertools.count(1)


def error(code):
    failure = libvirt.libvirtError(f"libvirt error {code}")
    failure.err = (code, 0, str(failure), 0, None, None, None, 0, 0)
    return failure


class Domain:
    def __init__(self, connection):
        self.connection = connection
        self.id = -1
        self.open_disks = {}
        # Names of the calls that are to fail.
        self.broken = connection.broken

    def define(self, xml):
        self.xml = etree.fromstring(xml)
        self.defined = True
        self.save()

    def save(self):
        xml = self.XMLDesc()
        status = f"<domstatus state='running' pid='{os.getpid()}'>{xml}</domstatus>"
        for directory, text, exists in ((DEFINED, xml, self.defined), (RUNNING, status, self.isActive())):
            path = directory / f"{self.name()}.xml"
            if exists:
                path.with_suffix(".new").write_text(text)
                path.with_suffix(".new").rename(path)
            else:
                path.unlink(missing_ok=True)

    def plug(self, disk):
        if disk.get("type") == "block":
            self.open_disks[disk.find("target").get("dev")] = os.open(disk.find("source").get("dev"), os.O_RDWR)

    def disk(self, name):
        return self.xml.find(f"devices/disk/target[@dev='{name}']/..")

    def fail_if_broken(self, call):
        if (self.UUIDString(), call) in self.broken:
            raise error(libvirt.VIR_ERR_INTERNAL_ERROR)

    def name(self):
        return self.xml.findtext("name")

    def UUIDString(self):
        return self.xml.findtext("uuid")

    def ID(self):
        return self.id

    def XMLDesc(self, flags=0):
        return etree.tostring(self.xml, encoding="unicode")

    def isActive(self):
        return self.id > 0

    def isPersistent(self):
        return self.defined

    def hasManagedSaveImage(self, flags):
        return False

    def info(self):
        return [libvirt.VIR_DOMAIN_RUNNING if self.isActive() else libvirt.VIR_DOMAIN_SHUTOFF, 0, 0, 1, 0]

    def createWithFlags(self, flags):
        self.fail_if_broken("start")
        for disk in self.xml.findall("devices/disk"):
            self.plug(disk)
        self.id = next(IDS)
        self.save()

    def destroy(self):
        while self.open_disks:
            os.close(self.open_disks.popitem()[1])
        self.id = -1
        self.save()

    def undefineFlags(self, flags):
        self.defined = False
        self.save()

    def attachDeviceFlags(self, xml, flags):
        self.fail_if_broken("plug")
        disk = etree.fromstring(xml)
        self.xml.find("devices").append(disk)
        self.plug(disk)
        self.save()

    def detachDeviceFlags(self, xml, flags):
        if self.isActive() and not flags & libvirt.VIR_DOMAIN_AFFECT_LIVE:
            return
        name = etree.fromstring(xml).find("target").get("dev")
        self.xml.find("devices").remove(self.disk(name))
        if name in self.open_disks:
            os.close(self.open_disks.pop(name))
        self.save()
        self.connection.notify(event.DeviceRemovedEvent(self.UUIDString(), None))

    def blockCopy(self, name, xml, flags):
        self.fail_if_broken("copy")
        self.mirror = etree.fromstring(xml)

    def blockJobInfo(self, name, flags):
        return {}

    def blockJobAbort(self, name, flags):
        """As in libvirt, a pivot changes the disk's source and keeps its serial."""
        if flags & libvirt.VIR_DOMAIN_BLOCK_JOB_ABORT_PIVOT:
            os.close(self.open_disks.pop(name))
            self.disk(name).find("source").set("dev", self.mirror.find("source").get("dev"))
            self.plug(self.disk(name))
            self.save()


class Secret:
    def __init__(self, secrets, volume):
        self.secrets, self.volume = secrets, volume

    def setValue(self, value):
        self.secrets[self.volume] = self

    def UUIDString(self):
        return self.volume

    def undefine(self):
        del self.secrets[self.volume]


class Connection:
    def __init__(self, notify):
        self.notify = notify
        self.domains, self.secrets, self.broken = {}, {}, set()

    def getLibVersion(self):
        return 9_000_000

    def getVersion(self):
        return 7_002_000

    def getType(self):
        return "QEMU"

    def getCapabilities(self):
        return CAPABILITIES

    def baselineCPU(self, cpus, flags):
        return None

    def getHostname(self):
        return "compute-1"

    def getDomainCapabilities(self, *args):
        return "<domainCapabilities><os supported='yes'><loader supported='no'/></os></domainCapabilities>"

    def defineXML(self, xml):
        domain = self.domains.setdefault(etree.fromstring(xml).findtext("uuid"), Domain(self))
        domain.define(xml)
        return domain

    def lookupByUUIDString(self, uuid):
        domain = self.domains.get(uuid)
        if not domain or not (domain.defined or domain.isActive()):
            raise error(libvirt.VIR_ERR_NO_DOMAIN)
        return domain

    def secretDefineXML(self, xml):
        return Secret(self.secrets, etree.fromstring(xml).findtext("usage/volume"))

    def secretLookupByUsage(self, usage, volume):
        if volume not in self.secrets:
            raise error(libvirt.VIR_ERR_NO_SECRET)
        return self.secrets[volume]
