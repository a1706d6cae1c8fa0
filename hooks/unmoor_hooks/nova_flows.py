"""Names the operation that Nova is disconnecting a volume for. The worker decides what to do for each.

One driver method serves several operations, with the same arguments and often the same instance state, so the
operation is read from the Nova functions that are on the stack.
"""

from __future__ import annotations

import sys
import traceback

DRIVER = "nova.virt.libvirt.driver:LibvirtDriver"
MANAGER = "nova.compute.manager:ComputeManager"
MAPPING = "nova.virt.block_device:DriverVolumeBlockDevice"

# (class, method, flow). The first row on the stack wins. These apply wherever the instance lives.
CALLERS = (
    (MANAGER, "_destroy_evacuated_instances", "evacuation"),
    (MANAGER, "_cleanup_running_deleted_instances", "reap"),
    (DRIVER, "_hard_reboot", "reboot"),
    (DRIVER, "post_live_migration", "migration"),
    (DRIVER, "rollback_live_migration_at_destination", "migration"),
    (MANAGER, "_finish_snapshot_based_resize_at_dest_spawn", "migration"),
    (DRIVER, "swap_volume", "swap"),
    (DRIVER, "attach_volume", "failed-attach"),
    (MAPPING, "_volume_attach", "failed-attach"),
    (MAPPING, "_legacy_volume_attach", "failed-attach"),
    (MANAGER, "_unshelve_instance", "failed-attach"),
)
# These apply to an instance that lives on this host.
LOCAL_CALLERS = (
    (MANAGER, "remove_volume_connection", "refresh"),
    (MANAGER, "_remove_volume_connection", "migration"),
    (DRIVER, "_connect_volume", "failed-start"),
    (DRIVER, "_create_guest_with_network", "failed-start"),
    (MANAGER, "_do_build_and_run_instance", "build"),
    (MANAGER, "_do_rebuild_instance", "rebuild"),
    (MANAGER, "_shelve_offload_instance", "shelve"),
    (DRIVER, "migrate_disk_and_power_off", "resize"),
    (MANAGER, "_prep_snapshot_based_resize_at_source", "resize"),
    (MANAGER, "revert_resize", "revert-resize"),
    (MANAGER, "_revert_snapshot_based_resize_at_dest", "revert-resize"),
    (DRIVER, "_cleanup", "delete"),
)

# Where an exception stops Nova before it unmaps. The hook needs this only when the worker gives no verdict.
CAN_FAIL = frozenset({"detach", "delete", "build", "rebuild", "shelve", "resize", "revert-resize", "refresh"})
# Where Nova answers a failed connect by unmapping, with no disconnect. The hook then asks for FAILED_CONNECT itself.
ABANDONS_CONNECT = frozenset({"failed-attach", "migration", "swap"})
FAILED_CONNECT = "failed-connect"


def current_flow(*, deleted: bool, elsewhere: bool) -> str:
    stack = {
        (frame.f_globals.get("__name__"), frame.f_code.co_name) for frame, _ in traceback.walk_stack(sys._getframe())
    }

    def first(callers: tuple[tuple[str, str, str], ...]) -> str | None:
        return next((flow for owner, method, flow in callers if (owner.partition(":")[0], method) in stack), None)

    flow = first(CALLERS)
    if flow:
        return flow
    if deleted:
        return "reap"
    if elsewhere:
        return "migration"
    return first(LOCAL_CALLERS) or "detach"
