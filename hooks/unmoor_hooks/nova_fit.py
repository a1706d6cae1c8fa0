"""Checks at start that this Nova still has the methods that the hook overrides, calls or looks for on the stack."""

from __future__ import annotations

import inspect
import pkgutil

from unmoor_hooks.nova_flows import CALLERS, DRIVER, LOCAL_CALLERS

ISCSI = "nova.virt.libvirt.volume.iscsi:LibvirtISCSIVolumeDriver"
FC = "nova.virt.libvirt.volume.fibrechannel:LibvirtFibreChannelVolumeDriver"

# The parameters that each method must begin with. The hook passes any later ones through.
SIGNATURES = {
    f"{DRIVER}._get_volume_driver": "connection_info",
    f"{DRIVER}._connect_volume": "context connection_info instance",
    f"{DRIVER}._disconnect_volume": "context connection_info instance encryption destroy_secrets",
    f"{DRIVER}._detach_encryptor": "context connection_info encryption destroy_secrets",
    f"{DRIVER}._cleanup": "context instance network_info block_device_info",
    f"{DRIVER}.post_live_migration": "context instance block_device_info",
    f"{DRIVER}.migrate_disk_and_power_off": "context instance dest flavor network_info block_device_info",
    f"{ISCSI}.connect_volume": "connection_info instance",
    f"{ISCSI}.disconnect_volume": "connection_info instance",
    f"{FC}.connect_volume": "connection_info instance",
    f"{FC}.disconnect_volume": "connection_info instance",
}


class UnsupportedNova(Exception):
    pass


def check_fit(nova_version: str) -> None:
    mismatches = _find_misfits()
    if mismatches:
        raise UnsupportedNova(
            f"unmoor's hook does not fit Nova {nova_version}: {'; '.join(mismatches)}. "
            'Upgrade unmoor and run "unmoor hook install nova", or set compute_driver = libvirt.LibvirtDriver.'
        )


def find_misfits_offline() -> list[str]:
    """Loads the driver as nova-compute would, but makes no instance of it, which would need libvirt."""
    pkgutil.resolve_name("nova.objects:register_all")()
    pkgutil.resolve_name("nova.virt.unmoor:UnmoorDriver")
    return _find_misfits()


def _find_misfits() -> list[str]:
    expected = {f"{owner}.{method}": "" for owner, method, _ in CALLERS + LOCAL_CALLERS} | SIGNATURES
    checked = (_mismatch(name, parameters.split()) for name, parameters in expected.items())
    return [mismatch for mismatch in checked if mismatch]


def _mismatch(name: str, leading: list[str]) -> str | None:
    method = name.partition(":")[2]
    try:
        found = list(inspect.signature(pkgutil.resolve_name(name)).parameters)[1:]
    except (ImportError, AttributeError):
        return f"it has no {method}"
    if found[: len(leading)] != leading:
        return f"{method} takes ({', '.join(found)}), not ({', '.join(leading)})"
    return None
